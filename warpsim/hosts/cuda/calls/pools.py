"""Stream-ordered allocation, and its pools."""

import ctypes
from typing import Annotated

from warpsim.hosts.cuda.abi import cudaMemLocation, cudaMemPoolProps
from warpsim.hosts.cuda.address_space import Allocation, Kind, Pool
from warpsim.hosts.cuda.calls.devices import check_device
from warpsim.hosts.cuda.calls.memory import allocation_at
from warpsim.hosts.cuda.operations import Allocate, Free
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import HandlePtr, Int, Pointer, PointerPtr, Ref, Size, serves
from warpsim.hosts.cuda.status import UnsupportedError, require
from warpsim.hosts.cuda.streams import Stream

_ON_DEVICE = 1
_SWITCHES = (1, 2, 3)
_THRESHOLD, _RESERVED, _MOST_RESERVED, _USED, _MOST_USED = 4, 5, 6, 7, 8


def allocation_for_graph(thread: Thread, size: int) -> Allocation:
    allocation = thread.memory.reserve(Kind.DEVICE, size, "a graph's node")
    allocation.in_graph = True
    return allocation


@serves("cudaMallocFromPoolAsync cuMemAllocFromPoolAsync")
def allocate_from(thread: Thread, out: PointerPtr, size: Size, pool: Pool, stream: Stream) -> None:
    if not size:
        out.set(0)
    elif stream.capture:
        out.set((allocation := allocation_for_graph(thread, size)).address)
        thread.submit(stream, Allocate(allocation))
    else:
        out.set(thread.memory.allocate(pool.kind, size, thread.call, pool).address)


@serves("cudaMallocAsync cuMemAllocAsync")
def allocate(thread: Thread, out: PointerPtr, size: Size, stream: Stream) -> None:
    allocate_from(thread, out, size, thread.process.pool, stream)


@serves("cudaFreeAsync cuMemFreeAsync")
def free(thread: Thread, address: Pointer, stream: Stream) -> None:
    if address:
        allocation = allocation_at(thread, address, Kind.DEVICE, Kind.PINNED)
        require(allocation.in_graph or not stream.capture)
        thread.submit(stream, Free(allocation))


@serves("cudaMemPoolCreate cuMemPoolCreate")
def create(thread: Thread, out: HandlePtr, properties: cudaMemPoolProps) -> None:
    out.set(Pool(Kind.DEVICE if properties.location.type == _ON_DEVICE else Kind.PINNED))


@serves("cudaMemPoolDestroy cuMemPoolDestroy")
def destroy(thread: Thread, pool: Pool) -> None:
    process = thread.process
    require(pool is not process.default_pool)
    process.handles.remove(pool)
    if pool is process.pool:
        process.pool = process.default_pool


@serves("cudaDeviceGetDefaultMemPool cuDeviceGetDefaultMemPool")
def get_default(thread: Thread, out: HandlePtr, device: Int) -> None:
    check_device(device)
    out.set(thread.process.default_pool)


@serves("cudaDeviceGetMemPool cuDeviceGetMemPool")
def get_current(thread: Thread, out: HandlePtr, device: Int) -> None:
    check_device(device)
    out.set(thread.process.pool)


@serves("cudaMemGetDefaultMemPool@13 cuMemGetDefaultMemPool")
def get_default_at(thread: Thread, out: HandlePtr, location: Annotated[Ref, cudaMemLocation]) -> None:
    get_default(thread, out, _device_at(location.get()))


@serves("cudaMemGetMemPool@13 cuMemGetMemPool")
def get_current_at(thread: Thread, out: HandlePtr, location: Annotated[Ref, cudaMemLocation]) -> None:
    get_current(thread, out, _device_at(location.get()))


def _device_at(location: cudaMemLocation) -> int:
    if location.type != _ON_DEVICE:
        raise UnsupportedError("the program asks for the host's own pool, which warpsim lacks: use cudaMemPoolCreate")
    return location.id


@serves("cudaDeviceSetMemPool cuDeviceSetMemPool")
def set_current(thread: Thread, device: Int, pool: Pool) -> None:
    check_device(device)
    thread.process.pool = pool


@serves("cudaMemPoolGetAttribute cuMemPoolGetAttribute")
def get_attribute(thread: Thread, pool: Pool, attribute: Int, out: Pointer) -> None:
    """A pool reserves only what is in use."""
    values = dict.fromkeys(_SWITCHES, 1) | {_THRESHOLD: 0} | pool.settings
    values |= {_RESERVED: pool.used, _USED: pool.used, _MOST_RESERVED: pool.most_used, _MOST_USED: pool.most_used}
    require(attribute in values)
    thread.host.write(out, bytes(_type_of(attribute)(values[attribute])))


@serves("cudaMemPoolSetAttribute cuMemPoolSetAttribute")
def set_attribute(thread: Thread, pool: Pool, attribute: Int, value: Pointer) -> None:
    if attribute in (_MOST_RESERVED, _MOST_USED):
        pool.most_used = pool.used
    else:
        require(attribute in (*_SWITCHES, _THRESHOLD))
        pool.settings[attribute] = thread.host.value(value, _type_of(attribute))


def _type_of(attribute: int) -> type[ctypes.c_int32 | ctypes.c_uint64]:
    return ctypes.c_int32 if attribute in _SWITCHES else ctypes.c_uint64


@serves("cudaMemPoolTrimTo cuMemPoolTrimTo cudaMemPoolSetAccess cuMemPoolSetAccess")
def change_nothing(thread: Thread, pool: Pool) -> None:
    """A pool holds nothing back, and the one device can always reach it."""
