"""Loads, stores, atomics and copies."""

import numpy as np

from warpsim.execute.lanes import meet_all, wake
from warpsim.execute.lsu.addressing import bytes_copied, check_global, check_shared, locate
from warpsim.execute.lsu.claims import claim_lanes
from warpsim.execute.lsu.elements import apply_atomic, read_element, write_element
from warpsim.execute.masks import has_lane, take_lane
from warpsim.execute.sanitizer.hazards import check_reads, check_writes, queue_agent
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.sanitizer.ordering import fence, now, observe, release
from warpsim.execute.sanitizer.shadow import watch
from warpsim.execute.state import Access, Code, Memory, SharedMemory
from warpsim.isa.atoms import ALL_LANES, WARP_SIZE
from warpsim.isa.scalar import low_bits
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import read_unsigned, write_unsigned
from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.flags import LOCAL, TRANSPOSE, VOLATILE
from warpsim.program.modes import Reduction
from warpsim.program.opcodes import Op, Queue


@routine
def run_memory(
    i: Record,
    lanes: int,
    block: Record,
    warp: Record,
    registers: np.ndarray,
    code: Code,
    memory: Memory,
    shared: SharedMemory,
) -> None:
    """Finds and checks the addresses, moves the data, and then looks for races."""
    size = len(shared.bytes)
    shared_lanes = _locate_shared(i, lanes, block, warp, registers, code, memory, size) if i.has_shared else 0
    global_lanes = _locate_global(i, lanes, block, warp, registers, code, memory) if i.has_global else 0
    if block.fault.kind != Fault.NONE or not lanes:
        return
    dst, src = code.operands[i.dst : i.src], code.operands[i.src : i.end]
    space = shared.bytes if i.has_shared else memory.origin
    addresses = block.shared_addresses if i.has_shared else block.translated
    inside = shared_lanes | global_lanes
    changing = ALL_LANES
    rule = code.rules[warp.pc]
    block.accepts = rule.accepted
    if i.op == Op.LOAD:
        _load(space, addresses, lanes, inside, i.width, registers, dst)
    elif i.op == Op.STORE:
        changing = _store(space, addresses, inside, i.width, registers, src)
        if block.checks_races and not i.flags & VOLATILE and (i.has_shared or rule.watched):
            _check_collisions(block, warp, space, addresses, changing, i.width // len(src), registers[src[0]], i)
    elif i.op == Op.LDMATRIX:
        _ldmatrix(space, addresses, (i.flags & TRANSPOSE) != 0, registers, dst)
    elif i.op == Op.STMATRIX:
        changing = _stmatrix(space, addresses, (i.flags & TRANSPOSE) != 0, registers, src)
    elif i.op == Op.ATOMIC:
        changing = _atomic(i, space, addresses, inside, registers, dst, src)
    else:
        _copy(block, space, memory.origin, shared_lanes, global_lanes, i.width)
    if i.flags & VOLATILE and i.op != Op.LOAD and changing:
        _announce(i, warp)
    if block.checks_races and inside:
        _check_races(i, rule, block, warp, memory, shared, shared_lanes, global_lanes, changing)


@inline
def _moves_matrices(i: Record) -> bool:
    return i.op == Op.LDMATRIX or i.op == Op.STMATRIX


@inline
def _locate_shared(
    i: Record, lanes: int, block: Record, warp: Record, registers: np.ndarray, code: Code, memory: Memory, size: int
) -> int:
    """Returns the lanes that point at something. A matrix has eight, one for each row."""
    warp.last_shared = warp.pc
    pointing = (1 << (8 * (i.end - i.dst))) - 1 if _moves_matrices(i) and lanes else lanes
    found = locate(i.shared, pointing, warp, registers, code.patterns, block.shared_addresses, True)
    check_shared(block, warp, found, i.width, size)
    _log(block, warp, memory.log, found, True)
    return found


@inline
def _locate_global(
    i: Record, lanes: int, block: Record, warp: Record, registers: np.ndarray, code: Code, memory: Memory
) -> int:
    """Returns the lanes that are in bounds and have bytes to move."""
    found = locate(i.global_, lanes, warp, registers, code.patterns, block.global_addresses, False)
    found = bytes_copied(i, found, registers, code.operands, block.results)
    allowed = code.rules[warp.pc].buffers
    writes = i.op == Op.STORE or i.op == Op.ATOMIC
    check_global(i, block, warp, found, memory.buffers, allowed, False)
    if block.thread and (writes or allowed & block.claimed) and not i.flags & LOCAL and block.fault.kind == Fault.NONE:
        claim_lanes(block, warp, memory, found, writes)
    _log(block, warp, memory.log, found, False)
    return found


@inline
def _announce(i: Record, warp: Record) -> None:
    """The store may be what sleeping lanes wait for. A loop whose compare-and-swap succeeds is not waiting."""
    if warp.asleep:
        wake(warp, warp.asleep)
    if i.op == Op.ATOMIC and i.mode == Reduction.CAS:
        warp.retries = 0


@inline
def _check_races(
    i: Record,
    rule: Record,
    block: Record,
    warp: Record,
    memory: Memory,
    shared: SharedMemory,
    shared_lanes: int,
    global_lanes: int,
    changing: int,
) -> None:
    """An access to a flag acquires before it is checked itself, and releases afterwards."""
    lanes = shared_lanes | global_lanes
    addresses = block.shared_addresses if i.has_shared else block.global_addresses
    access = i64(rule.access)
    is_flag = rule.access != Access.PLAIN
    stores = i.op == Op.STORE or i.op == Op.ATOMIC
    if is_flag and i.src > i.dst and now(memory):
        observe(block, warp, memory, addresses, lanes, i.has_shared, rule.acquires)
    if rule.releases:
        fence(block, warp, rule.within_block)
    if shared_lanes:
        _check_shared_races(i, access, block, warp, shared, shared_lanes, changing)
    if global_lanes and rule.watched:
        writing = changing if i.op == Op.ATOMIC else global_lanes if stores else 0
        reading = 0 if i.op == Op.STORE else global_lanes & ~i64(rule.idle[warp.number])
        watch(i, access, block, warp, memory, reading, writing, changing)
    if is_flag and stores and block.has_fenced:
        release(block, warp, memory, addresses, lanes, i.has_shared)


@inline
def _check_shared_races(
    i: Record, access: int, block: Record, warp: Record, shared: SharedMemory, lanes: int, changing: int
) -> None:
    """The lanes of a warp meet both before and after they move matrices."""
    loads = i.src > i.dst
    if _moves_matrices(i):
        meet_all(warp)
    if loads or i.op == Op.ATOMIC:
        check_reads(block, warp, shared, lanes, i64(i.width), access)
    if not loads or i.op == Op.ATOMIC:
        agent = queue_agent(warp, Queue.CP_ASYNC.value) if i.op == Op.CP_ASYNC else warp.number
        check_writes(block, warp, shared, lanes, changing, i64(i.width), agent, access)
    if _moves_matrices(i):
        meet_all(warp)


@routine
def _log(block: Record, warp: Record, log: np.ndarray, lanes: int, shared: bool) -> None:
    if block.logged < len(log):
        entry = log[block.logged]
        entry.block, entry.warp, entry.pc, entry.shared, entry.lanes = block.number, warp.number, warp.pc, shared, lanes
        for lane in range(WARP_SIZE):
            entry.addresses[lane] = block.shared_addresses[lane] if shared else block.global_addresses[lane]
        block.logged += 1


@routine
def _load(
    space: np.ndarray,
    addresses: np.ndarray,
    lanes: int,
    inside: int,
    width: int,
    registers: np.ndarray,
    dst: np.ndarray,
) -> None:
    size = width // len(dst)
    for part in range(len(dst)):
        register = registers[dst[part]]
        for lane in range(WARP_SIZE):
            if has_lane(inside, lane):
                register[lane] = read_element(space, addresses[lane] + part * size, size)
            elif has_lane(lanes, lane):
                register[lane] = 0


@routine
def _store(
    space: np.ndarray, addresses: np.ndarray, lanes: int, width: int, registers: np.ndarray, src: np.ndarray
) -> int:
    """Returns the lanes that changed what was there."""
    size, changing = width // len(src), 0
    for part in range(len(src)):
        register = registers[src[part]]
        for lane in range(WARP_SIZE):
            if has_lane(lanes, lane):
                address = addresses[lane] + part * size
                changing |= i64(read_element(space, address, size) != low_bits(register[lane], 8 * size)) << lane
                write_element(space, address, size, register[lane])
    return changing


@routine
def _check_collisions(
    block: Record,
    warp: Record,
    space: np.ndarray,
    addresses: np.ndarray,
    lanes: int,
    size: int,
    values: np.ndarray,
    i: Record,
) -> None:
    """Finds a lane whose store another lane of the same instruction overwrote."""
    while lanes:
        lane, lanes = take_lane(lanes)
        if read_element(space, addresses[lane], size) != low_bits(values[lane], 8 * size):
            address = addresses[lane] if i.has_shared else block.global_addresses[lane]
            raise_fault(block, warp, Fault.LANES_COLLIDE, lane, address, i.has_shared)


@routine
def _atomic(
    i: Record,
    space: np.ndarray,
    addresses: np.ndarray,
    lanes: int,
    registers: np.ndarray,
    dst: np.ndarray,
    src: np.ndarray,
) -> int:
    """Returns the lanes that changed what was there."""
    changing = 0
    while lanes:
        lane, lanes = take_lane(lanes)
        changing |= i64(apply_atomic(i, space, addresses[lane], registers, lane, dst, src)) << lane
    return changing


@routine
def _ldmatrix(space: np.ndarray, rows: np.ndarray, transpose: bool, registers: np.ndarray, dst: np.ndarray) -> None:
    """Lane 8j + r gives row r of matrix j. Lane 4g + t gets (g, 2t) and (g, 2t + 1), or their transposes."""
    for matrix in range(len(dst)):
        register = registers[dst[matrix]]
        if transpose:
            for t in range(4):
                low, high = rows[8 * matrix + 2 * t], rows[8 * matrix + 2 * t + 1]
                for g in range(8):
                    upper = read_unsigned(space, high + 2 * g, np.uint16)
                    register[4 * g + t] = read_unsigned(space, low + 2 * g, np.uint16) | (upper << 16)
        else:
            for g in range(8):
                row = rows[8 * matrix + g]
                for t in range(4):
                    register[4 * g + t] = read_unsigned(space, row + 4 * t, np.uint32)


@routine
def _stmatrix(space: np.ndarray, rows: np.ndarray, transpose: bool, registers: np.ndarray, src: np.ndarray) -> int:
    """The inverse of ldmatrix. Returns the lanes whose rows have changed."""
    changing = 0
    for matrix in range(len(src)):
        for lane in range(WARP_SIZE):
            for half in range(2):
                row, column = lane >> 2, 2 * (lane & 3) + half
                address = rows[8 * matrix + column] + 2 * row if transpose else rows[8 * matrix + row] + 2 * column
                value = (registers[src[matrix], lane] >> (16 * half)) & 0xFFFF
                changes = read_unsigned(space, address, np.uint16) != value
                changing |= i64(changes) << (8 * matrix + (column if transpose else row))
                write_unsigned(space, address, np.uint16(value))
    return changing


@routine
def _copy(block: Record, shared: np.ndarray, origin: np.ndarray, lanes: int, inside: int, width: int) -> None:
    """The data moves at once. The hazard checks make sure that nobody can tell."""
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            to, source = block.shared_addresses[lane], block.translated[lane]
            size = block.results[lane] if has_lane(inside, lane) else 0
            if size == VECTOR_BYTES:
                for offset in range(0, VECTOR_BYTES, 8):
                    write_unsigned(shared, to + offset, read_unsigned(origin, source + offset, np.uint64))
                continue
            for offset in range(0, width, 4):
                word = read_unsigned(origin, source + offset, np.uint32) if offset + 4 <= size else 0
                write_unsigned(shared, to + offset, np.uint32(word))
            for offset in range(size & ~3, size):
                shared[to + offset] = read_unsigned(origin, source + offset, np.uint8)
