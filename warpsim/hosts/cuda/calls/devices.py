"""The one device, its attributes and limits, and the thread's last error."""

from typing import Annotated

from warpsim.hosts.cuda.abi import Struct, cudaDeviceProp, cudaDeviceProp_12
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.properties import attributes_of, properties_of, uuid_of
from warpsim.hosts.cuda.signatures import Int, IntPtr, Needs, Pointer, Ref, Size, SizePtr, Unsigned, UnsignedPtr, serves
from warpsim.hosts.cuda.status import CudaError, Status, require

DRIVER_VERSION = 13000
RUNTIME_VERSIONS = {12: 12090, 13: 13000}
BUS_ID = "0000:00:00.0"
_MAP_HOST, _ALL_FLAGS = 8, 0xFF
_SYNC_DEPTH = 3
_LIMITS = {0: 1024, 1: 8_650_752, 2: 8 << 20, 4: 2048, 5: 64, 6: 0}
"""By cudaLimit: the stack, printf's buffer, the heap, pending launches, L2's fetches and its persisting part."""
_FOUR_BYTE_BANKS = 1


def check_device(device: int) -> None:
    require(device == 0, Status.INVALID_DEVICE)


def write_text(thread: Thread, address: int, room: int, text: str) -> None:
    require(room > 0)
    thread.host.write(address, text.encode()[: room - 1] + b"\0")


@serves("cudaPeekAtLastError", Needs.NOTHING)
def peek_at_last_error(thread: Thread) -> Status:
    return thread.last_error


@serves("cudaGetLastError", Needs.NOTHING)
def get_last_error(thread: Thread) -> Status:
    status, thread.last_error = thread.last_error, Status.SUCCESS
    return status


@serves("cuInit", Needs.NOTHING)
def initialise(thread: Thread, flags: Unsigned) -> None:
    require(not flags)
    thread.process.initialised = True


@serves("cudaDriverGetVersion cuDriverGetVersion", Needs.NOTHING)
def driver_version(thread: Thread, version: IntPtr) -> None:
    version.set(DRIVER_VERSION)


@serves("cudaRuntimeGetVersion", Needs.NOTHING)
def runtime_version(thread: Thread, version: IntPtr) -> None:
    version.set(RUNTIME_VERSIONS[thread.runtime])


@serves("cudaGetDeviceCount cuDeviceGetCount", Needs.DEVICE)
def count(thread: Thread, devices: IntPtr) -> None:
    devices.set(1)


@serves("cuDeviceGet", Needs.DEVICE)
@serves("cudaGetDevice cudaChooseDevice cudaDeviceGetByPCIBusId cuDeviceGetByPCIBusId", Needs.DEVICE, ordinal=0)
@serves("cuCtxGetDevice cuCtxGetDevice_v2", ordinal=0)
def get_device(thread: Thread, device: IntPtr, ordinal: Int) -> None:
    check_device(ordinal)
    device.set(0)


@serves("cudaSetDevice cudaInitDevice", Needs.DEVICE)
def set_device(thread: Thread, device: Int) -> None:
    check_device(device)
    thread.contexts[-1:] = [thread.process.primary]
    thread.use_primary_context()


@serves("cudaSetDeviceFlags", Needs.DEVICE, device=0)
@serves("cuDevicePrimaryCtxSetFlags_v2", Needs.DEVICE)
def set_flags(thread: Thread, device: Int, flags: Unsigned) -> None:
    check_device(device)
    require(flags <= _ALL_FLAGS)
    thread.process.primary.flags = flags


@serves("cudaGetDeviceFlags", Needs.DEVICE)
def get_flags(thread: Thread, flags: UnsignedPtr) -> None:
    flags.set(thread.process.primary.flags | _MAP_HOST)


@serves("cudaGetDeviceProperties cudaGetDeviceProperties_v2@12", Needs.DEVICE)
def get_properties(thread: Thread, out: Annotated[Ref, Struct], device: Int) -> None:
    check_device(device)
    gpu = thread.gpu
    kind = cudaDeviceProp_12 if thread.runtime == 12 else cudaDeviceProp
    known = {name: each.value for name, each in properties_of(gpu).items() if hasattr(kind, name)}
    out.set(kind(name=gpu.title.encode()[:255], uuid=uuid_of(gpu), totalGlobalMem=gpu.dram.bytes, **known))


