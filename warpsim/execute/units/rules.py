"""The rules for the operands of the optional units, and what to say when one is broken."""

import numpy as np

from warpsim.execute.sanitizer.kinds import Fault, Worded, raise_fault
from warpsim.jit import Record, inline, routine
from warpsim.program.boxes import BOX_ALIGNMENT
from warpsim.program.modes import Reduction
from warpsim.program.opcodes import Op
from warpsim.program.scalars import IM2COL, MAX_CLUSTER, MAX_MBARRIERS, MBARRIER_BYTES
from warpsim.program.tensor_map import GRANULE, MAP_ALIGNMENT, MAX_BOX, MAX_PIXELS, DataType


class Rule(Worded):
    NONE = ""
    MBARRIER_ALIGNMENT = f"misaligned mbarrier: {{place}} is not a multiple of {MBARRIER_BYTES}"
    BULK_ALIGNMENT = f"misaligned bulk copy: {{pointer}} is not a multiple of {GRANULE}"
    BULK_SIZE = f"misaligned bulk copy: its size, {{value}} bytes, is not a multiple of {GRANULE}"
    MAP_ALIGNMENT = f"misaligned tensor map: {{pointer}} is not a multiple of {MAP_ALIGNMENT}"
    MAP_FIELDS = "bad tensor map: there is none at {pointer}; pass a TensorMap, or set every field"
    INTERLEAVE = "the tensor map has an interleaved layout, which is not modelled"
    TENSOR_ALIGNMENT = f"bad tensor map: its tensor starts at {{pointer}}, which is no multiple of {GRANULE}"
    STRIDE_ALIGNMENT = f"bad tensor map: a stride is {{value}} bytes, which is no multiple of {GRANULE}"
    BOX_SIDES = f"bad tensor map: a side of its box is {{value}}, and the limit is {MAX_BOX}"
    ROW_BYTES = f"bad tensor map: a row of {{value}} bytes is no multiple of {GRANULE}, or exceeds its swizzle"
    COORDINATE_COUNT = "wrong rank: the tensor map has {value} axes, and the copy has another count of coordinates"
    MODE = "wrong mode: one of the copy and its tensor map is im2col, and the other is tiled"
    BOX_ROWS = "wrong mode: gather4 and scatter4 need a tensor map whose box has one row, not {value}"
    BOX_ALIGNMENT = f"misaligned box: {{place}} is not a multiple of {BOX_ALIGNMENT}"
    COLUMN_ALIGNMENT = f"misaligned box: its first coordinate, {{value}}, is no multiple of {GRANULE} bytes"
    NEGATIVE_STORE = "negative coordinate: TMA loads a box that starts at {value}, and stores none"
    CORNERS = "bad coordinate: {value} is not between the corners of the im2col map"
    REDUCTION_TYPE = "bad reduction: TMA doesn't have it for the tensor map's type"
    STORE_OVERRUN = (
        f"out-of-range access: TMA stores whole pieces of {GRANULE} bytes, "
        "so it writes {value} bytes past the end of the tensor's array"
    )
    MASK = "bad multicast: the mask {value:#x} names a block that the cluster doesn't have"
    RANK = "bad rank: the cluster has no block {value}"
    BLOCK_EXITED = (
        "block {value} of the cluster has exited with its shared memory: a cluster barrier is missing at the end"
    )
    MBARRIER_ROOM = f"a block that others store to may have up to {MAX_MBARRIERS - MAX_CLUSTER} mbarriers"
    PADDED_STORE = "the tensor map pads its elements, and stores through such a map are not modelled"
    COLUMN_COUNT = "bad allocation: tensor memory comes in powers of two from 32 to 512 columns, not {value}"
    RELINQUISHED = "bad allocation: the block has relinquished its permit to allocate tensor memory"
    UNALLOCATED = "out-of-range access: {cell} is not allocated"
    NEVER_FREED = "tensor memory is never freed: the block exits with {value} columns and no tcgen05.dealloc"
    OTHER_QUARTER = (
        "wrong lanes: {cell} is outside the warp's quarter; warp w reaches only the 32 lanes from 32 * (w % 4) on"
    )
    FIRST_LANE = "wrong lanes: a matrix can't start at {cell}, but at lane 0, or with 64 rows at lane 16"
    MMA_DESCRIPTOR = "bad instruction descriptor: {value:#010x} has a shape or a type that this MMA's kind lacks"
    SCALE_SELECTOR = "bad selector of scales: {value} is out of range, or no multiple of the scales in a row"


