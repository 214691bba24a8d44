"""Streams and events. All work is done in the order in which it is queued, and at once, so nothing has to wait."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch

from warpsim.hosts.python.patches import Patches
from warpsim.hosts.python.session import Moment, current
from warpsim.hosts.python.torch.placement import GPU

NO_OVERLAP = "Streams don't overlap here: kernels run one after another, in the order in which they were launched."


class Event:
    device = GPU

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False, **_: Any
    ) -> None:
        self.enable_timing = enable_timing
        self._moment: Moment | None = None

    def record(self, stream: "Stream | None" = None) -> None:
        if self.enable_timing:
            current().has_events = True
            self._moment = current().read_clock()

    def elapsed_time(self, end_event: Self) -> float:
        if not (self.enable_timing and end_event.enable_timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if not (self._moment and end_event._moment):
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return current().milliseconds(self._moment, end_event._moment)

    def query(self) -> bool:
        return True

    def wait(self, stream: "Stream | None" = None) -> None:
        pass

    def synchronize(self) -> None:
        pass


class Stream:
    device, device_index = GPU, 0
    _handles = itertools.count(1)

    def __init__(self, device: Any = None, priority: int = 0, *, stream_ptr: int | None = None, **_: Any) -> None:
        self.priority = priority
        self.cuda_stream = self.stream_id = next(self._handles) if stream_ptr is None else stream_ptr

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.cuda_stream == self.cuda_stream

    def __hash__(self) -> int:
        return self.cuda_stream

    def __enter__(self) -> Self:
        _thread.stack.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _thread.stack.pop()

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, 0

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def is_capturing(self) -> bool:
        return current().capture is not None

    def query(self) -> bool:
        return True

    def wait_event(self, event: Event) -> None:
        pass

    def wait_stream(self, stream: Self) -> None:
        current().note(NO_OVERLAP)

    def synchronize(self) -> None:
        pass


class ExternalStream(Stream):
    def __init__(self, stream_ptr: int, device: Any = None) -> None:
        super().__init__(stream_ptr=stream_ptr)


DEFAULT = Stream(stream_ptr=0)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stack = [DEFAULT]


_thread = _Thread()


def current_stream(device: Any = None) -> Stream:
    return _thread.stack[-1]


def set_stream(stream: Stream | None) -> None:
    _thread.stack[-1] = stream or current_stream()


@contextmanager
def on_stream(stream: Stream | None) -> Iterator[None]:
    with stream or current_stream():
        yield


def install(patches: Patches) -> None:
    for module in (torch.cuda, torch.cuda.streams):
        patches.set(module, Event=Event, Stream=Stream, ExternalStream=ExternalStream)
    for module in (torch.cuda, torch.accelerator):
        patches.set(module, current_stream=current_stream, set_stream=set_stream, synchronize=lambda device=None: None)
    patches.set(torch.cuda, stream=on_stream, StreamContext=on_stream, default_stream=lambda device=None: DEFAULT)
    patches.set(torch, Event=Event)
    patches.set(torch._C, _cuda_getCurrentRawStream=lambda device: current_stream().cuda_stream)
    patches.callback(set_stream, DEFAULT)
