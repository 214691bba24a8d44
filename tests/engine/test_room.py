"""Correct kernels that fill the engine's tables, or that could wake a warp twice or in the past."""

import numpy as np
import pytest

import warpsim
from tests.ptx.kernels import launch
from warpsim.engine import machine
from warpsim.engine.sm.scheduler import CYCLE_SHIFT
from warpsim.engine.sm_threads import SmThreads
from warpsim.hardware.model import MAX_QUEUE

ONE_SM = {"base": "h100", "sm": {"count": 1}}
FASTEST_LSU = {"queue_instructions": MAX_QUEUE, "interval_cycles": 1, "wavefront_cycles": 0.5, "buffer_cycles": 100}
LEAST_TRIP_CYCLES = 200  # to L2
CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
START = ".shared .align 8 .b64 full; setp.eq.u32 %p0, %r0, 0; @%p0 mbarrier.init.shared.b64 [full], 1;"
AWAIT = "again: mbarrier.try_wait.parity.shared.b64 %p1, [full], 0; @!%p1 bra again;"
STORE = "mad.wide.u32 %rd2, %r0, 4, %rd1; st.global.u32 [%rd2], %r0;"


@pytest.fixture(autouse=True)
def no_warp_issues_in_the_past(monkeypatch):
    advance = SmThreads.advance

    def checked(self, until):
        assert (self.machine.sms["next_issue"].min() >> CYCLE_SHIFT) >= getattr(self, "reached", 0)
        self.reached = until
        return advance(self, until)

    monkeypatch.setattr(SmThreads, "advance", checked)


@pytest.fixture
def cycles(monkeypatch):
    """Of a launch, which has to take as many in the shortest quanta as in the longest."""

    def run(body, *arrays, **options):
        options = {"gpu": ONE_SM, "timing": "detailed"} | options
        usual = launch(body, *arrays, **options).cycles
        with monkeypatch.context() as patch:
            patch.setattr(machine.Machine, "_lookahead", lambda self: 7)
            assert launch(body, *arrays, **options).cycles == usual
        return usual

    return run


@pytest.mark.parametrize("late", [0, 1])
def test_a_warp_whose_lanes_wait_on_two_mbarriers_waits_for_both(cycles, late):
    """One warp follows pointers between its two arrivals, and the other after its wait, so their times add up."""

    def timed(before, after):
        step = "ld.volatile.global.u32 %r5, [%rd0]; mad.wide.u32 %rd0, %r5, 4, %rd0;"
        body = f""".shared .align 8 .b64 pair[2]; mov.u32 %r2, pair; and.b32 %r3, %r0, 1; mad.lo.u32 %r3, %r3, 8, %r2;
            setp.lt.u32 %p0, %r0, 2; @%p0 mbarrier.init.shared.b64 [%r3], 32; bar.sync 0;
            setp.ge.u32 %p0, %r0, 32; @%p0 bra again;
            mbarrier.arrive.shared.b64 _, [pair+{8 * (1 - late)}]; {step * before} add.u32 %r2, %r2, %r5;
            mbarrier.arrive.shared.b64 _, [%r2+{8 * late}]; ret;
            again: mbarrier.try_wait.parity.shared.b64 %p1, [%r3], 0; @!%p1 bra again;
            {step * after} add.u32 %r0, %r0, %r5; {STORE}"""
        return cycles(body, threads=64)

    longest = timed(8, 4)
    assert longest - timed(8, 1) > 3 * LEAST_TRIP_CYCLES
    assert longest - timed(5, 4) > 3 * LEAST_TRIP_CYCLES


def test_a_block_without_a_cluster_copies_within_its_shared_memory(cycles):
    body = f"""{START} st.shared.u32 [%r1], %r0; fence.proxy.async; bar.sync 0;
        @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [full], 16;
        @%p0 cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [tile+128], [tile], 16, [full];
        {AWAIT} {STORE}"""
    for delay in range(0, 200, 40):
        assert cycles(body, gpu=ONE_SM | {"dispatch": {"parameter_cycles": delay}})


def test_a_fence_waits_for_a_store_whose_box_misses_its_tensor(cycles):
    body = f""".shared .align 128 .b8 box[32768]; setp.eq.u32 %p0, %r0, 0; mov.u32 %r2, 0; mov.u32 %r3, 512;
        @%p0 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd0, {{%r2, %r3}}], [box];
        cp.async.bulk.commit_group; fence.acq_rel.gpu; {STORE} cp.async.bulk.wait_group 0;"""
    tensor = warpsim.TensorMap(np.zeros((256, 32), np.int32), [256, 32])
    assert cycles(body, tensor) > 32768 / 32


def test_every_lane_of_a_full_sm_scatters_vectors_over_its_local_memory(cycles):
    body = """.local .align 16 .b8 frame[512]; mov.u64 %rd3, frame; and.b32 %r2, %r0, 31;
        mad.wide.u32 %rd3, %r2, 16, %rd3; bar.sync 0;"""
    body += "st.local.v4.u32 [%rd3], {%r0, %r0, %r0, %r0};" * 8
    lsu = FASTEST_LSU | {"write_bytes_per_cycle": 1e6}
    assert cycles(body, threads=1024, gpu=ONE_SM | {"lsu": lsu}) > 32 * 8 * 32 * 0.5


def test_every_lane_of_a_full_sm_has_a_copy_to_another_block(cycles):
    body = f"""{START}
        @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [full], 32768;
        mov.u32 %r2, rows; mad.lo.u32 %r2, %r0, 16, %r2; add.u32 %r3, %r2, 16384; mov.u32 %r4, full;
        st.shared.v4.u32 [%r2], {{%r0, %r0, %r0, %r0}}; fence.proxy.async; {CLUSTER_SYNC}
        mov.u32 %r5, %cluster_ctarank; xor.b32 %r5, %r5, 1;
        mapa.shared::cluster.u32 %r3, %r3, %r5; mapa.shared::cluster.u32 %r4, %r4, %r5;"""
    copy = "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%r3], [%r2], 16, [%r4];"
    body += f"{copy} add.u32 %r3, %r3, 16384;" * 2
    gpu = {"base": "h100", "sm": {"count": 2}, "lsu": FASTEST_LSU}
    options = {"before": ".extern .shared .align 16 .b8 rows[];", "shared_bytes": 3 * 16384, "gpu": gpu}
    assert cycles(body + AWAIT + CLUSTER_SYNC, threads=1024, blocks=2, cluster=2, **options) > 2048 * 16


@pytest.mark.parametrize(
    ("gpu", "unit", "threadblock"), [("h100", "wgmma", [128, 128, 64]), ("b200", "tcgen05", [128, 128, 64])]
)
def test_the_deepest_queue_of_mmas_is_no_slower_than_one_less(timed, gpu, unit, threadblock):
    kernel = {"op": unit, "threadblock": threadblock, "warp": None}
    deep, deepest = (
        timed(128, 128, 1024, gpu={"base": gpu, unit: {"queue": queue}}, kernel=kernel).cycles
        for queue in (MAX_QUEUE - 1, MAX_QUEUE)
    )
    assert deepest <= deep
