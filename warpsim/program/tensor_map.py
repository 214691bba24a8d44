"""Tensor maps and matrix descriptors: how TMA and wgmma are told where a tile lies, and how it is swizzled."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.isa.formats import Format

TENSOR_MAP_BYTES, MAP_ALIGNMENT = 128, 64
MAX_RANK = 5
MAX_BOX = 256
GRANULE = 16
"""Bytes. TMA and wgmma address nothing smaller, and a swizzle permutes these."""
SWIZZLES = (0, 128, 64, 32)
"""The bytes in a swizzled row, in the order of a descriptor's two swizzle bits."""
START_FIELD, LEADING_FIELD, STRIDE_FIELD, BASE_FIELD, SWIZZLE_FIELD = 0, 16, 32, 49, 62
"""The bits at which a matrix descriptor's fields start. The first three count granules."""
WIDE_ATOMS_FIELD = 61
"""tcgen05's descriptors have this bit for a swizzle of 128 bytes that permutes 32 at a time."""
SWIZZLE_ATOMS = (16, 32, 0, 64)
"""The bytes that a swizzle moves together, in the order of a tensor map's field. The flipping one is not modelled."""
MAP_SWIZZLES = (0, 32, 64, 128)
"""In the order of a tensor map's field."""
OF_A_MAP = 1
"""The `index` of a load or a store that is of a tensor map, or of other such words that no product goes into."""
NAN_FILL = 0x7FF7
"""What TMA can put in each two bytes of a box that lie outside its tensor. It is a NaN in every float type."""
MAX_PIXELS = 1024
MAX_ELEMENT_STRIDE = 8
CORNER_BITS = 16
"""Of a corner of im2col, for all its axes together."""

ENCODED = np.dtype(
    [
        ("global_address", "<u8"),
        ("global_stride", "<u8", (MAX_RANK - 1,)),
        ("global_dim", "<u4", (MAX_RANK,)),  # 0 stands for 2**32
        ("box_dim", "<u4", (MAX_RANK,)),
        ("element_stride", "<u4", (MAX_RANK,)),
        ("rank", "<u4"),  # less one
        ("elemtype", "<u4"),
        ("interleave_layout", "<u4"),
        ("swizzle_mode", "<u2"),
        ("swizzle_atomicity", "<u2"),
        ("fill_mode", "<u4"),
        ("im2col", "<u4"),
        ("corners", "<u2", (2,)),
    ]
)
"""A map's bytes. NVIDIA's are opaque, so the layout is warpsim's, with the names and values of tensormap.replace."""
FIELD_OFFSETS = {name: int(field[1]) for name, field in (ENCODED.fields or {}).items()}


class DataType(IntEnum):
    """As tensormap.replace numbers them, which is not as CUtensorMapDataType does."""

    U8 = 0
    U16 = 1
    U32 = 2
    S32 = 3
    U64 = 4
    S64 = 5
    F16 = 6
    F32 = 7
    F32_FTZ = 8
    F64 = 9
    BF16 = 10
    TF32 = 11
    TF32_FTZ = 12
    B4X16 = 13
    B4X16_P64 = 14
    """Each 16 elements take a granule of shared memory, whose end is padding."""
    B6X16_P32 = 15


PACKED_BITS = {DataType.B4X16: 4, DataType.B4X16_P64: 4, DataType.B6X16_P32: 6}
PADDED_ROW = 128
"""The elements in a row of a box of a padded type."""


