"""Sets of a warp's lanes, as masks with a bit for each."""

import numpy as np

from warpsim.isa.atoms import ALL_LANES, WARP_SIZE
from warpsim.jit import inline, routine
from warpsim.jit.intrinsics import trailing_zeros
from warpsim.jit.vectors import Vector, lanes_less, load, store, union, where_lanes

LANE_NUMBERS = np.arange(WARP_SIZE)


@inline
def has_lane(mask: int, lane: int) -> bool:
    return ((mask >> lane) & 1) != 0


@inline
def take_lane(mask: int) -> tuple[int, int]:
    """The lowest, and the others."""
    return trailing_zeros(mask), mask & (mask - 1)


@inline
def lanes_equal(values: Vector, value: int) -> int:
    return lanes_less(values, value + 1) & ~lanes_less(values, value)


@inline
def is_uniform(register: np.ndarray) -> bool:
    return union(load(register) ^ register[0]) == 0


@routine
def write_lanes(register: np.ndarray, lanes: int, values: np.ndarray) -> None:
    if lanes == ALL_LANES:
        store(register, load(values))
    else:
        store(register, where_lanes(lanes, load(values), load(register)))
