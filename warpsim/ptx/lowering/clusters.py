"""Clusters: their barrier, and addresses in one another's shared memory."""

from warpsim.program.modes import A, B, Relation
from warpsim.program.opcodes import Op
from warpsim.program.scalars import RANK_SHIFT
from warpsim.ptx.lowering.emitter import SHARED_WINDOW, Emitter, lowers
from warpsim.ptx.lowering.memory import mapped_rank
from warpsim.ptx.lowering.special import rank_in_cluster
from warpsim.ptx.lowering.words import ORDERINGS, Words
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
