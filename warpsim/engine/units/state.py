"""The state of the optional units. All times are in SM cycles."""

import numpy as np

from warpsim.documents import Section
from warpsim.hardware.model import (
    MAX_BLOCKS,
    MAX_QUEUE,
    MAX_WARPS,
    SCHEDULERS,
    Cluster,
    LaunchControl,
    Mbarrier,
    Tcgen05,
    Tma,
    Wgmma,
)
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.kinds import MMA_KINDS
from warpsim.jit import record
from warpsim.program.boxes import TENSOR
from warpsim.program.scalars import COORDINATES, MAX_MBARRIERS, MAX_SCALARS, WARPGROUP

CLUSTER_BARRIER = -8
"""The address of the mbarrier that stands for barrier.cluster. It is each block's first."""
EITHER_SIDE = -1
"""For a copy that reports to the block that gets its data, and not to the even or the odd one of that block's pair."""
USUAL_COPIES = 256  # in each direction: the queue, one more from every warp, and those that end within a quantum
MAX_COPIES = USUAL_COPIES + MAX_WARPS * WARP_SIZE  # if each lane has a copy of its own; a multiple of USUAL_COPIES

MBARRIER = record(
    address=np.int64,
    arrivals=np.int64,  # that end a phase
    pending=np.int64,  # arrivals
    bytes=np.int64,  # expected, and not yet landed
    parity=np.int64,  # of the open phase
    latest=np.int64,  # of its arrivals so far
    ended_at=np.int64,  # the phase before it
    waiters=np.int64,  # a mask of the block's warps
)
MEMBER = record(
    mbarrier_count=np.int64,
    at_cluster_barrier=np.int64,  # warps
    cluster_arrivals=np.int64,  # of the whole block
    cluster_waits=np.int64,  # how many of those any warp has waited for
    at_fence=(np.int64, MAX_WARPS // WARPGROUP),  # warps of each warpgroup
    mbarriers=(MBARRIER, 1 + MAX_MBARRIERS),
)
"""A block, as a member of its cluster."""
COPY = record(
    start=np.float64,
    cycles_per_row=np.float64,
    rows=np.int64,
    next_row=np.int64,
    is_bulk=np.bool_,  # whether it has no tensor map
    coordinates=(np.int64, MAX_SCALARS - COORDINATES),  # for a bulk copy, the address
    bytes=np.int64,
    targets=np.int64,  # a mask of ranks
    mbarrier=np.int64,
    side=np.int64,
    warp=np.int64,
    weight=np.float64,
    stretch=np.float64,
    wave=np.int64,
    width=np.int64,  # of a row, in bytes
    lookups_per_row=np.float64,
    outside=np.bool_,  # whether the box misses its tensor altogether
    any_outside=np.bool_,  # or a follower's does
    tensor=TENSOR,
)
RING = record(free_at=np.float64, queued=np.int64, sent=np.int64, has_grown=np.bool_, copies=(COPY, MAX_COPIES))
"""TMA's loads, or its stores: a ring of copies. To spare memory, it uses only USUAL_COPIES until those are full."""
TENSOR_CORE = record(
    free_at=np.int64,
    shared_cycles=np.float64,  # the SM's count, as it was at the last wgmma
    accessed_until=np.float64,  # its quarter of tensor memory
)
MMA_QUEUE = record(queued=np.int64, done_at=np.int64, ends=(np.int64, MAX_QUEUE), busy_cycles=np.float64)
"""An SM's tcgen05 MMAs and copies. `busy_cycles` is their arithmetic, for a whole pair, and is not weighted."""
WARP = record(
    cluster_arrivals=np.int64,
    open_phases=np.int64,  # for which it waits; its lanes may name different mbarriers
    answered_at=np.int64,  # by those that have ended
    queued=np.int64,  # wgmmas so far
    ends=(np.int64, MAX_QUEUE),  # a ring: when the latest of them end
    accessed_at=np.int64,  # when its accesses to tensor memory are over
    wanted_columns=np.int64,
)


def figures_of(section: type[Section]) -> np.dtype:
    """A unit's part of the GPU's model."""
    fields = section.model_fields.items()
    return record(**{name: np.int64 if field.annotation is int else np.float64 for name, field in fields})


UNITS = record(
    mbarrier=figures_of(Mbarrier),
    cluster=figures_of(Cluster),
    tma=figures_of(Tma),
    wgmma=figures_of(Wgmma),
    tcgen05=figures_of(Tcgen05),
    launch_control=figures_of(LaunchControl),
    column_cycles=(np.float64, len(MMA_KINDS)),
    taken_columns=np.int64,  # of tensor memory
    mma_queue=MMA_QUEUE,
    maps_address=np.int64,  # of the first byte of Tables.tensor_maps
    tma_busy=np.bool_,  # whether TMA has requests left to send
    scalars=(np.int64, MAX_SCALARS),  # of the instruction at hand
    follower_scalars=(np.int64, MAX_SCALARS),
    tensor_cores=(TENSOR_CORE, SCHEDULERS),
    warps=(WARP, MAX_WARPS),
    rings=(RING, 2),  # by Traffic
    members=(MEMBER, MAX_BLOCKS),
)
"""An SM's."""
