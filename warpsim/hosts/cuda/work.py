"""Runs operations as early as their order allows: at once, unless a host function holds them up."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, field

from warpsim.errors import KernelFaultError
from warpsim.execute.sanitizer.faults import FailedAssertionError, MisalignedError, OutOfRangeError
from warpsim.hosts.cuda.address_space import AddressSpace
from warpsim.hosts.cuda.operations import Action, Copy, Fill, HostCall, Operation
from warpsim.hosts.cuda.status import CudaError, Status
from warpsim.hosts.profiler import Profiler

_STATUSES: dict[type[KernelFaultError], Status] = {
    OutOfRangeError: Status.ILLEGAL_ADDRESS,
    MisalignedError: Status.MISALIGNED_ADDRESS,
    FailedAssertionError: Status.ASSERT,
}
"""What a GPU returns. Any other fault, a race for one, is a launch failure."""


@dataclass(eq=False)
class Work:
    steps: Iterator[Operation]
    awaits: int = 0
    """How many others must end first."""
    followers: list["Work"] = field(default_factory=list)
    done: bool = False


class Queue:
    def __init__(self, profiler: Profiler, memory: AddressSpace, call_back: Callable[[HostCall], None]) -> None:
        self._profiler, self._memory, self._call_back = profiler, memory, call_back
        self.unfinished: dict[Work, None] = {}
        self.fault = Status.SUCCESS
        """After one, nothing more runs on the device."""
        self.transfers = 0
        """The copies and fills so far."""
        self._ready: deque[Work] = deque()
        self.in_callbacks: deque[Work] = deque()
        self._printed = io.StringIO()

    def add(self, operation: Operation, after: Iterable[Work | None]) -> Work:
        work = Work(operation.steps(self._memory))
        for earlier in {earlier for earlier in after if earlier and not earlier.done}:
            earlier.followers.append(work)
            work.awaits += 1
        self.unfinished[work] = None
        if not work.awaits:
            self._start(work)
        return work

    def callback_returned(self) -> None:
        self._start(self.in_callbacks.popleft())

    def take_printed(self) -> str:
        """What kernels have printed, which a GPU keeps until the host waits for it."""
        text, self._printed = self._printed.getvalue(), io.StringIO()
        return text

    def _start(self, first: Work) -> None:
        self._ready.append(first)
        while self._ready:
            if self._advance(work := self._ready.popleft()):
                work.done = True
                del self.unfinished[work]
                for follower in work.followers:
                    follower.awaits -= 1
                    if not follower.awaits:
                        self._ready.append(follower)
                work.followers.clear()

    def _advance(self, work: Work) -> bool:
        """Runs its steps up to the next host function, and says whether it has ended."""
        for step in work.steps:
            if self.fault and not _runs_after_a_fault(step):
                break
            if isinstance(step, HostCall):
                self.in_callbacks.append(work)
                self._call_back(step)
                return False
            self._run(step)
        return True

    def _run(self, step: Operation) -> None:
        self.transfers += isinstance(step, Copy | Fill)
        try:
            with redirect_stdout(self._printed):
                step.run(self._profiler, self._memory)
        except KernelFaultError as error:
            self.fault = _STATUSES.get(type(error), Status.LAUNCH_FAILURE)
        except CudaError:
            self.fault = Status.ILLEGAL_ADDRESS
            self._profiler.fail(f"a {step.node_type.name.lower()} uses memory that was freed, or never allocated")


def _runs_after_a_fault(step: Operation) -> bool:
    """The runtime's own actions do, and so does a callback of cudaStreamAddCallback, which is told of the fault."""
    return isinstance(step, Action) or (isinstance(step, HostCall) and step.stream is not None)
