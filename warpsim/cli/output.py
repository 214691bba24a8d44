"""How the subcommands print an answer or a table."""

import json
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from warpsim.api.display import Displayable


def present(answer: "Displayable", out: Path | None = None, quiet: bool = False) -> None:
    from rich.console import Console

    if not quiet:
        Console().print(answer, crop=False)
    if out:
        logging.getLogger("warpsim").info("Wrote %s", answer.export(out))


def print_rows(frame: "pd.DataFrame", as_json: bool) -> None:
    """A table for a terminal, and CSV for a pipe."""
    from warpsim.api.sweep_file import as_csv

    if as_json:
        print(f'{{"rows": {frame.to_json(orient="records", double_precision=15)}}}')
    elif sys.stdout.isatty():
        printable = frame.replace(r"[\x00-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", regex=True)
        print(printable.to_string(index=False, na_rep="", float_format="{:.7g}".format))
    else:
        sys.stdout.buffer.write(as_csv(frame))


def print_json(data: object) -> None:
    """JSON has no NaN or infinity, so those are the strings "NaN", "Infinity" and "-Infinity"."""
    print(json.dumps(json.loads(json.dumps(data), parse_constant=str)))
