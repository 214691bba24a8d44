"""The record of one matrix instruction: its shape, its types, and which lane holds which element."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.isa.formats import U4, Format
from warpsim.isa.sparsity import Sparsity
from warpsim.layout.cute import Layout
from warpsim.layout.gemm import GemmShape, ceil_div

WARP_SIZE = 32
ALL_LANES = (1 << WARP_SIZE) - 1
CORE_ROWS = 8
"""Rows of a core matrix, the unit in which ldmatrix and wgmma read shared memory."""

OperandName = Literal["a", "b", "c", "d", "e"]


@dataclass(frozen=True, repr=False)
class Atom:
    """As CuTe's MMA_Traits: D = A B + C.

    Each operand's layout maps (thread, value) to a column-major index. A is (m, k), B is (n, k), C and D are (m, n).
    A sparse instruction holds the kept half of A, (m, k / 2), and E, a nibble of metadata for each chunk of a row.
    """

    ptx: str
    op: str
    """The family, as a scenario's `kernel.op` names it."""
    shape: GemmShape
    a: Format
    b: Format
    c: Format
    d: Format
    a_layout: Layout
    b_layout: Layout
    c_layout: Layout
    d_layout: Layout
    lanes: Layout
    """(thread, copy) -> lane. A warp runs several copies of an atom that has fewer than 32 threads."""
    since: int
    """The first compute capability that has it."""
    layout_source: str = "the PTX ISA manual"
    sparsity: Sparsity | None = None
    e_layout: Layout | None = None
    """The threads that the selector passes over have the same places as those that it picks."""

    def __post_init__(self) -> None:
        m, n, k = self.shape
        layouts = self.a_layout, self.b_layout, self.c_layout, self.d_layout
        if [layout.cosize for layout in layouts] != [m * self.depth, n * k, m * n, m * n]:
            raise ValueError(f"{self.ptx}: the layouts don't cover the operands")
        if (self.e_layout and self.e_layout.cosize) != (self.sparsity and m * k // self.sparsity.chunk):
            raise ValueError(f"{self.ptx}: the metadata doesn't cover A")

    def __repr__(self) -> str:
        return f"<Atom {self.ptx}, with layouts from {self.layout_source}>"

    @property
    def threads(self) -> int:
        return self.lanes.modes[0].size

    @property
    def copies(self) -> int:
        return self.lanes.modes[1].size

    @property
    def depth(self) -> int:
        """The products in each element of D."""
        return self.shape.k // 2 if self.sparsity else self.shape.k

    @property
    def selectors(self) -> int:
        """Selector s takes the metadata from share s of this many, of each four neighbouring threads."""
        return self.e_layout.size // self.e_layout.cosize if self.e_layout else 0

    @property
    def saturate(self) -> bool:
        return self.has("satfinite")

    def has(self, qualifier: str) -> bool:
        return f".{qualifier}." in f"{self.ptx}."

    def format(self, operand: OperandName) -> Format:
        return U4 if operand == "e" else getattr(self, operand)

    def layout(self, operand: OperandName) -> Layout:
        if (layout := getattr(self, f"{operand}_layout", None)) is None:
            raise WarpsimError(f"an atom's operands are 'a', 'b', 'c', 'd', and if it is sparse 'e', not {operand!r}")
        return layout

    def coordinates(self, operand: OperandName) -> np.ndarray:
        """[thread, value] -> (m, k) for "a", (n, k) for "b", (m, n) for "c" and "d", and (m, chunk) for "e"."""
        column, row = np.divmod(self.layout(operand).table(), self.shape.n if operand == "b" else self.shape.m)
        return np.stack([row, column], axis=-1)

    def registers(self, operand: OperandName) -> int:
        """What one thread's fragment takes. An f64 counts as one register."""
        return ceil_div(self.layout(operand).modes[1].size, self.format(operand).per_register)

    def first_slot(self, operand: OperandName) -> int:
        """How many elements lie below value 0 in its register: only dp2a.hi skips any."""
        return 2 if operand == "b" and self.has("hi") else 0
