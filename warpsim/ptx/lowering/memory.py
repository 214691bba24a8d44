"""Loads, stores, atomics and cache hints, in every state space."""

from collections.abc import Sequence
from typing import Any

from warpsim.hardware.tensor_cores import BLACKWELL
from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.flags import Flag
from warpsim.program.instructions import Address, Register
from warpsim.program.modes import A, B, C, Reduction, Relation
from warpsim.program.opcodes import Op
from warpsim.program.program import PARAMETERS, Parameter, Symbol
from warpsim.program.scalars import RANK_SHIFT
from warpsim.ptx.lowering.conversions import widen_signed
from warpsim.ptx.lowering.emitter import ALWAYS, GLOBAL_END, SHARED_WINDOW, Emitter, elements, lowers
from warpsim.ptx.lowering.special import rank_in_cluster
from warpsim.ptx.lowering.symbols import CallParameter, Place, size_of
from warpsim.ptx.lowering.words import (
    FLOATS,
    INTEGERS,
    LONG,
    ORDERINGS,
    PREDICATE,
    SCOPES,
    UNTYPED,
    Kind,
    RefusalError,
    Words,
    order_of,
)
from warpsim.ptx.syntax import Operand, Pointer

SHARED_SPACES = ("shared", "shared::cta", "shared::cluster")
_OTHER_SPACES = ("global", "local", "const", "param", "param::entry", "param::func")
_IN_CLUSTER = {Op.LOAD: Op.CLUSTER_LOAD, Op.STORE: Op.CLUSTER_STORE, Op.ATOMIC: Op.CLUSTER_ATOMIC}
_SPACE_FLAGS = {"local": Flag.LOCAL} | dict.fromkeys(("const", "param"), Flag.CONSTANT | Flag.CONSTANT_BANK)
_SCALARS = ("b8", "s8", "u8", *INTEGERS, *UNTYPED, *FLOATS)


def take_space(e: Emitter, words: Words) -> str:
    """The state space, or "" for a generic address."""
    word = words.take(*SHARED_SPACES, *_OTHER_SPACES)
    return "cluster" if word == "shared::cluster" and e.maps_addresses else word.partition("::")[0]


def access(e: Emitter, op: Op, space: str, address: Address, dst: Any, src: Any, kind: Kind, **fields: Any) -> None:
    """A generic access is two guarded ones, if the kernel can have a generic address in shared memory."""
    fields["flags"] = fields.get("flags", Flag.NONE) | _SPACE_FLAGS.get(space, Flag.NONE)
    if space == "cluster":
        place = e.compute(Op.ADD, address.lanes, e.literal(address.offset + e.rank_bias))
        e.emit(_IN_CLUSTER[op], dst, [*src, place], kind, **fields)
    elif space or not e.has_generic_shared:
        e.emit(op, dst, src, kind, **{"shared" if space == "shared" else "global_": address}, **fields)
    else:
        in_shared = _in_shared_window(e, address.lanes)
        passing = ALWAYS if e.guard is None else ~B if e.guard_flags else B
        guard = in_shared if e.guard is None else e.guard
        near = "cluster" if e.maps_addresses else "shared"
        sides = {name: e.logic(side & passing, in_shared, guard) for name, side in ((near, A), ("global", ~A))}
        for name, lanes in sides.items():
            with e.guarded(lanes):
                access(e, op, name, address, dst, src, kind, **fields)


def _in_shared_window(e: Emitter, address: Register) -> Register:
    return e.compare(address, Relation.GREATER | Relation.EQUAL, e.literal(GLOBAL_END), LONG)


def mapped_rank(e: Emitter, address: Register) -> Register:
    """One more than the rank that mapa gave a shared address, or 0 if it gave none."""
    biased = e.compute(Op.ADD, address, e.literal(e.rank_bias)) if e.rank_bias else address
    return e.compute(Op.SHR, biased, e.literal(RANK_SHIFT))


