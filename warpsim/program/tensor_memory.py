"""Tensor memory's addresses, the shapes in which it is accessed, and the descriptor of a tcgen05.mma."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.formats import Type
from warpsim.isa.fragments import Step
from warpsim.isa.kinds import MMA_KINDS
from warpsim.isa.tcgen05 import LANES
from warpsim.layout.cute import Layout

LANE_SHIFT = 16
"""An address has its column below this bit, and its lane from there on."""
LEAST_COLUMNS = 32
"""That can be allocated."""
CELL_BYTES = 4
MAX_ACCESS_REGISTERS = 128


class AccessShape(NamedTuple):
    """Of tcgen05.ld and tcgen05.st. A step goes down the lanes and across the columns."""

    threads: tuple[Step, ...]
    registers: tuple[Step, ...]
    """The last step repeats, as often as `.xN` says."""


_ROWS, _LOWER_ROWS = Step(8, down=1), Step(2, down=8)
ACCESS_SHAPES = {
    "32x32b": AccessShape((Step(32, down=1),), (Step(1, across=1),)),
    "16x32bx2": AccessShape((Step(16, down=1), Step(2)), (Step(1, across=1),)),
    "16x64b": AccessShape((_LOWER_ROWS, Step(2, across=1), _ROWS), (Step(1, across=2),)),
    "16x128b": AccessShape((Step(4, across=1), _ROWS), (_LOWER_ROWS, Step(1, across=4))),
    "16x256b": AccessShape((Step(4, across=2), _ROWS), (Step(2, across=1), _LOWER_ROWS, Step(1, across=8))),
}


def _offsets(steps: tuple[Step, ...], count: int) -> np.ndarray:
    strides = tuple((step.down << LANE_SHIFT) + step.across for step in steps)
    return Layout(tuple(step.extent for step in steps), strides)(np.arange(count))


THREAD_OFFSETS = np.array([_offsets(shape.threads, WARP_SIZE) for shape in ACCESS_SHAPES.values()])
REGISTER_OFFSETS = np.array([_offsets(shape.registers, MAX_ACCESS_REGISTERS) for shape in ACCESS_SHAPES.values()])
"""[shape, register] -> what it adds to the address."""

_LANES = np.arange(LANES)
COPY_SOURCES = {
    "": _LANES,
    "warpx2::02_13": _LANES % 64,
    "warpx2::01_23": _LANES % 32 + _LANES // 64 * 32,
    "warpx4": _LANES % 32,
}
"""By tcgen05.cp's multicast, the row of the matrix that each lane gets."""
COPIED_ROWS = np.array(list(COPY_SOURCES.values()))


class Field(IntEnum):
    """The first bit of each part of an instruction descriptor. Only block-scaled kinds have the last three."""

    SELECTOR = 0
    SATURATE = 3
    D_TYPE = 4
    A_TYPE = 7
    B_TYPE = 10
    NEGATE_A = 13
    NEGATE_B = 14
    TRANSPOSE_A = 15
    TRANSPOSE_B = 16
    N = 17
    M = 24
    B_SCALE_BYTE = 4
    HAS_UE8M0 = 23
    A_SCALE_BYTE = 29


NO_TYPE = -1
D_TYPES = (Type.F16, Type.F32, Type.S32)
"""By their numbers in the descriptor."""
F32_NUMBER = D_TYPES.index(Type.F32)
_NUMBERS = {"f16": 0, "bf16": 1, "tf32": 2, "u8": 0, "s8": 1, "e4m3": 0, "e5m2": 1, "e2m3": 3, "e3m2": 4, "e2m1": 5}
_PACKED_FP4 = 1


def _operand_types() -> np.ndarray:
    types = np.full((len(MMA_KINDS), 8), NO_TYPE)
    for row, kind in zip(types, MMA_KINDS.values(), strict=True):
        for operand in kind.operands:
            row[_PACKED_FP4 if kind.element_bits == 4 else _NUMBERS[operand.name]] = operand.type
    return types


OPERAND_TYPES = _operand_types()
"""[kind, number in the descriptor]."""
ELEMENT_BITS = np.array([kind.element_bits for kind in MMA_KINDS.values()])


def _numbered(names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names)}


ACCESS_MODES, COPY_MODES, KIND_MODES = _numbered(ACCESS_SHAPES), _numbered(COPY_SOURCES), _numbered(MMA_KINDS)
"""By PTX's name, the `mode` of a tcgen05.ld or .st, a tcgen05.cp and a tcgen05.mma. It indexes the tables above."""
