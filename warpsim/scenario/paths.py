"""The files that a scenario names. A path starts from where it was written: a file's folder, or the current one."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from warpsim.documents import as_word, unquoted
from warpsim.files import as_path
from warpsim.hardware.catalogue import SUFFIXES

TEXT = Path("<text>")
"""Stands for PTX that was given as text."""


def anchored(value: Any, folder: Path, key: tuple[str, ...] = ()) -> Any:
    """A scenario's keys, nested or dotted, with each path made absolute."""
    if isinstance(value, Mapping):
        return {name: anchored(item, folder, (*key, *as_word(str(name)).split("."))) for name, item in value.items()}
    if key[:1] == ("args",) and isinstance(value, list):
        return [anchored(item, folder, (*key, "")) for item in value]
    return str((folder / as_path(value)).absolute()) if _is_path(value, key) else value


def paths_in(value: Any) -> Iterator[Path]:
    """Every path among a validated scenario's keys."""
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from paths_in(item)


def _is_path(value: Any, key: tuple[str, ...]) -> bool:
    match key:
        case ("gpu", *bases) if set(bases) <= {"base"}:
            return isinstance(value, Path) or (isinstance(value, str) and value.lower().endswith(SUFFIXES))
        case ("ptx",) | ("data", "a" | "b" | "c" | "bias" | "scale_a" | "scale_b" | "zero_b") | ("args", *_, _, "file"):
            return isinstance(unquoted(value), str | Path) and Path(value) != TEXT
    return False