def _shape(words: Words, most: int = VECTOR_BYTES) -> tuple[Kind, int]:
    """The type of an access's elements, and how many there are."""
    kind = words.kind(*_SCALARS)
    count = int(words.take("v2", "v4", "v8")[1:] or 1)
    if kind.bits * count > 8 * most:
        raise RefusalError(f"an access is limited to {most} bytes")
    return kind, count


def _widest(e: Emitter, space: str) -> int:
    """The bytes that a load or a store can move."""
    return VECTOR_BYTES * (2 if space in ("global", "") and e.gpu.compute_capability >= BLACKWELL else 1)


def cache_flags(words: Words) -> Flag:
    flags = Flag.PREFETCH_LINE if words.skip("L2::128B", "L2::256B") else Flag.NONE
    flags |= Flag.BYPASS_L1 if words.skip("cg", "cv") else Flag.NONE
    flags |= Flag.VOLATILE | Flag.BYPASS_L1 if words.skip("volatile", *ORDERINGS) else Flag.NONE
    words.skip("weak", "mmio", "ca", "cs", "lu", "wb", "wt", *SCOPES)
    words.skip_hints()
    return flags | (Flag.CONSTANT if words.take("nc") else Flag.NONE)


def _named(e: Emitter, operand: Operand) -> object:
    return e.names.find(operand.base.name) if isinstance(operand, Pointer) else None


@lowers("ld", "ldu")
def load(e: Emitter, words: Words, d: Operand, a: Operand, policy: Operand | None = None) -> None:
    order = order_of(words)
    space = take_space(e, words)
    flags = cache_flags(words)
    kind, count = _shape(words, _widest(e, space))
    targets, symbol, size = elements(d, count), _named(e, a), kind.bits // 8
    if isinstance(symbol, CallParameter):
        for target, (word, field) in zip(targets, _fields(e, symbol, a, size, count), strict=True):
            e.emit(Op.BFE, [e.target(target)], [word, *field], LONG)
    elif isinstance(symbol, Place) and symbol.space == "param":
        place = e.givens[e.address(a).lanes]
        if not (isinstance(place, Symbol) and 0 <= place.offset <= e.parameter_bytes - size * count):
            raise RefusalError("it reads past the kernel's parameters")
        for index, target in enumerate(targets):
            parameter = Parameter(place.offset + index * size, size, kind.is_signed, e.declared(target).bits)
            e.move(target, e.given(parameter), LONG)
        return
    else:
        registers = list(map(e.target, targets))
        access(e, Op.LOAD, space, e.address(a), registers, (), kind, width=size * count, flags=flags, order=order)
    for target in targets:
        widen_signed(e, target, kind)


@lowers("st")
def store(e: Emitter, words: Words, a: Operand, b: Operand, policy: Operand | None = None) -> None:
    order = order_of(words)
    space = take_space(e, words)
    flags = cache_flags(words)
    kind, count = _shape(words, _widest(e, space))
    values = [e.value(part, kind) for part in elements(b, count)]
    symbol = _named(e, a)
    size = kind.bits // 8
    if isinstance(symbol, CallParameter):
        for value, (word, field) in zip(values, _fields(e, symbol, a, size, count), strict=True):
            whole = size >= min(8, size_of(symbol.variable))
            e.emit(Op.MOV if whole else Op.BFI, [word], [value] if whole else [value, word, *field], LONG)
    elif space in ("const", "param"):
        raise RefusalError(f"{space} memory can't be written")
    else:
        access(e, Op.STORE, space, e.address(a), (), values, kind, width=size * count, flags=flags, order=order)


def _fields(
    e: Emitter, parameter: CallParameter, a: Operand, size: int, count: int
) -> list[tuple[Register, Sequence[Register]]]:
    """Each element's register, and its first bit and length there."""
    assert isinstance(a, Pointer)
    places = [divmod(int(a.base.number) + index * size, 8) for index in range(count)]
    if not all(0 <= word < len(parameter.words) for word, _ in places):
        raise RefusalError(f"it reaches past {parameter.variable.name}")
    return [(parameter.words[word], (e.literal(8 * byte), e.literal(8 * size))) for word, byte in places]


