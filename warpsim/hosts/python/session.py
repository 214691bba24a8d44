"""A profile's state in this process, and which profile a launch belongs to."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from warpsim.errors import WarpsimError
from warpsim.hosts.python.storages import Storages

if TYPE_CHECKING:
    from warpsim.hosts.profiler import Profiler

UNTIMED = "PyTorch's own operations ran on the CPU, and are not timed."
NOTHING_TO_TIME = "A benchmark or a pair of events held only PyTorch's own operations, so its time is NaN."


class Moment(NamedTuple):
    seconds: float
    torch_operations: int


class Session:
    """Its profiler is made on first use, so a process that only imports PyTorch pays nothing for one."""

    def __init__(self, new_profiler: "Callable[[], Profiler]") -> None:
        self._new_profiler = new_profiler
        self.reset()

    def reset(self) -> None:
        self.lock = threading.RLock()
        """Launches take turns."""
        self.storages = Storages()
        self.faults: list[WarpsimError] = []
        self.capture: list[Callable[[], None]] | None = None
        """The steps of the CUDA graph that is being captured."""
        self.torch_operations = 0
        """How many of PyTorch's operations have given a tensor on the GPU."""
        self.benchmarks, self.has_events = 0, False
        """While a benchmark runs, and from the first event on, every launch advances the clock."""
        self._profiler: Profiler | None = None
        self._notes: list[str] = []

    @property
    def profiler(self) -> "Profiler":
        with self.lock:
            if not self._profiler:
                self._profiler = self._new_profiler()
                for sentence in self._notes:
                    self._profiler.note(sentence)
            return self._profiler

    def note(self, sentence: str) -> None:
        if sentence not in self._notes:
            self._notes.append(sentence)
            if self._profiler:
                self._profiler.note(sentence)

    def count_torch_operation(self) -> None:
        self.torch_operations += 1
        self.note(UNTIMED)

    def read_clock(self) -> Moment:
        with self.lock:
            return Moment(self.profiler.read_clock(), self.torch_operations)

    def milliseconds(self, start: Moment, end: Moment) -> float:
        """Work that isn't timed is never shown as taking no time."""
        if start.seconds == end.seconds and start.torch_operations != end.torch_operations:
            self.note(NOTHING_TO_TIME)
            return math.nan
        return 1e3 * (end.seconds - start.seconds)

    def close(self) -> None:
        with self.lock:
            if self._profiler:
                self._profiler.close()


_open: list[Session] = []
_of_this_thread = ContextVar[Session | None]("session", default=None)


@contextmanager
def receiving(session: Session) -> Iterator[None]:
    """Launches go to their thread's innermost session or, from a thread with none, to the latest of all."""
    outer = _of_this_thread.get()
    _open.append(session)
    _of_this_thread.set(session)
    try:
        yield
    finally:
        _open.remove(session)
        _of_this_thread.set(outer)


def is_open() -> bool:
    return bool(_open)


def current() -> Session:
    if not _open:
        raise WarpsimError("there is no simulated GPU outside a profile: put this in `with warpsim.profile():`")
    own = _of_this_thread.get()
    return own if own and own in _open else _open[-1]
