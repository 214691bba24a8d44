"""TMA: bulk copies and reductions, and the tensor maps that a kernel writes for them."""

from typing import NamedTuple

import numpy as np

from warpsim.isa.atoms import ALL_LANES, WARP_SIZE
from warpsim.isa.formats import Type
from warpsim.program.flags import Flag
from warpsim.program.instructions import Address, Scalar
from warpsim.program.modes import Reduction
from warpsim.program.opcodes import Op, Queue
from warpsim.program.scalars import FOUR_ROWS, IM2COL, OFFSET_BITS
from warpsim.program.tensor_map import ENCODED, FIELD_OFFSETS, GRANULE, MAX_RANK, OF_A_MAP, TENSOR_MAP_BYTES
from warpsim.ptx.lowering.async_copies import commit_group, wait_group
from warpsim.ptx.lowering.emitter import Emitter, elements, lowers
from warpsim.ptx.lowering.mbarriers import COMPLETES_BYTES, NOTHING
from warpsim.ptx.lowering.memory import SHARED_SPACES, access, check_reduction, take_space
from warpsim.ptx.lowering.words import KINDS, LONG, ORDERINGS, SCOPES, RefusalError, Words, require_operands
from warpsim.ptx.syntax import Operand, Pointer

_REDUCTIONS = [reduction for reduction in Reduction if reduction <= Reduction.DEC]
_REDUCED_TYPES = ("f16", "bf16", "f32", "f64", "b32", "u32", "s32", "b64", "u64", "s64")
_REPLACEABLE = [name for name in FIELD_OFFSETS if name not in ("im2col", "corners")]


class _Route(NamedTuple):
    """What a copy's qualifiers and last operands say."""

    to_shared: bool
    from_shared: bool
    mbarrier: Scalar
    offsets: Operand | None
    """The offsets of an im2col copy."""
    multicast: Scalar
    reduction: Reduction | None


def pairing(words: Words) -> Flag:
    return Flag.PAIRED if words.take("cta_group::1", "cta_group::2") == "cta_group::2" else Flag.NONE


def _route(e: Emitter, words: Words, operands: tuple[Operand, ...]) -> _Route:
    to_shared, from_shared = (words.need("global", *SHARED_SPACES) != "global" for _ in range(2))
    reduction = words.member(_REDUCTIONS) if "reduce" in words.name else None
    if not from_shared and (not to_shared or reduction is not None):
        raise RefusalError("its state spaces don't suit it")
    words.need(COMPLETES_BYTES if to_shared else "bulk_group")
    present = [to_shared, *(not from_shared and bool(words.take(word)) for word in ("im2col", "multicast::cluster"))]
    require_operands(len(operands) == sum(present) + words.skip_hints())
    given = iter(operands)
    mbarrier, offsets, mask = (next(given) if is_there else None for is_there in present)
    signal = e.shared_scalar(mbarrier) if mbarrier else NOTHING
    multicast = e.scalar(mask) if mask else NOTHING
    return _Route(to_shared, from_shared, signal, offsets, multicast, reduction)


@lowers("cp.async.bulk", "cp.reduce.async.bulk")
def copy(e: Emitter, words: Words, to: Operand, source: Operand, size: Operand, *more: Operand) -> None:
    route = _route(e, words, more)
    words.skip("noftz")
    kind, mode = (LONG, Reduction.EXCH) if route.reduction is None else (words.kind(*_REDUCED_TYPES), route.reduction)
    check_reduction(mode, kind)
    if route.to_shared and route.from_shared:
        op = Op.CLUSTER_COPY
        addresses = e.shared_scalar(to), e.shared_scalar(source)
    elif route.to_shared:
        op = Op.BULK_LOAD
        addresses = e.shared_scalar(to), Scalar(lanes=e.pointer(source))
    else:
        op = Op.BULK_STORE if route.reduction is None else Op.BULK_REDUCE
        addresses = e.shared_scalar(source), Scalar(lanes=e.pointer(to))
    e.emit(op, kind=kind, mode=mode, scalars=(route.mbarrier, *addresses, route.multicast, e.scalar(size)))


