"""The load/store unit, with shared memory and L1 behind it.

All four schedulers queue for one pipeline, which takes a wavefront a cycle: one pass through the banks, or one line.
It works in order, so an instruction's turn is known when it issues.
"""

from warpsim.engine.sampling.followers import follow_access
from warpsim.engine.sm.addresses import bank_passes, shared_access
from warpsim.engine.sm.coalescer import coalesce
from warpsim.engine.sm.l1 import empty_l1, fill_l1, look_up_l1, room_in_l1, tag_cycles, write_through_l1
from warpsim.engine.sm.scheduler import complete, group_scoreboard
from warpsim.engine.sm.stores import merge_stores
from warpsim.engine.state import (
    ANSWERS,
    CONGESTION_SLOTS,
    CONGESTION_STEP,
    MAX_QUANTUM,
    READS,
    Tables,
    Traffic,
)
from warpsim.hardware.model import MAX_QUEUE
from warpsim.jit import Record, i64, inline, routine
from warpsim.layout.units import BANK_BYTES, LINE_BYTES
from warpsim.program.flags import BYPASS_L1, LOCAL, PREDICATED, PREFETCH_LINE
from warpsim.program.opcodes import Op, Pipe, Queue

QUEUES_BEHIND_PORT = 8
"""A store can be merged with while it passes through L1, and for so many times its wait for the port. It was fitted."""


@inline
def issue_shared(
    chip: Record, sm: Record, scheduler: Record, warp: Record, decoded: Record, tables: Tables, now: int
) -> None:
    wavefronts, ideal = _count_wavefronts(warp, decoded, tables)
    if decoded.on_floats:  # a loop of compare-and-swaps, in which one lane at each word gets through in each trip
        warp.wait_until = max(warp.wait_until, now + ideal * chip.float_atomic_cycles)
    decoded.pipe_wavefronts += wavefronts * warp.weight
    start = take_turn(chip, sm, scheduler, warp, wavefronts, now)
    done = start + chip.shared_latency + chip.conflict_latency * (wavefronts - 1)
    complete(warp, decoded.signal, done)


@inline
def issue_shuffle(chip: Record, sm: Record, scheduler: Record, warp: Record, decoded: Record, now: int) -> None:
    """It passes through the crossbar of shared memory, and touches no bank."""
    done = take_turn(chip, sm, scheduler, warp, 1, now) + chip.shared_latency
    complete(warp, decoded.signal, done)


@inline
def _count_wavefronts(warp: Record, decoded: Record, tables: Tables) -> tuple[int, int]:
    wavefronts, ideal = shared_access(warp, decoded, tables)
    decoded.wavefronts += wavefronts * warp.weight
    decoded.ideal_wavefronts += ideal * warp.weight
    return wavefronts, ideal


@inline
def take_turn(chip: Record, sm: Record, scheduler: Record, warp: Record, wavefronts: int, now: int) -> int:
    """Returns when the instruction starts. Its scheduler can send another once there is room in its queue."""
    start = max(now, i64(sm.lsu_free_at))
    cycles = max(wavefronts, 1) * chip.wavefront_cycles
    sm.lsu_free_at = max(now, sm.lsu_free_at) + cycles
    warp.dequeued_at = max(now, start - chip.buffer_cycles)
    sm.lsu_cycles += cycles * warp.weight
    sm.shared_cycles += cycles
    scheduler.queue[scheduler.queued & (MAX_QUEUE - 1)] = warp.dequeued_at
    scheduler.queued += 1
    room_at = scheduler.queue[(scheduler.queued - chip.queue_depth) & (MAX_QUEUE - 1)]
    scheduler.pipe_free_at[Pipe.LSU.value] = max(scheduler.pipe_free_at[Pipe.LSU.value], room_at)
    return start


