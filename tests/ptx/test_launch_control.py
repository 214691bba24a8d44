"""Cluster launch control, and the tests of an mbarrier that only look ahead."""

import numpy as np
import pytest

import warpsim
from tests.ptx import tensor_memory

STEALING = """.version 8.8
.target sm_100a
.address_size 64
.visible .entry steal(.param .u64 owners, .param .u32 most) {
.reg .pred first, asks, more, p; .reg .b32 tile, own, rank, phase, left, t; .reg .b64 start, at; .reg .b128 held;
.shared .align 16 .b8 answer[16]; .shared .align 8 .b64 full;
ld.param.u64 start, [owners]; ld.param.u32 left, [most];
mov.u32 own, %ctaid.x; mov.u32 rank, %cluster_ctarank; mov.u32 tile, own; mov.u32 phase, 0;
setp.eq.u32 asks, rank, 0;
mbarrier.init.shared.b64 [full], 1;
AGAIN:
mad.wide.u32 at, tile, 4, start; red.global.add.u32 [at], own; red.global.add.u32 [at], 1000;
setp.eq.u32 p, left, 0; @p bra DONE; sub.u32 left, left, 1;
mbarrier.arrive.expect_tx.shared.b64 _, [full], 16;
barrier.cluster.arrive; barrier.cluster.wait;
@asks clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.multicast::cluster::all.b128
    [answer], [full];
WAIT: mbarrier.try_wait.parity.shared.b64 p, [full], phase; @!p bra WAIT;
xor.b32 phase, phase, 1; ld.shared.b128 held, [answer];
clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 more, held;
@more clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 t, held;
add.u32 tile, t, rank;
@more bra AGAIN;
DONE: ret;
}"""
TWO_SMS = {"base": "b200", "sm": {"count": 2, "max_blocks": 1}}


def steal(most, cluster=1, ptx=STEALING, **options):
    owners = np.zeros(10, np.uint32)
    result = warpsim.launch(ptx, 10, 1, [owners, most], cluster=cluster, **{"gpu": TWO_SMS, "registers": 32} | options)
    return (owners - 1000).tolist(), result


@pytest.mark.parametrize("cluster", [1, 2])
def test_the_first_wave_does_every_tile_once_and_no_other_block_is_timed(cluster):
    owners, result = steal(99, cluster)
    assert owners == [0, 1] * 5
    assert sorted(result.trace.block_rows["block"]) == [0, 1]
    assert result.cycles > 5 * result.gpu.launch_control.latency_cycles


def test_blocks_that_nobody_cancels_are_launched():
    owners, result = steal(1, timing="fast")
    assert owners == [0, 1, 0, 1, 4, 5, 4, 5, 8, 9]
    assert sorted(result.trace.block_rows["block"]) == [0, 1, 4, 5, 8, 9]


def test_a_cluster_with_a_long_tile_is_given_fewer():
    """Tile 0 is as long as the other nine together. In turn, block 0 would do four more."""
    work = """setp.eq.u32 p, tile, 0; selp.u32 t, 1800, 200, p;
    .pragma "nounroll"; SPIN: red.global.add.u32 [at], 0; sub.u32 t, t, 1; setp.ne.u32 p, t, 0; @p bra SPIN;"""
    ptx = STEALING.replace("setp.eq.u32 p, left, 0;", f"{work} setp.eq.u32 p, left, 0;")
    even = steal(99, ptx=ptx.replace("1800, 200", "360, 360"))[1]
    assert steal(99, ptx=ptx)[1].cycles < 1.15 * even.cycles


def test_the_answer_is_not_there_before_the_wait():
    ptx = STEALING.replace("WAIT: mbarrier.try_wait.parity.shared.b64 p, [full], phase; @!p bra WAIT;", "")
    with pytest.raises(warpsim.WarpsimError, match="shared-memory race: it reads"):
        steal(99, ptx=ptx)


def test_a_test_that_only_skips_a_later_wait_holds_up_nothing():
    """Here it comes before the commit that it tests for."""
    peek = "mbarrier.try_wait.parity.shared.b64 %p2, [done], 0; selp.u32 %r5, 1, 0, %p2;"
    wait = f"setp.ne.u32 %p3, %r5, 0; @%p3 bra READY; {tensor_memory.WAIT} READY:"
    mma = tensor_memory.mma_text(warpsim.atom("tcgen05.mma.m128n8k16.f32.f16.f16"), tail="0")
    cells = np.ones((1, 128, tensor_memory.COLUMNS), np.uint32)
    tensor_memory.launch(cells=cells, body=peek + mma, wait=wait, options={"timing": "detailed"})
    assert cells[0].any(axis=0).tolist() == [False] * 8 + [True] * 56
