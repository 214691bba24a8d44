"""Fast timing against detailed timing, and both against the H100."""

import numpy as np
import pytest

import warpsim
from tests.random_scenarios import scenarios
from tests.recorded import cases
from warpsim.analysis.metrics import TRAFFIC_COUNTS


def errors(recorded, timing):
    predicted = [warpsim.run(case["scenario"], values=None, timing=timing).cycles for case in recorded]
    return abs(np.divide(predicted, [case["cycles"] for case in recorded]) - 1)


@pytest.mark.parametrize("sizes", [(2048, 2048, 2048), (128, 128, 16384), (5120, 4096, 64), (64, 8192, 4096)], ids=str)
def test_fast_timing_follows_detailed_timing(timed, sizes):
    detailed, fast = timed(*sizes), timed(*sizes, timing="fast")

    assert fast.cycles == pytest.approx(detailed.cycles, rel=0.08)
    for name in (
        "smsp__inst_executed.sum",
        "memory_l1_wavefronts_shared",
        "dram__throughput.avg.pct_of_peak_sustained_elapsed",
    ):
        assert fast.metrics[name] == pytest.approx(detailed.metrics[name], rel=0.1)


def within_peaks(result):
    moved = result.trace.timeline[["dram_read_bytes", "dram_write_bytes"]].sum().sum()
    shares = [value for name, value in result.metrics.items() if "pct" in name]
    return moved / result.seconds <= result.gpu.dram.peak_gb_per_s * 1e9 and max(shares) <= 100 + 1e-9


@pytest.mark.parametrize(("seed", "count", "most"), [(10, 5, 4e6), pytest.param(40, 40, 1e7, marks=pytest.mark.slow)])
def test_fast_timing_follows_detailed_timing_on_random_gemms(seed, count, most):
    gaps = []
    for scenario in scenarios(seed, count, 1.5e6, most):
        detailed, fast = (warpsim.run(scenario, values=None, timing=timing) for timing in ("detailed", "fast"))
        gaps.append(abs(fast.cycles / detailed.cycles - 1))
        assert within_peaks(fast), scenario
        for name in set(TRAFFIC_COUNTS) & set(fast.metrics):
            assert fast.metrics[name] == pytest.approx(detailed.metrics[name], rel=0.15), scenario

    assert np.mean(gaps) <= 0.03
    assert max(gaps) <= 0.15


def test_stream_k_stays_within_the_peak_of_dram():
    result = warpsim.run(
        {"gpu": "a10", "problem": "256x512x11008", "kernel": {"split_k_mode": "stream_k"}}, values=None, timing="fast"
    )
    assert within_peaks(result)


def test_a_sampled_run_leaves_its_traffic_counts_out(timed):
    assert not set(TRAFFIC_COUNTS) & set(timed(2048, 2048, 2048, timing="fast").metrics)
    assert set(TRAFFIC_COUNTS) <= set(timed(256, 256, 256, timing="fast").metrics)
    row = warpsim.sweep(
        {"gpu": "h100"}, {"problem": ["2048x2048x2048"]}, metrics=["dram__bytes_read.sum"], jobs=1
    ).iloc[0]
    assert np.isnan(row["dram__bytes_read.sum"])
    assert "traffic counts" in row["notes"]


