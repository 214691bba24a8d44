"""The executor's state. A thread runs one block or cluster at a time, and each that waits for another keeps its own."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from warpsim.hardware.model import BARRIERS
from warpsim.hardware.occupancy import MAX_THREADS
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.sparsity import NIBBLES, NIBBLES_PER_REGISTER
from warpsim.isa.sums import SUMMATION, WORKSPACE
from warpsim.jit import record
from warpsim.jit.alignment import aligned_record
from warpsim.jit.references import by_reference
from warpsim.program.instructions import MAX_UNIFORMS
from warpsim.program.opcodes import Queue
from warpsim.program.scalars import MAX_MBARRIERS

MAX_WARPS = MAX_THREADS // WARP_SIZE
"""In a block."""
FIRST_MBARRIER_AGENT = MAX_WARPS * (1 + len(Queue))
AGENTS = FIRST_MBARRIER_AGENT + MAX_MBARRIERS
"""Whatever touches shared memory in its own time: each warp, each of its queues, and the copies on each mbarrier."""
OBSERVED, ACQUIRED, CLOCK = range(AGENTS, AGENTS + 3)
"""A clock has two more places: the latest release in the grid that it has seen, and that it has fenced after."""
MAX_FRAGMENT = 32 * 256
"""The elements of the largest operand: B of an 8-bit wgmma. A sparse one selects as many from twice that."""
MAX_KEPT = 16 * 64
"""A warp's elements of a sparse A."""
MAX_GRANULES = 2 * MAX_FRAGMENT // 16
NO_PC = 1 << 30
REMEMBERED_PATTERNS = 512
REMEMBERED_GROUPS = 8
HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # of Vigna's xorshift64*


class Status(IntEnum):
    RUNNING = 0
    AT_BARRIER = 1
    EXITED = 2
    POLLING = 3
    """It waits for another warp."""
    GATHERING = 4
    """Its active lanes wait for others of its own."""


class Outcome(IntEnum):
    """Why the interpreter has returned."""

    RAN = 0
    WAITS = 1
    """The cluster polls for something that only another can do."""
    STILL_WAITS = 2
    """It has found nothing new since the last time."""


class Access(IntEnum):
    """How an access stands to those that nothing orders it with."""

    PLAIN = 0
    VOLATILE = 1
    """It passes data on, so it needs a barrier all the same."""
    ATOMIC = 2
    """An atomic, or the access to a flag."""
    TESTED = 3
    """An atomic such as cas or max, which kernels try only after a plain read says that it is worth it."""


class Sharing(IntEnum):
    """How a buffer is used where several of the host's threads run a launch."""

    READ_ONLY = 0
    CLAIMED = 1
    PRIVATE = 2
    """Each thread has one of its own."""


