"""The options that several subcommands share, and how their values are read."""

import functools
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from enum import StrEnum
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from warpsim.errors import WarpsimError
from warpsim.files import checked_suffix

if TYPE_CHECKING:
    from warpsim.documents import Document


class ValuesChoice(StrEnum):
    MATRIX = "matrix"
    LANES = "lanes"
    NONE = "none"


class TimingChoice(StrEnum):
    DETAILED = "detailed"
    FAST = "fast"
    NONE = "none"


def _checked_out(out: Path | None) -> Path | None:
    """Refuses before the run what exporting would refuse after it."""
    if out:
        from warpsim.api.display import Displayable
        from warpsim.api.exports import check_exportable

        checked_suffix(out, Displayable._suffixes)
        check_exportable(out)
    return out


File = Annotated[Path | None, typer.Argument(help="A scenario file or an example's name. Or give --gpu and sizes.")]
GpuName = Annotated[str | None, typer.Option("--gpu", metavar="NAME", help="A GPU's name, or a path to its model.")]
M = Annotated[str | None, typer.Option("--m", metavar="SIZE", help="Rows of A and D.")]
N = Annotated[str | None, typer.Option("--n", metavar="SIZE", help="Columns of B and D.")]
K = Annotated[str | None, typer.Option("--k", metavar="SIZE", help="Columns of A, and rows of B.")]
Batch = Annotated[str | None, typer.Option("--batch", metavar="COUNT", help="Products in one launch.")]
TypeName = Annotated[str | None, typer.Option("--type", metavar="TYPE", help="The type of A and B, such as bf16.")]
KernelName = Annotated[str | None, typer.Option("--kernel", metavar="NAME", help="A CUTLASS kernel's name.")]
Values = Annotated[
    ValuesChoice,
    typer.Option(
        case_sensitive=False,
        help="matrix computes the output quickly, and lanes executes every instruction for the same bits.",
    ),
]
Timing = Annotated[
    TimingChoice,
    typer.Option(case_sensitive=False, help="detailed issues every instruction, and fast skips work that repeats."),
]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key, such as kernel.stages=5.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", callback=_checked_out, help="Also write it as .html, or its picture as .png, .svg or .pdf."
    ),
]
Axes = Annotated[
    list[str] | None,
    typer.Option(
        "--over",
        metavar="KEY=VALUES",
        help="A key to vary, such as kernel.stages=3,4,5 or m=128:4096:128. Any --over replaces the file's sweep.",
    ),
]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Processes to use. By default, one for each core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")]


def chosen(choice: StrEnum) -> Any:
    return None if choice == "none" else choice.value


def printing_aside(as_json: bool) -> redirect_stdout[TextIO]:
    """What a kernel prints stays out of the JSON."""
    return redirect_stdout(sys.stderr if as_json else sys.stdout)


def takes_scenario(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the options of `_scenario` in the place of the command's first parameter, which gets what they describe."""
    shared = signature(_scenario).parameters
    _, *own = signature(command).parameters.values()

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        command(_scenario(**{name: given.pop(name) for name in shared}), **given)

    with_options.__signature__ = Signature([*shared.values(), *own])  # type: ignore[attr-defined]
    with_options.__annotations__ = {part.name: part.annotation for part in (*shared.values(), *own)}
    return with_options


def _scenario(
    file: File = None,
    gpu: GpuName = None,
    m: M = None,
    n: N = None,
    k: K = None,
    batch: Batch = None,
    type_: TypeName = None,
    kernel: KernelName = None,
    changes: Changes = None,
) -> "Document":
    """The file's keys, then those of the flags, and then --set."""
    from warpsim.scenario.loading import scenario_document
    from warpsim.scenario.paths import anchored

    flags = {"gpu": gpu, "problem.m": m, "problem.n": n, "problem.k": k, "problem.batch": batch}
    flags |= {"types.a": type_, "types.b": type_, "kernel": kernel}
    keys = anchored({key: value for key, value in flags.items() if value is not None}, Path()) | parse_changes(changes)
    if not (file or keys):
        raise WarpsimError("give a scenario file, or a GPU and sizes: --gpu h100 --m 4096 --n 4096 --k 4096")
    return scenario_document(file or {}, keys)


def parse_changes(changes: list[str] | None) -> dict[str, Any]:
    """Each value is read as YAML. A path starts from the current folder, as the shell completes it."""
    from warpsim.scenario.paths import anchored
    from warpsim.yaml_text import parse_value

    parsed = {}
    for change in changes or ():
        key, _, value = change.partition("=")
        if not key or not value:
            raise WarpsimError(f"--set takes KEY=VALUE, such as kernel.stages=5, not {change!r}")
        parsed[key] = parse_value(value, f"--set {key}")
    return anchored(parsed, Path())


def parse_axes(axes: list[str]) -> dict[str, Any]:
    """The values are read as the items of a YAML list."""
    from warpsim.yaml_text import parse_value

    parsed = {}
    for axis in axes:
        key, _, values = axis.partition("=")
        if not key or not values:
            raise WarpsimError(f"--over takes KEY=VALUES, such as kernel.stages=3,4,5, not {axis!r}")
        if key in parsed:
            raise WarpsimError(f"{key} is swept twice")
        items = parse_value(f"[{values}]", f"--over {key}")
        parsed[key] = items[0] if len(items) == 1 and isinstance(items[0], list) else items
    return parsed


def parse_numbers(text: str, name: str) -> Any:
    """A tuple, from "5,17", "[5, 17]" or "5 17"."""
    try:
        return tuple(map(int, re.split(r"[\s,]+", text.strip("[]() "))))
    except ValueError:
        raise WarpsimError(f"{name} takes whole numbers, such as 5,17, not {text!r}") from None
