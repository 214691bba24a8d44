"""Makes copies and fills from the forms in which calls state them, with CUDA's checks."""

from enum import IntEnum

from warpsim.hosts.cuda.abi import CUDA_MEMCPY2D, CUDA_MEMCPY3D, cudaMemcpy3DParms, cudaMemsetParams
from warpsim.hosts.cuda.operations import Box, Copy, Fill, Rows
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.status import CudaError, Status, require

_IN_HOST_FIELD, _IN_ARRAY = 1, 3
"""The values of CUmemorytype for host memory and for a CUDA array."""


class Direction(IntEnum):
    """cudaMemcpyKind."""

    HOST_TO_HOST = 0
    TO_DEVICE = 1
    TO_HOST = 2
    ON_DEVICE = 3
    DEFAULT = 4


def checked_copy(thread: Thread, to: Rows, source: Rows, box: Box, direction: int) -> Copy:
    """A side that the direction puts on the device may be any memory that CUDA knows. The other may be anything."""
    require(0 <= direction <= Direction.DEFAULT, Status.INVALID_MEMCPY_DIRECTION)
    if all(box):
        _check_side(thread, "destination", to, box, direction in (Direction.TO_DEVICE, Direction.ON_DEVICE))
        _check_side(thread, "source", source, box, direction in (Direction.TO_HOST, Direction.ON_DEVICE))
    return Copy(to, source, box, direction)


def _check_side(thread: Thread, side: str, rows: Rows, box: Box, on_device: bool) -> None:
    require(box.height == box.depth == 1 or box.width <= rows.pitch, Status.INVALID_PITCH_VALUE)
    require(box.depth == 1 or box.height <= rows.layer_rows)
    end = rows.address + box.span(rows)
    if found := thread.memory.find(rows.address):
        needed = end - found.address
        require(needed <= found.size, why=f"its {side} needs {needed} bytes of {found.name}, which has {found.size}")
    elif on_device or thread.memory.is_in_arena(rows.address):
        demand = "must be on the device, but " if on_device else ""
        raise CudaError(Status.INVALID_VALUE, f"its {side} {demand}points to {thread.memory.describe(rows.address)}")
    else:
        for byte in rows.address, end - 1:
            thread.host.read(byte, 1)


def linear_copy(thread: Thread, to: int, source: int, size: int, direction: int) -> Copy:
    return checked_copy(thread, Rows(to, size), Rows(source, size), Box(size), direction)


def copy_to_symbol(thread: Thread, symbol: int, source: int, size: int, offset: int, direction: int) -> Copy:
    require(direction not in (Direction.HOST_TO_HOST, Direction.TO_HOST), Status.INVALID_MEMCPY_DIRECTION)
    return linear_copy(thread, _in_symbol(thread, symbol, offset, size), source, size, direction)


def copy_from_symbol(thread: Thread, to: int, symbol: int, size: int, offset: int, direction: int) -> Copy:
    require(direction not in (Direction.HOST_TO_HOST, Direction.TO_DEVICE), Status.INVALID_MEMCPY_DIRECTION)
    return linear_copy(thread, to, _in_symbol(thread, symbol, offset, size), size, direction)


def _in_symbol(thread: Thread, symbol: int, offset: int, size: int) -> int:
    variable = thread.process.variable(symbol)
    require(offset + size <= variable.bytes)
    return variable.address + offset


def runtime_copy(thread: Thread, given: cudaMemcpy3DParms) -> Copy:
    require(not (given.srcArray or given.dstArray))
    to, source = (
        Rows(place.ptr + at.x + place.pitch * (at.y + place.ysize * at.z), place.pitch, place.ysize)
        for place, at in ((given.dstPtr, given.dstPos), (given.srcPtr, given.srcPos))
    )
    return checked_copy(
        thread, to, source, Box(given.extent.width, given.extent.height, given.extent.depth), given.kind
    )


def driver_copy(thread: Thread, given: CUDA_MEMCPY2D | CUDA_MEMCPY3D) -> Copy:
    def rows(side: str) -> Rows:
        kind, host, device, x, y, z, pitch, height = (
            getattr(given, side + name, 0)
            for name in ("MemoryType", "Host", "Device", "XInBytes", "Y", "Z", "Pitch", "Height")
        )
        require(kind != _IN_ARRAY)
        pitch = pitch or given.WidthInBytes
        height = height or given.Height
        return Rows((host if kind == _IN_HOST_FIELD else device) + x + pitch * (y + height * z), pitch, height)

    box = Box(given.WidthInBytes, given.Height, getattr(given, "Depth", 1))
    return checked_copy(thread, rows("dst"), rows("src"), box, Direction.DEFAULT)


def checked_fill(thread: Thread, to: Rows, box: Box, value: int, element_bytes: int = 1) -> Fill:
    require(element_bytes in (1, 2, 4) and to.address % element_bytes == 0)
    if all(box):
        require(box.height == box.depth == 1 or box.width <= to.pitch)
        _check_side(thread, "destination", to, box, on_device=True)
    return Fill(to, box, (value % (1 << 32)).to_bytes(4, "little")[:element_bytes])


def node_fill(thread: Thread, given: cudaMemsetParams) -> Fill:
    box = Box(given.width * given.elementSize, given.height)
    return checked_fill(thread, Rows(given.dst, given.pitch), box, given.value, given.elementSize)