@serves("cudaDeviceGetAttribute cuDeviceGetAttribute", Needs.DEVICE)
def get_attribute(thread: Thread, value: IntPtr, attribute: Int, device: Int) -> None:
    check_device(device)
    require(attribute in (attributes := attributes_of(thread.gpu)))
    value.set(attributes[attribute])


@serves("cuDeviceComputeCapability", Needs.DEVICE)
def compute_capability(thread: Thread, major: IntPtr, minor: IntPtr, device: Int) -> None:
    check_device(device)
    major.set(thread.gpu.compute_capability // 10)
    minor.set(thread.gpu.compute_capability % 10)


@serves("cuDeviceGetName", Needs.DEVICE)
def get_name(thread: Thread, name: Pointer, room: Int, device: Int) -> None:
    check_device(device)
    write_text(thread, name, room, thread.gpu.title)


@serves("cudaDeviceGetPCIBusId cuDeviceGetPCIBusId", Needs.DEVICE)
def get_bus_id(thread: Thread, name: Pointer, room: Int, device: Int) -> None:
    check_device(device)
    write_text(thread, name, room, BUS_ID)


@serves("cuDeviceGetUuid cuDeviceGetUuid_v2", Needs.DEVICE)
def get_uuid(thread: Thread, uuid: Pointer, device: Int) -> None:
    check_device(device)
    thread.host.write(uuid, uuid_of(thread.gpu))


@serves("cuDeviceTotalMem_v2", Needs.DEVICE)
def total_memory(thread: Thread, size: SizePtr, device: Int) -> None:
    check_device(device)
    size.set(thread.gpu.dram.bytes)


@serves("cudaDeviceCanAccessPeer cuDeviceCanAccessPeer", Needs.DEVICE)
def can_access_peer(thread: Thread, answer: IntPtr, device: Int, peer: Int) -> None:
    check_device(device or peer)
    answer.set(0)


@serves("cudaDeviceEnablePeerAccess")
def enable_peer_access(thread: Thread, peer: Int) -> None:
    check_device(peer)
    raise CudaError(Status.PEER_ACCESS_UNSUPPORTED)


@serves("cudaDeviceDisablePeerAccess")
def disable_peer_access(thread: Thread, peer: Int) -> None:
    check_device(peer)
    raise CudaError(Status.PEER_ACCESS_NOT_ENABLED)


def _check_limit(limit: int) -> None:
    require(limit != _SYNC_DEPTH, Status.UNSUPPORTED_LIMIT)
    require(limit in _LIMITS)


@serves("cudaDeviceGetLimit cudaThreadGetLimit@12 cuCtxGetLimit")
def get_limit(thread: Thread, value: SizePtr, limit: Int) -> None:
    _check_limit(limit)
    value.set(thread.process.limits.get(limit, _LIMITS[limit]))


@serves("cudaDeviceSetLimit cudaThreadSetLimit@12 cuCtxSetLimit")
def set_limit(thread: Thread, limit: Int, value: Size) -> None:
    """It is only remembered. A kernel that outgrows warpsim's own stack or heap is told so."""
    _check_limit(limit)
    thread.process.limits[limit] = value


@serves("cudaDeviceGetCacheConfig cudaThreadGetCacheConfig@12 cuCtxGetCacheConfig")
def get_cache_preference(thread: Thread, preference: IntPtr) -> None:
    preference.set(thread.process.cache_preference)


@serves("cudaDeviceSetCacheConfig cudaThreadSetCacheConfig@12 cuCtxSetCacheConfig")
def set_cache_preference(thread: Thread, preference: Int) -> None:
    thread.process.cache_preference = preference


@serves("cudaDeviceGetSharedMemConfig cuCtxGetSharedMemConfig")
def get_bank_size(thread: Thread, size: IntPtr) -> None:
    size.set(_FOUR_BYTE_BANKS)


@serves("cudaDeviceSetSharedMemConfig cuCtxSetSharedMemConfig cudaSetValidDevices")
@serves("cudaProfilerStart cudaProfilerStop cuProfilerStart cuProfilerStop")
@serves("cudaCtxResetPersistingL2Cache cuCtxResetPersistingL2Cache cudaDeviceGraphMemTrim cuDeviceGraphMemTrim")
def change_nothing(thread: Thread) -> None:
    """These change neither values nor anything that is simulated."""
