"""One record for each matrix instruction: its shape, its types, and which lane holds which element."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from warpsim.isa.formats import BF16, F16, F32, F64, S8, S32, TF32, Format
from warpsim.layout.cute import Layout
from warpsim.layout.gemm import GemmShape

WARP_SIZE = 32

OperandName = Literal["a", "b", "c"]


@dataclass(frozen=True)
class Atom:
    """As CuTe's MMA_Traits. Each layout maps (thread, value) to a column-major index: A is (m, k), B is (n, k)."""

    ptx: str
    shape: GemmShape
    a: Format
    b: Format
    c: Format
    a_layout: Layout
    b_layout: Layout
    c_layout: Layout
    saturate: bool = False

    def __post_init__(self) -> None:
        m, n, k = self.shape
        if (self.a_layout.cosize, self.b_layout.cosize, self.c_layout.cosize) != (m * k, n * k, m * n):
            raise ValueError(f"{self.ptx}: the layouts don't cover the operands")

    def format(self, operand: OperandName) -> Format:
        return getattr(self, operand)

    def coordinates(self, operand: OperandName) -> np.ndarray:
        """[thread, value] -> (m, k) for "a", (n, k) for "b" and (m, n) for "c"."""
        index = getattr(self, f"{operand}_layout").table()
        column, row = np.divmod(index, self.shape.n if operand == "b" else self.shape.m)
        return np.stack([row, column], axis=-1)

    def registers(self, operand: OperandName) -> int:
        return getattr(self, f"{operand}_layout").modes[1].size // self.format(operand).per_register


def core_matrices(rows: int, columns: int, run: int) -> Layout:
    """The fragment that every mma.sync since Turing is made of.

    Lane 4g + t holds `run` neighbours in row g, starting at column t * run. That 8-row matrix repeats downward, and
    then across.
    """
    return Layout(
        ((4, 8), (run, rows // 8, columns // (4 * run))),
        ((run * rows, 1), (rows, 8, 4 * run * rows)),
    )


def _mma_sync(shape: GemmShape, operand: Format, accumulator: Format, saturate: bool = False) -> Atom:
    m, n, k = shape
    types = f"{'satfinite.' * saturate}{accumulator}.{operand}.{operand}.{accumulator}"
    a, b = core_matrices(m, k, operand.per_register), core_matrices(n, k, operand.per_register)
    ptx = f"mma.sync.aligned.m{m}n{n}k{k}.row.col.{types}"
    return Atom(ptx, shape, operand, operand, accumulator, a, b, core_matrices(m, n, 2), saturate)


def _all_atoms() -> Iterator[Atom]:
    for operand, accumulator, depths in (
        (F16, F32, (8, 16)),
        (F16, F16, (8, 16)),
        (BF16, F32, (8, 16)),
        (TF32, F32, (4, 8)),
    ):
        yield from (_mma_sync(GemmShape(16, 8, k), operand, accumulator) for k in depths)
    for shape in GemmShape(8, 8, 16), GemmShape(16, 8, 16), GemmShape(16, 8, 32):
        yield from (_mma_sync(shape, S8, S32, saturate) for saturate in (False, True))
    yield _mma_sync(GemmShape(8, 8, 4), F64, F64)


ATOMS = {atom.ptx: atom for atom in _all_atoms()}
