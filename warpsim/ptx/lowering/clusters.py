"""Clusters: their barrier, addresses in one another's shared memory, and cluster launch control."""

from warpsim.program.modes import A, B, Relation
from warpsim.program.opcodes import Op
from warpsim.program.scalars import RANK_SHIFT
from warpsim.ptx.lowering.emitter import SHARED_WINDOW, Emitter, elements, lowers
from warpsim.ptx.lowering.mbarriers import COMPLETES_BYTES
from warpsim.ptx.lowering.memory import mapped_rank
from warpsim.ptx.lowering.special import rank_in_cluster
from warpsim.ptx.lowering.wide import halves
from warpsim.ptx.lowering.words import LONG, ORDERINGS, Words
from warpsim.ptx.syntax import Operand


@lowers("barrier.cluster.arrive", "barrier.cluster.wait")
def barrier(e: Emitter, words: Words) -> None:
    words.skip("aligned", *ORDERINGS)
    with e.branched_around():
        e.emit(Op.CLUSTER_ARRIVE if words.name.endswith("arrive") else Op.CLUSTER_WAIT)


@lowers("mapa")
def map_address(e: Emitter, words: Words, d: Operand, a: Operand, rank: Operand) -> None:
    words.skip("shared::cluster")
    kind = words.kind("u32", "u64")
    own = e.logic(A & B, e.value(a, kind), e.literal(SHARED_WINDOW + (1 << RANK_SHIFT) - 1), kind=kind)
    sources = [e.compute(Op.ADD, e.value(rank), e.literal(e.window is None)), e.literal(1 << RANK_SHIFT), own]
    e.emit(Op.FMA, [e.target(d)], sources, kind)


@lowers("getctarank")
def rank_of_address(e: Emitter, words: Words, d: Operand, a: Operand) -> None:
    words.skip("shared::cluster")
    mapped = mapped_rank(e, e.value(a, words.kind("u32", "u64")))
    is_own = e.compare(mapped, Relation.EQUAL, e.zero)
    e.emit(Op.SELECT, [e.target(d)], [rank_in_cluster(e), e.compute(Op.SUB, mapped, e.literal(1)), is_own])


@lowers("clusterlaunchcontrol.try_cancel")
def try_cancel(e: Emitter, words: Words, response: Operand, mbarrier: Operand) -> None:
    words.need(COMPLETES_BYTES)
    words.skip("async", "shared::cta", "b128")
    e.notes.append("cluster launch control deals tiles out by their counts of instructions, and not by the clock")
    scalars = e.shared_scalar(mbarrier), e.shared_scalar(response)
    e.emit(Op.TRY_CANCEL, scalars=scalars, mode=bool(words.take("multicast::cluster::all")))


@lowers("clusterlaunchcontrol.query_cancel")
def query_cancel(e: Emitter, words: Words, d: Operand, response: Operand) -> None:
    words.skip("pred", "b32", "b128", "v4")
    axes = {f"get_first_ctaid::{name}": [axis] for axis, name in enumerate("xyz")}
    wanted = words.choose(axes | {"get_first_ctaid": [0, 1, 2, 3], "is_canceled": []})
    held = halves(e, response)
    e.cancel_responses.update(held)
    parts = [e.compute(Op.BFE, half, e.literal(first), e.literal(32), kind=LONG) for half in held for first in (0, 32)]
    if not wanted:
        e.emit(Op.COMPARE, [e.target(d)], [parts[3], e.zero], mode=Relation.GREATER)
    for target, place in zip(elements(d, len(wanted)) if wanted else (), wanted, strict=True):
        e.emit(Op.MOV, [e.target(target)], [parts[place]])