def _mask(names: str) -> int:
    return sum(1 << DataType[name] for name in names.split())


_ADDABLE = _mask("U32 S32 U64 F16 BF16 F32 F32_FTZ F64 TF32 TF32_FTZ")
_ORDERED, _BITS, _COUNTERS = _mask("U32 S32 U64 S64 F16 BF16"), _mask("U32 S32 U64 S64"), _mask("U32")
_REDUCIBLE = tuple(
    {"ADD": _ADDABLE, "MIN": _ORDERED, "MAX": _ORDERED, "INC": _COUNTERS, "DEC": _COUNTERS}.get(name, _BITS)
    for name in Reduction.__members__
)


@routine
def break_rule(block: Record, warp: Record, rule: int, lane: int, value: int) -> None:
    if block.fault.kind == Fault.NONE:
        raise_fault(block, warp, Fault.BAD_OPERAND, lane, value, True)
        block.fault.other_agent = rule


@inline
def check_map(tensor: Record, address: int) -> tuple[int, int]:
    """The first rule that it breaks, and the value that does."""
    if not (tensor.well_formed and tensor.swizzle_atom and tensor.rows and tensor.width):
        return Rule.MAP_FIELDS.value, address
    if tensor.interleaved:
        return Rule.INTERLEAVE.value, address
    if tensor.address % GRANULE:
        return Rule.TENSOR_ALIGNMENT.value, tensor.address
    for axis in range(tensor.rank):
        if tensor.strides[axis] % GRANULE:
            return Rule.STRIDE_ALIGNMENT.value, tensor.strides[axis]
        if tensor.box[axis] > (MAX_PIXELS if tensor.im2col and axis == 1 else MAX_BOX):
            return Rule.BOX_SIDES.value, tensor.box[axis]
    if tensor.width % GRANULE or tensor.padded_width > tensor.swizzle > 0:
        return Rule.ROW_BYTES.value, tensor.width
    return Rule.NONE.value, address


@inline
def check_box(i: Record, tensor: Record, coordinates: np.ndarray, shared: int) -> tuple[int, int]:
    """An H100 stops at each of these."""
    if i.count and i.count != tensor.rank:
        return Rule.COORDINATE_COUNT.value, tensor.rank
    if (i.index == IM2COL) != tensor.im2col:
        return Rule.MODE.value, shared
    if tensor.four_rows and tensor.box[1] != 1:
        return Rule.BOX_ROWS.value, tensor.box[1]
    if shared % BOX_ALIGNMENT:
        return Rule.BOX_ALIGNMENT.value, shared
    if tensor.padded_width != tensor.width and i.op != Op.TENSOR_LOAD:
        return Rule.PADDED_STORE.value, shared
    if coordinates[0] * tensor.element_bits % (8 * GRANULE):
        return Rule.COLUMN_ALIGNMENT.value, coordinates[0]
    for axis in range(1 + tensor.rows if tensor.four_rows else tensor.rank):
        place = coordinates[axis]
        is_spatial = tensor.im2col and 0 < axis < tensor.rank - 1
        if place < 0 and i.op != Op.TENSOR_LOAD:
            return Rule.NEGATIVE_STORE.value, place
        if is_spatial and not tensor.lower[axis] <= place < tensor.upper[axis]:
            return Rule.CORNERS.value, place
    if i.op == Op.TENSOR_REDUCE and not (_REDUCIBLE[i.mode] >> tensor.data_type) & 1:
        return Rule.REDUCTION_TYPE.value, shared
    return Rule.NONE.value, shared
