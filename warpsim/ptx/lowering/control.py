"""Branches, barriers, fences, and what the lanes of a warp do together."""

from typing import Any

from warpsim.hardware.model import BARRIERS
from warpsim.hardware.occupancy import MAX_THREADS
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.bits import F32_NAN
from warpsim.program.flags import Flag
from warpsim.program.instructions import Address, Label, Register
from warpsim.program.modes import MAGNITUDE, UNALIGNED, A, Reduction, Relation, Shuffle
from warpsim.program.opcodes import Op
from warpsim.ptx.lowering.emitter import Emitter, elements, lowers
from warpsim.ptx.lowering.symbols import BranchTargets
from warpsim.ptx.lowering.words import (
    ORDERINGS,
    PREDICATE,
    SCOPES,
    WORD,
    RefusalError,
    Words,
    order_of,
    require_operands,
)
from warpsim.ptx.syntax import Operand

UNEQUAL = Relation.LESS | Relation.GREATER


def _label(e: Emitter, name: str) -> Label:
    label = e.names.find(name)
    if not isinstance(label, Label):
        raise RefusalError(f"{name or 'its operand'} is not a label")
    return label


@lowers("bra")
def branch(e: Emitter, words: Words, target: Operand) -> None:
    words.skip("uni")
    e.emit(Op.BRANCH, target=_label(e, getattr(target, "name", "")))


@lowers("brx.idx")
def branch_by_index(e: Emitter, words: Words, index: Operand, table: Operand) -> None:
    words.skip("uni")
    targets = e.names.find(getattr(table, "name", ""))
    if not isinstance(targets, BranchTargets):
        raise RefusalError("it needs the label of a .branchtargets")
    with e.branched_around():
        for number, name in enumerate(targets.names):
            with e.guarded(e.compare(e.value(index), Relation.EQUAL, e.literal(number))):
                e.emit(Op.BRANCH, target=_label(e, name))
        e.emit(Op.TRAP)


@lowers("exit")
def end_thread(e: Emitter, words: Words) -> None:
    e.emit(Op.EXIT)


@lowers("trap", "brkpt")
def trap(e: Emitter, words: Words) -> None:
    e.emit(Op.TRAP)


@lowers("nanosleep")
def sleep(e: Emitter, words: Words, time: Operand) -> None:
    words.need("u32")
    e.notes.append("nanosleep takes no time")


@lowers("membar", "fence", "griddepcontrol")
def fence(e: Emitter, words: Words, *operands: Operand) -> None:
    """Only one grid runs, and the fences for proxies and mbarriers order no ordinary access."""
    special = words.skip("wait", "launch_dependents", "mbarrier_init", "proxy", "alias", "tensormap::generic")
    special |= words.skip("sync_restrict::shared::cta", "sync_restrict::shared::cluster")
    order = order_of(words)
    words.skip("sc", "gl", *ORDERINGS, *SCOPES)
    if not special:
        e.emit(Op.FENCE, order=order)


@lowers("bar", "barrier")
def barrier(e: Emitter, words: Words, number: Operand, threads: Operand | None = None) -> None:
    words.skip("cta")
    op = words.choose({"sync": Op.BARRIER, "arrive": Op.BARRIER_ARRIVE})
    if op == Op.BARRIER_ARRIVE and threads is None:
        raise RefusalError("it needs a count of threads")
    with e.branched_around():
        _meet(e, op, number, threads, _alignment(words))


def _alignment(words: Words) -> int:
    """`bar` is short for `barrier.aligned`."""
    return 0 if words.skip("aligned") or not words.name.startswith("barrier") else UNALIGNED


def _meet(e: Emitter, op: Op, number: Operand, threads: Operand | None, mode: int) -> None:
    """A barrier that a register chooses becomes a choice between all of them."""
    warps = 0 if threads is None else e.number(threads, range(WARP_SIZE, MAX_THREADS + 1, WARP_SIZE)) // WARP_SIZE
    chosen = e.value(number)
    if chosen in e.literals:
        e.emit(op, index=e.number(number, range(BARRIERS)), count=warps, mode=mode)
        return
    end = Label()
    for index in range(BARRIERS):
        with e.guarded(e.compare(chosen, Relation.EQUAL, e.literal(index))), e.branched_around():
            e.emit(op, index=index, count=warps, mode=mode)
            e.emit(Op.BRANCH, target=end)
    e.emit(Op.TRAP)
    e.code.append(end)


