"""Where each lane points, and whether it may."""

import numpy as np

from warpsim.execute.masks import has_lane
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import BUFFER_BITS
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.bits import LOW_WORD
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import trailing_zeros
from warpsim.jit.vectors import Vector, lanes_less, load, minimum, splat, store, where_lanes
from warpsim.program.flags import LOCAL
from warpsim.program.uniform import corner


@routine
def locate(
    address: Record,
    lanes: int,
    warp: Record,
    registers: np.ndarray,
    patterns: np.ndarray,
    out: np.ndarray,
    shared: bool,
) -> int:
    """Writes each lane's address to `out`, and returns those of `lanes` that are in bounds."""
    if address.lanes >= 0:
        from_register(address, registers, out, shared)
        return lanes
    start, rows_left, columns_left = corner(address, warp.uniforms)
    inside = 0
    for lane in range(WARP_SIZE):
        thread = warp.number * WARP_SIZE + lane
        row = patterns[address.pattern, 0, thread]
        column = patterns[address.pattern, 1, thread]
        out[lane] = start + row * address.pitch + column * address.unit
        inside |= i64((row < rows_left) & (column < columns_left)) << lane
    return lanes & inside


@inline
def from_register(address: Record, registers: np.ndarray, out: np.ndarray, shared: bool) -> None:
    """A shared address has 32 bits."""
    store(out, (load(registers[address.lanes]) + address.offset) & (LOW_WORD if shared else -1))


@routine
def bytes_copied(i: Record, lanes: int, registers: np.ndarray, operands: np.ndarray, sizes: np.ndarray) -> int:
    """Writes to `sizes` how many bytes each lane of a global access touches. Returns the lanes that touch any."""
    width = i64(i.width)
    if not (i.has_shared and i.end > i.src):
        store(sizes, splat(width, np.int64))
        return lanes
    store(sizes, minimum(load(registers[operands[i.src]]) & LOW_WORD, width))
    return lanes & ~lanes_less(load(sizes), 1)


@routine
def check_shared(block: Record, warp: Record, lanes: int, width: int, size: int) -> None:
    strays = _strays(load(block.shared_addresses), i64(0), size - width, width)
    if strays & lanes:
        lane = trailing_zeros(strays & lanes)
        address = block.shared_addresses[lane]
        raise_fault(
            block, warp, Fault.MISALIGNED if 0 <= address <= size - width else Fault.OUT_OF_RANGE, lane, address, True
        )


@routine
def check_global(
    i: Record, block: Record, warp: Record, lanes: int, buffers: np.ndarray, allowed: int, timed: bool
) -> None:
    """`block.results` has each lane's bytes, and `allowed` the buffers that its pointer may be derived from.

    A local access stays in its thread's frame, which has `count` bytes. Each lane's address is translated: to where
    its bytes are on the host, or if it is to be `timed`, to its place in DRAM.
    """
    frame = i.count if i.flags & LOCAL else 0
    width = i64(i.width)
    while lanes:
        first = trailing_zeros(lanes)
        address = block.global_addresses[first]
        own_frame = block.rank * block.threads + warp.number * WARP_SIZE + first
        number, start, end = find_buffer(buffers, address), i64(0), i64(0)
        if frame:
            start = block.local_memory + own_frame * frame
            end = start + frame
        elif number >= 0 and (allowed >> (number % BUFFER_BITS)) & 1:
            start, end = buffers[number].start, buffers[number].end
        strays = _strays(load(block.global_addresses), start, -load(block.results) + end, width)
        if has_lane(strays, first):
            inside = start <= address <= end - block.results[first]
            raise_fault(block, warp, Fault.MISALIGNED if inside else Fault.OUT_OF_RANGE, first, address, False)
            return
        buffer = buffers[number]
        buffer.touched = True
        moved = load(block.global_addresses) + (buffer.to_place if timed else buffer.to_bytes)
        store(block.translated, where_lanes(lanes, moved, load(block.translated)))
        lanes &= ~(1 << first) if frame else strays


@inline
def _strays(addresses: Vector, lowest: int, highest: Vector, width: int) -> int:
    """The lanes that are out of range or misaligned."""
    return lanes_less(addresses, lowest) | ~lanes_less(addresses, highest + 1) | ~lanes_less(addresses & (width - 1), 1)


@inline
def buffer_end(buffers: np.ndarray, address: int) -> int:
    """Of the one that holds the address, or 0."""
    number = find_buffer(buffers, address)
    return buffers[number].end if number >= 0 else 0


@inline
def on_host(buffers: np.ndarray, address: int) -> int:
    """Where a buffer's byte is, counted from `Memory.origin`."""
    buffer = buffers[find_buffer(buffers, address)]
    buffer.touched = True
    return address + buffer.to_bytes


@inline
def in_dram(buffers: np.ndarray, address: int) -> int:
    """Its place, or 0 if it is in no buffer."""
    number = find_buffer(buffers, address)
    return address + buffers[number].to_place if number >= 0 else 0


@inline
def find_buffer(buffers: np.ndarray, address: int) -> int:
    """The number of the one that holds the address, or -1."""
    low, high = 0, len(buffers)
    while low < high:
        middle = (low + high) // 2
        if address < buffers[middle].start:
            high = middle
        elif address < buffers[middle].end:
            return middle
        else:
            low = middle + 1
    return -1
