"""Streams, and the host functions that run in them."""

from warpsim.hosts.cuda.abi import cudaLaunchAttribute
from warpsim.hosts.cuda.operations import HostCall
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import HandlePtr, Int, IntPtr, Pointer, Unsigned, UnsignedPtr, serves
from warpsim.hosts.cuda.status import Status, require
from warpsim.hosts.cuda.streams import NON_BLOCKING, Stream

LEAST_PRIORITY, GREATEST_PRIORITY = 0, -5
ATTRIBUTE_BYTES = cudaLaunchAttribute.val.size


@serves("cudaStreamCreateWithPriority cuStreamCreateWithPriority")
@serves("cudaStreamCreateWithFlags cuStreamCreate", priority=0)
@serves("cudaStreamCreate", flags=0, priority=0)
def create(thread: Thread, out: HandlePtr, flags: Unsigned, priority: Int) -> None:
    require(flags <= NON_BLOCKING)
    out.set(Stream(flags, max(GREATEST_PRIORITY, min(priority, LEAST_PRIORITY))))


@serves("cudaStreamDestroy cuStreamDestroy_v2")
def destroy(thread: Thread, stream: Pointer) -> None:
    thread.process.handles.remove(thread.process.handles.find(Stream, stream))


@serves("cudaStreamSynchronize cuStreamSynchronize")
def synchronise(thread: Thread, stream: Stream) -> None:
    require(not stream.capture, Status.STREAM_CAPTURE_UNSUPPORTED)
    earlier = thread.process.streams.earlier_work(stream)
    thread.forbid_in_capture()
    thread.synchronise(earlier)


@serves("cudaStreamQuery cuStreamQuery")
def query(thread: Thread, stream: Stream) -> Status:
    require(not stream.capture, Status.STREAM_CAPTURE_UNSUPPORTED)
    return thread.process.progress_of(thread.process.streams.earlier_work(stream))


@serves("cudaLaunchHostFunc cuLaunchHostFunc")
def call_host(thread: Thread, stream: Stream, function: Pointer, argument: Pointer) -> None:
    require(function)
    thread.submit(stream, HostCall(function, argument))


@serves("cudaStreamAddCallback cuStreamAddCallback")
def add_callback(thread: Thread, number: Pointer, function: Pointer, argument: Pointer, flags: Unsigned) -> None:
    if (stream := thread.find(Stream, number)).capture:
        stream.capture.fail(Status.STREAM_CAPTURE_UNSUPPORTED)
    require(function and not flags)
    thread.submit(stream, HostCall(function, argument, number))


@serves("cudaDeviceGetStreamPriorityRange cuCtxGetStreamPriorityRange")
def priority_range(thread: Thread, least: IntPtr, greatest: IntPtr) -> None:
    least.offer(LEAST_PRIORITY)
    greatest.offer(GREATEST_PRIORITY)


@serves("cudaStreamGetPriority cuStreamGetPriority")
def get_priority(thread: Thread, stream: Stream, out: IntPtr) -> None:
    out.set(stream.priority)


@serves("cudaStreamGetFlags cuStreamGetFlags")
def get_flags(thread: Thread, stream: Stream, out: UnsignedPtr) -> None:
    out.set(stream.flags)


@serves("cudaStreamGetId cuStreamGetId")
def get_id(thread: Thread, stream: Stream, out: HandlePtr) -> None:
    out.set(stream)


@serves("cudaStreamGetDevice cuStreamGetDevice")
def get_device(thread: Thread, stream: Stream, out: IntPtr) -> None:
    out.set(0)


@serves("cudaStreamSetAttribute cuStreamSetAttribute")
def set_attribute(thread: Thread, stream: Stream, attribute: Int, value: Pointer) -> None:
    """It is only remembered."""
    stream.attributes[attribute] = thread.host.read(value, ATTRIBUTE_BYTES)


@serves("cudaStreamGetAttribute cuStreamGetAttribute")
def get_attribute(thread: Thread, stream: Stream, attribute: Int, out: Pointer) -> None:
    thread.host.write(out, stream.attributes.get(attribute, bytes(ATTRIBUTE_BYTES)))


@serves("cudaStreamCopyAttributes cuStreamCopyAttributes")
def copy_attributes(thread: Thread, to: Stream, source: Stream) -> None:
    to.attributes = dict(source.attributes)
