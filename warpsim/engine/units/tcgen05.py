"""tcgen05 and cluster launch control. One thread queues an MMA for all the tensor cores of its SM, or of a pair.

As with wgmma, an MMA takes as long as its arithmetic, or as its operands and the LSU's traffic together. A pair is
timed on the SM that issues, which also keeps the account of its tensor memory.
"""

from warpsim.engine.sm.addresses import lane_groups, read_scalars
from warpsim.engine.sm.scheduler import complete, hold, wake
from warpsim.engine.state import NEVER, Tables
from warpsim.engine.trace import Stall
from warpsim.engine.units.mbarriers import arrive, signal
from warpsim.engine.units.wgmma import count_wavefronts, reading_cycles
from warpsim.hardware.model import MAX_QUEUE, SCHEDULERS
from warpsim.isa.kinds import DEPTH_BITS
from warpsim.isa.tcgen05 import COLUMNS, LANES
from warpsim.jit import Record, i64, inline, routine
from warpsim.layout.units import LINE_BYTES
from warpsim.program.clusters import split_address
from warpsim.program.flags import A_IN_TENSOR_MEMORY, PAIRED, SPARSE
from warpsim.program.opcodes import Op
from warpsim.program.scalars import COMMIT_MASK, INSTRUCTION_DESCRIPTOR, MBARRIER, RESPONSE_BYTES, TMEM_COLUMNS
from warpsim.program.tcgen05_operands import mma_shape

ROWS_PER_WAVEFRONT = 8 * LINE_BYTES // DEPTH_BITS


@routine
def issue_tcgen05(chip: Record, sm: Record, scheduler: Record, warp: Record, tables: Tables, now: int) -> None:
    """A fence is a NOP in machine code."""
    i = tables.instructions[warp.pc]
    if i.op == Op.TMEM_LOAD or i.op == Op.TMEM_STORE:
        _access(sm, scheduler, warp, i, tables.decoded[warp.pc], now)
    elif i.op == Op.TMEM_WAIT:
        hold(warp, sm.units.warps[warp.slot].accessed_at, Stall.SHORT_SCOREBOARD)
    elif i.op != Op.TMEM_RELINQUISH and i.op != Op.TCGEN05_FENCE:
        for group in range(lane_groups(warp, tables)):
            _issue_for_lanes(chip, sm, warp, i, read_scalars(warp, tables, group, sm.units.scalars), tables, now)


@inline
def _access(sm: Record, scheduler: Record, warp: Record, i: Record, decoded: Record, now: int) -> None:
    """Each quarter of tensor memory has a port of its own."""
    own = sm.units.warps[warp.slot]
    port = sm.units.tensor_cores[scheduler.number]
    timing = sm.units.tcgen05
    port.accessed_until = max(port.accessed_until, now) + (i.end - i.dst) * LINE_BYTES / timing.access_bytes_per_cycle
    own.accessed_at = i64(port.accessed_until) + timing.access_cycles
    complete(warp, decoded.signal, own.accessed_at)


@inline
def _issue_for_lanes(chip: Record, sm: Record, warp: Record, i: Record, lanes: int, tables: Tables, now: int) -> None:
    if i.op == Op.TMEM_ALLOCATE or i.op == Op.TMEM_FREE:
        _share_columns(chip, sm, warp, i, tables, now)
        return
    for _ in range(lanes):
        if i.op == Op.TCGEN05_MMA or i.op == Op.TCGEN05_COPY:
            _enqueue(chip, sm, warp, i, tables.decoded[warp.pc], now)
        else:
            _report(chip, sm, warp, i, tables, now)


