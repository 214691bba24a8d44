"""What a stream or a graph's node can do. An operation is checked when it is made, and runs when its turn comes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, NamedTuple

import numpy as np

from warpsim.hardware.occupancy import Grid
from warpsim.hosts.cuda.address_space import AddressSpace, Allocation
from warpsim.hosts.cuda.modules import Function
from warpsim.hosts.profiler import Profiler
from warpsim.ptx.lowering.emitter import Geometry


class NodeType(IntEnum):
    KERNEL = 0
    MEMCPY = 1
    MEMSET = 2
    HOST = 3
    GRAPH = 4
    EMPTY = 5
    WAIT_EVENT = 6
    EVENT_RECORD = 7
    MEM_ALLOC = 10
    MEM_FREE = 11
    CONDITIONAL = 13


class Operation:
    """The base class is an empty node, which does nothing."""

    node_type: ClassVar[NodeType] = NodeType.EMPTY

    def steps(self, memory: AddressSpace) -> Iterator["Operation"]:
        """Each is run before the next is asked for."""
        yield self

    def run(self, profiler: Profiler, memory: AddressSpace) -> None:
        pass


class Rows(NamedTuple):
    """Where the rows of a box start."""

    address: int
    pitch: int = 0
    layer_rows: int = 0


class Box(NamedTuple):
    width: int
    """In bytes."""
    height: int = 1
    depth: int = 1

    def start(self, rows: Rows, y: int, z: int) -> int:
        return rows.address + rows.pitch * (y + z * rows.layer_rows)

    def span(self, rows: Rows) -> int:
        return self.start(rows, self.height - 1, self.depth - 1) + self.width - rows.address

    def runs(self, *places: Rows) -> Iterator[tuple[int, ...]]:
        """Each run of bytes: its size, and its address in each place."""
        if all(self.span(rows) == math.prod(self) for rows in places):
            yield math.prod(self), *(rows.address for rows in places)
            return
        for z, y in np.ndindex(self.depth, self.height):
            yield self.width, *(self.start(rows, y, z) for rows in places)


@dataclass(frozen=True)
class Copy(Operation):
    node_type = NodeType.MEMCPY
    to: Rows
    source: Rows
    box: Box
    direction: int

    def run(self, profiler: Profiler, memory: AddressSpace) -> None:
        if all(self.box):
            for size, to, source in self.box.runs(self.to, self.source):
                memory.copy(to, source, size)


@dataclass(frozen=True)
class Fill(Operation):
    node_type = NodeType.MEMSET
    to: Rows
    box: Box
    element: bytes

    def run(self, profiler: Profiler, memory: AddressSpace) -> None:
        if all(self.box):
            for size, to in self.box.runs(self.to):
                memory.write(to, np.frombuffer(self.element * (size // len(self.element)), np.uint8))


class Shape(NamedTuple):
    """A launch's configuration."""

    grid: Grid
    block: Grid
    shared_bytes: int
    cluster: Grid | None = None
    cooperative: bool = False


@dataclass(frozen=True)
class KernelLaunch(Operation):
    node_type = NodeType.KERNEL
    function: Function
    shape: Shape
    geometry: Geometry
    parameters: bytes

    def run(self, profiler: Profiler, memory: AddressSpace) -> None:
        kernel = self.function.compiled(self.geometry)
        launch = kernel.fit(self.shape.grid, self.shape.shared_bytes)
        with memory.mirroring_registered():
            profiler.launch(kernel, launch, self.parameters, self.function.title, explain=memory.explain)


@dataclass(frozen=True)
class HostCall(Operation):
    """The program runs it, on a thread of its own."""

    node_type = NodeType.HOST
    function: int
    argument: int
    stream: int | None = None
    """Given for cudaStreamAddCallback, whose function is also told the stream and how its work ended."""


@dataclass(frozen=True)
class Allocate(Operation):
    node_type = NodeType.MEM_ALLOC
    allocation: Allocation

    def run(self, profiler: Profiler, memory: AddressSpace) -> None:
        memory.free(self.allocation)
        memory.attach(self.allocation)


@dataclass(frozen=True)
class Free(Operation):
    node_type = NodeType.MEM_FREE
    allocation: Allocation

    def run(self, profiler: Profiler, memory: AddressSpace) -> None:
        memory.free(self.allocation)


@dataclass(frozen=True)
class Action(Operation):
    """Something of the runtime's own that must wait its turn."""

    act: Callable[[], None]

    def run(self, profiler: Profiler, memory: AddressSpace) -> None:
        self.act()
