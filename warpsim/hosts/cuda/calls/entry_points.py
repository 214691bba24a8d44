"""Finding the driver's functions by name."""

import ctypes
from pathlib import Path

from warpsim.hosts.cuda.calls.devices import RUNTIME_VERSIONS
from warpsim.hosts.cuda.executables import closed_library, library_in, static_runtime
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import Int, IntPtr, Needs, PointerPtr, Size, serves
from warpsim.hosts.cuda.status import Status, UnsupportedError
from warpsim.hosts.cuda.symbols import ENTRY_POINTS, PER_THREAD

_NUMBERS = {name: number for number, name in enumerate(ENTRY_POINTS)}
_PER_THREAD_STREAM = 2
_FOUND, _NOT_FOUND = 0, 1
_SINCE = {
    12020: "cuMemAdvise_v2 cuMemPrefetchAsync_v2",
    12030: "cuGraphAddDependencies_v2 cuGraphRemoveDependencies_v2 cuGraphAddNode_v2 cuGraphGetEdges_v2 "
    "cuGraphNodeGetDependencies_v2 cuGraphNodeGetDependentNodes_v2 cuStreamGetCaptureInfo_v3 "
    "cuStreamUpdateCaptureDependencies_v2",
    11040: "cuCtxCreate_v3",
    12000: "cuGetProcAddress_v2",
    12050: "cuCtxCreate_v4 cuStreamGetCtx_v2",
    13000: "cuMemcpyBatchAsync_v2 cuMemcpy3DBatchAsync_v2",
}
"""The release from which a name means a function with other parameters, by cudaTypedefs.h."""
_FIRST_RELEASE = {name: release for release, names in _SINCE.items() for name in names.split()}


@serves("cuGetProcAddress_v2 cudaGetDriverEntryPointByVersion", Needs.NOTHING)
@serves("cuGetProcAddress", Needs.NOTHING, result=0)
@serves("cudaGetDriverEntryPoint", Needs.NOTHING, release=0)
def entry_point(thread: Thread, name: str, out: PointerPtr, release: Int, flags: Size, result: IntPtr) -> None:
    release = release or RUNTIME_VERSIONS.get(thread.runtime, 0)
    per_thread = flags == _PER_THREAD_STREAM or (not flags and thread.per_thread)
    versions = [name + suffix for suffix in ("_v4", "_v3", "_v2", "")]
    symbol = next((each for each in versions if each in _NUMBERS and _FIRST_RELEASE.get(each, 0) <= release), None)
    number = _NUMBERS.get(symbol + PER_THREAD[0] * per_thread) if symbol else None
    out.set(0 if number is None else thread.host.value(thread.process.entry_points + 8 * number, ctypes.c_uint64))
    result.offer(_NOT_FOUND if number is None else _FOUND)


@serves("cuGetExportTable", Needs.NOTHING)
def export_table(thread: Thread, caller: str) -> Status:
    """`client/driver.c` names the file that asks. NVIDIA's compilers do without the table, and its runtime can't."""
    name = Path(caller).name
    if name.startswith(("libnvrtc", "libnvJitLink", "libnvvm")):
        return Status.NOT_SUPPORTED
    if library := name.startswith("lib") and library_in(name):
        raise closed_library("the program", library)
    if name.startswith("libcudart"):
        raise UnsupportedError(
            f"the program loads NVIDIA's own {caller}, which needs a real GPU. Link it to CUDA 12 or 13 with "
            "nvcc -cudart shared, and leave LD_PRELOAD as warpsim sets it"
        )
    raise static_runtime(caller)