WARP = aligned_record(
    number=np.int64,
    status=np.int64,
    pc=np.int64,
    active=np.int64,  # a mask of the lanes that are at pc
    parked=(np.int64, WARP_SIZE),  # where each of the others waits
    rejoin=np.int64,  # the lowest such place of a lane that is awake
    live=np.int64,  # the lanes that have not exited
    asleep=np.int64,  # that have given way to the others
    behind=np.int64,  # that have done so and not run since
    gathered=np.int64,  # that wait at a barrier or a collective for the others
    barrier=np.int64,
    last_shared=np.int64,  # the pc of its last access to shared memory since a barrier
    retries=np.int64,  # trips round loops that poll
    meetings=np.int64,  # how often lanes have synchronised with one another
    first_meeting=np.int64,  # the count before this block
    met_all=np.int64,  # the last meeting of all lanes
    cursor=np.int64,  # on its address trace: where the records end
    has_records=np.bool_,
    has_arrived=np.bool_,  # at a barrier, and not yet noted it
    patterns=np.int64,  # where its lane patterns start, which grow downward
    drafts=np.int64,  # and where they end
    committed=(np.int64, len(Queue)),
    wgmma_epochs=(np.int64, REMEMBERED_GROUPS),  # its own epoch that each of its last groups of wgmma ended
    clock=(np.int64, CLOCK),  # the latest epoch of each agent that is known to be over
    uniforms=(np.int64, MAX_UNIFORMS),
    met=(np.int64, (WARP_SIZE, WARP_SIZE)),  # the last meeting of only some lanes that orders each pair
)
FAULT = record(
    kind=np.int64,
    warp=np.int64,
    lane=np.int64,
    pc=np.int64,
    address=np.int64,
    shared=np.bool_,
    other_agent=np.int64,
    other_block=np.int64,  # in a race in global memory
)
POLLS = record(
    stalled=np.bool_,  # whether lanes that poll give way to the rest of their warp
    futile=np.bool_,  # whether in this round of the warps a trip has read the same as the one before
    fruitful=np.bool_,  # or something else
    took_work=np.bool_,
    has_news=np.bool_,  # since the cluster last waited
    idle_rounds=np.int64,
    futile_trips=np.int64,
)
A, B, C, D = range(4)
"""The operands of a matrix instruction."""
_PADDED = (2, 2 * MAX_FRAGMENT + WARP_SIZE)
TILES = aligned_record(
    bits=(np.int32, _PADDED),  # of A and B, each as (k, m or n)
    values=(np.float32, _PADDED),
    exponents=(np.int8, _PADDED),
    sums=(np.int32, (MAX_FRAGMENT // WARP_SIZE, WARP_SIZE)),
    scales=(np.float32, (MAX_FRAGMENT // WARP_SIZE, WARP_SIZE)),  # that bring each sum's last kept bit to 1
    products=(np.int32, (MAX_FRAGMENT // WARP_SIZE, WARP_SIZE)),  # added up, in those units
    kept=(np.int32, MAX_KEPT),  # the bits of a sparse A, as (k / 2, m)
    columns=(np.int32, MAX_KEPT),  # and the k of each
    granules=(np.int32, MAX_GRANULES),  # the shared addresses of an operand of wgmma
    granule_places=(np.int32, MAX_GRANULES),  # and where in `bits` each one's first element goes
)
PATTERN = record(lanes=np.int64, kind=np.int64, owner=np.int64, word=np.int64, offsets=(np.int64, WARP_SIZE))
BLOCK = aligned_record(
    number=np.int64,
    cluster=np.int64,
    rank=np.int64,
    grid=(np.int64, 3),
    cluster_shape=(np.int64, 3),
    threads=np.int64,
    warp_count=np.int64,
    live_warps=np.int64,
    started=np.bool_,
    thread=np.int64,  # of the host's, as its claims name it, or 0 if it makes none
    claimed=np.int64,  # the buffers that it may not read without a claim, as in RULE
    turn=np.int64,  # in a cluster's first block: the warp that runs now, counted through all its blocks
    round_has_run=np.bool_,  # and whether any has run an instruction in this round
    first_epoch=np.int64,  # anything older was done by an earlier block
    cell_shift=np.int64,  # hazards are tracked in cells of this many bytes, as a power of two
    checks_races=np.bool_,
    accepts=np.bool_,  # whether the instruction at hand goes on past an acceptable fault
    forgives_shared=np.bool_,  # whether all go on past one in shared memory
    forgiven_pc=np.int64,  # of the first such fault, or NO_PC
    forgiven_in=np.int64,  # and its cluster
    instructions=np.int64,
    earlier_instructions=np.int64,  # those of the blocks before it
    max_instructions=np.int64,  # of its own
    new_round_at=np.int64,  # the count at which a round starts afresh
    trace_start=np.int64,
    trace_words=np.int64,  # for each warp
    local_memory=np.int64,  # where the frames of a cluster's threads start
    frame_bytes=np.int64,  # of all the block's threads
    frames=np.int64,  # where those are, counted from Memory.origin, or 0 if nowhere
    frame_flags=np.int64,  # and where their flags are, or 0 if reads of them are not checked
    draft_words=np.int64,
    polls=POLLS,
    logged=np.int64,
    fault=FAULT,
    arrived=(np.int64, BARRIERS),
    expected=(np.int64, BARRIERS),
    gathered=(np.int64, (BARRIERS, CLOCK)),  # what those who arrived knew
    has_fenced=np.bool_,
    fenced=(np.int64, CLOCK),  # what those who fenced knew
    flushed=(np.int64, MAX_WARPS),  # the same, of the fences for the whole GPU
    released=(np.int64, CLOCK),  # as much of `fenced` as a store to a flag has passed on
    last_reads=(np.int64, FIRST_MBARRIER_AGENT),  # the latest epoch in each row of SharedMemory.reads
    patterns=(PATTERN, REMEMBERED_PATTERNS),
    warps=(WARP, MAX_WARPS),
    # Scratch space for the instruction at hand.
    shared_addresses=(np.int64, WARP_SIZE),
    global_addresses=(np.int64, WARP_SIZE),
    translated=(np.int64, WARP_SIZE),
    results=(np.int64, WARP_SIZE),
    sources=(np.int64, (4, WARP_SIZE)),
    a=(np.float64, MAX_FRAGMENT),
    b=(np.float64, MAX_FRAGMENT),
    c=(np.float64, MAX_FRAGMENT),
    workspace=WORKSPACE,
    tiles=TILES,
)
FRAGMENT = record(
    type=np.int64,
    registers=np.int64,
    count=np.int64,
    first_slot=np.int64,
    places=(np.int32, MAX_FRAGMENT),  # [value * 32 + lane] -> row-major index, one copy after another
    tile_places=(np.uint32, MAX_FRAGMENT),  # the same, in TILES
)
SPARSITY = record(
    kept=np.int64,  # elements of a chunk, or 0 if the instruction is dense
    offsets=(np.int64, (NIBBLES, 4)),
    defined=(np.uint8, NIBBLES),
    selector_of=(np.int64, WARP_SIZE),  # under which each lane's metadata is read
    places=(np.int64, (WARP_SIZE, NIBBLES_PER_REGISTER, 2)),  # [lane, nibble] -> (row, chunk)
)
ATOM = record(
    m=np.int64,
    n=np.int64,
    k=np.int64,
    depth=np.int64,
    sparsity=SPARSITY,
    copies=np.int64,
    quick=np.bool_,
    scale_type=np.int64,
    scales=np.int64,  # of a row, or 0
    rule=SUMMATION,
    corners=(np.uint32, (MAX_FRAGMENT // WARP_SIZE, 2)),  # the row and column of each accumulator of lane 0
    fragments=(FRAGMENT, 4),  # of A, B, C and D
)
WRITE = record(epoch=np.int32, meeting=np.uint16, agent=np.uint8, how=np.int8)
"""The last to a cell of shared memory. To keep it to a word, `how` packs its Access and its lane."""
RULE = record(
    buffers=np.int64,  # those that it may touch, as a mask of their numbers modulo BUFFER_BITS
    access=np.uint8,
    watched=np.bool_,  # whether any of them has a shadow
    acquires=np.bool_,
    releases=np.bool_,
    within_block=np.bool_,
    aligned=np.bool_,  # whether all lanes of a warp must run it together
    accepted=np.bool_,
    gen5=np.bool_,  # whether only Blackwell has it
    idle=(np.uint32, MAX_WARPS),  # the lanes of each warp that make no use of what they load
)
"""How an instruction is checked."""
BUFFER_BITS = 63
NO_STAMPS = -1
BUFFER = record(
    start=np.int64,
    end=np.int64,
    to_bytes=np.int64,  # from an address to where its byte is on the host, counted from Memory.origin
    to_place=np.int64,  # and to its place in DRAM
    to_written=np.int64,  # and to the flag that says whether anything has written it
    has_unwritten=np.bool_,
    touched=np.bool_,
    writes=np.int64,  # where its last writes are among the stamps, one for each cell
    reads=np.int64,
    cell_shift=np.int64,
    sharing=np.int64,
    to_claim=np.int64,  # from an address's cell to its byte of Memory.claims
    to_saved=np.int64,  # from an address to where its byte is saved, counted from Memory.origin
    to_saved_flags=np.int64,
)
PUBLISHED = record(epoch=np.int32, time=np.int32, earlier_epoch=np.int32, first_time=np.int32)
"""A warp's last epoch that other blocks can know of and since when, with what is left of the releases before."""
LOG_ENTRY = record(
    block=np.int64, warp=np.int64, pc=np.int64, shared=np.bool_, lanes=np.int64, addresses=(np.int64, WARP_SIZE)
)


@by_reference
class Code(NamedTuple):
    """The program."""

    instructions: np.ndarray
    operands: np.ndarray
    patterns: np.ndarray
    """[pattern, row or column, thread]."""
    atoms: np.ndarray
    cleared: np.ndarray
    """The registers that each block starts with zeros in."""
    uniforms: np.ndarray
    rules: np.ndarray


@by_reference
class Memory(NamedTuple):
    origin: np.ndarray
    """Any byte of the host's. Each buffer's bytes stay where the host has them, at some distance from this one."""
    buffers: np.ndarray
    """In the order of their addresses."""
    locks: np.ndarray
    """A hash table, by their addresses."""
    log: np.ndarray
    address_trace: np.ndarray
    collisions: np.ndarray
    """[timed pc] -> its worst bank conflict."""
    claims: np.ndarray
    stamps: np.ndarray
    published: np.ndarray
    """[warp of the grid]."""
    releases: np.ndarray
    """[hash of a flag's address] -> the time of its last release. The last place has the time, a count of releases."""


class SharedMemory(NamedTuple):
    bytes: np.ndarray
    writes: np.ndarray
    """[cell] -> the last write."""
    reads: np.ndarray
    """[reader, cell] -> the epoch of its last read. See `hazards.reader_row`."""


def buffer_mask(numbers: Iterable[int]) -> int:
    return sum({1 << (number % BUFFER_BITS) for number in numbers})
