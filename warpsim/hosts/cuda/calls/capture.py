"""Capturing a stream's work as a graph."""

from enum import IntEnum

from warpsim.hosts.cuda.abi import EDGE_DATA_BYTES
from warpsim.hosts.cuda.graph import Graph, Node
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import (
    HandlePtr,
    Int,
    IntPtr,
    Needs,
    Pointer,
    PointerPtr,
    Size,
    SizePtr,
    Unsigned,
    serves,
)
from warpsim.hosts.cuda.status import Status, require, required
from warpsim.hosts.cuda.streams import Capture, CaptureMode, Stream

_SET_DEPENDENCIES = 1


class CaptureStatus(IntEnum):
    NONE = 0
    ACTIVE = 1
    INVALIDATED = 2


def _mode(number: int) -> CaptureMode:
    require(number in list(CaptureMode))
    return CaptureMode(number)


def _begin(thread: Thread, stream: Stream, graph: Graph, nodes: list[Node], mode: int) -> None:
    require(stream is not thread.process.streams.legacy, Status.STREAM_CAPTURE_UNSUPPORTED)
    require(not stream.capture, Status.ILLEGAL_STATE)
    thread.process.streams.captures.append(capture := Capture(graph, stream, _mode(mode), thread))
    capture.join(stream, nodes)


@serves("cudaStreamBeginCapture cuStreamBeginCapture_v2")
def begin(thread: Thread, stream: Stream, mode: Int) -> None:
    _begin(thread, stream, Graph(), [], mode)


@serves("cudaStreamBeginCaptureToGraph cuStreamBeginCaptureToGraph")
def begin_in(
    thread: Thread, stream: Stream, graph: Graph, nodes: HandlePtr, edges: Pointer, count: Size, mode: Int
) -> None:
    _begin(thread, stream, graph, nodes.find_all(Node, count), mode)


@serves("cudaStreamEndCapture cuStreamEndCapture")
def end(thread: Thread, stream: Stream, out: HandlePtr) -> None:
    out.offer(0)
    capture = required(stream.capture, Status.ILLEGAL_STATE)
    require(stream is capture.origin, Status.STREAM_CAPTURE_UNMATCHED)
    require(capture.thread is thread or capture.mode == CaptureMode.RELAXED, Status.STREAM_CAPTURE_WRONG_THREAD)
    thread.process.streams.captures.remove(capture)
    thread.process.handles.remove(capture)
    for member in capture.tails:
        member.capture = None
    require(capture.valid, Status.STREAM_CAPTURE_INVALIDATED)
    require(capture.is_joined(), Status.STREAM_CAPTURE_UNJOINED)
    out.offer(capture.graph)


@serves("cudaStreamIsCapturing cuStreamIsCapturing")
def is_capturing(thread: Thread, stream: Stream, status: IntPtr) -> None:
    streams, capture = thread.process.streams, stream.capture
    require(not (stream is streams.legacy and streams.blocking_capture()), Status.STREAM_CAPTURE_IMPLICIT)
    status.set(
        CaptureStatus.NONE if not capture else CaptureStatus.ACTIVE if capture.valid else CaptureStatus.INVALIDATED
    )


@serves("cudaStreamGetCaptureInfo@13 cudaStreamGetCaptureInfo_v3@12 cuStreamGetCaptureInfo_v3")
@serves("cudaStreamGetCaptureInfo_v2@12 cuStreamGetCaptureInfo_v2", edges=0)
@serves("cudaStreamGetCaptureInfo@12", graph=0, nodes=0, edges=0, count=0)
def describe(
    thread: Thread,
    stream: Stream,
    status: IntPtr,
    number: HandlePtr,
    graph: HandlePtr,
    nodes: PointerPtr,
    edges: PointerPtr,
    count: SizePtr,
) -> None:
    is_capturing(thread, stream, status)
    if capture := stream.capture:
        tails = [thread.process.handles.number_of(node) for node in capture.tails[stream]]
        number.offer(capture)
        graph.offer(capture.graph)
        nodes.offer(thread.memory.publish_pointers(tails))
        edges.offer(thread.memory.publish(bytes(EDGE_DATA_BYTES * len(tails))))
        count.offer(len(tails))


@serves("cudaStreamUpdateCaptureDependencies@13 cudaStreamUpdateCaptureDependencies_v2@12")
@serves("cuStreamUpdateCaptureDependencies_v2")
@serves("cudaStreamUpdateCaptureDependencies@12 cuStreamUpdateCaptureDependencies", edges=0)
def update(thread: Thread, stream: Stream, nodes: HandlePtr, edges: Pointer, count: Size, flags: Unsigned) -> None:
    capture = required(stream.capture, Status.ILLEGAL_STATE)
    if flags == _SET_DEPENDENCIES:
        capture.tails[stream] = []
    capture.join(stream, nodes.find_all(Node, count))


@serves("cudaThreadExchangeStreamCaptureMode cuThreadExchangeStreamCaptureMode", Needs.NOTHING)
def exchange_mode(thread: Thread, mode: IntPtr) -> None:
    thread.capture_mode, before = _mode(mode.get()), thread.capture_mode
    mode.set(before)
