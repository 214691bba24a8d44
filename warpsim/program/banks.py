"""What an access costs in passes through shared memory's banks, which Nsight Compute calls wavefronts."""

from typing import NamedTuple

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import entry, inline, routine
from warpsim.layout.units import LINE_BYTES
from warpsim.program.instructions import NO_ROW, Pattern


class Passes(NamedTuple):
    """Each has a number for every warp."""

    actual: np.ndarray
    ideal: np.ndarray
    group: np.ndarray
    """How many neighbouring lanes are served together."""


def passes_of(pattern: Pattern, width: int, may_pair: bool) -> Passes:
    """Moving every lane by the same number of words changes no conflict, so the pattern's base plays no part."""
    rows, columns = (part.reshape(-1, WARP_SIZE) for part in pattern)
    return passes_at(columns, (rows != NO_ROW) @ (1 << np.arange(WARP_SIZE)), width, may_pair)


def passes_at(addresses: np.ndarray, lanes: np.ndarray, width: int, may_pair: bool) -> Passes:
    """For each warp, `addresses` has a row and `lanes` has a mask."""
    passes = np.zeros((3, len(lanes)), np.int64)
    _count_each(addresses.astype(np.int64), lanes, int(width), bool(may_pair), passes)
    return Passes(*passes)


@entry
def _count_each(addresses: np.ndarray, lanes: np.ndarray, width: int, may_pair: bool, passes: np.ndarray) -> None:
    for warp in range(len(lanes)):
        passes[0, warp], passes[1, warp] = count_wavefronts(addresses[warp], lanes[warp], width, may_pair)
        passes[2, warp] = _group(addresses[warp], lanes[warp], width, may_pair)


@routine
def count_wavefronts(addresses: np.ndarray, lanes: int, width: int, may_pair: bool) -> tuple[int, int]:
    """The passes that a warp's access takes, and the fewest that it could.

    Each group of lanes takes as many passes as its fullest bank has distinct words.
    """
    shift, group = _unit_shift(width), _group(addresses, lanes, width, may_pair)
    units = LINE_BYTES >> shift
    passes = ideal = 0
    for first in range(0, WARP_SIZE, group):
        fullest = distinct = 0
        for lane in range(first, first + group):
            unit, rivals, repeats = addresses[lane] >> shift, 1, not (lanes >> lane) & 1
            for other in range(first, lane):
                difference = (addresses[other] >> shift) ^ unit
                repeats |= (((lanes >> other) & 1) != 0) & (difference == 0)
                rivals += (((distinct >> other) & 1) != 0) & ((difference & (units - 1)) == 0)
            if not repeats:
                fullest, distinct = max(fullest, rivals), distinct | (1 << lane)
        passes, ideal = passes + fullest, ideal + min(fullest, 1)
    return passes, ideal


@inline
def _unit_shift(width: int) -> int:
    """A lane takes a unit of 4 to 32 bytes. This is the logarithm of that."""
    return 2 + min(width >> 3, 3)


@inline
def _group(addresses: np.ndarray, lanes: int, width: int, may_pair: bool) -> int:
    """The lanes that are served together: a line's worth.

    A wide load (`may_pair`) joins its groups two by two, if every lane reads the same as its neighbour.
    """
    joined = may_pair and (_paired(addresses, lanes, 1) or _paired(addresses, lanes, 2))
    return min(WARP_SIZE, (LINE_BYTES >> _unit_shift(width)) << joined)


@inline
def _paired(addresses: np.ndarray, lanes: int, step: int) -> bool:
    paired = True
    for lane in range(WARP_SIZE):
        paired &= addresses[lane] == addresses[lane ^ step] or not (lanes >> lane) & (lanes >> (lane ^ step)) & 1
    return paired
