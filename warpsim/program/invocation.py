"""All that comes with one launch of a program: its sizes, its parameters, and what lies where in memory."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpsim.hardware.occupancy import Launch
from warpsim.program.instructions import Register
from warpsim.program.program import Given, Parameter, Program, Symbol

UNLIMITED = 1 << 60
"""As a limit on a block's instructions."""


class Buffer(NamedTuple):
    """An allocation in global memory."""

    address: int
    """As kernels see it."""
    bytes: int
    name: str
    place: int
    """Where it lies in DRAM, which is all that the caches know of it."""

    @property
    def end(self) -> int:
        return self.address + self.bytes


def number_at(buffers: Sequence[Buffer], address: int) -> int | None:
    """Of the buffer that a pointer belongs to, among some in order. It may point just past the end."""
    number = bisect_right(buffers, (address + 1,)) - 1
    return number if number >= 0 and address <= buffers[number].end else None


@dataclass(frozen=True)
class Invocation:
    launch: Launch
    parameters: bytes
    symbols: dict[str, int]
    buffers: list[Buffer]
    """Those that it may reach, in the order of their addresses."""

    def value(self, given: Given) -> int:
        """As the unsigned bits of a register."""
        match given:
            case Parameter(offset, size, signed, bits):
                return int.from_bytes(self.parameters[offset : offset + size], "little", signed=signed) % (1 << bits)
            case Symbol(name, offset):
                return (self.symbols[name] + offset) % (1 << 64)
        return given

    def pointed_at(self, registers: Iterable[Register], program: Program) -> list[int]:
        """The numbers of the buffers that these given registers point into."""
        numbers = {number_at(self.buffers, self.value(program.givens[register])) for register in registers}
        return sorted(number for number in numbers if number is not None)

    def reached_from(self, pointers: Iterable[Collection[Register]], program: Program) -> list[Buffer]:
        """Each pointer is derived from some given registers. If none is in a buffer, it may point anywhere."""
        numbers = [self.pointed_at(bases, program) for bases in pointers]
        return [self.buffers[number] for number in set[int]().union(*numbers)] if all(numbers) else self.buffers

    def uniforms(self, program: Program) -> np.ndarray:
        """The first value of each uniform register."""
        uniforms = np.array(program.uniforms, np.int64)
        for register, given in program.uniform_givens.items():
            uniforms[register] = self.value(given)
        return uniforms
