"""What a program has allocated, and where its bytes are.

| Memory | The program has | Kernels work on |
| device | addresses that it may not touch | an array of the server's |
| pinned, managed | a part of a file that both have mapped | the same bytes |
| registered | its own pages | a copy, made for each launch |
"""

import bisect
import itertools
import mmap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import IntEnum
from operator import attrgetter

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.execute.sanitizer.faults import OutOfRangeError
from warpsim.hosts.cuda.handles import Handle
from warpsim.hosts.cuda.host_memory import HostMemory
from warpsim.hosts.cuda.protocol import DEVICE_ARENA_BYTES, SHARED_ARENA_BYTES
from warpsim.hosts.cuda.status import CudaError, Status, require
from warpsim.layout.gemm import round_up
from warpsim.program.invocation import Buffer
from warpsim.runtime.memory import GlobalMemory

_ADDRESS = attrgetter("address")
_PUBLISHING_CHUNK_BYTES = 1 << 20


class Kind(IntEnum):
    """cudaMemoryType."""

    PAGEABLE = 0
    PINNED = 1
    DEVICE = 2
    MANAGED = 3


@dataclass(eq=False)
class Pool(Handle):
    if_invalid = Status.INVALID_VALUE
    kind: Kind = Kind.DEVICE
    used: int = 0
    most_used: int = 0
    settings: dict[int, int] = field(default_factory=dict)


@dataclass(eq=False)
class Allocation:
    address: int
    size: int
    kind: Kind
    name: str
    flags: int = 0
    pool: Pool | None = None
    registered: bool = False
    is_variable: bool = False
    in_graph: bool = False
    """A graph allocates it at the same address in each launch."""
    buffer: Buffer | None = None
    """None while kernels cannot reach it."""

    @property
    def end(self) -> int:
        return self.address + self.size


class Arena:
    """A slot is a power of two, with room to spare, so that an access beyond an allocation lands in no other."""

    def __init__(self, start: int, size: int) -> None:
        self.start = start
        self._next = start
        self.addresses = range(start, start + size)
        self._free: dict[int, list[int]] = defaultdict(list)

    def take(self, size: int) -> int:
        if free := self._free[slot := self._slot(size)]:
            return free.pop()
        require(self._next + slot <= self.addresses.stop, Status.MEMORY_ALLOCATION)
        self._next += slot
        return self._next - slot

    def give_back(self, address: int, size: int) -> None:
        self._free[self._slot(size)].append(address)

    @staticmethod
    def _slot(size: int) -> int:
        return 1 << (size + mmap.PAGESIZE).bit_length()


