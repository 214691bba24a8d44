"""Quantities and instructions, as sentences name them."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

SHAPE_KEYS = ("problem", "threadblock", "warp", "instruction", "cluster", "grid", "block", "shape", "box")


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def joined(parts: Sequence[object]) -> str:
    """As "a, b and c"."""
    *others, last = map(str, parts)
    return f"{', '.join(others)} and {last}" if others else last


def amount(value: float, unit: str = "") -> str:
    """Three figures, with a decimal prefix: 67.1 MB."""
    for prefix, size in ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3):
        if abs(value) >= 0.9995 * size:
            return f"{value / size:.3g}{' ' if unit else ''}{prefix}{unit}"
    return f"{value:.3g} {unit}".rstrip()


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} us"


def element_name(index: Sequence[int], array: str = "D") -> str:
    """A PTX kernel's arguments may go by number."""
    return f"{f'args[{array}]' if array.isdigit() else array}[{', '.join(map(str, index))}]"


def setting(key: str, value: object) -> str:
    """A scenario's value, as `--set` takes it. Only a shape is written as 128x128x32."""
    if isinstance(value, list | tuple):
        is_shape = key.rpartition(".")[2] in SHAPE_KEYS and len(value) > 1 and all(isinstance(n, int) for n in value)
        return "x".join(map(str, value)) if is_shape else json.dumps(value, default=str)
    return "null" if value is None else f"{value:.12g}" if isinstance(value, float) else str(value)


def settings(changes: Mapping[str, object]) -> str:
    """As options for the shell. Keys that fall away with a change of others come last."""
    ordered = sorted(changes.items(), key=lambda item: item[1] is None)
    return " ".join(f"--set {shlex.quote(f'{key}={setting(key, value)}')}" for key, value in ordered)


def ranges(numbers: Iterable[int]) -> str:
    """In their own order, with runs of three or more shortened: "0-7, 16, 17"."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)


def mnemonic(instruction: str) -> str:
    """The name in a line of the listing: "cp.async.b128.cg"."""
    return next((word for word in instruction.split() if not word.startswith("@")), "")


def operation(instruction: str) -> str:
    """The mnemonic without its shape, types and what follows them: "cp.async"."""
    return re.split(r"\.[a-z]+\d", mnemonic(instruction))[0]
