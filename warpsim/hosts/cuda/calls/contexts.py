"""The driver's contexts, and waiting for or resetting the whole device."""

from warpsim.hosts.cuda.calls.devices import check_device
from warpsim.hosts.cuda.operations import Action
from warpsim.hosts.cuda.process import Context, Thread
from warpsim.hosts.cuda.signatures import HandlePtr, Int, IntPtr, Needs, Pointer, Unsigned, UnsignedPtr, serves
from warpsim.hosts.cuda.status import Status, require
from warpsim.hosts.cuda.streams import Stream

_API_VERSION = 3020


@serves("cudaDeviceSynchronize cudaThreadSynchronize@12 cuCtxSynchronize cuCtxSynchronize_v2")
def synchronise(thread: Thread) -> None:
    for capture in thread.process.streams.captures:
        capture.fail(Status.STREAM_CAPTURE_UNSUPPORTED)
    thread.synchronise(thread.process.queue.unfinished)


@serves("cudaDeviceReset cudaThreadExit@12", Needs.DEVICE, device=0)
@serves("cuDevicePrimaryCtxReset_v2", Needs.DEVICE)
def reset(thread: Thread, device: Int) -> None:
    check_device(device)
    thread.process.primary.held_by_runtime = False
    thread.after_all_work(Action(thread.process.reset))


def _reset_if_unused(thread: Thread) -> None:
    if not any(context.is_active for context in thread.process.handles.all(Context)):
        thread.after_all_work(Action(thread.process.reset))


@serves("cuCtxCreate_v2", Needs.DEVICE, affinities=0, count=0)
@serves("cuCtxCreate_v3", Needs.DEVICE)
@serves("cuCtxCreate_v4", Needs.DEVICE, count=0)
def create(thread: Thread, out: HandlePtr, affinities: Pointer, count: Int, flags: Unsigned, device: Int) -> None:
    check_device(device)
    out.set(context := Context(users=1, flags=flags))
    thread.contexts.append(context)


@serves("cuCtxDestroy_v2 cuCtxDetach", Needs.DEVICE)
def destroy(thread: Thread, context: Context) -> None:
    require(context is not thread.process.primary, Status.DEVICE_UNINITIALIZED)
    thread.process.handles.remove(context)
    thread.contexts[:] = [other for other in thread.contexts if other is not context]
    _reset_if_unused(thread)


@serves("cuDevicePrimaryCtxRetain", Needs.DEVICE)
def retain_primary(thread: Thread, out: HandlePtr, device: Int) -> None:
    check_device(device)
    out.set(thread.process.primary)
    thread.process.primary.users += 1


@serves("cuDevicePrimaryCtxRelease_v2", Needs.DEVICE)
def release_primary(thread: Thread, device: Int) -> None:
    check_device(device)
    require(thread.process.primary.users, Status.DEVICE_UNINITIALIZED)
    thread.process.primary.users -= 1
    _reset_if_unused(thread)


@serves("cuDevicePrimaryCtxGetState", Needs.DEVICE)
def primary_state(thread: Thread, device: Int, flags: UnsignedPtr, active: IntPtr) -> None:
    check_device(device)
    flags.set(thread.process.primary.flags)
    active.set(thread.process.primary.is_active)


@serves("cuCtxPushCurrent_v2", Needs.DEVICE)
def push(thread: Thread, context: Context) -> None:
    thread.contexts.append(context)


@serves("cuCtxPopCurrent_v2", Needs.DEVICE)
def pop(thread: Thread, out: HandlePtr) -> None:
    require(thread.contexts, Status.DEVICE_UNINITIALIZED)
    out.offer(thread.contexts.pop())


@serves("cuCtxSetCurrent", Needs.DEVICE)
def set_current(thread: Thread, context: Pointer) -> None:
    thread.contexts[-1:] = [thread.find(Context, context)] if context else []


@serves("cuCtxGetCurrent", Needs.DEVICE)
def get_current(thread: Thread, out: HandlePtr) -> None:
    out.set(thread.contexts[-1] if thread.contexts else 0)


@serves("cuStreamGetCtx")
def context_of_stream(thread: Thread, stream: Stream, out: HandlePtr) -> None:
    out.set(thread.contexts[-1])


@serves("cuCtxGetFlags")
def get_flags(thread: Thread, flags: UnsignedPtr) -> None:
    flags.set(thread.contexts[-1].flags)


@serves("cuCtxGetApiVersion", Needs.DEVICE)
def api_version(thread: Thread, context: Pointer, version: UnsignedPtr) -> None:
    version.set(_API_VERSION)


@serves("cuCtxGetId", Needs.DEVICE)
def get_id(thread: Thread, context: Pointer, out: HandlePtr) -> None:
    require(context or thread.contexts, Status.DEVICE_UNINITIALIZED)
    out.set(thread.find(Context, context) if context else thread.contexts[-1])