@lowers("bar.red", "barrier.red", "bar.cta.red", "barrier.cta.red")
def barrier_with_tally(e: Emitter, words: Words, d: Operand, number: Operand, *more: Operand) -> None:
    """The threads count in a word of shared memory, between barriers."""
    words.skip("u32", "pred")
    require_operands(len(more) in (1, 2))
    tally = words.need("popc", "and", "or")
    threads = more[0] if more[1:] else None
    place = e.storage.reserve("tally", "shared", "u32")
    word = Address(lanes=e.in_window(e.literal(place.address)))
    count = e.new()
    mode = _alignment(words)
    with e.branched_around():
        vote = e.value(more[-1], PREDICATE)
        e.emit(Op.STORE, (), [e.literal(0)], shared=word, width=4, flags=Flag.VOLATILE)
        _meet(e, Op.BARRIER, number, threads, mode)
        counted = e.logic(~A, vote) if tally == "and" else vote
        e.emit(Op.ATOMIC, (), [counted], shared=word, width=4, flags=Flag.VOLATILE)
        _meet(e, Op.BARRIER, number, threads, mode)
        e.emit(Op.LOAD, [count], shared=word, width=4)
        _meet(e, Op.BARRIER, number, threads, mode)
        relation = Relation.EQUAL if tally == "and" else UNEQUAL
        e.move(d, count if tally == "popc" else e.compare(count, relation, e.literal(0)), WORD)


@lowers("bar.warp.sync")
def synchronise_warp(e: Emitter, words: Words, members: Operand) -> None:
    e.emit(Op.WARP_SYNC, (), [e.value(members)])


@lowers("shfl.sync")
def shuffle(e: Emitter, words: Words, d: Operand, a: Operand, lane: Operand, bounds: Operand, members: Operand) -> None:
    mode = words.member(Shuffle)
    sources = [e.value(operand) for operand in (a, lane, bounds, members)]
    e.emit(Op.SHUFFLE, map(e.target, elements(d, 1, 2)), sources, words.kind("b32"), mode=mode)


def _across(e: Emitter, op: Op, value: Register, members: Operand, **fields: Any) -> Register:
    """Only the lanes that pass the guard take part."""
    result = e.new()
    e.emit(op, [result], [value, e.value(members)], **fields)
    return result


@lowers("vote.sync")
def vote(e: Emitter, words: Words, d: Operand, a: Operand, members: Operand) -> None:
    mode = words.need("ballot", "any", "all", "uni")
    kind = words.kind("pred", "b32")
    ayes = e.value(a, PREDICATE)
    if mode == "uni":
        result = _unanimous(e, _across(e, Op.MATCH, ayes, members), members)
    else:
        result = _across(e, Op.BALLOT, e.logic(~A, ayes) if mode == "all" else ayes, members)
    if mode in ("any", "all"):
        result = e.compare(result, Relation.EQUAL if mode == "all" else UNEQUAL, e.literal(0))
    e.move(d, result, kind)


def _unanimous(e: Emitter, matching: Register, members: Operand) -> Register:
    return e.compare(matching, Relation.EQUAL, _across(e, Op.BALLOT, e.literal(1), members))


@lowers("activemask")
def active_mask(e: Emitter, words: Words, d: Operand) -> None:
    e.emit(Op.ACTIVE_MASK, [e.target(d)], (), words.kind("b32"))


@lowers("elect.sync")
def elect(e: Emitter, words: Words, d: Operand, members: Operand) -> None:
    lane, chosen = elements(d, 2)
    e.emit(Op.ELECT, [e.target(chosen), e.target(lane)], [e.value(members)])


@lowers("match")
def match(e: Emitter, words: Words, d: Operand, a: Operand, members: Operand) -> None:
    words.need("sync")
    matching = _across(e, Op.MATCH, e.value(a, words.kind("b32", "b64")), members)
    if words.need("any", "all") == "any":
        e.move(d, matching, WORD)
        return
    same = _unanimous(e, matching, members)
    results = e.compute(Op.SELECT, matching, e.literal(0), same), same
    for target, result in zip(elements(d, 1, 2), results, strict=False):
        e.move(target, result, WORD)


@lowers("redux.sync")
def reduce_across(e: Emitter, words: Words, d: Operand, a: Operand, members: Operand) -> None:
    mode = words.member(reduction for reduction in Reduction if reduction <= Reduction.XOR)
    kind = words.kind("s32", "u32", "b32", *(["f32"] if mode in (Reduction.MIN, Reduction.MAX) else []))
    value = e.value(a, kind)
    if kind.is_float and words.take("abs"):
        value = e.logic(MAGNITUDE, value, e.literal(kind.sign_bits), kind=WORD)
    if not (kind.is_float and words.take("NaN")):
        e.emit(Op.REDUX, [e.target(d)], [value, e.value(members)], kind, mode=mode)
        return
    nans = _across(e, Op.BALLOT, e.compare(value, Relation.UNORDERED, value, kind), members)
    numbers = _across(e, Op.REDUX, value, members, kind=kind, mode=mode)
    e.emit(Op.SELECT, [e.target(d)], [e.literal(F32_NAN), numbers, e.compare(nans, UNEQUAL, e.zero)])


@lowers("pmevent")
def tell_the_profiler(e: Emitter, words: Words, event: Operand) -> None:
    words.skip("mask")