def check_reduction(mode: Reduction, kind: Kind) -> None:
    if kind.is_float and mode > Reduction.MAX:
        raise RefusalError("floats can only be added, or take a minimum or a maximum")


@lowers("atom")
def atomic(e: Emitter, words: Words, d: Operand | None, a: Operand, b: Operand, *more: Operand) -> None:
    space = take_space(e, words)
    kind, count = _shape(words)
    mode, order = words.member(Reduction), order_of(words)
    words.skip("noftz", *ORDERINGS, *SCOPES)
    if len(more) != (mode == Reduction.CAS) + words.skip_hints() or space in _SPACE_FLAGS:
        raise RefusalError("its operands or its state space don't suit it")
    check_reduction(mode, kind)
    sources = [e.value(part, kind) for part in ((b, more[0]) if mode == Reduction.CAS else elements(b, count))]
    targets = [] if d is None else [e.target(part) for part in elements(d, 1 if mode == Reduction.CAS else count)]
    flags = kind.flags | Flag.VOLATILE | Flag.BYPASS_L1
    width = kind.bits // 8 * (1 if mode == Reduction.CAS else count)
    access(e, Op.ATOMIC, space, e.address(a), targets, sources, kind, width=width, flags=flags, mode=mode, order=order)


@lowers("red")
def reduce(e: Emitter, words: Words, a: Operand, b: Operand, *more: Operand) -> None:
    atomic(e, words, None, a, b, *more)


@lowers("cvta")
def convert_address(e: Emitter, words: Words, d: Operand, a: Operand) -> None:
    """Local, constant and parameter memory lie in global memory, so only a shared address changes."""
    to_space, kind = words.take("to"), words.kind("u64", "u32")
    if take_space(e, words) in ("shared", "cluster"):
        e.emit(Op.SUB if to_space else Op.ADD, [e.target(d)], [e.value(a, kind), e.literal(SHARED_WINDOW)], kind)
    else:
        e.move(d, e.value(a, kind), kind)


@lowers("isspacep")
def is_in_space(e: Emitter, words: Words, d: Operand, a: Operand) -> None:
    space = words.need("global", "local", "param", "param::entry", *SHARED_SPACES)
    address = e.value(a, LONG)

    def within(start: Register, size: Register) -> Register:
        return e.compare(e.compute(Op.SUB, address, start, kind=LONG), Relation.LESS, size, LONG)

    if space.startswith("param"):
        inside = within(e.given(Symbol(PARAMETERS)), e.literal(e.parameter_bytes))
    elif space == "local":
        inside = within(e.frame, e.frame_bytes)
    elif space == "global":
        inside = e.logic(~A & ~B, _in_shared_window(e, address), within(e.frame, e.frame_bytes))
    else:
        inside = _in_shared_window(e, address)
        if space != "shared::cluster" and e.maps_addresses:
            owners = e.zero, e.compute(Op.ADD, rank_in_cluster(e), e.literal(1))
            inside = e.logic(
                A & (B | C), inside, *(e.compare(mapped_rank(e, address), Relation.EQUAL, o) for o in owners)
            )
    e.move(d, inside, PREDICATE)


@lowers("createpolicy")
def create_policy(e: Emitter, words: Words, d: Operand, *operands: Operand) -> None:
    hint(e, words)
    e.move(d, e.literal(0), LONG)


@lowers("prefetch", "prefetchu", "applypriority", "discard", "cp.async.bulk.prefetch")
def hint(e: Emitter, words: Words, *operands: Operand) -> None:
    if "tensormap" not in words.take_all():
        e.notes.append("prefetches and eviction policies are not modelled")