# Block b makes trips[b] trips. In each, its first lanes[b] threads load words that lie strides[b] bytes apart,
# from starts[b] KB on.
RAGGED = """
.version 8.0
.target sm_75
.address_size 64
.visible .entry ragged(.param .u64 x, .param .u64 table) {
    .reg .b32 %t, %b, %trips, %lanes, %stride, %v, %sum;  .reg .b64 %x, %row;  .reg .pred %more, %loads;
    ld.param.u64 %x, [x];
    ld.param.u64 %row, [table];
    mov.u32 %t, %tid.x;
    mov.u32 %b, %ctaid.x;
    mad.wide.u32 %row, %b, 16, %row;
    ld.global.nc.v4.u32 {%trips, %lanes, %stride, %sum}, [%row];
    mad.wide.u32 %x, %sum, 1024, %x;
    mad.wide.u32 %x, %t, %stride, %x;
    setp.lt.u32 %loads, %t, %lanes;
AGAIN:
    @%loads ld.global.u32 %v, [%x];
    add.u32 %sum, %sum, %v;
    sub.u32 %trips, %trips, 1;
    setp.ne.u32 %more, %trips, 0;
    @%more bra AGAIN;
    st.global.u32 [%row + 12], %sum;
    ret;
}
"""
WAVE, WAVES = 4, 150
UNEVEN = {
    "alike": (slice(0), 0, 0),
    "one long block": (437, 0, 1000),
    "one long wave": (slice(100 * WAVE, 101 * WAVE), 0, 200),
    "growing": (slice(None), 0, np.linspace(2, 20, WAVE * WAVES)),
    "more lanes": (slice(60 * WAVE, 100 * WAVE), 1, 1024),
    "scattered": (slice(60 * WAVE, 100 * WAVE), 2, 128),
    "missing in L2": (slice(60 * WAVE, 100 * WAVE), 3, np.arange(40 * WAVE)),
}


@pytest.mark.parametrize("kind", UNEVEN)
def test_only_like_blocks_stand_for_others(kind):
    blocks, column, value = UNEVEN[kind]
    table = np.tile(np.array([20, 256, 4, 0], np.uint32), (WAVE * WAVES, 1))
    table[blocks, column] = value
    launch = {"gpu": {"base": "t4", "sm": {"count": WAVE}}, "registers": 32, "values": None}
    detailed, fast = (
        warpsim.launch(RAGGED, WAVE * WAVES, 1024, [np.zeros(1 << 16, np.uint32), table], **launch, timing=timing)
        for timing in ("detailed", "fast")
    )

    assert fast.trace.sampled == (kind == "alike")
    assert fast.cycles == pytest.approx(detailed.cycles, rel=0.03)


def test_skipped_waves_still_push_dirty_lines_out_of_l2():
    """Its D is 42 MB, and the simulated waves store under half of it."""
    sizes = {"m": 5120, "n": 4096, "k": 128, "batch": 1}
    case = next(c for c in cases("timings") if c["scenario"]["problem"] == sizes and c["family"] == "mma_multistage")
    written = warpsim.run(case["scenario"], values=None, timing="fast").trace.timeline.dram_write_bytes.sum()

    assert written == pytest.approx(case["counters"]["dram__bytes_write.sum"], rel=0.35)


def test_a_huge_problem_keeps_its_counts_and_a_small_trace(timed):
    result = timed(65536, 65536, 65536, timing="fast")
    listing = result.trace.listing

    assert listing.executions[listing["pipe"] == "tensor"].sum() == pytest.approx(65536**3 / (16 * 8 * 16))
    assert len(result.trace.samples) <= 258
    assert len(result.trace.block_rows) <= 13 * 264


def test_a_sample_of_the_recordings_is_within_the_published_error():
    """Every 29th, which goes through all families and kinds, held-out kernels included."""
    found = errors(cases("timings")[::29], "fast")

    assert found.mean() <= 0.06
    assert found.max() <= 0.25


@pytest.mark.slow
@pytest.mark.parametrize("timing", ["detailed", "fast"])
def test_a_larger_sample_is_within_the_published_error(timing):
    found = errors([case for case in cases("timings") if case["cycles"] < 100_000][::4], timing)

    assert found.mean() <= 0.055
    assert np.percentile(found, 90) <= 0.13


@pytest.mark.slow
@pytest.mark.parametrize("file", ["unseen_h100", "unseen_h200"])
def test_a_sample_of_the_unseen_kernels_is_within_the_published_error(file):
    assert errors(cases(file)[::7], "fast").mean() <= 0.065