@inline
def _enqueue(chip: Record, sm: Record, warp: Record, i: Record, decoded: Record, now: int) -> None:
    """The arithmetic starts once A has been read. A copy takes only its reads."""
    core = sm.units.tensor_cores[0]
    timing = sm.units.tcgen05
    blocks = 2 if i.flags & PAIRED else 1
    queue = sm.units.mma_queue
    a_wavefronts = 0
    wavefronts = i.count * i.width // LINE_BYTES
    cycles = 0.0
    if i.op == Op.TCGEN05_MMA:
        m, n = mma_shape(sm.units.scalars[INSTRUCTION_DESCRIPTOR])
        sparse = i64((i.flags & SPARSE) != 0)
        a_wavefronts = 0 if i.flags & A_IN_TENSOR_MEMORY else m // blocks // ROWS_PER_WAVEFRONT
        wavefronts = a_wavefronts + (n << sparse) // blocks // ROWS_PER_WAVEFRONT
        is_folded = blocks == 2 and m == LANES and not sparse
        cycles = (n // 2 if is_folded else n) * sm.units.column_cycles[i.mode]
    interval = max(cycles, reading_cycles(chip, sm, core, wavefronts, now), timing.issue_cycles)
    core.free_at = i64(max(core.free_at + interval, now + max(a_wavefronts * chip.wavefront_cycles + cycles, interval)))
    queue.done_at = max(queue.done_at, core.free_at + (0 if cycles else timing.copy_cycles))
    oldest = queue.ends[(queue.queued - (timing.pair_queue if blocks == 2 else timing.queue)) % MAX_QUEUE]
    hold(warp, max(oldest, now + timing.issue_cycles), Stall.MIO_THROTTLE)
    queue.ends[queue.queued % MAX_QUEUE] = core.free_at  # in the deepest queue, over the oldest
    queue.queued += 1
    queue.busy_cycles += cycles * blocks
    count_wavefronts(chip, sm, decoded, wavefronts * blocks * warp.weight)
    decoded.tensor_cycles += cycles * SCHEDULERS * blocks * warp.weight


@inline
def _report(chip: Record, sm: Record, warp: Record, i: Record, tables: Tables, now: int) -> None:
    """A commit's arrivals, or the answer to a request to cancel a cluster."""
    given, timing = sm.units.scalars, sm.units.tcgen05
    rank, address = split_address(given[MBARRIER], sm.rank)
    if i.op == Op.TCGEN05_COMMIT:
        latency = timing.latency_cycles + (timing.pair_cycles if i.flags & PAIRED else 0)
        when = max(sm.units.mma_queue.done_at, now) + latency
        targets = given[COMMIT_MASK] or 1 << rank
        arrivals = 1
        expected = 0
    else:
        when = now + sm.units.launch_control.latency_cycles
        targets = (1 << chip.cluster_size) - 1 if i.mode else 1 << rank
        arrivals = 0
        expected = -RESPONSE_BYTES
    if (targets >> sm.rank) & 1:
        arrive(sm, warp.block, address, arrivals, expected, when, tables)
    if targets & ~(1 << sm.rank):
        signal(sm, warp, targets & ~(1 << sm.rank), address, arrivals, expected, now)
        request = sm.requests[sm.request_count - 1]
        request.sent = max(request.sent, when)


@inline
def _share_columns(chip: Record, sm: Record, warp: Record, i: Record, tables: Tables, now: int) -> None:
    """A warp that finds too few waits until another block of its SM frees some."""
    units = sm.units
    columns = 0 if i.flags & PAIRED and sm.rank & 1 else sm.units.scalars[TMEM_COLUMNS]
    if i.op == Op.TMEM_FREE:
        units.taken_columns -= columns
    else:
        units.warps[warp.slot].wanted_columns = columns
        hold(warp, NEVER if columns else now + units.tcgen05.allocate_cycles, Stall.LONG_SCOREBOARD)
    for slot in range(chip.blocks_per_sm * chip.warps_per_block):
        if 0 < units.warps[slot].wanted_columns <= COLUMNS - units.taken_columns:
            units.taken_columns += units.warps[slot].wanted_columns
            units.warps[slot].wanted_columns = 0
            sm.warps[slot].held_until = now + units.tcgen05.allocate_cycles
            if slot != warp.slot:
                wake(sm, sm.warps[slot], tables)
