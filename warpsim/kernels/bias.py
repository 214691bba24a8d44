"""A bias, as CUTLASS adds one: it takes C's place, as a matrix whose rows are all the same."""

import numpy as np

from warpsim.isa.formats import Format
from warpsim.kernels.gemm import Gemm
from warpsim.layout.gemm import ceil_div
from warpsim.program.builder import Builder, Operand, Value
from warpsim.program.instructions import Address, Instruction, Register
from warpsim.program.opcodes import Op


def vector_corner(
    builder: Builder, name: str, element: Format, length: int, first: Operand, batch: Operand = 0
) -> Address:
    """The stretch from element `first` on, in an array that has a vector for each matrix of the batch."""
    left = builder.compute(Op.UMAD, first, -1, length).named(f"{name}.left")
    terms = [(first, element.bytes)]
    if isinstance(batch, Value):
        terms.append((batch, length * element.bytes))
    start = builder.dot(0, *terms).named(f"{name}.start")
    array = builder.pointers[name]
    return Address(start.register, unit=element.bytes, column_limit=left.register, array=array.register)


class Bias:
    """The stretch of it that a tile of D needs. In a transposed problem it runs down the tile instead of across."""

    def __init__(self, builder: Builder, gemm: Gemm, row: Value, column: Value) -> None:
        self.builder, self.gemm = builder, gemm
        self.corner = vector_corner(
            builder, "c", gemm.c, gemm.source_bytes // gemm.c.bytes, row if gemm.transposed else column
        )

    def load(self, rows: np.ndarray, columns: np.ndarray, count: int) -> list[Register]:
        """Thread t gets the bias of `count` elements of the tile, from (rows[t], columns[t]) along the row."""
        element, registers = self.gemm.c, ceil_div(count, self.gemm.c.per_register)
        if not self.gemm.transposed:
            return self._load(columns, count, registers)
        value, copies = self._load(rows, 1, 1), min(count, element.per_register)
        if copies > 1:
            parts, value = tuple(value * copies), self.builder.registers(1)
            self.builder.emit(Instruction(Op.CVT, tuple(value), parts, element.type, element.type))
        return value * registers

    def _load(self, places: np.ndarray, count: int, registers: int) -> list[Register]:
        values = self.builder.registers(registers)
        address = self.builder.tile_address(self.corner, 0 * places, places)
        self.builder.emit(
            Instruction(Op.LOAD, tuple(values), width=count * self.gemm.c.bytes, global_=address, note="bias")
        )
        return values
