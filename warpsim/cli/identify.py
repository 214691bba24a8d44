"""`warpsim identify`."""

from pathlib import Path
from typing import Annotated

import typer

import warpsim
from warpsim.cli import options
from warpsim.cli.options import Out
from warpsim.cli.output import present, print_json

NO_MATCH = 1


def identify(
    a: Annotated[Path, typer.Argument(help="A, as a .npy file. Or one .npz file that holds a, b and d.")],
    b: Annotated[Path | None, typer.Argument(help="B.")] = None,
    d: Annotated[Path | None, typer.Argument(help="The output that a GPU gave.")] = None,
    gpu: Annotated[str | None, typer.Option(metavar="NAME", help="The GPU that gave it. By default, any.")] = None,
    c: Annotated[Path | None, typer.Option("--c", metavar="NPY", help="C, or a bias.")] = None,
    alpha: Annotated[float, typer.Option(metavar="X", help="What scales the product.")] = 1.0,
    beta: Annotated[float | None, typer.Option(metavar="X", help="What scales C. By default, 1.")] = None,
    type_: options.TypeName = None,
    whole: Annotated[bool, typer.Option("--whole", help="Check every element, however many there are.")] = False,
    out: Out = None,
    as_json: options.Json = False,
) -> None:
    """Find the order of summation that gave a GPU's output. It exits with 1 if none gives every bit."""

    if not d and (b or a.suffix.lower() != ".npz"):
        raise warpsim.WarpsimError("give three files, for A, B and the output, or one .npz file that holds a, b and d")
    found = warpsim.identify(a, b or a, d or a, c=c, alpha=alpha, beta=beta, gpu=gpu, type=type_, whole=whole)
    if as_json:
        print_json(found.to_dict())
    present(found, out, quiet=as_json)
    if not found.exact:
        raise typer.Exit(NO_MATCH)
