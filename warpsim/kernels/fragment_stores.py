"""Choosing the instructions that store a fragment to shared memory, given where each lane's values are to lie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warpsim.isa.formats import Format, Type
from warpsim.kernels.fragment_loads import aligned_runs
from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.builder import Builder, Operand
from warpsim.program.instructions import Instruction, Register
from warpsim.program.opcodes import Op

_UNSIGNED = {1: Type.U8, 2: Type.U16}


class Place(NamedTuple):
    """Where a lane keeps one value."""

    register: Register
    byte: int


def places_in(registers: Sequence[Register], element: Format, count: int) -> list[Place]:
    """The places of `count` values that fill `registers` in order."""
    each = element.per_register
    return [Place(registers[value // each], value % each * element.bytes) for value in range(count)]


def fragment_stores(
    builder: Builder,
    element: Format,
    offsets: np.ndarray,
    places: Sequence[Place],
    base: Operand = 0,
    active: np.ndarray | bool = True,
    widest: int = VECTOR_BYTES,
) -> list[Instruction]:
    """Stores each value at byte `base + offsets[thread, value]`, in the widest aligned vectors that every lane allows.

    Values that share a word in memory but not a register are first packed into one, as PRMT does.
    """
    order = np.argsort(offsets[0], kind="stable")
    offsets = offsets[:, order]
    places = [places[value] for value in order]
    instructions: list[Instruction] = []
    for first, count in aligned_runs(offsets, element.bytes, widest):
        run, each = places[first : first + count], element.per_register
        words = [_word(builder, run[start : start + each], element, instructions) for start in range(0, count, each)]
        address = builder.shared_address(offsets[:, first], base, active)
        instructions.append(Instruction(Op.STORE, src=tuple(words), width=count * element.bytes, shared=address))
    return instructions


def _word(builder: Builder, places: Sequence[Place], element: Format, packing: list[Instruction]) -> Register:
    """A register that starts with these values. Each register that they come from holds its share at the same byte."""
    sources = tuple(dict.fromkeys(place.register for place in places))
    if len(sources) == 1 and places[0].byte == 0:
        return sources[0]
    share = len(places) * element.bytes // len(sources)
    (word,) = builder.registers(1)
    kind = _UNSIGNED[share]
    packing.append(Instruction(Op.CVT, (word,), sources, kind, kind, index=places[0].byte // share))
    return word
