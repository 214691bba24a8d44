"""Copies and fills. A call without a stream uses the default one."""

from warpsim.hosts.cuda import transfers
from warpsim.hosts.cuda.abi import CUDA_MEMCPY2D, CUDA_MEMCPY3D, cudaExtent, cudaMemcpy3DParms, cudaPitchedPtr
from warpsim.hosts.cuda.address_space import Kind
from warpsim.hosts.cuda.calls.devices import check_device
from warpsim.hosts.cuda.operations import Box, Copy, Fill, Rows
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import Int, Pointer, PointerPtr, Size, SizePtr, Unsigned, serves
from warpsim.hosts.cuda.streams import Stream
from warpsim.hosts.cuda.transfers import Direction


def _submit(thread: Thread, stream: Stream, transfer: Copy | Fill) -> None:
    """An asynchronous call blocks only if it touches pageable memory, and any other if it touches host memory."""
    places = [transfer.to, transfer.source] if isinstance(transfer, Copy) else [transfer.to]
    kinds = {found.kind if (found := thread.memory.find(place.address)) else Kind.PAGEABLE for place in places}
    work = thread.submit(stream, transfer)
    if work and (Kind.PAGEABLE in kinds if "Async" in thread.call else kinds != {Kind.DEVICE}):
        thread.synchronise([work])


@serves("cudaMemcpyAsync")
@serves("cudaMemcpy", stream=0)
@serves("cuMemcpyAsync", direction=Direction.DEFAULT)
@serves("cuMemcpy", direction=Direction.DEFAULT, stream=0)
@serves("cuMemcpyHtoDAsync_v2", direction=Direction.TO_DEVICE)
@serves("cuMemcpyHtoD_v2", direction=Direction.TO_DEVICE, stream=0)
@serves("cuMemcpyDtoHAsync_v2", direction=Direction.TO_HOST)
@serves("cuMemcpyDtoH_v2", direction=Direction.TO_HOST, stream=0)
@serves("cuMemcpyDtoDAsync_v2", direction=Direction.ON_DEVICE)
@serves("cuMemcpyDtoD_v2", direction=Direction.ON_DEVICE, stream=0)
def copy(thread: Thread, to: Pointer, source: Pointer, size: Size, direction: Int, stream: Stream) -> None:
    _submit(thread, stream, transfers.linear_copy(thread, to, source, size, direction))


@serves("cudaMemcpyPeerAsync")
@serves("cudaMemcpyPeer", stream=0)
def copy_peer(
    thread: Thread, to: Pointer, device: Int, source: Pointer, source_device: Int, size: Size, stream: Stream
) -> None:
    check_device(device or source_device)
    copy(thread, to, source, size, Direction.ON_DEVICE, stream)


@serves("cudaMemcpyBatchAsync@12 cuMemcpyBatchAsync")
@serves("cudaMemcpyBatchAsync@13 cuMemcpyBatchAsync_v2", failed=0)
def copy_batch(
    thread: Thread,
    targets: PointerPtr,
    sources: PointerPtr,
    sizes: SizePtr,
    count: Size,
    hints: Pointer,
    hint_starts: Pointer,
    hint_count: Size,
    failed: Pointer,
    stream: Stream,
) -> None:
    for to, source, size in zip(targets.get_all(count), sources.get_all(count), sizes.get_all(count), strict=True):
        copy(thread, to, source, size, Direction.DEFAULT, stream)


@serves("cudaMemcpy2DAsync")
@serves("cudaMemcpy2D", stream=0)
def copy_rows(
    thread: Thread,
    to: Pointer,
    to_pitch: Size,
    source: Pointer,
    source_pitch: Size,
    width: Size,
    height: Size,
    direction: Int,
    stream: Stream,
) -> None:
    places = Rows(to, to_pitch), Rows(source, source_pitch)
    _submit(thread, stream, transfers.checked_copy(thread, *places, Box(width, height), direction))


@serves("cudaMemcpy3DAsync")
@serves("cudaMemcpy3D", stream=0)
def copy_box(thread: Thread, given: cudaMemcpy3DParms, stream: Stream) -> None:
    _submit(thread, stream, transfers.runtime_copy(thread, given))


@serves("cuMemcpy2DAsync_v2")
@serves("cuMemcpy2D_v2 cuMemcpy2DUnaligned_v2", stream=0)
def driver_copy_rows(thread: Thread, given: CUDA_MEMCPY2D, stream: Stream) -> None:
    _submit(thread, stream, transfers.driver_copy(thread, given))


@serves("cuMemcpy3DAsync_v2")
@serves("cuMemcpy3D_v2", stream=0)
def driver_copy_box(thread: Thread, given: CUDA_MEMCPY3D, stream: Stream) -> None:
    _submit(thread, stream, transfers.driver_copy(thread, given))


@serves("cudaMemcpyToSymbolAsync")
@serves("cudaMemcpyToSymbol", stream=0)
def copy_to_symbol(
    thread: Thread, symbol: Pointer, source: Pointer, size: Size, offset: Size, direction: Int, stream: Stream
) -> None:
    _submit(thread, stream, transfers.copy_to_symbol(thread, symbol, source, size, offset, direction))


@serves("cudaMemcpyFromSymbolAsync")
@serves("cudaMemcpyFromSymbol", stream=0)
def copy_from_symbol(
    thread: Thread, to: Pointer, symbol: Pointer, size: Size, offset: Size, direction: Int, stream: Stream
) -> None:
    _submit(thread, stream, transfers.copy_from_symbol(thread, to, symbol, size, offset, direction))


@serves("cudaMemset2DAsync cuMemsetD2D8Async", element=1)
@serves("cudaMemset2D cuMemsetD2D8_v2", element=1, stream=0)
@serves("cuMemsetD2D16Async", element=2)
@serves("cuMemsetD2D16_v2", element=2, stream=0)
@serves("cuMemsetD2D32Async", element=4)
@serves("cuMemsetD2D32_v2", element=4, stream=0)
def fill_rows(
    thread: Thread, to: Pointer, pitch: Size, value: Unsigned, width: Size, height: Size, element: Size, stream: Stream
) -> None:
    box = Box(width * element, height)
    _submit(thread, stream, transfers.checked_fill(thread, Rows(to, pitch), box, value, element))


@serves("cudaMemsetAsync cuMemsetD8Async", element=1)
@serves("cudaMemset cuMemsetD8_v2", element=1, stream=0)
@serves("cuMemsetD16Async", element=2)
@serves("cuMemsetD16_v2", element=2, stream=0)
@serves("cuMemsetD32Async", element=4)
@serves("cuMemsetD32_v2", element=4, stream=0)
def fill(thread: Thread, to: Pointer, value: Unsigned, count: Size, element: Size, stream: Stream) -> None:
    fill_rows(thread, to, count * element, value, count, 1, element, stream)


@serves("cudaMemset3DAsync")
@serves("cudaMemset3D", stream=0)
def fill_box(thread: Thread, to: cudaPitchedPtr, value: Unsigned, extent: cudaExtent, stream: Stream) -> None:
    rows = Rows(to.ptr, to.pitch, to.ysize)
    box = Box(extent.width, extent.height, extent.depth)
    _submit(thread, stream, transfers.checked_fill(thread, rows, box, value))


@serves("cuStreamWriteValue32_v2")
def write_word(thread: Thread, stream: Stream, to: Pointer, value: Unsigned) -> None:
    thread.submit(stream, transfers.checked_fill(thread, Rows(to), Box(4), value, 4))
