"""Events. They read the simulated clock, which only launches advance."""

import ctypes
from typing import Annotated

from warpsim.hosts.cuda.operations import Operation
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import HandlePtr, Ref, Unsigned, serves
from warpsim.hosts.cuda.status import Status, require
from warpsim.hosts.cuda.streams import DISABLE_TIMING, Event, Record, Stream, Wait

_INTERPROCESS, _ALL_FLAGS = 4, 7
_EXTERNAL = 1
"""Under capture, the event becomes a node and not an edge."""


@serves("cudaEventCreateWithFlags cuEventCreate")
@serves("cudaEventCreate", flags=0)
def create(thread: Thread, out: HandlePtr, flags: Unsigned) -> None:
    require(flags <= _ALL_FLAGS and (flags & DISABLE_TIMING or not flags & _INTERPROCESS))
    out.set(Event(flags))


@serves("cudaEventDestroy cuEventDestroy_v2")
def destroy(thread: Thread, event: Event) -> None:
    thread.process.handles.remove(event)


@serves("cudaEventRecordWithFlags cuEventRecordWithFlags")
@serves("cudaEventRecord cuEventRecord", flags=0)
def record(thread: Thread, event: Event, stream: Stream, flags: Unsigned) -> None:
    if (capture := stream.capture) and flags != _EXTERNAL:
        require(capture.valid, Status.STREAM_CAPTURE_INVALIDATED)
        event.work, event.captured = None, (capture, capture.tails[stream])
    elif work := thread.submit(stream, Record(event, thread.process.queue)):
        event.work, event.captured = work, None


@serves("cudaStreamWaitEvent cuStreamWaitEvent")
def wait(thread: Thread, stream: Stream, event: Event, flags: Unsigned) -> None:
    if (capture := event.open_capture) and event.captured:
        if stream is thread.process.streams.legacy:
            capture.fail(Status.STREAM_CAPTURE_IMPLICIT)
        if stream.capture not in (None, capture):
            capture.fail(Status.STREAM_CAPTURE_MERGE)
        capture.join(stream, event.captured[1])
    elif not stream.capture:
        thread.submit(stream, Operation(), event.work)
    elif flags == _EXTERNAL:
        thread.submit(stream, Wait(event))
    else:
        require(not event.work, Status.STREAM_CAPTURE_ISOLATION)


def _check_uncaptured(event: Event) -> None:
    if capture := event.open_capture:
        capture.fail(Status.CAPTURED_EVENT)


@serves("cudaEventSynchronize cuEventSynchronize")
def synchronise(thread: Thread, event: Event) -> None:
    _check_uncaptured(event)
    thread.synchronise([event.work])


@serves("cudaEventQuery cuEventQuery")
def query(thread: Thread, event: Event) -> Status:
    _check_uncaptured(event)
    return thread.process.progress_of([event.work])


@serves("cudaEventElapsedTime cudaEventElapsedTime_v2@12 cuEventElapsedTime cuEventElapsedTime_v2")
def elapsed(thread: Thread, milliseconds: Annotated[Ref, ctypes.c_float], start: Event, end: Event) -> None:
    for event in start, end:
        require(event.work and not event.flags & DISABLE_TIMING, Status.INVALID_RESOURCE_HANDLE)
        require(event.work and event.work.done, Status.NOT_READY)
    if start.transfers != end.transfers:
        thread.process.profiler.note("The program timed copies or memsets with events, and those take no time here.")
    milliseconds.set(1e3 * (end.seconds - start.seconds))
