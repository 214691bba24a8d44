"""Instructions and their operands."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, NewType

import numpy as np

from warpsim.isa.atoms import Atom
from warpsim.isa.formats import Type
from warpsim.program.flags import Flag
from warpsim.program.modes import Order
from warpsim.program.opcodes import Op, Unit

Register = NewType("Register", int)
"""A value in each lane: 32 bits, or one 64-bit number."""
Uniform = NewType("Uniform", int)
"""One integer for the whole warp."""

MAX_UNIFORMS = 192
ZERO, UNBOUNDED, BLOCK_X, BLOCK_Y, BLOCK_Z, WARP = range(6)
"""The uniform registers that every program starts with."""

NO_ROW = 1 << 30
"""The row of a lane that takes no part in an access. It is past every limit."""


class Phase(IntEnum):
    PROLOGUE = 0
    MAIN_LOOP = 1
    EPILOGUE = 2


class Pattern(NamedTuple):
    """Where each thread of a block points, relative to an access's corner."""

    rows: np.ndarray
    columns: np.ndarray


class Address(NamedTuple):
    """A memory operand. With r = row + pattern.rows[t] and c = column + pattern.columns[t], thread t points at

        array + base + offset + r * pitch + c * unit

    and is in bounds if r < row_limit and c < column_limit. With a register in `lanes`, it points at that plus `offset`.
    """

    base: Uniform = Uniform(ZERO)
    offset: int = 0
    pattern: int = 0
    row: int = 0
    column: int = 0
    pitch: int = 0
    unit: int = 1
    row_limit: Uniform = Uniform(UNBOUNDED)
    column_limit: Uniform = Uniform(UNBOUNDED)
    lanes: Register = Register(-1)
    array: Uniform = Uniform(ZERO)


class Scalar(NamedTuple):
    """One number for each lane: offset + uniform + (its value of `lanes`)."""

    offset: int = 0
    uniform: Uniform = Uniform(ZERO)
    lanes: Register = Register(-1)


class Origin(NamedTuple):
    """The line of PTX that an instruction comes from."""

    line: int
    text: str
    source: str = ""
    """The file and line that it was compiled from, if the PTX says."""
    code: str = ""
    """The text of that line, if its file lies beside the PTX."""

    @property
    def place(self) -> str:
        return f"PTX line {self.line} ({self.source})" if self.source else f"PTX line {self.line}"


@dataclass(eq=False)
class Label:
    """A place in the program. `pc` is known once the program is finished."""

    pc: int = -1


class SteadyLoop(NamedTuple):
    """Its trips are alike, and its branch's uniform register counts those that are left."""

    period: int
    """After so many trips, its stages and barriers are in the same phase again."""
    depth: int
    """The trips that fill its pipeline."""
    most_trips: int


class PersistentLoop(NamedTuple):
    """Its trips are waves of tiles, which differ only in what follows from the branch's second uniform register."""

    period: int
    """A multiple of so many waves can be skipped."""


@dataclass(slots=True, eq=False)
class Instruction:
    """`Op` says what each field means to each operation."""

    op: Op
    dst: tuple[Register, ...] = ()
    src: tuple[Register, ...] = ()
    type: Type = Type.U32
    source_type: Type = Type.U32
    flags: Flag = Flag.NONE
    guard: Register | None = None
    uniform_dst: Uniform | None = None
    uniform_src: tuple[Uniform, ...] = ()
    index: int = 0
    count: int = 0
    width: int = 0
    shared: Address | None = None
    global_: Address | None = None
    atom: Atom | None = None
    target: Label | None = None
    loop: SteadyLoop | PersistentLoop | None = None
    phase: Phase = Phase.PROLOGUE
    note: str = ""
    scalars: tuple[Scalar, ...] = ()
    mode: int = 0
    """One of the choices in modes.py. For float arithmetic it is the `Rounding`."""
    origin: Origin | None = None
    """For messages and listings only."""
    order: Order = Order.NONE

    @property
    def unit(self) -> Unit:
        return self.op.unit


def reads(i: Instruction) -> list[Register]:
    registers = [
        *i.src,
        *(operand.lanes for operand in (i.shared, i.global_, *i.scalars) if operand and operand.lanes >= 0),
    ]
    return registers if i.guard is None else [*registers, i.guard]
