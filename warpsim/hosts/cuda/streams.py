"""Streams and events, which order work; and the capture of a stream's work as a graph."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NoReturn

from warpsim.hosts.cuda.address_space import AddressSpace
from warpsim.hosts.cuda.graph import Graph, Node
from warpsim.hosts.cuda.handles import Handle
from warpsim.hosts.cuda.operations import NodeType, Operation
from warpsim.hosts.cuda.status import CudaError, Status, require
from warpsim.hosts.cuda.work import Queue, Work
from warpsim.hosts.profiler import Profiler

NON_BLOCKING = 1
DISABLE_TIMING = 2


class CaptureMode(IntEnum):
    GLOBAL = 0
    THREAD_LOCAL = 1
    RELAXED = 2


@dataclass(eq=False)
class Stream(Handle):
    flags: int = 0
    priority: int = 0
    attributes: dict[int, bytes] = field(default_factory=dict)
    latest: Work | None = None
    capture: "Capture | None" = None


@dataclass(eq=False)
class Capture(Handle):
    graph: Graph
    origin: Stream
    mode: CaptureMode
    thread: object
    tails: dict[Stream, list[Node]] = field(default_factory=dict)
    """For each stream that has joined, what its next node will depend on."""
    valid: bool = True

    def fail(self, status: Status) -> NoReturn:
        self.valid = False
        raise CudaError(status)

    def add(self, stream: Stream, operation: Operation) -> None:
        require(self.valid, Status.STREAM_CAPTURE_INVALIDATED)
        self.tails[stream] = [self.graph.add(operation, self.tails[stream])]

    def join(self, stream: Stream, nodes: list[Node]) -> None:
        stream.capture, self.tails[stream] = self, list(dict.fromkeys([*self.tails.get(stream, []), *nodes]))

    def is_joined(self) -> bool:
        """Whether the stream that began it comes after all the others."""
        pending, reached = list(self.tails[self.origin]), set[Node]()
        while pending:
            if (node := pending.pop()) not in reached:
                reached.add(node)
                pending += node.dependencies
        return all(reached.issuperset(nodes) for nodes in self.tails.values())


@dataclass(eq=False)
class Event(Handle):
    flags: int = 0
    work: Work | None = None
    """The work that records it."""
    captured: tuple[Capture, list[Node]] | None = None
    seconds: float = 0.0
    transfers: int = 0

    @property
    def open_capture(self) -> Capture | None:
        return self.captured[0] if self.captured and self.captured[0].origin.capture is self.captured[0] else None


@dataclass(frozen=True)
class Record(Operation):
    node_type = NodeType.EVENT_RECORD
    event: Event
    queue: Queue

    def run(self, profiler: Profiler, memory: AddressSpace) -> None:
        if not self.event.flags & DISABLE_TIMING:
            self.event.seconds = profiler.read_clock()
            self.event.transfers = self.queue.transfers


@dataclass(frozen=True)
class Wait(Operation):
    """The whole graph that it is in starts after the event."""

    node_type = NodeType.WAIT_EVENT
    event: Event


class Streams:
    """The legacy stream waits for the blocking streams, and they wait for it."""

    def __init__(self, queue: Queue) -> None:
        self.queue, self.legacy = queue, Stream()
        self.captures: list[Capture] = []
        self._blocking: list[Work] = []
        """The blocking streams' work that may be unfinished."""

    def submit(self, stream: Stream, operation: Operation, *others: Work | None) -> Work | None:
        """It also follows those `others`. Under capture it becomes a node instead."""
        if stream.capture:
            stream.capture.add(stream, operation)
            return None
        stream.latest = self.queue.add(operation, [*self.earlier_work(stream), *others])
        if stream is self.legacy:
            self._blocking.clear()
        elif not stream.flags & NON_BLOCKING and not stream.latest.done:
            self._blocking.append(stream.latest)
        return stream.latest

    def earlier_work(self, stream: Stream) -> list[Work | None]:
        if stream is not self.legacy:
            return [stream.latest, None if stream.flags & NON_BLOCKING else self.legacy.latest]
        if capture := self.blocking_capture():
            capture.fail(Status.STREAM_CAPTURE_IMPLICIT)
        return [stream.latest, *self._blocking]

    def blocking_capture(self) -> Capture | None:
        """One that the legacy stream would have to wait for."""
        return next((each for each in self.captures if any(not s.flags & NON_BLOCKING for s in each.tails)), None)
