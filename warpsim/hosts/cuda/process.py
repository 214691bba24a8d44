"""All that CUDA remembers for one process of the program, and for each of its threads."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from warpsim.hosts.cuda.address_space import AddressSpace, Kind, Pool
from warpsim.hosts.cuda.graph import Executable, Graph, Node
from warpsim.hosts.cuda.handles import H, Handle, Handles
from warpsim.hosts.cuda.modules import Function, LoadedModule
from warpsim.hosts.cuda.operations import HostCall, Operation
from warpsim.hosts.cuda.status import Status, require
from warpsim.hosts.cuda.streams import CaptureMode, Event, Stream, Streams
from warpsim.hosts.cuda.work import Queue, Work
from warpsim.hosts.profiler import Profiler
from warpsim.program.invocation import Buffer

NULL_STREAM, LEGACY_STREAM, PER_THREAD_STREAM = 0, 1, 2
CALLBACK_SECONDS = 0.25
"""How long a call waits for a host function that it starts: enough for runs to repeat, yet one may block."""


@dataclass(eq=False)
class Context(Handle):
    """All contexts share the process's memory and streams, which last until none is in use."""

    if_invalid = Status.DEVICE_UNINITIALIZED
    users: int = 0
    flags: int = 0
    held_by_runtime: bool = False

    @property
    def is_active(self) -> bool:
        return self.users > 0 or self.held_by_runtime


class Process:
    def __init__(
        self,
        pid: int,
        profiler: Profiler,
        memory: AddressSpace,
        entry_points: int,
        call_back: Callable[[HostCall], None],
    ) -> None:
        self.pid, self.profiler, self.gpu, self.memory, self.host = pid, profiler, profiler.gpu, memory, memory.host
        self.entry_points = entry_points
        """The address of a table of the driver's functions."""
        self.handles, self.queue = Handles(), Queue(profiler, memory, call_back)
        self.streams = Streams(self.queue)
        self.initialised, self.primary = False, Context()
        self.handles.number_of(self.primary)
        self.sticky_error = Status.SUCCESS
        """The queue's fault, once the program has waited and learnt of it."""
        self.failures: set[tuple[str, Status]] = set()
        """The calls that have returned an error, which the report gives once each."""
        self.fat_binaries: dict[int, LoadedModule] = {}
        self.symbols: dict[int, tuple[LoadedModule, str]] = {}
        """By the address of each variable's stand-in on the host."""
        self.default_pool = self.pool = Pool()
        self.limits: dict[int, int] = {}
        self.cache_preference = 0

    def path(self, name: str) -> Path:
        """Resolves a path from the program's working folder."""
        return Path(f"/proc/{self.pid}/cwd", name)

    def variable(self, symbol: int) -> Buffer:
        """A __managed__ one is its own symbol."""
        if (found := self.memory.find(symbol)) and found.is_variable and found.kind == Kind.MANAGED and found.buffer:
            return found.buffer
        require(symbol in self.symbols, Status.INVALID_SYMBOL)
        module, name = self.symbols[symbol]
        return module.variable(name, Status.INVALID_SYMBOL)

    def progress_of(self, works: Iterable[Work | None]) -> Status:
        """What a query returns."""
        self.sticky_error = self.queue.fault
        return self.sticky_error or (Status.SUCCESS if all(work.done for work in works if work) else Status.NOT_READY)

    def reset(self) -> None:
        """A GPU that has faulted stays out of the process's reach."""
        for allocation in [each for each in self.memory.allocations if not each.is_variable]:
            allocation.in_graph = False
            self.memory.free(allocation)
        for kind in Stream, Event, Graph, Node, Executable:
            self.handles.remove(*self.handles.all(kind))
        for module in self.fat_binaries.values():
            module.reset()
        self.limits.clear()
        if self.queue.fault:
            self.queue.fault = self.sticky_error = Status.DEVICES_UNAVAILABLE


@dataclass
class Pause:
    """What must end before a call returns."""

    works: list[Work] = field(default_factory=list)
    synchronises: bool = False
    """Whether the program then learns what kernels have printed, and of their faults."""
    until: float = math.inf

    def is_over(self) -> bool:
        return all(work.done for work in self.works) or time.monotonic() > self.until


class Thread:
    def __init__(self, process: Process) -> None:
        self.process, self.memory, self.host, self.gpu = process, process.memory, process.host, process.gpu
        self.last_error = Status.SUCCESS
        self.own_stream = Stream()
        self.capture_mode = CaptureMode.GLOBAL
        self.contexts: list[Context] = []
        self.begin_call("", 0, False)

    def begin_call(self, name: str, runtime: int, per_thread: bool) -> None:
        """`runtime` is 0 for a call of the driver."""
        self.call, self.runtime, self.per_thread, self.pause = name, runtime, per_thread, Pause()

    def find(self, kind: type[H], number: int) -> H:
        found: Any = None
        if kind is Stream and number in (NULL_STREAM, LEGACY_STREAM, PER_THREAD_STREAM):
            is_own = number == PER_THREAD_STREAM or (number == NULL_STREAM and self.per_thread)
            found = self.own_stream if is_own else self.process.streams.legacy
        require(number or kind is not Function or not self.runtime, Status.INVALID_DEVICE_FUNCTION)
        return found or self.process.handles.find(kind, number)

    def use_primary_context(self) -> None:
        """The runtime makes the primary context current unless the thread has another, and then never releases it."""
        if not self.contexts:
            self.contexts.append(self.process.primary)
        self.process.primary.held_by_runtime |= self.contexts[-1] is self.process.primary

    def submit(self, stream: Stream, operation: Operation, *after: Work | None) -> Work | None:
        work = self.process.streams.submit(stream, operation, *after)
        if work in self.process.queue.in_callbacks:
            assert work
            self.pause = Pause([work], until=time.monotonic() + CALLBACK_SECONDS)
        return work

    def synchronise(self, works: Iterable[Work | None]) -> None:
        self.pause = Pause([work for work in works if work], synchronises=True)

    def after_all_work(self, operation: Operation) -> None:
        """The call returns when the device has finished everything, and then this."""
        self.forbid_in_capture()
        self.synchronise([self.process.queue.add(operation, self.process.queue.unfinished)])

    def forbid_in_capture(self) -> None:
        """For a call whose effect a graph would not repeat."""
        if self.capture_mode != CaptureMode.RELAXED:
            for capture in self.process.streams.captures:
                if capture.thread is self and capture.mode != CaptureMode.RELAXED:
                    capture.fail(Status.STREAM_CAPTURE_UNSUPPORTED)
                if capture.mode == self.capture_mode == CaptureMode.GLOBAL:
                    capture.fail(Status.STREAM_CAPTURE_UNSUPPORTED)
