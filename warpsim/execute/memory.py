"""Loads, stores and copies."""

import numpy as np

from warpsim.execute.hazards import check_reads, check_writes, queue_agent
from warpsim.execute.state import Code, Fault, Memory, SharedMemory, has_lane, raise_fault
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.intrinsics import read_unsigned, write_unsigned
from warpsim.jit import Record, i64, inline, routine
from warpsim.program.opcodes import Flag, Op, Queue
from warpsim.program.uniform import corner

TRANSPOSE = Flag.TRANSPOSE.value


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
    shared_lanes = global_lanes = 0
    if i.has_shared:
        shared_lanes = _locate(i.shared, lanes, warp, registers, code.patterns, block.shared_addresses)
        _check_range(block, warp, shared_lanes, i.width, True, 0, len(shared.bytes))
        _log(block, warp, memory.log, shared_lanes, True)
    if i.has_global:
        global_lanes = _locate(i.global_, lanes, warp, registers, code.patterns, block.global_addresses)
        start, end = _buffer_around(memory.buffers, block.global_addresses, global_lanes)
        _check_range(block, warp, global_lanes, i.width, False, start, end)
        _log(block, warp, memory.log, global_lanes, False)
    if block.fault.kind != Fault.NONE:
        return
    if i.op == Op.LOAD or i.op == Op.LDMATRIX:
        check_reads(block, warp, shared, shared_lanes, i.width)
    else:
        agent = queue_agent(warp, Queue.CP_ASYNC.value) if i.op == Op.CP_ASYNC else warp.number
        check_writes(block, warp, shared, shared_lanes, i.width, agent)
    space = shared.bytes if i.has_shared else memory.global_
    addresses = block.shared_addresses if i.has_shared else block.global_addresses
    if i.op == Op.LOAD:
        _load(space, addresses, lanes, shared_lanes | global_lanes, i.width, registers, code.operands[i.dst : i.src])
    elif i.op == Op.STORE:
        _store(space, addresses, shared_lanes | global_lanes, i.width, registers, code.operands[i.src : i.end])
    elif i.op == Op.STMATRIX:
        _stmatrix(space, addresses, i.flags & TRANSPOSE != 0, registers, code.operands[i.src : i.end])
    elif i.op == Op.LDMATRIX:
        _ldmatrix(space, addresses, i.flags & TRANSPOSE != 0, registers, code.operands[i.dst : i.src])
    else:
        _copy(block, space, memory.global_, shared_lanes, global_lanes, i.width)


@routine
def _locate(
    address: Record, lanes: int, warp: Record, registers: np.ndarray, patterns: np.ndarray, out: np.ndarray
) -> int:
    """Writes each lane's address to `out`, and returns those of `lanes` that are in bounds."""
    start, rows_left, columns_left = corner(address, warp.uniforms)
    inside = 0
    for lane in range(WARP_SIZE):
        thread = warp.number * WARP_SIZE + lane
        row, column = patterns[address.pattern, 0, thread], patterns[address.pattern, 1, thread]
        out[lane] = start + row * address.pitch + column * address.unit
        inside |= i64((row < rows_left) & (column < columns_left)) << lane
    if address.lanes >= 0:
        for lane in range(WARP_SIZE):
            out[lane] += registers[address.lanes, lane]
    return lanes & inside


@inline
def _buffer_around(buffers: np.ndarray, addresses: np.ndarray, lanes: int) -> tuple[int, int]:
    """The buffer that the first lane points into. One access stays within one buffer."""
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            for buffer in range(len(buffers)):
                if buffers[buffer, 0] <= addresses[lane] < buffers[buffer, 1]:
                    return buffers[buffer, 0], buffers[buffer, 1]
            break
    return 0, 0


