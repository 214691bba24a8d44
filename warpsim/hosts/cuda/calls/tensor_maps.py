"""Tensor maps, in warpsim's own encoding."""

import ctypes
from typing import Any

from warpsim.errors import WarpsimError
from warpsim.hardware.tensor_cores import BLACKWELL
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import Int, IntPtr, Pointer, SizePtr, Unsigned, UnsignedPtr, serves
from warpsim.hosts.cuda.status import CudaError, Status, UnsupportedError, require
from warpsim.isa import formats
from warpsim.program.tensor_map import (
    FIELD_OFFSETS,
    GRANULE,
    MAP_SWIZZLES,
    MAX_RANK,
    PACKED_BITS,
    SWIZZLE_ATOMS,
    TensorMap,
)

_ELEMENTS: list[dict[str, Any]] = [
    *({"element": each} for each in (formats.U8, formats.U16, formats.U32, formats.S32, formats.U64, formats.S64)),
    *({"element": each} for each in (formats.F16, formats.F32, formats.F64, formats.BF16)),
    {"element": formats.F32, "flushes": True},
    {"element": formats.F32, "rounds_to_tf32": True},
    {"element": formats.F32, "rounds_to_tf32": True, "flushes": True},
    *({"element": formats.U8, "packing": packing} for packing in PACKED_BITS),
]
"""By CUtensorMapDataType."""
_SWIZZLES: list[dict[str, Any]] = [{"swizzle": size} for size in MAP_SWIZZLES]
_SWIZZLES += [{"swizzle": MAP_SWIZZLES[-1], "swizzle_atom": size} for size in SWIZZLE_ATOMS[1:]]
"""By CUtensorMapSwizzle."""


def _encode(thread: Thread, out: int, kind: int, interleave: int, swizzle: int, **given: Any) -> None:
    require(thread.gpu.tma, Status.NOT_SUPPORTED)
    require(0 <= kind < len(_ELEMENTS) and 0 <= swizzle < len(_SWIZZLES))
    given |= _ELEMENTS[kind] | _SWIZZLES[swizzle]
    require(thread.gpu.compute_capability >= BLACKWELL or given.keys().isdisjoint(("packing", "swizzle_atom")))
    if interleave:
        raise UnsupportedError(
            "the program makes an interleaved tensor map, which warpsim doesn't have: use plain rows"
        )
    try:
        thread.host.write(out, bytes(TensorMap(**given)))
    except WarpsimError as error:
        raise CudaError(Status.INVALID_VALUE, str(error)) from None


def _tensor(rank: int, address: int, sizes: SizePtr, strides: SizePtr, steps: UnsignedPtr, fill: int) -> dict[str, Any]:
    require(1 <= rank <= MAX_RANK)
    return {
        "address": address,
        "sizes": tuple(sizes.get_all(rank)),
        "strides": tuple(strides.get_all(rank - 1)),
        "element_strides": tuple(steps.get_all(rank)),
        "nan_fill": bool(fill),
    }


@serves("cuTensorMapEncodeTiled")
def encode_tiled(
    thread: Thread,
    out: Pointer,
    kind: Int,
    rank: Unsigned,
    address: Pointer,
    sizes: SizePtr,
    strides: SizePtr,
    box: UnsignedPtr,
    steps: UnsignedPtr,
    interleave: Int,
    swizzle: Int,
    promotion: Int,
    fill: Int,
) -> None:
    tensor = _tensor(rank, address, sizes, strides, steps, fill)
    _encode(thread, out, kind, interleave, swizzle, box=tuple(box.get_all(rank)), **tensor)


@serves("cuTensorMapEncodeIm2col")
def encode_im2col(
    thread: Thread,
    out: Pointer,
    kind: Int,
    rank: Unsigned,
    address: Pointer,
    sizes: SizePtr,
    strides: SizePtr,
    lower: IntPtr,
    upper: IntPtr,
    channels: Unsigned,
    pixels: Unsigned,
    steps: UnsignedPtr,
    interleave: Int,
    swizzle: Int,
    promotion: Int,
    fill: Int,
) -> None:
    tensor = _tensor(rank, address, sizes, strides, steps, fill)
    corners = tuple(tuple(corner.get_all(max(0, rank - 2))) for corner in (lower, upper))
    _encode(thread, out, kind, interleave, swizzle, box=(channels, pixels), corners=corners, **tensor)


@serves("cuTensorMapReplaceAddress")
def replace_address(thread: Thread, tensor_map: Pointer, address: Pointer) -> None:
    require(address % GRANULE == 0)
    thread.host.write(tensor_map + FIELD_OFFSETS["global_address"], bytes(ctypes.c_uint64(address)))
