"""Where a warp goes next, and what it points at.

What follows from its uniform registers is worked out here. What depends on a lane's registers is read from its address
trace.
"""

from typing import Protocol

import numpy as np

from warpsim.engine.state import Tables
from warpsim.jit import Record, i64, inline
from warpsim.program.address_trace import group_start, split_global, split_shared
from warpsim.program.flags import ELECTED
from warpsim.program.opcodes import Op
from warpsim.program.scalars import MAX_SCALARS
from warpsim.program.uniform import corner


class AddressTraces(Protocol):
    """Executes blocks as the engine starts them."""

    words: np.ndarray
    warp_words: int
    """From the start of one warp's trace to that of the next."""
    are_alike: bool
    """Whether all blocks so far have run as many instructions as one another."""

    @property
    def collisions(self) -> np.ndarray:
        """The worst access of each instruction that has had a bank conflict."""

    def record(self, block: int) -> int:
        """Executes a block, and returns where its first warp's trace starts."""

    def release(self, block: int) -> None: ...

    def is_cancelled(self, cluster: int) -> bool:
        """Whether one that has been recorded took its work, by cluster launch control."""


@inline
def _next_word(warp: Record, tables: Tables) -> int:
    warp.cursor += 1
    return tables.address_trace[warp.cursor - 1]


@inline
def next_pc(warp: Record, branch: Record, tables: Tables) -> int:
    if branch.op == Op.BRANCH:
        return _next_word(warp, tables)
    return branch.target if warp.uniforms[branch.a] else warp.pc + 1


@inline
def shared_access(warp: Record, decoded: Record, tables: Tables) -> tuple[int, int]:
    """Its wavefronts, and the fewest that it could take."""
    if decoded.shared_footprint < 0:
        return split_shared(_next_word(warp, tables))
    footprint = tables.footprints[decoded.shared_footprint + warp.number]
    return i64(footprint.wavefronts), i64(footprint.ideal_wavefronts)


@inline
def remote_access(warp: Record, tables: Tables) -> tuple[int, int]:
    """The sectors that it touches in other blocks, and their lines."""
    return split_shared(_next_word(warp, tables))


@inline
def traced_access(warp: Record, tables: Tables) -> tuple[int, np.ndarray]:
    """The byte at which a global access starts, and the offset and the bytes of each of its runs, in turn."""
    start, pattern = split_global(_next_word(warp, tables))
    return start, tables.address_trace[pattern + 2 : pattern + 2 + 2 * tables.address_trace[pattern]]


@inline
def bank_passes(warp: Record, decoded: Record, tables: Tables) -> int:
    """Through L1's data banks, of the global access that has just been coalesced. An atomic's are at one word."""
    if decoded.global_footprint < 0:
        return tables.address_trace[split_global(tables.address_trace[warp.cursor - 1])[1] + 1]
    return i64(tables.footprints[decoded.global_footprint + warp.number].wavefronts)


@inline
def first_address(warp: Record, instruction: Record, tables: Tables) -> int:
    """Of the access that is about to issue. A trace has none in shared memory."""
    address = instruction.global_ if instruction.has_global else instruction.shared
    if address.lanes >= 0:
        return split_global(tables.address_trace[warp.cursor])[0] if instruction.has_global else 0
    return corner(address, warp.uniforms)[0]


@inline
def global_access(warp: Record, decoded: Record, address: Record) -> tuple[int, int, int, int]:
    """The footprint, the byte at which it starts, and the rows and columns of it that are in bounds."""
    start, rows, columns = corner(address, warp.uniforms)
    return decoded.global_footprint + warp.number, start, rows, columns


@inline
def lane_groups(warp: Record, tables: Tables) -> int:
    """How many different sets of scalars the lanes of an mbarrier operation or a TMA copy have."""
    return 1 if tables.instructions[warp.pc].flags & ELECTED else tables.address_trace[_next_word(warp, tables)]


@inline
def read_scalars(warp: Record, tables: Tables, group: int, out: np.ndarray) -> int:
    """Writes one group's scalars to `out`, and returns how many lanes it has."""
    evaluate_scalars(tables.scalars[warp.pc], warp.uniforms, out)
    if tables.instructions[warp.pc].flags & ELECTED:
        return 1
    start = group_start(tables.address_trace[warp.cursor - 1], group)
    for place in range(MAX_SCALARS):
        out[place] += tables.address_trace[start + 1 + place]
    return tables.address_trace[start]


@inline
def evaluate_scalars(scalars: np.ndarray, uniforms: np.ndarray, out: np.ndarray) -> None:
    for place in range(len(scalars)):
        out[place] = scalars[place].offset + uniforms[scalars[place].uniform]