@routine
def issue_global(chip: Record, sm: Record, scheduler: Record, warp: Record, tables: Tables, now: int) -> None:
    """An access is coalesced, takes its turn in the pipeline, and goes on as a write or a read."""
    decoded, instruction = tables.decoded[warp.pc], tables.instructions[warp.pc]
    request = sm.requests[sm.request_count]
    request.first_line, request.after = sm.line_count, -1
    request.through_l1 = not (instruction.flags & BYPASS_L1 or _only_writes(instruction))
    request.scoreboard = _scoreboard(warp, decoded, instruction)
    sectors = coalesce(sm, warp, decoded, instruction, tables)
    request.on_floats = decoded.on_floats
    request.turns = _turns(warp, decoded, instruction, sectors, tables)
    if instruction.flags & LOCAL:
        _move_to_own_frames(chip, sm, warp, request.first_line)
    wavefronts = _global_wavefronts(chip, sm, warp, request.first_line, tables)
    start = take_turn(chip, sm, scheduler, warp, wavefronts, now)
    warp.done[decoded.address_signal] = warp.dequeued_at + chip.address_cycles
    if _only_writes(instruction):
        if instruction.flags & LOCAL:
            write_through_l1(chip, sm, request.first_line)
        ready = leaves = _write_out(chip, sm, warp, request, sectors, start + wavefronts, now)
    else:
        ready, sectors = _look_up(chip, sm, warp, request, instruction, sectors, start, wavefronts)
        leaves = _reserve(chip, sm, sectors, ready, now) if sectors else ready
    complete(warp, request.scoreboard, ready + chip.l1_latency)
    request.sent = max(leaves, i64(sm.write_port_free_at))  # a miss leaves behind the stores before it
    if decoded.empties_l1:
        empty_l1(chip, sm)
    if warp.followers:
        follow_access(sm, warp, instruction.global_, tables)
    _send(sm, warp, request, instruction, now)


@inline
def _turns(warp: Record, decoded: Record, instruction: Record, sectors: int, tables: Tables) -> int:
    """Where all lanes go to one 32-bit integer, ptxas has the warp combine their values first."""
    if instruction.op != Op.ATOMIC:
        return 0
    is_combined = sectors == 1 and instruction.width <= BANK_BYTES and not decoded.on_floats
    return 1 if is_combined else max(1, bank_passes(warp, decoded, tables))


@inline
def _move_to_own_frames(chip: Record, sm: Record, warp: Record, first_line: int) -> None:
    """A program gives every block's local memory the same addresses."""
    start = (chip.frames + (sm.first_sm * chip.blocks_per_sm + warp.block) * chip.frame_bytes) // LINE_BYTES
    for index in range(first_line, sm.line_count):
        sm.lines[index].number += start


@inline
def _scoreboard(warp: Record, decoded: Record, instruction: Record) -> int:
    if instruction.op == Op.CP_ASYNC:
        return group_scoreboard(Queue.CP_ASYNC.value, warp.committed[Queue.CP_ASYNC.value])
    return i64(decoded.signal)