@lowers("cp.async.bulk.tensor", "cp.reduce.async.bulk.tensor")
def copy_tensor(e: Emitter, words: Words, to: Operand, source: Operand, *more: Operand) -> None:
    if refused := words.take("im2col::w", "im2col::w::128"):
        raise RefusalError(f"warpsim doesn't have {words.name} with .{refused}")
    words.skip("tile")
    rank = int(words.need("1d", "2d", "3d", "4d", "5d")[0])
    route = _route(e, words, more)
    shared, tensor = (source, to) if route.from_shared else (to, source)
    if not isinstance(tensor, Pointer) or tensor.coordinates is None or route.to_shared == route.from_shared:
        raise RefusalError("it needs [tensor map, {coordinates}] in global memory")
    is_plain = rank == 2 and route.reduction is None and not route.offsets
    four_rows = is_plain and words.take("tile::gather4" if route.to_shared else "tile::scatter4")
    coordinates = [_coordinate(e, x) for x in elements(tensor.coordinates, 1 + 4 if four_rows else rank)]
    if route.offsets:
        coordinates += [NOTHING] * (MAX_RANK - rank) + [_offsets(e, elements(route.offsets, rank - 2))]
    im2col = route.offsets or (route.from_shared and words.take("im2col_no_offs"))
    addresses = e.shared_scalar(shared), Scalar(lanes=e.pointer(Pointer(tensor.base, None)))
    e.emit(
        Op.TENSOR_LOAD if route.to_shared else Op.TENSOR_STORE if route.reduction is None else Op.TENSOR_REDUCE,
        scalars=(route.mbarrier, *addresses, route.multicast, *coordinates),
        count=rank,
        index=FOUR_ROWS if four_rows else IM2COL if im2col else 0,
        mode=route.reduction or 0,
        flags=pairing(words),
    )


def _coordinate(e: Emitter, operand: Operand) -> Scalar:
    """It may be negative, so its sign is extended."""
    return Scalar(lanes=e.compute(Op.CVT, e.value(operand), kind=KINDS["s64"], source_type=Type.S32, flags=Flag.WRAP))


def _offsets(e: Emitter, offsets: tuple[Operand, ...]) -> Scalar:
    packed = e.zero
    for axis, offset in enumerate(offsets):
        field = e.literal(axis * OFFSET_BITS), e.literal(OFFSET_BITS)
        packed = e.compute(Op.BFI, e.value(offset), packed, *field, kind=LONG)
    return Scalar(lanes=packed)


@lowers("cp.async.bulk.commit_group")
def commit(e: Emitter, words: Words) -> None:
    with e.branched_around():
        commit_group(e, Queue.BULK)


@lowers("cp.async.bulk.wait_group")
def wait(e: Emitter, words: Words, pending: Operand) -> None:
    with e.branched_around():
        wait_group(e, Queue.BULK, pending, Flag.READ_ONLY if words.take("read") else Flag.NONE)


@lowers("fence.proxy.async", "fence.proxy.async::generic")
def fence(e: Emitter, words: Words) -> None:
    words.skip("global", "sync_restrict::shared::cta", "sync_restrict::shared::cluster")
    words.skip(*SHARED_SPACES, *ORDERINGS, *SCOPES)
    with e.branched_around():
        e.emit(Op.PROXY_FENCE)


@lowers("tensormap.replace")
def replace_field(e: Emitter, words: Words, a: Operand, *operands: Operand) -> None:
    """It is a store. A field with one value for each axis takes the axis first."""
    words.skip("tile", "b1024", "b32", "b64")
    name, space = words.need(*_REPLACEABLE), take_space(e, words)
    field, offset = ENCODED[name], FIELD_OFFSETS[name]
    require_operands(len(operands) == 1 + field.ndim)
    width, address = field.base.itemsize, e.address(a)
    offset += width * e.number(operands[0], range(field.shape[0])) if field.ndim else 0
    address = address._replace(offset=address.offset + offset)
    kind = KINDS[f"b{8 * width}"]
    access(e, Op.STORE, space, address, (), [e.value(operands[-1], kind)], kind, width=width, index=OF_A_MAP)


@lowers("tensormap.cp_fenceproxy")
def publish_map(e: Emitter, words: Words, to: Operand, source: Operand, size: Operand) -> None:
    """The lanes of the warp meet, and then each copies a word, or more in a block that is short of a whole warp."""
    words.skip("global", "shared::cta", "tensormap::generic", "release", "sync", "aligned", *SCOPES)
    e.number(size, range(TENSOR_MAP_BYTES, TENSOR_MAP_BYTES + 1))
    threads = e.geometry.threads
    lanes = int(np.gcd(threads, WARP_SIZE))
    width = min(TENSOR_MAP_BYTES // lanes, GRANULE)
    with e.branched_around():
        e.emit(Op.WARP_SYNC, (), [e.literal(ALL_LANES)])
        own = e.per_thread(np.arange(threads) % lanes * width)
        starts = [Address(lanes=e.compute(Op.ADD, e.pointer(operand), own, kind=LONG)) for operand in (source, to)]
        for offset in range(0, TENSOR_MAP_BYTES, lanes * width):
            shared, global_ = (start._replace(offset=offset) for start in starts)
            parts = e.builder.registers(width // 4)
            e.emit(Op.LOAD, parts, shared=shared, width=width, index=OF_A_MAP)
            e.emit(Op.STORE, (), parts, global_=global_, width=width)
        e.emit(Op.WARP_SYNC, (), [e.literal(ALL_LANES)])
