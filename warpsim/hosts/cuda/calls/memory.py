"""Allocating memory of each kind, and asking what a pointer is."""

import ctypes
from enum import IntEnum
from typing import Annotated

from warpsim.hosts.cuda.abi import cudaExtent, cudaPitchedPtr, cudaPointerAttributes
from warpsim.hosts.cuda.address_space import Allocation, Kind
from warpsim.hosts.cuda.operations import Free
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.properties import PITCH_ALIGNMENT
from warpsim.hosts.cuda.signatures import (
    Int,
    IntPtr,
    Needs,
    Pointer,
    PointerPtr,
    Ref,
    Size,
    SizePtr,
    Unsigned,
    UnsignedPtr,
    serves,
)
from warpsim.hosts.cuda.status import CudaError, Status, UnsupportedError, require, required
from warpsim.hosts.cuda.streams import Stream
from warpsim.layout.gemm import round_up

_MAPPED, _HOST_FLAGS, _REGISTER_FLAGS = 2, 7, 15
_ATTACH_GLOBAL, _ATTACH_HOST = 1, 2
_NO_DEVICE = -2


class PointerAttribute(IntEnum):
    """The members of CUpointer_attribute that warpsim answers."""

    CONTEXT = 1
    MEMORY_TYPE = 2
    DEVICE_POINTER = 3
    HOST_POINTER = 4
    SYNC_MEMOPS = 6
    BUFFER_ID = 7
    IS_MANAGED = 8
    DEVICE_ORDINAL = 9
    RANGE_START_ADDR = 11
    RANGE_SIZE = 12
    MAPPED = 13
    MEMPOOL_HANDLE = 17


def _allocate(thread: Thread, kind: Kind, size: int, flags: int = 0) -> int:
    """The runtime gives a null pointer for no bytes, and the driver an error."""
    thread.forbid_in_capture()
    require(size or thread.runtime)
    if not size:
        return 0
    allocation = thread.memory.allocate(kind, size, thread.call.removesuffix("_v2"))
    allocation.flags = flags
    return allocation.address


def allocation_at(thread: Thread, address: int, *kinds: Kind) -> Allocation:
    """The allocation that starts at `address`. The call fails unless the program may free it."""
    found = thread.memory.find(address)
    if not (found and found.address == address and found.kind in kinds) or found.registered or found.is_variable:
        raise CudaError(Status.INVALID_VALUE, f"it cannot free a pointer to {thread.memory.describe(address)}")
    return found


@serves("cudaMalloc cuMemAlloc_v2")
def allocate(thread: Thread, out: PointerPtr, size: Size) -> None:
    require(out)
    out.set(_allocate(thread, Kind.DEVICE, size))


@serves("cudaMallocPitch cuMemAllocPitch_v2")
def allocate_pitched(thread: Thread, out: PointerPtr, pitch: SizePtr, width: Size, height: Size) -> None:
    pitch.set(row := round_up(width, PITCH_ALIGNMENT))
    allocate(thread, out, row * height)


@serves("cudaMalloc3D")
def allocate_volume(thread: Thread, out: Annotated[Ref, cudaPitchedPtr], extent: cudaExtent) -> None:
    pitch = round_up(extent.width, PITCH_ALIGNMENT)
    address = _allocate(thread, Kind.DEVICE, pitch * extent.height * extent.depth)
    out.set(cudaPitchedPtr(address, pitch, extent.width, extent.height))


@serves("cudaMallocManaged cuMemAllocManaged")
def allocate_managed(thread: Thread, out: PointerPtr, size: Size, flags: Unsigned) -> None:
    require(out and flags in (_ATTACH_GLOBAL, _ATTACH_HOST))
    out.set(_allocate(thread, Kind.MANAGED, size))


@serves("cudaHostAlloc cuMemHostAlloc")
@serves("cudaMallocHost cuMemAllocHost_v2", flags=0)
def allocate_pinned(thread: Thread, out: PointerPtr, size: Size, flags: Unsigned) -> None:
    require(out and flags <= _HOST_FLAGS)
    out.set(_allocate(thread, Kind.PINNED, size, flags) if size else 0)


@serves("cudaFree cuMemFree_v2")
def free(thread: Thread, address: Pointer) -> None:
    if address:
        thread.after_all_work(Free(allocation_at(thread, address, Kind.DEVICE, Kind.MANAGED)))


@serves("cudaFreeHost cuMemFreeHost")
def free_pinned(thread: Thread, address: Pointer) -> None:
    if address:
        thread.after_all_work(Free(allocation_at(thread, address, Kind.PINNED)))


@serves("cudaHostRegister cuMemHostRegister_v2")
def register(thread: Thread, address: Pointer, size: Size, flags: Unsigned) -> None:
    require(size and flags <= _REGISTER_FLAGS)
    if other := thread.memory.find(address, size):
        require(other.registered)
    require(not other, Status.HOST_MEMORY_ALREADY_REGISTERED)
    for byte in address, address + size - 1:
        thread.host.read(byte, 1)
    thread.memory.register(address, size, thread.call.removesuffix("_v2")).flags = flags