@inline
def _global_wavefronts(chip: Record, sm: Record, warp: Record, first_line: int, tables: Tables) -> int:
    """A load takes its passes through L1's tags or those through its data banks, whichever are more.

    Only lanes that are in bounds take passes, and a line gets one for each group of lanes at most.
    """
    decoded = tables.decoded[warp.pc]
    instruction = tables.instructions[warp.pc]
    lines = sm.line_count - first_line
    if instruction.has_shared:
        return _copy_cycles(chip, sm, warp, decoded, instruction, lines, tables)
    if instruction.op != Op.LOAD:
        return lines
    passes = min(bank_passes(warp, decoded, tables), lines * max(1, instruction.width // BANK_BYTES))
    return max(passes, tag_cycles(chip, sm, first_line))


@inline
def _look_up(
    chip: Record, sm: Record, warp: Record, request: Record, instruction: Record, sectors: int, start: int, cycles: int
) -> tuple[int, int]:
    """When a read is through the pipeline, and how many of L1's sectors it holds while it is in flight."""
    if not request.through_l1:
        return max(start + cycles, _ask_l2(chip, sm, sm.line_count - request.first_line, start)), min(sectors, 1)
    missed = look_up_l1(chip, sm, request)
    if instruction.has_shared:
        fill_l1(chip, sm, warp, missed)
    return start + cycles, max(missed, room_in_l1(chip, sm.line_count - request.first_line))


@inline
def _copy_cycles(
    chip: Record, sm: Record, warp: Record, decoded: Record, copy: Record, lines: int, tables: Tables
) -> int:
    """Each line is written in a pass of its own. A copy that bypasses L1 makes those apart from the LSU's data path."""
    written = _count_wavefronts(warp, decoded, tables)[0]
    decoded.row_wavefronts += max(0, lines - written) * warp.weight
    if lines and copy.flags & BYPASS_L1:
        sm.shared_cycles -= max(written, 1) * chip.wavefront_cycles  # so it takes nothing from wgmma's reads
        return written
    out_of_bounds = 1 if copy.flags & PREDICATED else written
    cycles = max(lines, written) + 1 if lines else out_of_bounds
    decoded.pipe_wavefronts += cycles * warp.weight
    return cycles


@inline
def _only_writes(instruction: Record) -> bool:
    """An atomic whose old value is wanted travels as a load that bypasses L1."""
    return instruction.op == Op.STORE or (instruction.op == Op.ATOMIC and instruction.dst == instruction.src)


@inline
def _ask_l2(chip: Record, sm: Record, lines: int, start: int) -> int:
    """When the requests of a read that bypasses L1 have left, at one a cycle. If many wait, so does the LSU."""
    sm.request_port_free_at = max(sm.request_port_free_at, start) + lines
    sm.lsu_free_at = max(sm.lsu_free_at, sm.request_port_free_at - chip.buffer_cycles)
    return sm.request_port_free_at


@inline
def _reserve(chip: Record, sm: Record, sectors: int, ready: int, now: int) -> int:
    """When a read leaves: once enough of the SM's oldest are back. Until then the LSU waits."""
    room_at = 0
    while sm.first_read < sm.last_read and (
        sm.sectors_in_flight + sectors > chip.most_sectors_in_flight or sm.last_read - sm.first_read == READS
    ):
        oldest = sm.reads[sm.first_read % READS]
        sm.first_read += 1
        sm.sectors_in_flight -= oldest.sectors
        room_at = max(room_at, _back_at(chip, sm, oldest, now))
    sm.request_port_free_at = max(sm.request_port_free_at, room_at)
    sm.lsu_free_at = max(sm.lsu_free_at, room_at - chip.buffer_cycles)
    read = sm.reads[sm.last_read % READS]
    read.serial = sm.serial
    read.cycle = now
    read.sent = max(ready, sm.request_port_free_at)
    read.sectors = sectors
    sm.last_read += 1
    sm.sectors_in_flight += sectors
    return read.sent


@inline
def _back_at(chip: Record, sm: Record, read: Record, now: int) -> int:
    """A read so recent that it may have no answer yet counts as a hit in L2, whatever the quantum."""
    if read.cycle + MAX_QUANTUM > now:
        return read.sent + chip.l2_latency
    return sm.answers[read.serial % ANSWERS] if read.serial > sm.serial - ANSWERS else 0


@inline
def _write_out(chip: Record, sm: Record, warp: Record, request: Record, sectors: int, ready: int, now: int) -> int:
    """When a store has left the SM. Once its small buffer is full, everything behind it in the LSU waits too."""
    start = max(sm.write_port_free_at, ready, sm.congested_until[congestion_slot(now)])
    if request.unwritten > 0 and not request.turns:
        lingering = chip.l1_latency + QUEUES_BEHIND_PORT * (start - ready) + sectors * chip.write_cycles_per_sector
        sectors = merge_stores(sm, warp, request.first_line, ready, start + lingering)
    sm.write_port_free_at = start + sectors * chip.write_cycles_per_sector
    sm.lsu_free_at = max(sm.lsu_free_at, i64(sm.write_port_free_at - chip.store_buffer_cycles))
    return i64(sm.write_port_free_at)


@inline
def congestion_slot(cycle: int) -> int:
    """News of a full queue in L2 takes a round trip to reach the SM, and waits in a ring until then."""
    return cycle // CONGESTION_STEP % CONGESTION_SLOTS


@inline
def _send(sm: Record, warp: Record, request: Record, instruction: Record, now: int) -> None:
    """Hands the request to the memory system, unless all that it needs has already been answered."""
    request.last_line, request.serial = sm.line_count, sm.serial
    if request.first_line == request.last_line:
        if request.after < 0:
            return
        if sm.answers[request.after % ANSWERS] >= 0:
            complete(warp, request.scoreboard, sm.answers[request.after % ANSWERS])
            return
    else:
        sm.answers[sm.serial % ANSWERS] = -1
        sm.serial += 1
    request.cycle, request.warp, request.followers = now, warp.slot, warp.followers
    request.weight = warp.weight / (1 + warp.followers)
    request.stretch = warp.stretch
    request.outside, request.wave = False, sm.blocks[warp.block].wave
    request.traffic = Traffic.WRITE.value if _only_writes(instruction) else Traffic.READ.value
    request.prefetch = (instruction.flags & PREFETCH_LINE) != 0
    warp.pending[request.scoreboard] += 1
    sm.request_count += 1
