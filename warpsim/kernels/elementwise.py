"""Arithmetic and conversions on each of a thread's values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from warpsim.isa.formats import Format, Type
from warpsim.program.builder import Builder
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction, Register
from warpsim.program.opcodes import Op

Vector = list[Register]


class Elementwise:
    """Emits an instruction for each of `count` values. A source is a vector, an f32, or as an int some bits."""

    def __init__(self, builder: Builder, count: int) -> None:
        self.builder, self.count = builder, count

    def __call__(self, op: Op, *sources: Sequence[Register] | float, kind: Type = Type.F32, **fields: Any) -> Vector:
        """Values that have the same sources share one instruction."""
        rows = list(zip(*map(self._vector, sources), strict=True))
        results = {row: self.builder.registers(1)[0] for row in dict.fromkeys(rows)}
        self.builder.extend(Instruction(op, (result,), row, kind, kind, **fields) for row, result in results.items())
        return [results[row] for row in rows]

    def overwrite(self, results: Vector, guards: Vector, op: Op, *sources: Vector | float, **fields: Any) -> None:
        """Writes each of `results` only where its guard holds."""
        kind = fields.pop("kind", Type.F32)
        for result, guard, *row in zip(results, guards, *map(self._vector, sources), strict=True):
            self.builder.emit(Instruction(op, (result,), tuple(row), kind, kind, guard=guard, **fields))

    def _vector(self, source: Sequence[Register] | float) -> Sequence[Register]:
        if isinstance(source, Sequence):
            return source
        bits = source if isinstance(source, int) else int(np.float32(source).view(np.uint32))
        return [self.builder.constant(bits)] * self.count


def chunks(registers: Sequence[Register], size: int) -> list[tuple[Register, ...]]:
    return [tuple(registers[first : first + size]) for first in range(0, len(registers), size)]


def packing(element: Format) -> Flag:
    return Flag.PACKED if element.per_register > 1 else Flag.NONE


def accumulate(totals: Sequence[Register], addends: Sequence[Register], element: Format) -> list[Instruction]:
    """Adds to the totals in place. Unlike a tensor core's sums, these are rounded as ordinary additions."""
    flags, pairs = packing(element), zip(totals, addends, strict=True)
    return [Instruction(Op.ADD, (total,), (total, addend), element.type, flags=flags) for total, addend in pairs]


def convert(
    builder: Builder, vector: Sequence[Register], count: int, source: Type, target: Type, flags: Flag = Flag.NONE
) -> list[Register]:
    """Unpacks a narrow type or packs into one. One of the two types fills a register."""
    if source == target:
        return list(vector)
    unpacked, packed = source.format.per_register, target.format.per_register
    results = []
    for first in range(0, count, packed):
        register, element = divmod(first, unpacked)
        results += builder.registers(1)
        parts = tuple(vector[register : register + packed])
        builder.emit(Instruction(Op.CVT, (results[-1],), parts, target, source, flags, index=element))
    return results
