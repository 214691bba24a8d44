"""The address trace: a warp's path and addresses as execution found them, for the engine to read in order.

It has whatever depends on a lane's registers, and so cannot be worked out from the uniform ones. It is 64-bit words,
and each such instruction takes its own:

| Instruction | Words |
|---|---|
| A branch | The pc that comes next |
| An access to global memory | Its first address, and where on the trace its lane pattern lies |
| An access to shared memory | Its wavefronts, and the fewest that it could take. Of a copy, this word comes second |
| An access to the cluster's shared memory | Its sectors in other blocks, and their lines, packed as those two are |
| Any other with scalars, such as a copy by TMA | Where on the trace its groups of lanes lie |

Global addresses are places in DRAM. An access with no lanes is 0.
A lane pattern is a count of runs, its passes through the banks of L1, and then the offset and the bytes of each run.
Lanes with equal scalars form a group. The groups are a count, and then for each its lanes and its MAX_SCALARS scalars.
In place of a tensor map's address they have the byte of the trace at which a copy of that map lies.
"""

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import inline, record
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import CLUSTER_ACCESSES, UNTRACED, Op
from warpsim.program.scalars import MAX_SCALARS

PLACE_BITS = 28
MAX_WORDS = 1 << PLACE_BITS
WAVEFRONT_BITS = 16
PAIRS = 1
"""The `mode` of a load, whose lanes may share a pass."""
IN_TURN = 2
"""That of an atomic, whose lanes take turns even at one word."""
POINTS_AT_A_MAP, POINTS_AT_DATA = 1, 2
"""The `mode` of a copy by TMA, which says what its global scalar is."""
GROUP_WORDS = 1 + MAX_SCALARS
DRAFT_HEADER = 4
"""The words in which the tracer keeps track of a record that it has not finished."""
COLLISION = record(
    pc=np.int64,
    warp=np.int64,
    lanes=np.int64,
    width=np.int64,
    may_pair=np.bool_,
    excess=np.int64,  # wavefronts
    addresses=(np.int64, WARP_SIZE),
)
"""An instruction's worst access to shared memory. It is kept beside the trace."""


def words_of(i: Instruction) -> int:
    """How many words a timed instruction takes from the trace."""
    if i.op == Op.BRANCH or i.op in CLUSTER_ACCESSES:
        return 1
    has_traced_scalars = bool(i.scalars) and i.op not in UNTRACED
    return sum([i.shared is not None, i.global_ is not None and i.global_.lanes >= 0, has_traced_scalars])


@inline
def global_word(address: int, pattern: int) -> int:
    return (address << PLACE_BITS) | pattern


@inline
def split_global(word: int) -> tuple[int, int]:
    return word >> PLACE_BITS, word & (MAX_WORDS - 1)


@inline
def shared_word(wavefronts: int, ideal: int) -> int:
    return (ideal << WAVEFRONT_BITS) | wavefronts


@inline
def split_shared(word: int) -> tuple[int, int]:
    return word & ((1 << WAVEFRONT_BITS) - 1), word >> WAVEFRONT_BITS


@inline
def group_start(groups: int, number: int) -> int:
    """Where a group of lanes lies, from where their count does."""
    return groups + 1 + number * GROUP_WORDS
