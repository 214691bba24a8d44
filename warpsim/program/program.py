"""A program, and the values that it leaves to each launch. It holds no argument's address."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.layout.gemm import ceil_div
from warpsim.program.instructions import Instruction, Pattern, Register, Uniform
from warpsim.program.modes import Poll
from warpsim.program.opcodes import Op, Unit
from warpsim.program.tensor_map import TensorMap

# The symbols that every launch defines.
PARAMETERS, LOCAL_MEMORY, DYNAMIC_SHARED_BYTES = "the parameters", "the thread's local memory", "%dynamic_smem_size"
SHARED_BYTES, LAUNCH_NUMBER = "the block's shared bytes", "%gridid"
GRID, CLUSTERS = (tuple(f"{name}.{axis}" for axis in "xyz") for name in ("%nctaid", "%nclusterid"))

POINTER_BYTES = 8


class Parameter(NamedTuple):
    """Some bytes of the kernel's parameters, as the number in a register of `bits`."""

    offset: int
    size: int = POINTER_BYTES
    signed: bool = False
    bits: int = 64

    def __str__(self) -> str:
        return f"param[{self.offset}]"


class Symbol(NamedTuple):
    """A size of the launch or the address of a variable, plus an offset."""

    name: str
    offset: int = 0

    def __str__(self) -> str:
        return f"<{self.name}{f' + {self.offset}' if self.offset else ''}>"


class Relocation(NamedTuple):
    """`size` bytes of a variable start out as those of an address, from its `first_byte` on."""

    variable: str
    offset: int
    size: int
    address: Symbol
    """A function's has no name."""
    first_byte: int


Given = Parameter | Symbol | int
"""A value that a compiler doesn't know, and that a register holds from the start."""


@dataclass(frozen=True, eq=False)
class Program:
    """What every warp of a kernel runs."""

    instructions: list[Instruction]
    threads: int
    registers: int
    constants: dict[Register, int]
    """The registers that start with a value, the same in every lane."""
    uniforms: list[int]
    """The first value of each uniform register."""
    uniform_names: dict[Uniform, str]
    """A uniform register without a name is a constant."""
    patterns: list[Pattern]
    givens: dict[Register, Given] = field(default_factory=dict)
    uniform_givens: dict[Uniform, Given] = field(default_factory=dict)
    arrays: dict[str, int] = field(default_factory=dict)
    """The name and the bytes of what each pointer among its parameters must point at, where those are known."""
    tensor_maps: dict[int, tuple[str, TensorMap]] = field(default_factory=dict)
    """The maps of those arrays that its parameters must hold, by their offsets."""
    variables: dict[str, np.ndarray] = field(default_factory=dict)
    """What its variables in global and constant memory start out as."""
    relocations: list[Relocation] = field(default_factory=list)
    local_bytes: int = 0
    """Of each thread."""
    blocks_alike: bool = True
    """Whether all blocks that don't exit at once take the same path, so that one can stand for others."""
    uneven_trips: int = 0
    """Where blocks make different numbers of trips through their steady loops, all of them together."""
    persistent_tiles: int = 0
    """What all clusters together take through a persistent loop, one each in a wave."""
    parameter_lines: int = 1
    """The 64-byte lines of parameters that it reads before it gets going."""
    cluster: tuple[int, int, int] = (1, 1, 1)

    @property
    def warps(self) -> int:
        return ceil_div(self.threads, WARP_SIZE)

    @cached_property
    def atoms(self) -> list[Atom]:
        return list({i.atom.ptx: i.atom for i in self.instructions if i.atom}.values())

    @cached_property
    def waits_for_blocks(self) -> bool:
        """Whether it has a loop that polls global memory, so that no block can be run without the others."""
        return any(i.op == Op.RETRY and i.mode != Poll.SHARED for i in self.instructions)

    @property
    def blocks_cooperate(self) -> bool:
        """Whether a block's path may depend on which others have run, as in a queue of work or a wait."""
        return any(
            i.op in (Op.RETRY, Op.TRY_CANCEL) or (i.op == Op.ATOMIC and i.global_ and i.dst) for i in self.instructions
        )

    @cached_property
    def units(self) -> set[Unit]:
        return {i.unit for i in self.instructions}
