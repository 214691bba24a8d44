"""TMA: tensor and bulk copies. The data moves at once, and the hazard checks make sure that nobody can tell."""

import numpy as np

from warpsim.execute.lsu.addressing import buffer_end, on_host
from warpsim.execute.lsu.claims import claim
from warpsim.execute.lsu.elements import combine, read_element, write_element
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import Memory
from warpsim.execute.units.distributed import is_present
from warpsim.execute.units.hazards import NO_QUEUE, check_async_read, check_async_write, writer_for
from warpsim.execute.units.mbarriers import MISSING, arrive, find_mbarrier
from warpsim.execute.units.rules import Rule, break_rule, check_box, check_map
from warpsim.execute.units.state import Cluster
from warpsim.isa.bits import F32_INFINITY, F32_MAGNITUDE, F32_NAN
from warpsim.isa.formats import TF32_UNUSED_BITS, Type
from warpsim.isa.scalar import BITS
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import read_unsigned, write_unsigned
from warpsim.program.boxes import ELEMENT_TYPES, box_row, read_tensor_map, swizzled
from warpsim.program.clusters import split_address
from warpsim.program.flags import PAIRED
from warpsim.program.modes import Reduction
from warpsim.program.opcodes import Op, Queue
from warpsim.program.scalars import COORDINATES, COPIED_BYTES, GLOBAL, MBARRIER, MULTICAST, SHARED
from warpsim.program.tensor_map import GRANULE, MAP_ALIGNMENT, NAN_FILL, TENSOR_MAP_BYTES, DataType


@routine
def run_copy(
    i: Record, given: np.ndarray, lane: int, block: Record, warp: Record, cluster: Cluster, memory: Memory
) -> None:
    """`given` holds the instruction's scalars."""
    tensor = cluster.members[block.rank].tensor
    if _has_map(i):
        _read_map(i, given, block, warp, memory, tensor)
    else:
        _describe_bulk(given, block, warp, tensor)
    if block.fault.kind == Fault.NONE:
        if i.op == Op.TENSOR_LOAD or i.op == Op.BULK_LOAD or i.op == Op.CLUSTER_COPY:
            _deliver(i, given, block, warp, cluster, memory, tensor)
        else:
            _store(i, given, block, warp, cluster, memory, tensor)
    if block.fault.kind != Fault.NONE:
        block.fault.lane = lane


@inline
def _has_map(i: Record) -> bool:
    return i.op == Op.TENSOR_LOAD or i.op == Op.TENSOR_STORE or i.op == Op.TENSOR_REDUCE


@inline
def _read_map(i: Record, given: np.ndarray, block: Record, warp: Record, memory: Memory, tensor: Record) -> None:
    address = given[GLOBAL]
    if not _may_read(block, warp, memory, address, address + TENSOR_MAP_BYTES):
        return
    read_tensor_map(memory.origin, on_host(memory.buffers, address), i64(i.index), tensor)
    rule, value = (Rule.MAP_ALIGNMENT.value, address) if address % MAP_ALIGNMENT else check_map(tensor, address)
    if rule == Rule.NONE:
        rule, value = check_box(i, tensor, given[COORDINATES:], split_address(given[SHARED], block.rank)[1])
    if rule != Rule.NONE:
        break_rule(block, warp, rule, 0, value)


@inline
def _describe_bulk(given: np.ndarray, block: Record, warp: Record, tensor: Record) -> None:
    """As a box of one row."""
    tensor.rows, tensor.swizzle, tensor.data_type = 1, 0, DataType.U8.value
    tensor.width = tensor.padded_width = given[COPIED_BYTES]
    if (given[SHARED] | given[GLOBAL]) % GRANULE:
        break_rule(block, warp, Rule.BULK_ALIGNMENT.value, 0, given[SHARED if given[SHARED] % GRANULE else GLOBAL])
    elif tensor.width % GRANULE:
        break_rule(block, warp, Rule.BULK_SIZE.value, 0, tensor.width)


@routine
def _row(i: Record, given: np.ndarray, tensor: Record, row: int) -> tuple[int, int, int]:
    return box_row(tensor, given[COORDINATES:], row) if _has_map(i) else (given[GLOBAL], i64(0), tensor.width)


@inline
def _in_shared(given: np.ndarray, tensor: Record, row: int, offset: int) -> int:
    """A row that is narrower than its swizzle takes the room of a whole one."""
    start = split_address(given[SHARED], i64(0))[1]
    return swizzled(
        start + row * max(tensor.padded_width, tensor.swizzle) + offset, tensor.swizzle, tensor.swizzle_atom
    )


@routine
def _in_a_buffer(block: Record, warp: Record, memory: Memory, start: int, end: int) -> bool:
    """Bytes that aren't are a fault."""
    limit = buffer_end(memory.buffers, start)
    if not 0 < end <= limit:
        raise_fault(block, warp, Fault.OUT_OF_RANGE, 0, limit or start, False)
    return 0 < end <= limit


@inline
def _may_read(block: Record, warp: Record, memory: Memory, start: int, end: int) -> bool:
    return _in_a_buffer(block, warp, memory, start, end) and claim(block, warp, memory, start, end, False)


