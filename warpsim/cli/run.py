"""`warpsim run`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import warpsim
from warpsim.cli import options
from warpsim.cli.options import Json, Timing, TimingChoice, Values, ValuesChoice, chosen
from warpsim.cli.output import present, print_json
from warpsim.errors import WarpsimError
from warpsim.files import as_path

if TYPE_CHECKING:
    from warpsim.documents import Document


@options.takes_scenario
def run(
    scenario: "Document",
    values: Values = ValuesChoice.MATRIX,
    timing: Timing = TimingChoice.DETAILED,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write D, the traces, report.html and plots.")] = None,
    listing: Annotated[bool, typer.Option("--listing", help="Print the warp program after the report.")] = False,
    as_json: Json = False,
) -> None:
    """Run a scenario: its output bits, its time, and where the time went."""
    from warpsim.api.result import Result
    from warpsim.api.storage import check_savable
    from warpsim.scenario.loading import load_scenario

    if out:
        if out.suffix.lower() in Result._suffixes and not as_path(out).is_dir():
            raise WarpsimError(
                f"--out takes a folder, and {out} names a file. "
                "For a page or a picture alone, use `warpsim show report` or `warpsim show plot`"
            )
        check_savable(as_path(out), load_scenario(scenario), chosen(values), chosen(timing))
    with options.printing_aside(as_json):
        result = warpsim.run(scenario, values=chosen(values), timing=chosen(timing))
    if as_json:
        print_json(result.to_dict() | ({"listing": result.listing} if listing else {}))
    else:
        present(result)
        if listing:
            print(f"\n{result.listing}")
    if out:
        logging.getLogger("warpsim").info("Wrote %s: %s", out, ", ".join(path.name for path in result.save(out)))
