"""`warpsim compare`."""

from pathlib import Path
from typing import Annotated

import typer

import warpsim
from warpsim.cli import options
from warpsim.cli.options import Out, TimingChoice, ValuesChoice, chosen, parse_numbers
from warpsim.cli.output import present, print_json
from warpsim.cli.sources import run_or_profile
from warpsim.errors import WarpsimError


def compare(
    one: Annotated[Path, typer.Argument(help="A scenario, a folder that `run --out` wrote, or a .npy file.")],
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
    """Compare two runs, two profiles, or a run and an array: what moved and why, and how the outputs differ."""
    from warpsim.api.comparison import is_array

    if not (other or changes):
        raise WarpsimError("give two runs to compare, or one and a change such as --set kernel.stages=3")
    index = parse_numbers(element, "--element") if element else None
    if changes and is_array(other or one):
        raise WarpsimError("--set changes the second of the two, which is an array: put the run second")
    other = other or one
    how = {"values": chosen(values), "timing": None if is_array(one) or is_array(other) else chosen(timing)}
    with options.printing_aside(as_json):
        first = one if is_array(one) else run_or_profile(one, None, **how)
        second = other if is_array(other) else run_or_profile(other, changes, **how)
    comparison = warpsim.compare(first, second, element=index)
    if as_json:
        print_json(comparison.to_dict())
    present(comparison, out, quiet=as_json)
