"""`warpsim compare`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import warpsim
from warpsim.cli import options
from warpsim.cli.options import TimingChoice, ValuesChoice, chosen
from warpsim.cli.show import Out, parse_numbers, present, result_of
from warpsim.errors import WarpsimError


def compare(
    one: Annotated[Path, typer.Argument(help="A scenario to run, or a folder that `run --out` wrote.")],
    other: Annotated[Path | None, typer.Argument(help="Another. By default it is the first, with --set.")] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the second.")
    ] = None,
    element: Annotated[
        str | None,
        typer.Option(metavar="ROW,COLUMN", help="Follow this element's sums, not the one that differs most."),
    ] = None,
    values: options.Values = ValuesChoice.MATRIX,
    timing: options.Timing = TimingChoice.DETAILED,
    out: Out = None,
    as_json: options.Json = False,
) -> None:
    """Compare two runs: which metrics moved and why, and how the outputs differ."""
    if not (other or changes):
        raise WarpsimError("give two runs to compare, or one and a change such as --set kernel.stages=3")
    index = parse_numbers(element, "--element") if element else None
    first = result_of(one, None, values=chosen(values), timing=chosen(timing))
    second = result_of(other or one, changes, values=chosen(values), timing=chosen(timing))
    comparison = warpsim.compare(first, second, element=index)
    if as_json:
        print(json.dumps(comparison.to_dict()))
    present(comparison, out, quiet=as_json)
