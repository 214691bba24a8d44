"""Where a TMA box lies, in global and in shared memory. The executor and the engine both ask."""

import numpy as np

from warpsim.isa.formats import Type
from warpsim.isa.scalar import sign_extended
from warpsim.jit import Record, i64, inline, record, routine
from warpsim.jit.intrinsics import read_unsigned
from warpsim.program.scalars import FOUR_ROWS, OFFSET_BITS
from warpsim.program.tensor_map import (
    CORNER_BITS,
    FIELD_OFFSETS,
    MAP_SWIZZLES,
    MAX_RANK,
    PACKED_BITS,
    SWIZZLE_ATOMS,
    DataType,
)

BOX_ALIGNMENT = 128
"""In shared memory."""
TENSOR = record(
    address=np.int64,
    rank=np.int64,
    data_type=np.int64,
    element_bits=np.int64,
    swizzle=np.int64,
    swizzle_atom=np.int64,
    well_formed=np.bool_,  # whether its rank, its type and its swizzle exist
    interleaved=np.bool_,
    nan_fill=np.bool_,
    im2col=np.bool_,
    four_rows=np.bool_,  # whether the copy at hand gathers or scatters them
    rows=np.int64,  # of the box
    width=np.int64,  # of a row, in bytes
    padded_width=np.int64,  # in shared memory
    sizes=(np.int64, MAX_RANK),
    strides=(np.int64, MAX_RANK),  # but for the first axis
    steps=(np.int64, MAX_RANK),  # the element strides
    box=(np.int64, MAX_RANK),  # the elements that are copied along each axis
    lower=(np.int64, MAX_RANK),  # where im2col's pixels start
    upper=(np.int64, MAX_RANK),  # and where they end
)
"""A tensor map as it has been read. It always has the full rank."""

_TYPES = {
    kind: Type.U8 if kind in PACKED_BITS else Type[kind.name.removesuffix("_FTZ").replace("TF32", "F32")]
    for kind in DataType
}
ELEMENT_TYPES = tuple(map(int, _TYPES.values()))
_ELEMENT_BITS = tuple(PACKED_BITS.get(kind, element.format.bits) for kind, element in _TYPES.items())
_ADDRESS, _STRIDES, _SIZES = (FIELD_OFFSETS[f"global_{name}"] for name in ("address", "stride", "dim"))
_BOX, _STEPS = FIELD_OFFSETS["box_dim"], FIELD_OFFSETS["element_stride"]
_RANK, _TYPE, _FILL = FIELD_OFFSETS["rank"], FIELD_OFFSETS["elemtype"], FIELD_OFFSETS["fill_mode"]
_INTERLEAVE, _SWIZZLE = FIELD_OFFSETS["interleave_layout"], FIELD_OFFSETS["swizzle_mode"]
_IM2COL, _CORNERS = FIELD_OFFSETS["im2col"], FIELD_OFFSETS["corners"]


@routine
def read_tensor_map(space: np.ndarray, start: int, mode: int, tensor: Record) -> None:
    """For a copy in that mode. Whatever the bytes, `tensor` is safe to use."""
    rank, kind = _word(space, start + _RANK) + 1, _word(space, start + _TYPE)
    atom, swizzle = divmod(_word(space, start + _SWIZZLE), 1 << 16)
    tensor.swizzle_atom = SWIZZLE_ATOMS[atom] if atom < len(SWIZZLE_ATOMS) else 0
    tensor.well_formed = rank <= MAX_RANK and kind < len(_ELEMENT_BITS) and swizzle < len(MAP_SWIZZLES)
    if not tensor.well_formed:
        rank, kind, swizzle = 1, 0, 0
    tensor.address = read_unsigned(space, start + _ADDRESS, np.uint64)
    tensor.rank = rank
    tensor.data_type = kind
    tensor.element_bits = _ELEMENT_BITS[kind]
    tensor.swizzle = MAP_SWIZZLES[swizzle]
    tensor.interleaved = _word(space, start + _INTERLEAVE) != 0
    tensor.nan_fill = _word(space, start + _FILL) != 0
    tensor.im2col = _word(space, start + _IM2COL) != 0 and rank > 2
    tensor.rows = 1
    for axis in range(MAX_RANK):
        tensor.sizes[axis] = tensor.steps[axis] = tensor.box[axis] = 1
        tensor.strides[axis] = 0
        if axis < rank:
            _read_axis(space, start, axis, tensor)
    tensor.width = (tensor.box[0] * tensor.element_bits) >> 3
    tensor.padded_width = tensor.box[0] if kind > DataType.B4X16 else tensor.width
    tensor.four_rows = mode == FOUR_ROWS
    if tensor.four_rows:
        tensor.rows = 4
    elif tensor.im2col:
        _read_corners(space, start, tensor)


