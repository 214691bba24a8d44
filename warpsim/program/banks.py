"""Shared memory's banks."""

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import inline, routine

BANKS, BANK_BYTES = 32, 4


@routine
def count_wavefronts(addresses: np.ndarray, lanes: int, width: int, may_pair: bool) -> tuple[int, int]:
    """The passes that a warp's access takes, and the fewest that it could.

    Lanes are served in groups of 128 bytes. A group takes as many passes as its fullest bank has distinct words.
    A wide load (`may_pair`) joins its groups two by two, if every lane reads the same as its neighbour.
    """
    shift = 2 + (width >> 3)
    units = BANKS * BANK_BYTES >> shift
    group = min(WARP_SIZE, units << (may_pair and (_paired(addresses, lanes, 1) or _paired(addresses, lanes, 2))))
    passes = ideal = 0
    for first in range(0, WARP_SIZE, group):
        fullest = distinct = 0
        for lane in range(first, first + group):
            unit, rivals, repeats = addresses[lane] >> shift, 1, not lanes >> lane & 1
            for other in range(first, lane):
                difference = addresses[other] >> shift ^ unit
                repeats |= (lanes >> other & 1 != 0) & (difference == 0)
                rivals += (distinct >> other & 1 != 0) & (difference & units - 1 == 0)
            if not repeats:
                fullest, distinct = max(fullest, rivals), distinct | 1 << lane
        passes, ideal = passes + fullest, ideal + min(fullest, 1)
    return passes, ideal


@inline
def _paired(addresses: np.ndarray, lanes: int, step: int) -> bool:
    paired = True
    for lane in range(WARP_SIZE):
        paired &= addresses[lane] == addresses[lane ^ step] or not lanes >> lane & lanes >> (lane ^ step) & 1
    return paired
