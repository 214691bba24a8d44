"""Divergence, what lanes and warps do together, and the state spaces."""

import numpy as np
import pytest

import warpsim
from tests.ptx.kernels import each_thread, launch

LANES = np.arange(32)
WORDS = np.arange(100, 1124, dtype=np.uint32)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shfl.sync.bfly.b32 %r9, %r0, 5, 31, -1;", LANES ^ 5),
        ("shfl.sync.up.b32 %r9, %r0, 2, 0x1800, -1;", np.where(LANES % 8 < 2, LANES, LANES - 2)),
        (
            "shfl.sync.down.b32 %r8|%p0, %r0, 4, 31, -1; selp.u32 %r9, %r8, 99, %p0;",
            np.where(LANES < 28, LANES + 4, 99),
        ),
        ("shfl.sync.idx.b32 %r9, %r0, 3, 0x101f, -1;", LANES // 16 * 16 + 3),
        ("setp.lt.u32 %p0, %r0, 3; vote.sync.ballot.b32 %r9, !%p0, -1;", 0xFFFFFFF8),
        ("setp.lt.u32 %p0, %r0, 3; vote.sync.all.pred %p1, %p0, -1; selp.u32 %r9, 1, 2, %p1;", 2),
        ("shr.u32 %r8, %r0, 3; match.any.sync.b32 %r9, %r8, -1;", 0xFF << (LANES // 8 * 8)),
        ("redux.sync.add.u32 %r9, %r0, -1;", 496),
        ("mov.u32 %r9, %lanemask_le;", (2 << LANES) - 1),
        ("atom.global.add.u32 %r9, [%rd0+2048], 2;", 612 + 2 * LANES),
        ("atom.global.cas.b32 %r9, [%rd0+2048], 612, %r0;", np.where(LANES, 0, 612)),
        ("ld.global.s8 %r9, [%rd0+400];", -56 % (1 << 32)),
    ],
)
def test_lanes_see_one_another(body, expected):
    assert (each_thread(body, WORDS.copy()) == expected).all()


def test_paths_meet_again_though_the_compiler_put_one_after_the_exit():
    body = """setp.lt.u32 %p0, %r0, 5; @%p0 bra COLD;
        JOIN: activemask.b32 %r9; bar.sync 0; bra END;
        COLD: add.u32 %r8, %r8, 1; st.shared.u32 [%r1], %r8; bra JOIN;
        END:"""
    assert (each_thread(body, threads=64) == 0xFFFFFFFF).all()


def test_a_loop_with_two_ways_back_keeps_its_lanes_together():
    body = """mov.u32 %r9, 0; mov.u32 %r2, 0;
        TOP: activemask.b32 %r3; popc.b32 %r3, %r3; add.u32 %r9, %r9, %r3; add.u32 %r2, %r2, 1;
        setp.eq.u32 %p0, %r2, %r0; setp.lt.u32 %p1, %r2, 4; and.pred %p0, %p0, %p1; @%p0 bra TOP;
        add.u32 %r8, %r8, 1; @%p1 bra TOP;"""
    assert (each_thread(body) == 128).all()


def test_a_warp_that_fails_the_guard_of_an_mma_keeps_its_registers():
    body = """mov.b32 %r2, 0x01010101; mov.u32 %r9, 5; mov.u32 %r10, 5; setp.ge.u32 %p0, %r0, 32;
        @%p0 mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r9, %r10}, {%r2}, {%r2}, {%r9, %r10};"""
    assert each_thread(body, threads=64).tolist() == [5] * 32 + [5 + 16] * 32


@pytest.mark.parametrize("order", [1, -1])
def test_predicated_sides_leave_each_others_registers_alone(order):
    sides = ["st.shared.u32 [%r1], 2;", "mov.u32 %r1, 8000; sub.u32 %r3, %r1, 4000; st.shared.u32 [%r3], 1;"]
    body = "setp.lt.u32 %p0, %r0, 7; @%p0 bra ELSE; {} bra END; ELSE: {} END:".format(*sides[::order])
    metrics = launch(body, timing="detailed").metrics
    assert metrics["l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"] == 2


def test_threads_may_return_before_a_barrier():
    body = "setp.ge.u32 %p0, %r0, 40; @%p0 ret; st.shared.u32 [%r1], %r0; bar.sync 0; ld.shared.u32 %r9, [tile+156];"
    assert each_thread(body, threads=96).tolist() == [39] * 40 + [0] * 56


def test_a_warp_that_polls_lets_the_others_run():
    body = """st.shared.u32 [%r1], 0; bar.sync 0; setp.eq.u32 %p0, %r0, 63; @%p0 st.volatile.shared.u32 [tile], 7;
        POLL: ld.volatile.shared.u32 %r9, [tile]; setp.eq.u32 %p1, %r9, 0; @%p1 bra POLL;"""
    assert (each_thread(body, threads=64) == 7).all()


@pytest.mark.parametrize("timing", [None, "detailed"])
def test_a_barrier_can_count_and_be_arrived_at(timing):
    body = """setp.lt.u32 %p0, %r0, 32; @!%p0 st.shared.u32 [%r1], %r0; @!%p0 bar.arrive 1, 64;
        @%p0 bar.sync 1, 64; mov.u32 %r9, 0; @%p0 ld.shared.u32 %r9, [%r1+128];
        bar.red.popc.u32 %r8, 0, %p0; add.u32 %r9, %r9, %r8;"""
    assert each_thread(body, threads=64, timing=timing).tolist() == [*range(64, 96)] + [32] * 32


@pytest.mark.parametrize("timing", [None, "detailed"])
def test_a_counted_barrier_still_waits_after_a_warp_has_arrived_and_left(timing):
    body = """shr.u32 %r2, %r0, 5; setp.eq.u32 %p0, %r2, 1; @%p0 bar.arrive 1, 96;
        mul.lo.u32 %r3, %r2, 100; mov.u32 %r9, 0;
        DELAY: add.u32 %r9, %r9, 1; setp.lt.u32 %p1, %r9, %r3; @%p1 bra DELAY;
        @!%p0 bar.sync 1, 96;"""
    assert each_thread(body, threads=96, timing=timing).tolist() == [1] * 32 + [100] * 32 + [200] * 32


@pytest.mark.parametrize("timing", [None, "detailed"])
def test_a_called_function_reads_every_space_through_a_generic_address(timing):
    before = """.const .u32 table[2] = {5, 6};
        .func (.param .b32 out) fetch(.param .b64 from) {
        .reg .b64 a; .reg .b32 v; ld.param.b64 a, [from]; ld.u32 v, [a]; st.param.b32 [out], v; ret; }"""
    body = """.local .align 4 .b8 frame[8]; st.local.u32 [frame+4], %r0; st.shared.u32 [%r1], 1000;
        cvta.local.u64 %rd3, frame+4; cvt.u64.u32 %rd4, %r1; cvta.shared.u64 %rd4, %rd4; cvta.const.u64 %rd5, table+4;
        setp.lt.u32 %p0, %r0, 10; selp.b64 %rd3, %rd3, %rd4, %p0;
        setp.lt.u32 %p0, %r0, 20; selp.b64 %rd3, %rd3, %rd5, %p0;
        { .param .b64 p; .param .b32 r; st.param.b64 [p], %rd3; call.uni (r), fetch, (p); ld.param.b32 %r9, [r]; }"""
    assert each_thread(body, before=before, timing=timing).tolist() == [*range(10)] + [1000] * 10 + [6] * 12


def test_cp_async_fills_what_it_does_not_read_with_zeros():
    body = """and.b32 %r3, %r0, 3; cp.async.ca.shared.global [%r1], [%rd2], 4, %r3;
        cp.async.wait_all; ld.shared.u32 %r9, [%r1];"""
    assert each_thread(body, np.full(32, 0x04030201, np.uint32)).tolist() == [0, 1, 0x201, 0x30201] * 8


@pytest.mark.parametrize("timing", [None, "detailed"])
def test_tma_copies_a_box_in_and_out(timing):
    source, target = np.arange(20 * 40, dtype=np.float32).reshape(20, 40), np.ones((8, 32), np.float32)
    body = """setp.ne.u32 %p0, %r0, 0; @%p0 ret;
        mbarrier.init.shared.b64 [tile+2048], 1; mbarrier.arrive.expect_tx.shared.b64 %rd2, [tile+2048], 1024;
        cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
            [tile], [%rd0, {16, -2}], [tile+2048];
        WAIT: mbarrier.try_wait.shared.b64 %p1, [tile+2048], %rd2; @!%p1 bra WAIT;
        cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd1, {0, 0}], [tile];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    launch(body, *(warpsim.TensorMap(array, (8, 32), swizzle=128) for array in (source, target)), timing=timing)
    assert (target == np.pad(source[:6, 16:], ((2, 0), (0, 8)))).all()


def test_a_cluster_multicasts_a_bulk_copy():
    y = np.zeros(4, np.uint32)
    body = """setp.ne.u32 %p0, %r0, 0; @%p0 ret; mov.u32 %r2, %cluster_ctarank; setp.eq.u32 %p2, %r2, 1;
        mbarrier.init.shared.b64 [tile+2048], 1; mbarrier.arrive.expect_tx.shared.b64 _, [tile+2048], 16;
        barrier.cluster.arrive; barrier.cluster.wait;
        @%p2 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
            [tile], [%rd0], 16, [tile+2048], 3;
        mbarrier.try_wait.parity.shared.b64 %p1, [tile+2048], 0;
        mad.lo.u32 %r1, %r2, 4, %r1; ld.shared.u32 %r9, [%r1];
        mov.u32 %r3, %ctaid.x; mad.wide.u32 %rd2, %r3, 4, %rd1; st.global.u32 [%rd2], %r9;"""
    assert launch(body, WORDS, y, blocks=4, cluster=2, timing="detailed").cycles > 0
    assert y.tolist() == [100, 101, 100, 101]