@routine
def _check_range(block: Record, warp: Record, lanes: int, width: int, shared: bool, start: int, end: int) -> None:
    addresses = block.shared_addresses if shared else block.global_addresses
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            if not start <= addresses[lane] <= end - width:
                raise_fault(block, warp, Fault.OUT_OF_RANGE, lane, addresses[lane], shared)
            elif addresses[lane] & (width - 1):
                raise_fault(block, warp, Fault.MISALIGNED, lane, addresses[lane], shared)


@inline
def _log(block: Record, warp: Record, log: np.ndarray, lanes: int, shared: bool) -> None:
    if block.logged < len(log):
        entry = log[block.logged]
        entry.block, entry.warp, entry.pc, entry.shared, entry.lanes = block.number, warp.number, warp.pc, shared, lanes
        for lane in range(WARP_SIZE):
            entry.addresses[lane] = block.shared_addresses[lane] if shared else block.global_addresses[lane]
        block.logged += 1


@inline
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
        for lane in range(WARP_SIZE):
            if has_lane(inside, lane):
                registers[dst[part], lane] = _read(space, addresses[lane] + part * size, size)
            elif has_lane(lanes, lane):
                registers[dst[part], lane] = 0


@inline
def _store(
    space: np.ndarray, addresses: np.ndarray, lanes: int, width: int, registers: np.ndarray, src: np.ndarray
) -> None:
    size = width // len(src)
    for part in range(len(src)):
        for lane in range(WARP_SIZE):
            if has_lane(lanes, lane):
                _write(space, addresses[lane] + part * size, size, registers[src[part], lane])


@inline
def _ldmatrix(space: np.ndarray, rows: np.ndarray, transpose: bool, registers: np.ndarray, dst: np.ndarray) -> None:
    """Lane 8j + r gives row r of matrix j. Lane 4g + t gets (g, 2t) and (g, 2t + 1), or their transposes."""
    for matrix in range(len(dst)):
        for lane in range(WARP_SIZE):
            g, t = lane >> 2, lane & 3
            if transpose:
                low, high = rows[8 * matrix + 2 * t] + 2 * g, rows[8 * matrix + 2 * t + 1] + 2 * g
                registers[dst[matrix], lane] = _read(space, low, 2) | _read(space, high, 2) << 16
            else:
                registers[dst[matrix], lane] = _read(space, rows[8 * matrix + g] + 4 * t, 4)


@inline
def _stmatrix(space: np.ndarray, rows: np.ndarray, transpose: bool, registers: np.ndarray, src: np.ndarray) -> None:
    """The inverse of ldmatrix."""
    for matrix in range(len(src)):
        for lane in range(WARP_SIZE):
            for half in range(2):
                row, column = lane >> 2, 2 * (lane & 3) + half
                address = rows[8 * matrix + column] + 2 * row if transpose else rows[8 * matrix + row] + 2 * column
                write_unsigned(space, address, np.uint16(registers[src[matrix], lane] >> 16 * half))


@inline
def _copy(block: Record, shared: np.ndarray, global_: np.ndarray, lanes: int, inside: int, width: int) -> None:
    """The data moves at once. The hazard checks make sure that nobody can tell."""
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            for offset in range(0, width, 4):
                word = _read(global_, block.global_addresses[lane] + offset, 4) if has_lane(inside, lane) else 0
                _write(shared, block.shared_addresses[lane] + offset, 4, word)


@inline
def _read(space: np.ndarray, address: int, size: int) -> int:
    if size == 4:
        return read_unsigned(space, address, np.uint32)
    if size == 8:
        return read_unsigned(space, address, np.uint64)
    return read_unsigned(space, address, np.uint16) if size == 2 else i64(space[address])


@inline
def _write(space: np.ndarray, address: int, size: int, value: int) -> None:
    if size == 4:
        write_unsigned(space, address, np.uint32(value))
    elif size == 8:
        write_unsigned(space, address, np.uint64(value))
    elif size == 2:
        write_unsigned(space, address, np.uint16(value))
    else:
        space[address] = value