@serves("cudaHostUnregister cuMemHostUnregister")
def unregister(thread: Thread, address: Pointer) -> None:
    found = required(thread.memory.find(address), Status.HOST_MEMORY_NOT_REGISTERED)
    require(found.registered and found.address == address)
    thread.after_all_work(Free(found))


def _on_host(thread: Thread, address: int) -> Allocation:
    require((found := thread.memory.find(address)) and found.kind != Kind.DEVICE)
    assert found
    return found


@serves("cudaHostGetDevicePointer cuMemHostGetDevicePointer_v2")
def device_pointer(thread: Thread, out: PointerPtr, address: Pointer) -> None:
    _on_host(thread, address)
    out.set(address)


@serves("cudaHostGetFlags cuMemHostGetFlags")
def host_flags(thread: Thread, flags: UnsignedPtr, address: Pointer) -> None:
    flags.set(_on_host(thread, address).flags | _MAPPED)


@serves("cudaMemGetInfo cuMemGetInfo_v2")
def amounts(thread: Thread, free: SizePtr, total: SizePtr) -> None:
    free.offer(max(0, thread.memory.capacity - thread.memory.used))
    total.offer(thread.memory.capacity)


@serves("cuMemGetAddressRange_v2")
def address_range(thread: Thread, start: PointerPtr, size: SizePtr, address: Pointer) -> None:
    found = required(thread.memory.find(address), Status.SYMBOL_NOT_FOUND)
    start.offer(found.address)
    size.offer(found.size)


@serves("cudaPointerGetAttributes", Needs.DEVICE)
def describe(thread: Thread, out: Annotated[Ref, cudaPointerAttributes], address: Pointer) -> None:
    kind = found.kind if (found := thread.memory.find(address)) else Kind.PAGEABLE
    on_device = address if found else 0
    on_host = 0 if kind == Kind.DEVICE else address
    out.set(cudaPointerAttributes(kind, 0 if found else _NO_DEVICE, on_device, on_host))


def _pointer_attribute(thread: Thread, attribute: int, address: int) -> bytes:
    """`attribute` is a CUpointer_attribute. Most are zero for memory that CUDA doesn't know."""
    found = thread.memory.find(address) or Allocation(0, 0, Kind.PAGEABLE, "")
    word = ctypes.c_int32
    pointer = ctypes.c_uint64
    known = found.kind != Kind.PAGEABLE
    values: dict[int, ctypes.c_int32 | ctypes.c_uint64] = {
        PointerAttribute.CONTEXT: pointer(known * (thread.contexts or [thread.process.primary])[-1].number),
        PointerAttribute.MEMORY_TYPE: word(Kind.DEVICE if found.kind == Kind.MANAGED else found.kind),
        PointerAttribute.DEVICE_POINTER: pointer(known * address),
        PointerAttribute.HOST_POINTER: pointer(0 if found.kind == Kind.DEVICE else address),
        PointerAttribute.SYNC_MEMOPS: word(known),
        PointerAttribute.BUFFER_ID: pointer(found.address),
        PointerAttribute.IS_MANAGED: word(found.kind == Kind.MANAGED),
        PointerAttribute.DEVICE_ORDINAL: word(0 if known else _NO_DEVICE),
        PointerAttribute.RANGE_START_ADDR: pointer(found.address),
        PointerAttribute.RANGE_SIZE: pointer(found.size),
        PointerAttribute.MAPPED: word(known),
        PointerAttribute.MEMPOOL_HANDLE: pointer(thread.process.handles.number_of(found.pool) if found.pool else 0),
    }
    if attribute not in values:
        raise UnsupportedError(f"the program asks {thread.call} for attribute {attribute}, which warpsim doesn't have")
    return bytes(values[attribute])


@serves("cuPointerGetAttribute", Needs.DEVICE)
def get_pointer_attribute(thread: Thread, out: Pointer, attribute: Int, address: Pointer) -> None:
    require(thread.memory.find(address))
    thread.host.write(out, _pointer_attribute(thread, attribute, address))


@serves("cuPointerGetAttributes", Needs.DEVICE)
def get_pointer_attributes(
    thread: Thread, count: Unsigned, attributes: IntPtr, outs: PointerPtr, address: Pointer
) -> None:
    for attribute, out in zip(attributes.get_all(count), outs.get_all(count), strict=True):
        thread.host.write(out, _pointer_attribute(thread, attribute, address))


@serves("cuPointerSetAttribute")
def set_pointer_attribute(thread: Thread, value: Pointer, attribute: Int, address: Pointer) -> None:
    require(attribute == PointerAttribute.SYNC_MEMOPS and thread.memory.find(address))


@serves("cudaMemAdvise cudaMemAdvise_v2@12 cuMemAdvise cuMemAdvise_v2")
@serves("cudaMemPrefetchAsync cudaMemPrefetchAsync_v2@12 cuMemPrefetchAsync cuMemPrefetchAsync_v2")
def hint(thread: Thread, address: Pointer, size: Size) -> None:
    """Managed memory never moves."""
    require((found := thread.memory.find(address)) and found.kind == Kind.MANAGED and address + size <= found.end)


@serves("cudaStreamAttachMemAsync cuStreamAttachMemAsync")
def attach(thread: Thread, stream: Stream, address: Pointer, size: Size) -> None:
    hint(thread, address, size)
