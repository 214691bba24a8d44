"""The record of one matrix instruction: its shape, its types, and which lane holds which element."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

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

OperandName = Literal["a", "b", "c", "d", "e", "scale_a", "scale_b"]


class Scaling(NamedTuple):
    """Each row of A and each column of B has `per_row` scales, which share out k evenly."""

    format: Format
    per_row: int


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
    kind: str = ""
    """Blackwell's instructions name a class of types, such as `mxf4`."""
    scaling: Scaling | None = None
    scale_a_layout: Layout | None = None
    """As for `e_layout`. The values are the bytes of a register, from the selected one on."""
    scale_b_layout: Layout | None = None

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
    def container_bits(self) -> int:
        """What an element of A or B takes of a register, where that doesn't follow from its type, and else 0."""
        return 8 if self.kind.endswith("f8f6f4") else 0

    @property
    def saturate(self) -> bool:
        return self.has("satfinite")

    def has(self, qualifier: str) -> bool:
        return f".{qualifier}." in f"{self.ptx}."

    def format(self, operand: OperandName) -> Format:
        if self.scaling and operand.startswith("scale"):
            return self.scaling.format
        return U4 if operand == "e" else getattr(self, operand)

    def layout(self, operand: OperandName) -> Layout:
        if (layout := getattr(self, f"{operand}_layout", None)) is None:
            names = (name for name in get_args(OperandName) if getattr(self, f"{name}_layout"))
            raise WarpsimError(f"this atom has fragments of {', '.join(map(repr, names))}, not of {operand!r}")
        return layout

    def coordinates(self, operand: OperandName) -> np.ndarray:
        """[thread, value] -> (m, k) for "a", (n, k) for "b", (m, n) for "c" and "d", and (m, chunk) for "e".

        For "scale_a" and "scale_b" it is (m, scale) and (n, scale).
        """
        rows = self.shape.n if operand in ("b", "scale_b") else self.shape.m
        column, row = np.divmod(self.layout(operand).table(), rows)
        return np.stack([row, column], axis=-1)

    def registers(self, operand: OperandName) -> int:
        """What one thread's fragment takes. An f64 counts as one register."""
        values = self.layout(operand).modes[1].size
        in_containers = self.container_bits and operand in ("a", "b")
        return ceil_div(values, 32 // self.container_bits if in_containers else self.format(operand).per_register)

    def first_slot(self, operand: OperandName) -> int:
        """How many elements lie below value 0 in its register: only dp2a.hi skips any."""
        return 2 if operand == "b" and self.has("hi") else 0
