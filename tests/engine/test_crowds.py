"""Kernels whose lanes, warps or blocks leave more behind than a GEMM's do."""

import numpy as np
import pytest

from tests.ptx.kernels import launch

ONE_SM = {"base": "h100", "sm": {"count": 1}}
WHOLE_SM_BYTES = 200_000
CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
OWN_ROW = """mov.u32 %r2, tile; mad.lo.u32 %r3, %r0, 16, %r2;
    mov.u32 %r4, %ctaid.x; mad.lo.u32 %r4, %r4, 256, %r0; mad.wide.u32 %rd2, %r4, 128, %rd0;"""
GATHER = """.shared .align 8 .b64 full;
    setp.eq.u32 %p0, %r0, 0; @%p0 mbarrier.init.shared.b64 [full], 256; fence.proxy.async; bar.sync 0;
    mbarrier.arrive.expect_tx.shared.b64 _, [full], 16;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%r3], [%rd2], 16, [full];
    again: mbarrier.try_wait.parity.shared.b64 %p1, [full], 0; @!%p1 bra again;"""
SCATTER = """st.shared.v4.u32 [%r3], {%r0, %r0, %r0, %r0}; fence.proxy.async;
    cp.async.bulk.global.shared::cta.bulk_group [%rd2], [%r3], 16;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""


@pytest.mark.parametrize("copy", [GATHER, SCATTER], ids=["gather", "scatter"])
def test_every_lane_of_a_full_sm_has_a_bulk_copy_of_its_own(copy):
    rows = 16 * 256
    result = launch(OWN_ROW + copy, np.zeros(rows * 32, np.uint32), None, 256, 16, gpu=ONE_SM, timing="detailed")
    assert rows * result.gpu.tma.copy_cycles < result.cycles < 2 * rows * result.gpu.tma.copy_cycles


def test_a_kernel_with_local_memory_stores_by_tma():
    local = ".local .align 4 .b8 frame[128]; mov.u64 %rd3, frame; mad.wide.u32 %rd3, %r0, 4, %rd3;"
    local += "st.local.u32 [%rd3], %r0; ld.local.u32 %r0, [%rd3];"
    x = np.zeros(32 * 32, np.uint32)
    assert launch(local + OWN_ROW + SCATTER, x, timing="detailed").cycles
    assert x[::32].tolist() == list(range(32))


def test_an_arrival_that_nothing_waits_for_ends_with_its_block():
    """A consumer frees its buffer after the last round too."""
    body = """setp.lt.u32 %p0, %r0, 32; @%p0 bra producer;
        bar.sync 1, 64; bar.arrive 2, 64; bar.sync 1, 64; bar.arrive 2, 64; ret;
        producer: bar.arrive 1, 64; bar.sync 2, 64; bar.arrive 1, 64;"""
    options = {"threads": 64, "gpu": ONE_SM, "shared_bytes": WHOLE_SM_BYTES, "timing": "detailed"}
    one, two, three = (launch(body, blocks=blocks, **options).cycles for blocks in (2, 3, 4))
    assert three - two == two - one > 0


@pytest.mark.parametrize(
    "leaves",
    [
        "mov.u32 %r2, %cluster_ctarank; setp.eq.u32 %p0, %r2, 1; @%p0 ret;",
        f"{CLUSTER_SYNC} mov.u32 %r2, %cluster_ctarank; setp.eq.u32 %p0, %r2, 1; @%p0 ret;",
        "barrier.cluster.arrive; setp.lt.u32 %p0, %r0, 32; @%p0 ret; barrier.cluster.wait;",
    ],
    ids=["a block at once", "a block later", "a warp that has arrived"],
)
def test_a_clusters_barrier_waits_for_none_that_have_exited(leaves):
    gpu = {"base": "h100", "sm": {"count": 2, "max_blocks": 1}}
    options = {"threads": 96, "blocks": 6, "cluster": 2, "gpu": gpu, "timing": "detailed"}
    shorter, longer = (launch(leaves + CLUSTER_SYNC * rounds, **options) for rounds in (1, 3))
    assert longer.cycles - shorter.cycles >= 3 * 2 * longer.gpu.cluster.signal_cycles
