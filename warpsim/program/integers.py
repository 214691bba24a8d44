"""What integer instructions compute, for the passes that reason about a kernel. They take numbers or arrays."""

import operator
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from warpsim.program.opcodes import Op

FORMULAS: dict[Op, Callable[..., Any]] = {
    Op.MOV: lambda a: a,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.FMA: lambda a, b, c: a * b + c,
    Op.SHL: operator.lshift,
    Op.SHR: operator.rshift,
    Op.BFE: lambda a, start, length: (a >> start) & ((1 << length) - 1),
    Op.SELECT: lambda a, b, c: a if c & 1 else b,
}
"""They know nothing of a type's width or sign, so each pass names those that are right for its values."""


def logic(table: int, *sources: Any) -> Any:
    """Looks each bit of the sources up in a truth table, as lop3 does."""
    rows = product(*((~source, source) for source in three(sources)))
    return sum((a & b & c for row, (a, b, c) in enumerate(rows) if (table >> row) & 1), 0 * sources[0])


def three(sources: Sequence[Any]) -> tuple[Any, ...]:
    """An instruction with fewer sources than it could have repeats its last."""
    return (*sources, sources[-1], sources[-1])[:3]
