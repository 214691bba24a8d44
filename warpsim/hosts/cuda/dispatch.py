"""Answers one call: checks what every call needs, runs its function, and keeps the thread's last error."""

import re

from warpsim.hosts.cuda import calls  # noqa: F401 - fills SIGNATURES
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import SIGNATURES, Needs
from warpsim.hosts.cuda.status import ERRORS, RUNTIME_ONLY, CudaError, Status, UnsupportedError, require
from warpsim.hosts.cuda.streams import Stream

_LACKING = {
    "Tex|Surf|Array|ChannelDesc": "textures, surfaces and CUDA arrays are not simulated, so read plain memory instead",
    "Graphics|GL|VDPAU|External": "there is no graphics API to share with, so run the part that computes",
    "Ipc|Shareable|Export|Import|Multicast": "each process has a GPU of its own, so keep the work in one process",
    "^cuMem(Address|Create|Map|Unmap|Release|.etAccess|GetAlloc)": "allocate with cuMemAlloc instead",
}
_READS_LAST_ERROR = ("cudaGetLastError", "cudaPeekAtLastError")


def start_call(thread: Thread, arguments: bytes) -> Status:
    """The call may leave the thread a pause, at the end of which `finish_call` has the last word."""
    if not (signature := SIGNATURES.get((thread.runtime, thread.call))):
        cures = (cure for pattern, cure in _LACKING.items() if re.search(pattern, thread.call))
        cure = next(cures, "do without it, or see docs/programs.md for the calls that it has")
        raise UnsupportedError(f"the program calls {thread.call}, which warpsim doesn't have: {cure}")
    decoded = []
    try:
        _provide(thread, signature.needs)
        decoded = signature.arguments(thread, arguments)
        return signature.function(thread, *decoded) or Status.SUCCESS
    except CudaError as error:
        if error.status != Status.ILLEGAL_STATE:
            for stream in decoded:
                if isinstance(stream, Stream) and stream.capture:
                    stream.capture.valid = False
        status = Status.INVALID_VALUE if error.status in RUNTIME_ONLY and not thread.runtime else error.status
        _note_failure(thread, status, error.why)
        return status


def finish_call(thread: Thread, status: Status) -> Status:
    process = thread.process
    if thread.pause.synchronises and SIGNATURES[thread.runtime, thread.call].needs == Needs.CONTEXT:
        process.sticky_error = process.queue.fault
        status = process.sticky_error or status
    if thread.runtime and status not in (Status.SUCCESS, Status.NOT_READY) and thread.call not in _READS_LAST_ERROR:
        thread.last_error = status
    return status


def _note_failure(thread: Thread, status: Status, why: str) -> None:
    """Many programs never look at what a call returns. After a fault every call fails, which is no news."""
    process, names = thread.process, ERRORS[status]
    if not process.sticky_error and (thread.call, status) not in process.failures:
        process.failures.add((thread.call, status))
        call = thread.call.lstrip("_").removesuffix("_v2")
        name = names.runtime if thread.runtime else names.driver
        process.profiler.note(f"{call} failed with {name}: {why or names.words}.")


def _provide(thread: Thread, needs: Needs) -> None:
    process = thread.process
    if needs == Needs.NOTHING:
        return
    process.initialised |= bool(thread.runtime)
    require(process.initialised, Status.INITIALIZATION_ERROR)
    if needs == Needs.CONTEXT:
        if thread.runtime:
            thread.use_primary_context()
        require(thread.contexts, Status.DEVICE_UNINITIALIZED)
        require(not process.sticky_error, process.sticky_error)