@inline
def _deliver(
    i: Record, given: np.ndarray, block: Record, warp: Record, cluster: Cluster, memory: Memory, tensor: Record
) -> None:
    """The box goes to every block of the mask, and tells each one."""
    mask, only = given[MULTICAST], split_address(given[SHARED], block.rank)[0]
    if mask >> len(cluster.members):
        break_rule(block, warp, Rule.MASK.value, 0, mask)
    for rank in range(len(cluster.members) if mask else only + 1):
        if ((mask >> rank) & 1 if mask else rank == only) and is_present(cluster, block, warp, i64(0), rank):
            side, address = split_address(given[MBARRIER], block.rank)
            signalled = (rank & ~1) | (side & 1) if i.flags & PAIRED else rank
            mbarrier = find_mbarrier(cluster, signalled, address)
            if mbarrier == MISSING:
                raise_fault(block, warp, Fault.NO_MBARRIER, 0, given[MBARRIER], True)
                return
            agent, epoch = writer_for(cluster, rank, signalled, mbarrier)
            if i.op == Op.CLUSTER_COPY:
                _copy_across(i, given, block, warp, cluster, rank, agent, epoch)
            else:
                _load(i, given, block, warp, cluster, memory, tensor, rank, agent, epoch)
            arrive(cluster, block, warp, signalled, mbarrier, 0, -tensor.rows * tensor.width)


@inline
def _load(
    i: Record,
    given: np.ndarray,
    block: Record,
    warp: Record,
    cluster: Cluster,
    memory: Memory,
    tensor: Record,
    rank: int,
    agent: int,
    epoch: int,
) -> None:
    shared = cluster.shared.bytes[rank]
    origin = memory.origin
    fill = NAN_FILL if tensor.nan_fill else 0
    piece = GRANULE * tensor.width // max(tensor.padded_width, 1)  # the bytes that go into a granule
    for row in range(tensor.rows):
        source, first, last = _row(i, given, tensor, row)
        if first < last and not _may_read(block, warp, memory, source + first, source + last):
            return
        source = on_host(memory.buffers, source + first) - first if first < last else 0
        for granule in range(tensor.padded_width // GRANULE):
            address = _in_shared(given, tensor, row, granule * GRANULE)
            offset = granule * piece
            inside = min(last - offset, piece) if offset >= first else 0
            if not check_async_write(cluster, block, warp, rank, agent, epoch, address, False):
                return
            for byte in range(GRANULE):
                shared[address + byte] = (
                    read_unsigned(origin, source + offset + byte, np.uint8) if byte < inside else fill >> (byte % 2 * 8)
                )
            if DataType.TF32 <= tensor.data_type <= DataType.TF32_FTZ:
                _round_to_tf32(shared, address, inside)


@inline
def _store(
    i: Record, given: np.ndarray, block: Record, warp: Record, cluster: Cluster, memory: Memory, tensor: Record
) -> None:
    """A granule is stored whole if any of it lies in the tensor."""
    shared = cluster.shared.bytes[block.rank]
    reduces = i.op == Op.TENSOR_REDUCE or i.op == Op.BULK_REDUCE
    kind = ELEMENT_TYPES[tensor.data_type] if _has_map(i) else i64(i.type)
    as_atomics = kind == Type.F64 or tensor.data_type == DataType.F32_FTZ or tensor.data_type == DataType.TF32_FTZ
    for row in range(tensor.rows):
        target, _, last = _row(i, given, tensor, row)
        if last > 0 and not _in_a_buffer(block, warp, memory, target, target + last):
            return
        overrun = target + last + -last % GRANULE - buffer_end(memory.buffers, target)
        if last > 0 and overrun > 0:
            break_rule(block, warp, Rule.STORE_OVERRUN.value, 0, overrun)
            return
        if not claim(block, warp, memory, target, target + last + -last % GRANULE, True):
            return
        target = on_host(memory.buffers, target) if last > 0 else 0
        for offset in range(0, last, GRANULE):
            address = _in_shared(given, tensor, row, offset)
            if not check_async_read(cluster, block, warp, block.rank, Queue.BULK.value, address, i64(GRANULE)):
                return
            mode = i64(i.mode) if reduces else Reduction.EXCH.value
            _put(memory.origin, target + offset, shared, address, mode, kind, as_atomics)


@inline
def _copy_across(
    i: Record, given: np.ndarray, block: Record, warp: Record, cluster: Cluster, rank: int, agent: int, epoch: int
) -> None:
    target = split_address(given[SHARED], rank)[1]
    source = split_address(given[GLOBAL], rank)[1]
    shared, reduces = cluster.shared.bytes, i.mode != Reduction.EXCH
    for offset in range(0, given[COPIED_BYTES], GRANULE):
        if not (
            check_async_read(cluster, block, warp, block.rank, i64(NO_QUEUE), source + offset, i64(GRANULE))
            and check_async_write(cluster, block, warp, rank, agent, epoch, target + offset, reduces)
        ):
            return
        _put(shared[rank], target + offset, shared[block.rank], source + offset, i64(i.mode), i64(i.type), False)


@routine
def _put(to: np.ndarray, target: int, source: np.ndarray, start: int, mode: int, kind: int, as_atomics: bool) -> None:
    """One granule. Unlike an atomic in L2, a sum keeps f32 subnormals unless its map says otherwise."""
    size = 8 if mode == Reduction.EXCH else BITS[kind] // 8
    for offset in range(0, GRANULE, size):
        value = read_element(source, start + offset, size)
        if mode != Reduction.EXCH:
            value = combine(mode, kind, as_atomics, size, read_element(to, target + offset, size), value)
        write_element(to, target + offset, size, value)


@inline
def _round_to_tf32(shared: np.ndarray, start: int, size: int) -> None:
    """To nearest even, as measured on an H100."""
    for address in range(start, start + size, 4):
        bits = read_unsigned(shared, address, np.uint32)
        if (bits & F32_MAGNITUDE) > F32_INFINITY:
            bits = F32_NAN
        else:
            bits += (1 << (TF32_UNUSED_BITS - 1)) - 1 + ((bits >> TF32_UNUSED_BITS) & 1)
        write_unsigned(shared, address, np.uint32((bits >> TF32_UNUSED_BITS) << TF32_UNUSED_BITS))
