"""A device's global memory."""

import bisect
from collections.abc import Iterable

import numpy as np

from warpsim.errors import LaunchError
from warpsim.layout.gemm import round_up
from warpsim.program.invocation import Buffer, number_at

ALIGNMENT = 1 << 12
"""Also the least gap between buffers, so that an access just past one lands in none."""
BEYOND_THE_HOST = 1 << 48
"""No program's own pointer is this large, and hardly any other argument."""
LOW = 0x7654_0000
"""Far from the round numbers that arguments often are, which would be taken for pointers."""


class Dram:
    """A first-fit allocator of places, which are addresses in the simulated DRAM."""

    def __init__(self) -> None:
        self._gaps = [range(ALIGNMENT, BEYOND_THE_HOST)]

    def take(self, size: int, offset: int = 0) -> int:
        """Returns a place that lies `offset` bytes past an aligned one."""
        room = _room(offset + size)
        for number, gap in enumerate(self._gaps):
            if len(gap) >= room:
                self._gaps[number : number + 1] = filter(None, [gap[room:]])
                return gap.start + offset
        raise LaunchError(f"{size} bytes are more than a GPU can address")

    def give_back(self, buffer: Buffer) -> None:
        start = buffer.place - buffer.place % ALIGNMENT
        stop = start + _room(buffer.place - start + buffer.bytes)
        first = last = bisect.bisect(self._gaps, start, key=lambda gap: gap.start)
        if first and self._gaps[first - 1].stop == start:
            first, start = first - 1, self._gaps[first - 1].start
        if last < len(self._gaps) and self._gaps[last].start == stop:
            last, stop = last + 1, self._gaps[last].stop
        self._gaps[first:last] = [range(start, stop)]


def _room(size: int) -> int:
    return round_up(size, ALIGNMENT) + ALIGNMENT


class GlobalMemory:
    """A buffer is only a range of addresses until its bytes are asked for, so timing alone can use any amount."""

    def __init__(self, origin: int = 0) -> None:
        """`origin` is added to the addresses that it chooses itself. A built kernel's must be its places in DRAM."""
        self.origin, self._dram = origin, Dram()
        self.buffers: list[Buffer] = []
        """In the order of their addresses."""
        self.ages: dict[int, int] = {}
        """Each buffer's address -> how many were made before it."""
        self._made = 0
        self._contents: dict[int, np.ndarray] = {}
        self._written: dict[int, np.ndarray] = {}
        """A flag for each byte, of the buffers that may have unwritten ones."""

    def allocate(self, name: str, size: int, offset: int = 0, written: bool = True) -> Buffer:
        """It starts `offset` bytes past an aligned address.

        It holds zeros, which a kernel may read only if they count as `written`.
        """
        place = self._dram.take(size, offset)
        return self._add(Buffer(self.origin + place, size, name, place), written)

    def allocate_low(self, name: str, size: int, written: bool = True) -> Buffer:
        """At a low address, since Triton keeps that of a parameter or of local memory in 32 bits."""
        if not self.origin:
            return self.allocate(name, size, written=written)
        address = LOW
        for other in self.buffers[max(bisect.bisect(self.buffers, (LOW,)) - 1, 0) :]:
            if address + size + ALIGNMENT <= other.address:
                break
            address = max(address, _room(other.end))
        return self._add(Buffer(address, size, name, self._dram.take(size)), written)

    def attach(self, name: str, address: int, contents: np.ndarray, written: bool = True) -> Buffer:
        """Kernels see these bytes at `address`, and write them in place. Its place in DRAM is aligned all the same."""
        number = bisect.bisect(self.buffers, (address,))
        for other in self.buffers[max(number - 1, 0) : number + 1]:
            if other.address == address or (other.address < address + len(contents) and address < other.end):
                raise LaunchError(f"{name} overlaps {other.name}")
        self._contents[address] = contents
        return self._add(Buffer(address, len(contents), name, self._dram.take(len(contents))), written)

    def _add(self, buffer: Buffer, written: bool) -> Buffer:
        bisect.insort(self.buffers, buffer)
        self.ages[buffer.address], self._made = self._made, self._made + 1
        if not written:
            self._written[buffer.address] = np.zeros(buffer.bytes, np.bool_)
        return buffer

    def free(self, buffer: Buffer) -> None:
        del self.ages[buffer.address], self.buffers[bisect.bisect(self.buffers, (buffer.address,))]
        self._dram.give_back(buffer)
        self._contents.pop(buffer.address, None)
        self._written.pop(buffer.address, None)

    def rename(self, buffer: Buffer, name: str) -> Buffer:
        self.buffers[bisect.bisect(self.buffers, (buffer.address,))] = renamed = buffer._replace(name=name)
        return renamed

    def find(self, address: int) -> Buffer | None:
        """The buffer that holds this byte."""
        number = number_at(self.buffers, address)
        return self.buffers[number] if number is not None and address < self.buffers[number].end else None

    def view(self, buffer: Buffer) -> np.ndarray:
        if buffer.address not in self._contents:
            self._contents[buffer.address] = np.zeros(buffer.bytes, np.uint8)
        return self._contents[buffer.address]

    def contents(self, buffers: Iterable[Buffer]) -> dict[int, np.ndarray]:
        return {buffer.address: self.view(buffer) for buffer in buffers}

    def written(self, buffers: Iterable[Buffer]) -> dict[int, np.ndarray]:
        """The flags of those that have unwritten bytes, by address. The executor keeps them up to date."""
        flags = {b.address: self._written[b.address] for b in buffers if b.address in self._written}
        for address in [address for address, written in flags.items() if written.all()]:
            del flags[address], self._written[address]
        return flags

    def mark_written(self, address: int, size: int) -> None:
        """For whoever writes to a buffer from outside a kernel."""
        if (buffer := self.find(address)) and size >= buffer.bytes:
            self._written.pop(buffer.address, None)
        elif (flags := self._flags(address, size)) is not None:
            flags[:] = True

    def copy_marks(self, to: int, source: int, size: int) -> None:
        """A copy of what nothing has written is unwritten too."""
        if (flags := self._flags(source, size)) is None:
            self.mark_written(to, size)
        elif (target := self._flags(to, size)) is not None:
            target[:] = flags

    def _flags(self, address: int, size: int) -> np.ndarray | None:
        if (buffer := self.find(address)) and buffer.address in self._written:
            return self._written[buffer.address][address - buffer.address :][:size]
        return None
