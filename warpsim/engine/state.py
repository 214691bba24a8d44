"""The engine's state. All times are in SM cycles."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from warpsim.engine.trace import Stall
from warpsim.engine.units.state import UNITS, figures_of
from warpsim.hardware.model import BARRIERS, MAX_BLOCKS, MAX_QUEUE, MAX_WARPS, SCHEDULERS, Constant
from warpsim.jit import inline, record
from warpsim.jit.references import by_reference
from warpsim.layout.units import CONSTANT_LINE_BYTES, LINE_BYTES, SECTOR_BYTES
from warpsim.program.instructions import MAX_UNIFORMS
from warpsim.program.machine_code import ADDRESS_SCOREBOARDS, CONTROL_FIELDS, LONG_SCOREBOARDS, MAX_PENDING_GROUPS
from warpsim.program.opcodes import Pipe, Queue

NEVER = 1 << 50
NO_ACCESS = 1 << 62
MAX_QUANTUM = 256
WARPS_PER_SCHEDULER = MAX_WARPS // SCHEDULERS
SECTORS_PER_LINE = LINE_BYTES // SECTOR_BYTES
WHOLE_LINE = (1 << SECTORS_PER_LINE) - 1  # a line is used by a mask of its sectors
UNALIGNED = 1 << SECTORS_PER_LINE  # beside the mask: its row starts inside a sector
SECTOR_COUNTS = np.array([mask.bit_count() for mask in range(WHOLE_LINE + 1)])
CONSTANT_CACHE_BYTES, CONSTANT_BYTES, CONSTANT_CHUNK_BYTES = 2048, 1 << 16, 256  # an SM's, all, and a fetch from L2
COUNT_STEP = 2.0**-10
GOLDEN_32 = 0x9E3779B1  # the multiplier for Fibonacci hashing

# A warp's scoreboards. Each counts unanswered operations, and holds the time at which the last of them is done.
FIRST_LONG_SCOREBOARD, REGISTER_SCOREBOARDS = LONG_SCOREBOARDS.start, ADDRESS_SCOREBOARDS.stop
GROUPS = MAX_PENDING_GROUPS + 1  # a ring for each queue of asynchronous work
STORES = REGISTER_SCOREBOARDS + GROUPS * len(Queue)
SCOREBOARDS = STORES + 1

# What an SM can send to the memory system in one quantum. The fastest LSU that a model may have takes under 1,000
# requests and 7,100 lines, with its buffer and its queues. The rest is room for TMA's, and for signals.
MAX_REQUESTS = 2048
MAX_LINES = 16384
L1_SETS = 2048  # of two entries each, in the table that finds its lines, which has room to spare
WAITING_STORES = 128  # lines, in a table that has room to spare
CONGESTION_STEP, CONGESTION_SLOTS = 64, 16  # cycles in each slot; together well over a quantum
ANSWERS = 1024  # the most recent ones are remembered, for hits on lines that are still on their way
READS = ANSWERS // 4  # in flight, at most


@inline
def hashed(number: int, places: int) -> int:
    """One of so many places. Neighbouring numbers are spread evenly over them."""
    return (((number * GOLDEN_32) & 0xFFFFFFFF) * places) >> 32


class Kind(IntEnum):
    """What the engine does with an instruction, beyond occupying its pipe."""

    PLAIN = 0
    UNIFORM = 1
    SHARED = 2
    GLOBAL = 3
    CONTROL = 4
    OPTIONAL = 5
    SHUFFLE = 6
    CONSTANT = 7


class Traffic(IntEnum):
    READ = 0
    WRITE = 1


class Notice(IntEnum):
    """What an SM tells the dispatcher."""

    BLOCK_DONE = 0
    ACQUIRE = 1
    RELEASE = 2
    LOCK = 3
    UNLOCK = 4
    ARRIVE = 5


class Role(IntEnum):
    """Of a global access, in a traced kernel whose blocks wait for one another."""

    NONE = 0
    POLL = 1
    LOCK = 2
    WRITE = 3
    ADD = 4


DECODED = record(
    **CONTROL_FIELDS,
    kind=np.uint8,
    role=np.uint8,
    throttle=np.uint8,  # the Stall while its pipe is busy
    on_floats=np.bool_,  # whether it is such an atomic
    empties_l1=np.bool_,  # whether it acquires for the whole GPU
    gated=np.bool_,  # whether it waits for asynchronous groups or for stores
    operand_wavefronts=np.uint16,  # that a wgmma reads from shared memory
    open_share=np.float64,  # of the cycles behind a busy math pipe, those in which it took another warp's instruction
    stalls=(np.float64, len(Stall)),  # warp cycles spent at this instruction
    next_uniform=np.int64,  # the first uniform instruction or branch from here on
    shared_footprint=np.int64,  # of warp 0; the other warps' follow
    global_footprint=np.int64,
    tensor_cycles=np.float64,  # of a tcgen05.mma, whose shape is known only as it issues
    pipe_wavefronts=np.float64,  # those that go through the LSU's own data path
    wavefronts=np.float64,
    ideal_wavefronts=np.float64,
    row_wavefronts=np.float64,
    sectors=np.float64,
    ideal_sectors=np.float64,
)
"""One instruction's timing, and what has been counted at it."""


