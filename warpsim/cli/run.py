"""`warpsim run`."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

import warpsim
from warpsim.cli.options import Changes, Json, Timing, TimingChoice, Values, ValuesChoice, chosen, parse_changes


def run(
    file: Annotated[Path, typer.Argument(help="A scenario, in YAML.")],
    changes: Changes = None,
    values: Values = ValuesChoice.MATRIX,
    timing: Timing = TimingChoice.DETAILED,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write D, the trace and the plots here.")] = None,
    listing: Annotated[bool, typer.Option("--listing", help="Print the warp program after the report.")] = False,
    as_json: Json = False,
) -> None:
    """Run a scenario: its output bits, its time, and where the time went."""
    from rich.console import Console

    from warpsim.scenario.loading import load_scenario
    from warpsim.views.terminal import report

    result = warpsim.run(load_scenario(file, parse_changes(changes)), values=chosen(values), timing=chosen(timing))
    if as_json:
        print(json.dumps(result.to_dict() | ({"listing": result.listing} if listing else {})))
    else:
        Console().print(report(result))
        if listing:
            print(f"\n{result.listing}")
    if out:
        logging.getLogger("warpsim").info("Wrote %s", ", ".join(map(str, result.save(out))))
