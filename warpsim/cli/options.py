"""The options that several subcommands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from warpsim.errors import WarpsimError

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


File = Annotated[Path | None, typer.Argument(help="A scenario file or an example's name. Or give --gpu and sizes.")]
GpuName = Annotated[str | None, typer.Option("--gpu", metavar="NAME", help="A GPU's name, or a path to its model.")]
M = Annotated[str | None, typer.Option("--m", metavar="SIZE", help="Rows of A and D.")]
N = Annotated[str | None, typer.Option("--n", metavar="SIZE", help="Columns of B and D.")]
K = Annotated[str | None, typer.Option("--k", metavar="SIZE", help="Columns of A, and rows of B.")]
TypeName = Annotated[str | None, typer.Option("--type", metavar="TYPE", help="The type of A and B, such as bf16.")]
KernelName = Annotated[str | None, typer.Option("--kernel", metavar="NAME", help="A CUTLASS kernel's name.")]
Values = Annotated[ValuesChoice, typer.Option(case_sensitive=False, help="How to compute D.")]
Timing = Annotated[TimingChoice, typer.Option(case_sensitive=False, help="How to time the kernel.")]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key, such as kernel.stages=5.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def chosen(choice: StrEnum) -> Any:
    return None if choice == "none" else choice.value


def given_scenario(file: Path | None, changes: list[str] | None, **flags: str | None) -> "Document":
    """The file's keys, then those of the flags `gpu`, `m`, `n`, `k`, `type` and `kernel`, and then --set."""
    from warpsim.scenario.loading import scenario_document

    given = {flag: value for flag, value in flags.items() if value is not None}
    if not (file or given or changes):
        raise WarpsimError("give a scenario file, or a GPU and sizes: --gpu h100 --m 4096 --n 4096 --k 4096")
    if file and Path(given.get("gpu", "")).is_file():  # the scenario's own paths are relative to its folder
        given["gpu"] = str(Path(given["gpu"]).absolute())
    keys = {key: value for flag, value in given.items() for key in _FLAG_KEYS.get(flag, [flag])}
    return scenario_document(file or {}, keys | parse_changes(changes))


_FLAG_KEYS = {"m": ["problem.m"], "n": ["problem.n"], "k": ["problem.k"], "type": ["types.a", "types.b"]}


def parse_changes(changes: list[str] | None) -> dict[str, Any]:
    """Each value is read as YAML."""
    from warpsim.yaml_text import parse_value

    parsed = {}
    for change in changes or ():
        key, _, value = change.partition("=")
        if not key or not value:
            raise WarpsimError(f"--set takes KEY=VALUE, such as kernel.stages=5, not {change!r}")
        parsed[key] = parse_value(value, f"--set {key}")
    return parsed