class AddressSpace:
    def __init__(
        self, host: HostMemory, memory: GlobalMemory, capacity: int, arenas: tuple[int, int], shared_file: int
    ) -> None:
        self.host, self.memory, self.capacity, self.used = host, memory, capacity, 0
        self.allocations: list[Allocation] = []
        """In the order of their addresses."""
        self._device = Arena(arenas[0], DEVICE_ARENA_BYTES)
        self._shared = Arena(arenas[1], SHARED_ARENA_BYTES)
        self._shared_bytes = mmap.mmap(shared_file, SHARED_ARENA_BYTES)
        self._registered: list[Allocation] = []
        self._freed: dict[int, Allocation] = {}
        """By address, until another allocation starts there."""
        self._numbers, self._room_to_publish = itertools.count(1), range(0)

    def allocate(self, kind: Kind, size: int, call: str, pool: Pool | None = None) -> Allocation:
        require(kind != Kind.DEVICE or self.used + size <= self.capacity, Status.MEMORY_ALLOCATION)
        self.attach(allocation := self.reserve(kind, size, call, pool))
        return allocation

    def is_pageable(self, address: int) -> bool:
        """Whether the program has memory there that CUDA didn't give it."""
        with suppress(CudaError):
            self.host.read(address, 1)
            return not self.is_in_arena(address)
        return False

    def reserve(self, kind: Kind, size: int, call: str, pool: Pool | None = None) -> Allocation:
        """Takes a range of addresses, which has no bytes behind it until `attach`."""
        return self._add(self._arena(kind).take(size), size, kind, call, pool)

    def allocate_managed_variable(self, name: str, size: int) -> Buffer:
        allocation = self.reserve(Kind.MANAGED, size, "")
        allocation.name, allocation.is_variable = name, True
        return self.attach(allocation)

    def register(self, address: int, size: int, call: str) -> Allocation:
        allocation = self._add(address, size, Kind.PINNED, call)
        allocation.registered = True
        allocation.buffer = self.memory.attach(allocation.name, address, np.zeros(size, np.uint8))
        self._registered.append(allocation)
        return allocation

    def attach(self, allocation: Allocation) -> Buffer:
        """Only device memory starts unwritten, since what the host writes is not followed."""
        address = allocation.address
        size = allocation.size
        on_device = allocation.kind == Kind.DEVICE
        contents = np.zeros(size, np.uint8) if on_device else self._shared_view(address, size)
        allocation.buffer = self.memory.attach(allocation.name, address, contents, written=not on_device)
        self._count(allocation, size)
        return allocation.buffer

    def free(self, allocation: Allocation) -> None:
        if allocation.buffer:
            self.memory.free(allocation.buffer)
            self._count(allocation, -allocation.size)
            allocation.buffer = None
        if allocation.in_graph or self.find(allocation.address) is not allocation:
            return
        del self.allocations[bisect.bisect_left(self.allocations, allocation.address, key=_ADDRESS)]
        if allocation.registered:
            self._registered.remove(allocation)
            return
        self._arena(allocation.kind).give_back(allocation.address, allocation.size)
        self._freed[allocation.address] = allocation
        if allocation.kind != Kind.DEVICE:
            pages = round_up(allocation.size, mmap.PAGESIZE)
            self._shared_bytes.madvise(mmap.MADV_REMOVE, allocation.address - self._shared.start, pages)

    def find(self, address: int, size: int = 1) -> Allocation | None:
        """The highest allocation that has any of these bytes, or else the module's variable at `address`."""
        number = bisect.bisect_left(self.allocations, address + size, key=_ADDRESS) - 1
        if number >= 0 and address < self.allocations[number].end:
            return self.allocations[number]
        if not (buffer := self.memory.find(address)):
            return None
        return Allocation(buffer.address, buffer.bytes, Kind.DEVICE, buffer.name, is_variable=True, buffer=buffer)

    def find_freed(self, address: int) -> Allocation | None:
        return next((freed for freed in self._freed.values() if freed.address <= address < freed.end), None)

    def describe(self, address: int) -> str:
        """Where a pointer points, in words that are the same in every run."""
        if found := self.find(address):
            return f"byte {address - found.address} of {found.name}"
        if freed := self.find_freed(address):
            return f"{freed.name}, which the program has freed"
        return "the host's ordinary memory" if self.is_pageable(address) else "no allocation"

    def explain(self, error: WarpsimError) -> None:
        """Tells a kernel's fault of the memory that the executor doesn't know."""
        if not isinstance(error, OutOfRangeError) or error.address is None or self.find(error.address):
            return
        if freed := self.find_freed(error.address):
            error.place_in(f"{freed.name}, which the program has freed")
        elif self.is_pageable(error.address):
            error.place_in(
                "the host's ordinary memory, which no kernel can reach: "
                "pass a pointer from cudaMalloc or cudaMallocManaged"
            )

    def is_in_arena(self, address: int) -> bool:
        """Whether it lies where CUDA allocates, and so is none of the program's own pages."""
        return address in self._device.addresses or address in self._shared.addresses

    def view(self, address: int, size: int) -> np.ndarray | None:
        """None for the program's own pages."""
        if not (allocation := self.find(address)) or allocation.registered:
            require(not self.is_in_arena(address))
            return None
        require(allocation.buffer and address + size <= allocation.end, Status.ILLEGAL_ADDRESS)
        assert allocation.buffer
        return self.memory.view(allocation.buffer)[address - allocation.address :][:size]

    def write(self, address: int, contents: np.ndarray) -> None:
        if (target := self.view(address, len(contents))) is None:
            self.host.write(address, contents)
        else:
            target[:] = contents
            self.memory.mark_written(address, len(contents))

    def copy(self, to: int, source: int, size: int) -> None:
        target, contents = self.view(to, size), self.view(source, size)
        if contents is None:
            self.host.read_into(source, contents := np.empty(size, np.uint8) if target is None else target)
        if target is None:
            self.host.write(to, contents)
        elif target is not contents:
            target[:] = contents
        self.memory.copy_marks(to, source, size)

    @contextmanager
    def mirroring_registered(self) -> Iterator[None]:
        """Only the bytes that the kernel changes go back, since other threads may be writing the rest."""
        mirrors = [(each.address, self.memory.view(each.buffer)) for each in self._registered if each.buffer]
        for address, mirror in mirrors:
            self.host.read_into(address, mirror)
        originals = [mirror.copy() for _, mirror in mirrors]
        yield
        for (address, mirror), original in zip(mirrors, originals, strict=True):
            if len(changed := np.flatnonzero(mirror != original)):
                span = slice(int(changed[0]), int(changed[-1]) + 1)
                self.host.read_into(address + span.start, original[span])
                original[changed] = mirror[changed]
                self.host.write(address + span.start, original[span])

    def publish(self, contents: bytes) -> int:
        """Puts what a call returns a pointer to where the program can read it, for as long as it runs."""
        if len(self._room_to_publish) < (room := round_up(len(contents) + 1, 16)):
            start = self._shared.take(size := max(room, _PUBLISHING_CHUNK_BYTES))
            self._room_to_publish = range(start, start + size)
        address = self._room_to_publish.start
        self._room_to_publish = self._room_to_publish[room:]
        self._shared_view(address, len(contents))[:] = np.frombuffer(contents, np.uint8)
        return address

    def publish_pointers(self, pointers: Sequence[int]) -> int:
        """Publishes an array of addresses or handles."""
        return self.publish(np.array(pointers, np.uint64).tobytes())

    def _add(self, address: int, size: int, kind: Kind, call: str, pool: Pool | None = None) -> Allocation:
        allocation = Allocation(address, size, kind, f"allocation {next(self._numbers)} ({call})", pool=pool)
        bisect.insort(self.allocations, allocation, key=_ADDRESS)
        self._freed.pop(address, None)
        return allocation

    def _arena(self, kind: Kind) -> Arena:
        return self._device if kind == Kind.DEVICE else self._shared

    def _shared_view(self, address: int, size: int) -> np.ndarray:
        return np.frombuffer(self._shared_bytes, np.uint8, size, address - self._shared.start)

    def _count(self, allocation: Allocation, size: int) -> None:
        if allocation.kind == Kind.DEVICE:
            self.used += size
        if pool := allocation.pool:
            pool.used += size
            pool.most_used = max(pool.most_used, pool.used)
