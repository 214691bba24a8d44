"""What must hold of every run, whatever the model's numbers."""

from itertools import product

import numba
import numpy as np
import pandas as pd
import pytest

import warpsim
from tests.built import built, execute, simulate
from warpsim.engine import sm_threads

KERNELS = {
    "multistage": {},
    "narrow copies": {"alignment": 2},
    "split-k": {"split_k": 3},
    "two-stage": {"stages": 2},
    "small tiles": {"threadblock": [64, 64, 32], "warp": [32, 32, 32], "stages": 3},
}
each_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
WGMMA = {"op": "wgmma", "threadblock": [128, 128, 64], "warp": None}
THREADED = {
    "multistage": {},
    "locks": {"split_k": 3},
    "clusters": WGMMA | {"cluster": [2, 1]},
}
FEW_SMS = {"base": "h100", "sm": {"count": 6}}


@each_kernel
def test_every_cycle_of_a_resident_warp_is_an_issue_or_a_stall(scenario, kernel):
    program, launch, gpu = built(scenario(520, 392, 200, gpu={"base": "h100", "sm": {"count": 1}}, kernel=kernel))
    trace = simulate(program, launch, gpu, max_events=2_000_000)
    exits = trace.instructions.groupby(["block", "warp"]).cycle.max().reset_index().merge(trace.blocks, on="block")

    assert trace.events_complete
    assert sum(trace.stalls.values()) == (exits.cycle + 1 - exits.start).sum()
    assert trace.stalls["selected"] == len(trace.events)


@each_kernel
def test_the_quantum_changes_nothing(scenario, kernel):
    run = built(scenario(776, 648, 520, gpu=FEW_SMS, kernel=kernel, epilogue={"beta": 1}))
    first, *others = (simulate(*run, quantum=quantum) for quantum in (250, 100, 37))

    for trace in others:
        assert trace.cycles == first.cycles
        assert sum(trace.stalls.values()) == sum(first.stalls.values())
        assert trace.blocks.equals(first.blocks)


@pytest.mark.parametrize("kernel", THREADED.values(), ids=THREADED)
def test_the_number_of_threads_changes_nothing(scenario, kernel, monkeypatch):
    run, traces = built(scenario(776, 648, 520, gpu=FEW_SMS, kernel=kernel, epilogue={"beta": 1})), []
    monkeypatch.setattr(sm_threads, "HANDOVER_TURNS", 1)
    for count in 1, 2, 5:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", count)
        traces.append(simulate(*run, traced_sms=(1, 2), max_events=20_000))

    for trace, name in product(traces[1:], ("cycles", "clock_mhz", "block_rows", "samples", "steps", "events")):
        assert np.array_equal(getattr(trace, name), getattr(traces[0], name)), name


@pytest.mark.parametrize("kernel", [*KERNELS.values(), WGMMA], ids=[*KERNELS, "wgmma"])
def test_an_sm_does_the_same_whether_or_not_it_is_traced(scenario, kernel):
    """A traced SM issues strictly in order of time. In the others, a warp may get ahead of the other schedulers."""
    run = built(scenario(776, 648, 520, gpu=FEW_SMS, kernel=kernel))
    in_order, ahead = (simulate(*run, traced_sms=sms) for sms in (tuple(range(6)), ()))

    # Fractions of a cycle add up in another order.
    pd.testing.assert_frame_equal(ahead.listing, in_order.listing, rtol=1e-12, atol=0)
    assert ahead.blocks.equals(in_order.blocks)


def test_runs_repeat_exactly(timed):
    assert timed(1024, 1024, 256).metrics == timed(1024, 1024, 256).metrics


@pytest.mark.parametrize("timing", ["detailed", "fast"])
@pytest.mark.parametrize("sizes", [(1536, 1408, 512), (16, 16384, 2048), (8192, 4096, 32)], ids=str)
@pytest.mark.parametrize("gpu", ["h100", "a100"])
def test_no_run_beats_a_peak(timed, gpu, sizes, timing):
    result = timed(*sizes, gpu=gpu, timing=timing)
    (m, n, k), model = sizes, result.gpu
    seconds = result.cycles / (model.clock.boost_mhz * 1e6)
    must_move = 2 * (m * k + n * k) + max(0, 2 * m * n - model.l2.bytes)

    assert m * n * k / result.cycles <= model.sm.count * model.tensor.mma.f16.macs_per_cycle
    assert must_move / max(seconds, result.seconds) <= model.dram.peak_gb_per_s * 1e9
    assert all(value <= 100 for name, value in result.metrics.items() if "pct" in name)


def test_without_the_swizzle_the_bits_are_the_same_and_conflicts_and_cycles_rise(scenario):
    swizzled, plain = (
        warpsim.run(scenario(128, 128, 512, kernel={"shared_layout": layout}), values="lanes")
        for layout in ("swizzled", "plain")
    )
    conflicts = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum"

    assert plain.output_sha256 == swizzled.output_sha256
    assert swizzled.metrics[conflicts] == 0
    # A row holds four stages of 64 bytes, so all rows start in one bank: 32 wavefronts where 4 would do, for each of
    # 4 warps' 8 ldmatrix before the loop and 16 in each of its 16 trips.
    assert plain.metrics[conflicts] == (32 - 4) * 4 * (8 + 16 * 16)
    assert plain.cycles > 1.5 * swizzled.cycles


@each_kernel
def test_the_engine_times_the_sectors_that_the_executor_touches(scenario, kernel):
    program, launch, gpu = built(scenario(136, 200, 104, kernel=kernel, epilogue={"beta": 1}))
    trace = simulate(program, launch, gpu)
    execution = execute(program, launch, gpu, logged_accesses=100_000)
    sectors = np.zeros(len(program.instructions))
    for access in execution.log[~execution.log["shared"]]:
        starts = access["addresses"][((access["lanes"] >> np.arange(32)) & 1) == 1]
        sectors[access["pc"]] += len({*starts // 32, *(starts + program.instructions[access["pc"]].width - 1) // 32})

    assert sectors.sum() > 0
    assert trace.steps["sectors"].tolist() == sectors.tolist()
    assert trace.stalls["selected"] == execution.instructions


def test_the_engine_and_the_executor_agree_on_where_each_access_starts(scenario):
    program, launch, gpu = built(scenario(256, 128, 96))
    events = simulate(program, launch, gpu, traced_sms=(0, 1), max_events=100_000).events
    log = execute(program, launch, gpu, logged_accesses=100_000).log
    whole = log[~log["shared"] & (log["warp"] == 0) & (log["lanes"] == 2**32 - 1)]
    timed = set(events[events["warp"] == 0][["block", "pc", "address"]].tolist())

    assert len(whole) > 50
    assert {(access["block"], access["pc"], access["addresses"].min()) for access in whole} <= timed