@dataclass(frozen=True)
class TensorMap:
    """What cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col take. Dimension 0 is the contiguous one."""

    element: Format
    address: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes, for each dimension but the first."""
    box: tuple[int, ...]
    """For im2col, the channels and the pixels."""
    swizzle: int = 0
    rounds_to_tf32: bool = False
    element_strides: tuple[int, ...] | None = None
    nan_fill: bool = False
    flushes: bool = False
    """Whether a reduction takes f32 subnormals as zeros."""
    corners: tuple[tuple[int, ...], ...] | None = None
    """For im2col, the lower and the upper."""
    packing: DataType | None = None
    """For elements of less than a byte, which sizes and boxes then count."""
    swizzle_atom: int = GRANULE

    def __post_init__(self) -> None:
        rank = len(self.sizes)
        is_padded = self.packing not in (None, DataType.B4X16)
        row = self.box[0] * (0.5 if self.packing == DataType.B4X16 else self.element.bytes) if self.box else 0
        steps = self.element_strides or (1,) * rank
        rules = (self._im2col_rules() if self.corners else self._tiled_rules()) | {
            "sizes from 1 to 2**32": all(1 <= size <= 1 << 32 for size in self.sizes),
            f"an address and strides that are multiples of {GRANULE} bytes, and strides below 2**40": (
                self.address % GRANULE == 0
                and all(step % GRANULE == 0 and 0 <= step < 1 << 40 for step in self.strides)
            ),
            f"a box whose rows are a multiple of {GRANULE} bytes": row % GRANULE == 0,
            "a swizzle of 0, or of 32, 64 or 128 bytes and at least as wide as the box's rows": (
                self.swizzle in SWIZZLES and row <= (self.swizzle or row)
            ),
            f"an element stride from 1 to {MAX_ELEMENT_STRIDE} for each axis": (
                len(steps) == rank and all(1 <= step <= MAX_ELEMENT_STRIDE for step in steps)
            ),
            "floats of 16 bits or more, to fill with NaNs": (
                not self.nan_fill or (self.element.is_float and self.element.bytes > 1)
            ),
            f"rows of {PADDED_ROW} elements in its box, and a multiple of that in its tensor, to pad them": (
                not is_padded or (row == PADDED_ROW and self.sizes[0] % PADDED_ROW == 0)
            ),
            "float32, to round to tf32": not self.rounds_to_tf32 or self.element.dtype == np.float32,
        }
        for rule, holds in rules.items():
            if not holds:
                raise WarpsimError(f"a tensor map needs {rule}")

    def _tiled_rules(self) -> dict[str, bool]:
        return {
            f"1 to {MAX_RANK} sizes, as many box sides, and one stride fewer": (
                len(self.box) == len(self.strides) + 1 == len(self.sizes) <= MAX_RANK
            ),
            f"box sides from 1 to {MAX_BOX}": all(1 <= side <= MAX_BOX for side in self.box),
        }

    def _im2col_rules(self) -> dict[str, bool]:
        corners = self.corners or ()
        axes = len(self.sizes) - 2
        limit = 1 << (CORNER_BITS // min(max(axes, 1), MAX_RANK) - 1)
        return {
            f"3 to {MAX_RANK} axes for im2col": 3 <= len(self.sizes) == len(self.strides) + 1 <= MAX_RANK,
            f"a box of 1 to {MAX_PIXELS} pixels and 1 to {MAX_BOX} channels": (
                len(self.box) == 2 and 1 <= self.box[0] <= MAX_BOX and 1 <= self.box[1] <= MAX_PIXELS
            ),
            f"two corners of {axes} numbers from {-limit} to {limit - 1}": (
                [*map(len, corners)] == [axes] * 2 and all(-limit <= x < limit for corner in corners for x in corner)
            ),
            "corners with pixels between them": all(
                size + upper > lower
                for size, lower, upper in zip(self.sizes[1:], corners[0], corners[-1], strict=False)
            ),
        }

    @property
    def box_bytes(self) -> int:
        """Without element strides."""
        return math.prod(self.box) * self.element.bytes

    @property
    def data_type(self) -> DataType:
        if self.packing:
            return self.packing
        if self.element.dtype == np.float32:
            name = "TF32" if self.rounds_to_tf32 else "F32"
            return DataType[f"{name}_FTZ" if self.flushes else name]
        return DataType.__members__.get(self.element.name.upper(), DataType[f"U{8 * self.element.bytes}"])

    def __bytes__(self) -> bytes:
        encoded, rank = np.zeros((), ENCODED), len(self.sizes)
        encoded["global_address"], encoded["global_stride"][: rank - 1] = self.address, self.strides
        encoded["global_dim"][:rank] = [size % (1 << 32) for size in self.sizes]
        encoded["box_dim"][: len(self.box)] = self.box
        encoded["element_stride"][:rank] = self.element_strides or 1
        encoded["rank"], encoded["elemtype"] = rank - 1, self.data_type
        encoded["swizzle_mode"] = MAP_SWIZZLES.index(self.swizzle)
        encoded["fill_mode"] = self.nan_fill
        encoded["swizzle_atomicity"] = SWIZZLE_ATOMS.index(self.swizzle_atom)
        if self.corners:
            bits, encoded["im2col"] = CORNER_BITS // (rank - 2), True
            encoded["corners"] = [sum((x % (1 << bits)) << (bits * n) for n, x in enumerate(c)) for c in self.corners]
        return encoded.tobytes()


def matrix_descriptor(start: int, leading_bytes: int, stride_bytes: int, swizzle: int) -> int:
    """wgmma's 64 bits, as a signed integer. Adding n moves the start by n granules."""
    sizes = {START_FIELD: start, LEADING_FIELD: leading_bytes, STRIDE_FIELD: stride_bytes}
    bits = sum((size // GRANULE) << field for field, size in sizes.items()) | (SWIZZLES.index(swizzle) << SWIZZLE_FIELD)
    return bits - ((bits >> 63) << 64)