@inline
def _word(space: np.ndarray, address: int) -> int:
    return read_unsigned(space, address, np.uint32)


@inline
def _read_axis(space: np.ndarray, start: int, axis: int, tensor: Record) -> None:
    """The first axis has no strides of either kind."""
    tensor.sizes[axis] = _word(space, start + _SIZES + 4 * axis) or 1 << 32
    tensor.box[axis] = _word(space, start + _BOX + 4 * axis)
    if axis:
        tensor.strides[axis] = read_unsigned(space, start + _STRIDES + 8 * (axis - 1), np.uint64)
        tensor.steps[axis] = step = max(1, _word(space, start + _STEPS + 4 * axis))
        tensor.box[axis] = (tensor.box[axis] + step - 1) // step
        tensor.rows *= tensor.box[axis]


@inline
def _read_corners(space: np.ndarray, start: int, tensor: Record) -> None:
    corners = _word(space, start + _CORNERS)
    bits = CORNER_BITS // (tensor.rank - 2)
    tensor.rows = _word(space, start + _BOX + 4)
    for axis in range(1, tensor.rank - 1):
        shift = bits * (axis - 1)
        tensor.lower[axis] = sign_extended(corners >> shift, bits)
        tensor.upper[axis] = tensor.sizes[axis] + sign_extended(corners >> (CORNER_BITS + shift), bits)


@inline
def box_row(tensor: Record, coordinates: np.ndarray, row: int) -> tuple[int, int, int]:
    """The global address at which a row of the box starts, and the range of its bytes that lies inside the tensor.

    im2col's offsets follow the coordinates.
    """
    bits, column = tensor.element_bits, coordinates[0]
    address, inside = tensor.address + ((column * bits) >> 3), True
    for axis in range(1, tensor.rank):
        place = coordinates[axis]
        if tensor.four_rows:
            place = coordinates[1 + row]
        elif tensor.im2col:
            place, row = _pixel(tensor, axis, place, row, coordinates[MAX_RANK])
        elif tensor.box[axis] > 1:
            place = place + row % tensor.box[axis] * tensor.steps[axis]
            row = row // tensor.box[axis]
        address += place * tensor.strides[axis]
        inside &= 0 <= place < tensor.sizes[axis]
    end = min(tensor.box[0], tensor.sizes[0] - column) if inside else 0
    return address, (max(0, -column) * bits) >> 3, (end * bits) >> 3


@routine
def _pixel(tensor: Record, axis: int, start: int, moves: int, offsets: int) -> tuple[int, int]:
    """Where so many moves lead along an axis, and how often they go round from its upper corner to its lower."""
    step = tensor.steps[axis]
    lower = tensor.lower[axis]
    upper = tensor.upper[axis]
    if axis == tensor.rank - 1:
        return start + moves * step, i64(0)
    offset = (offsets >> (OFFSET_BITS * (axis - 1))) & ((1 << OFFSET_BITS) - 1)
    first_lap = (upper - start + step - 1) // step
    if moves < first_lap:
        return start + moves * step + offset, i64(0)
    laps, moves = divmod(moves - first_lap, max(1, (upper - lower + step - 1) // step))
    return lower + moves * step + offset, 1 + laps


@inline
def is_outside(tensor: Record, coordinates: np.ndarray) -> bool:
    """Whether a tiled box misses the tensor altogether."""
    inside = True
    for axis in range(MAX_RANK):
        inside &= -(tensor.box[axis] - 1) * tensor.steps[axis] <= coordinates[axis] < tensor.sizes[axis]
    return not (inside or tensor.im2col or tensor.four_rows)


@inline
def swizzled(address: int, swizzle: int, atom: int) -> int:
    """Within each row of `swizzle` bytes, pieces of `atom` bytes are permuted by the number of their 128-byte line."""
    return address ^ (((address >> 7) * atom) & max(swizzle - atom, 0))
