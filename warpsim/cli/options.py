"""The options that several subcommands share."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from warpsim.errors import WarpsimError


class ValuesChoice(StrEnum):
    MATRIX = "matrix"
    LANES = "lanes"
    NONE = "none"


class TimingChoice(StrEnum):
    DETAILED = "detailed"
    FAST = "fast"
    NONE = "none"


Values = Annotated[ValuesChoice, typer.Option(case_sensitive=False, help="How to compute D.")]
Timing = Annotated[TimingChoice, typer.Option(case_sensitive=False, help="How to time the kernel.")]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key, such as kernel.stages=5.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def chosen(choice: StrEnum) -> Any:
    return None if choice == "none" else choice.value


def parse_changes(changes: list[str] | None) -> dict[str, Any]:
    """Each value is read as YAML."""
    from warpsim.documents import parse

    parsed = {}
    for change in changes or ():
        key, _, value = change.partition("=")
        if not key or not value:
            raise WarpsimError(f"--set takes KEY=VALUE, such as kernel.stages=5, not {change!r}")
        parsed[key] = parse(value, f"--set {key}")[0]
    return parsed