def countable(values: ArrayLike) -> np.ndarray:
    """As multiples of COUNT_STEP, whose sums do not depend on their order."""
    return np.round(np.divide(values, COUNT_STEP)) * COUNT_STEP


FOOTPRINT = record(first_span=np.int32, last_span=np.int32, wavefronts=np.int32, ideal_wavefronts=np.int32)
"""One warp's lane pattern, as the memory pipeline sees it."""
SPAN = record(row=np.int32, column=np.int32, columns=np.int32)
"""Neighbouring elements that one access touches. A footprint's spans are in address order."""

WARP = record(
    pc=np.uint32,
    fetched=np.uint32,  # the furthest that it has been
    cold_from=np.int64,  # the first instruction that is still in DRAM
    cursor=np.int64,  # on its address trace
    slot=np.int64,  # on the SM
    number=np.int64,  # in its block
    block=np.uint32,  # its block's slot
    weight=np.float64,  # how many warps it stands for
    stretch=np.float64,  # how many trips of its loop each one stands for
    followers=np.int64,
    waves=np.float64,  # how many waves of its persistent loop this one stands for
    trips=np.int64,
    skip=np.int64,  # the trips that it is going to skip
    stalled_since=np.int64,
    counted_until=np.int64,
    wait_until=np.int64,  # the end of its fixed stall
    fetched_at=np.float64,  # when the instruction at `fetched` arrives
    fetch_cycles=np.float64,  # for each one beyond
    ready_at=np.int64,  # when nothing but a busy pipe or another warp can hold it up
    reason=np.uint8,  # why not before
    held_by=np.uint8,
    held_until=np.int64,  # by a barrier or a lock
    barrier=np.int64,  # at which it waits, or -1
    dequeued_at=np.int64,  # when its last memory instruction leaves its scheduler's queue
    committed=(np.int64, len(Queue)),
    awaited=(np.int64, len(Queue)),
    uniforms=(np.int64, MAX_UNIFORMS),
    done=(np.int64, SCOREBOARDS),
    pending=(np.int16, SCOREBOARDS),
)
SCHEDULER = record(
    number=np.int64,
    warps=np.int64,
    width_shift=np.int64,  # a cycle has 1 << this slots for issue
    port_slack=np.int64,
    throttle_cycles=np.int64,
    next_slot=np.int64,
    free_at=np.int64,
    ports_free_at=np.int64,  # the register file's, in slots
    pipe_free_at=(np.int64, len(Pipe)),
    ready_at=(np.int64, WARPS_PER_SCHEDULER),
    pipe=(np.uint8, WARPS_PER_SCHEDULER),
    oldest_first=(np.uint8, WARPS_PER_SCHEDULER),  # the places
    queued=np.int64,
    queue=(np.int64, MAX_QUEUE),  # when the LSU takes each of its latest memory instructions
)
BLOCK = record(
    number=np.int64,
    first_warp=np.int64,
    live_warps=np.int64,
    wave=np.int64,  # how many blocks have had its slot, itself included
    weight=np.float64,
    followers=np.int64,
    progress=np.float64,  # in trips, when the SM's pace was last taken
    trips_left=np.int64,  # when `skip` was decided
    skip=np.int64,
    skipped_trips=np.float64,
    lock=np.int64,  # the address of one that it holds, or -1
    locker=np.int64,  # the warp that asked for it
    counter=np.int64,  # to which it has just added, or -1
    passed=np.int64,  # the counter of the grid barrier at which it has just waited, or -1
    window_opened=np.int64,  # of waves
    skipped_cycles=np.float64,  # of those, but for their skipped trips
    arrived=(np.int64, BARRIERS),
    expected=(np.int64, BARRIERS),  # 0 for the whole block
    last_arrival=(np.int64, BARRIERS),
)
REQUEST = record(
    cycle=np.int64,  # of its issue
    sent=np.int64,  # when its last line leaves the SM
    traffic=np.int64,
    prefetch=np.bool_,
    through_l1=np.bool_,
    on_floats=np.bool_,
    turns=np.uint8,  # the most lanes of an atomic at one word; 0 for any other access
    unwritten=np.float64,  # the share of a store's sectors that it leaves as they are
    warp=np.uint32,
    scoreboard=np.uint32,
    serial=np.int64,
    after=np.int64,  # the serial of a request that is already fetching some of its data, or -1
    first_line=np.int64,
    last_line=np.int64,
    weight=np.float64,  # of each of its senders, the warp and its followers
    stretch=np.float64,
    wave=np.int64,
    followers=np.int64,
    lookups=np.float64,  # that TMA's rows take, in L2's tags
    filled=np.int64,  # of those, the ones that lie outside the tensor
    outside=np.bool_,  # whether the SM's own box misses its tensor altogether
    last_fill=np.int64,  # from `last_line` to here is what TMA reads in place of such a box
    targets=np.int64,  # a mask of the ranks whose mbarrier gets the answer; 0 if the warp does
    mbarrier=np.int64,
    side=np.int64,  # of each target's pair, on which that is
    arrivals=np.int64,
    expected=np.int64,
    dropped=np.int64,  # arrivals that later phases do without
)
LINE = record(number=np.int64, sectors=np.int64)
READ = record(serial=np.int64, cycle=np.int64, sent=np.int64, sectors=np.int64)
STORE = record(line=np.int64, warp=np.int64, sectors=np.int64, leaves=np.float64)
L1_ENTRY = record(line=np.int64, sectors=np.int64, used=np.int64, request=np.int64)
FETCHED = record(number=np.int64, arrival=np.int64)  # the number is one more, so that 0 is none
CONSTANTS = record(
    free_at=np.int64,
    lines=(FETCHED, CONSTANT_CACHE_BYTES // CONSTANT_LINE_BYTES),
    chunks=(FETCHED, CONSTANT_BYTES // CONSTANT_CHUNK_BYTES),
)
PACE = record(cycles=np.float64, trips=np.float64)
"""Of a steady loop, in fast timing."""
SM = record(
    number=np.int64,
    first_sm=np.int64,  # of those that it stands for
    sm_step=np.int64,  # between them
    rank=np.int64,  # of its blocks, in their clusters
    shared_cycles=np.float64,  # that the LSU has spent
    paced_at=np.int64,
    steady=PACE,  # while all its blocks were in the loop
    mixed=PACE,  # and while some were not
    next_issue=(np.int64, SCHEDULERS),  # each scheduler's choice; see scheduler.py
    lsu_free_at=np.float64,
    request_port_free_at=np.int64,
    first_read=np.int64,  # of those in flight
    last_read=np.int64,
    sectors_in_flight=np.int64,
    missed_until=np.int64,  # when all of L1's misses so far are answered
    write_port_free_at=np.float64,
    read_port_free_at=np.float64,
    lsu_cycles=np.float64,
    filled_sectors=np.int64,  # into L1, short of a whole wavefront
    congested_until=(np.int64, CONGESTION_SLOTS),
    l1_fills=np.int64,
    traced=np.bool_,
    lead_cycles=np.int64,  # by which one scheduler may get ahead of the others
    serial=np.int64,  # of the next request
    request_count=np.int64,
    line_count=np.int64,
    schedulers=(SCHEDULER, SCHEDULERS),
    blocks=(BLOCK, MAX_BLOCKS),
    warps=(WARP, MAX_WARPS),
    answers=(np.int64, ANSWERS),
    reads=(READ, READS),
    requests=(REQUEST, MAX_REQUESTS),
    lines=(LINE, MAX_LINES),
    stores=(STORE, WAITING_STORES),
    l1=(L1_ENTRY, (L1_SETS, 2)),
    has_printed=np.bool_,
    constants=CONSTANTS,
    units=UNITS,
)
FETCH = record(
    is_cold=np.bool_,
    program=np.int64,  # these four are in instructions
    preloaded=np.int64,
    sm_capacity=np.int64,
    gpc_capacity=np.int64,
    gpc_cycles=np.float64,  # these three are for each instruction that comes from there
    l2_cycles=np.float64,
    dram_cycles=np.float64,
    jump_cycles=np.float64,
    lead_cycles=np.int64,
)
CHIP = record(
    grid=(np.int64, 3),
    warps_per_block=np.int64,
    trace_words=np.int64,  # for each warp
    blocks_per_sm=np.int64,
    barrier_cycles=np.int64,
    branch_cycles=np.int64,
    queue_depth=np.int64,
    shared_latency=np.int64,
    l1_latency=np.int64,
    l2_latency=np.int64,
    address_cycles=np.int64,
    buffer_cycles=np.int64,
    wavefront_cycles=np.float64,
    conflict_latency=np.int64,
    tag_banks=np.int64,
    fill_sectors=np.int64,
    fence_cycles=np.int64,
    start_cycles=np.int64,
    fetch=FETCH,
    frames=np.int64,  # where in DRAM the local memory of the resident blocks starts
    frame_bytes=np.int64,  # of each
    float_atomic_cycles=np.int64,
    constant=figures_of(Constant),
    cold_constant_cycles=np.int64,
    printf_cycles=np.int64,
    first_printf_cycles=np.int64,
    packet_cycles=np.float64,
    l1_lines=np.int64,
    most_sectors_in_flight=np.int64,
    write_cycles_per_sector=np.float64,
    store_buffer_cycles=np.float64,
    window_trips=np.int64,
    first_wave=np.int64,  # of the window that stands for the skipped ones
    last_wave=np.int64,
    skipped_waves=np.int64,
    cluster_size=np.int64,
    events_from=np.int64,  # the cycles in which issues are recorded
    events_until=np.int64,
    event_count=np.int64,
    notice_count=np.int64,
)
"""What all SMs have in common."""

EVENT = record(
    cycle=np.int64,
    stalled_since=np.int64,
    wait_until=np.int64,
    ready_at=np.int64,
    pipe_free_at=np.int64,
    block=np.int64,
    address=np.int64,  # of its lane pattern, in global memory if it goes there
    pc=np.int32,
    sm=np.int16,
    slot=np.int8,
    warp=np.int8,
    reason=np.int8,
)
NOTICE = record(cycle=np.int64, sm=np.int64, kind=np.int64, slot=np.int64, lock=np.int64, value=np.int64)


@by_reference
class Tables(NamedTuple):
    """What is as long as the program, or as the trace."""

    decoded: np.ndarray
    instructions: np.ndarray
    uniforms: np.ndarray
    footprints: np.ndarray
    spans: np.ndarray
    events: np.ndarray
    notices: np.ndarray
    followers: np.ndarray
    """[SM, warp, follower] -> its uniform registers."""
    shifts: np.ndarray
    """[SM, request, follower] -> lines. TMA's copies come after the requests."""
    scalars: np.ndarray
    tensor_maps: np.ndarray
    """The bytes among which they lie: the address trace, or without one the parameters."""
    address_trace: np.ndarray
