"""A kernel's attributes."""

from typing import Annotated

from warpsim.hosts.cuda.abi import cudaFuncAttributes
from warpsim.hosts.cuda.modules import Function
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import HandlePtr, Int, IntPtr, PointerPtr, Ref, Size, SizePtr, serves
from warpsim.hosts.cuda.status import require

FIELDS = (
    *("maxThreadsPerBlock", "sharedSizeBytes", "constSizeBytes", "localSizeBytes", "numRegs", "ptxVersion"),
    *("binaryVersion", "cacheModeCA", "maxDynamicSharedSizeBytes", "preferredShmemCarveout", "clusterDimMustBeSet"),
    *("requiredClusterWidth", "requiredClusterHeight", "requiredClusterDepth", "nonPortableClusterSizeAllowed"),
    "clusterSchedulingPolicyPreference",
)
"""The fields of cudaFuncAttributes, in the order of the attributes' numbers."""
_SETTABLE = range(FIELDS.index("maxDynamicSharedSizeBytes"), len(FIELDS))


def _attributes(function: Function) -> cudaFuncAttributes:
    resources = function.any_kernel.resources
    cluster = function.required_cluster
    found = {
        "maxThreadsPerBlock": function.most_threads,
        "sharedSizeBytes": function.static_bytes,
        "constSizeBytes": function.owner.constant_bytes,
        "localSizeBytes": resources.stack_bytes,
        "numRegs": resources.registers,
        "ptxVersion": int("".join(filter(str.isdecimal, function.owner.module.syntax.target))),
        "binaryVersion": function.gpu.compute_capability,
        "maxDynamicSharedSizeBytes": function.most_dynamic_bytes,
        "preferredShmemCarveout": -1,
        "clusterDimMustBeSet": bool(cluster) or "explicitcluster" in function.entry.directives,
    }
    found |= zip(FIELDS[FIELDS.index("requiredClusterWidth") :], cluster or (), strict=False)
    return cudaFuncAttributes(**found | function.settings)


@serves("cudaFuncGetAttributes")
def get_attributes(thread: Thread, out: Annotated[Ref, cudaFuncAttributes], function: Function) -> None:
    out.set(_attributes(function))


@serves("cuFuncGetAttribute cuKernelGetAttribute")
def get_attribute(thread: Thread, out: IntPtr, attribute: Int, function: Function) -> None:
    require(0 <= attribute < len(FIELDS))
    out.set(getattr(_attributes(function), FIELDS[attribute]))


@serves("cudaFuncSetAttribute cudaKernelSetAttributeForDevice cuFuncSetAttribute")
def set_attribute(thread: Thread, function: Function, attribute: Int, value: Int) -> None:
    require(attribute in _SETTABLE)
    if FIELDS[attribute] == "maxDynamicSharedSizeBytes":
        require(0 <= value <= thread.gpu.sm.shared_bytes_per_block - function.static_bytes)
    elif FIELDS[attribute] == "preferredShmemCarveout":
        require(-1 <= value <= 100)
    function.settings[FIELDS[attribute]] = value


@serves("cuKernelSetAttribute")
def set_kernel_attribute(thread: Thread, attribute: Int, value: Int, function: Function) -> None:
    set_attribute(thread, function, attribute, value)


@serves("cudaFuncSetCacheConfig cuFuncSetCacheConfig cuKernelSetCacheConfig")
@serves("cudaFuncSetSharedMemConfig cuFuncSetSharedMemConfig cuFuncLoad")
def change_nothing(thread: Thread, function: Function) -> None:
    """L1 always gets what the kernel's shared memory leaves."""


@serves("cudaFuncGetName cuFuncGetName cuKernelGetName")
def get_name(thread: Thread, out: PointerPtr, function: Function) -> None:
    out.set(thread.memory.publish(function.name.encode()))


@serves("cudaFuncGetParamInfo cuFuncGetParamInfo cuKernelGetParamInfo")
def get_parameter(thread: Thread, function: Function, number: Size, offset: SizePtr, size: SizePtr) -> None:
    require(number < len(function.parameters))
    offset.offer(function.parameters[number][0])
    size.offer(function.parameters[number][1])


@serves("cudaGetKernel cudaGetFuncBySymbol cuKernelGetFunction")
def get_handle(thread: Thread, out: HandlePtr, function: Function) -> None:
    out.set(function)


@serves("cuFuncGetModule cuKernelGetLibrary")
def get_module(thread: Thread, out: HandlePtr, function: Function) -> None:
    out.set(function.owner)
