"""Fast timing against detailed timing, and both against the H100."""

import numpy as np
import pytest

import warpsim
from tests.recorded import cases


def errors(recorded, timing):
    predicted = [warpsim.run(case["scenario"], values=None, timing=timing).cycles for case in recorded]
    return abs(np.divide(predicted, [case["cycles"] for case in recorded]) - 1)


@pytest.mark.parametrize("sizes", [(2048, 2048, 2048), (128, 128, 16384), (5120, 4096, 64), (64, 8192, 4096)], ids=str)
def test_fast_timing_follows_detailed_timing(timed, sizes):
    detailed, fast = timed(*sizes), timed(*sizes, timing="fast")

    assert fast.cycles == pytest.approx(detailed.cycles, rel=0.08)
    for name in "smsp__inst_executed.sum", "memory_l1_wavefronts_shared", "dram__bytes_read.sum":
        assert fast.metrics[name] == pytest.approx(detailed.metrics[name], rel=0.1)


def test_skipped_waves_still_push_dirty_lines_out_of_l2():
    """Its D is 42 MB, and the simulated waves store under half of it."""
    sizes = {"m": 5120, "n": 4096, "k": 128, "batch": 1}
    case = next(c for c in cases("timings") if c["scenario"]["problem"] == sizes and c["family"] == "mma_multistage")
    written = warpsim.run(case["scenario"], values=None, timing="fast").metrics["dram__bytes_write.sum"]

    assert written == pytest.approx(case["counters"]["dram__bytes_write.sum"], rel=0.35)


def test_a_huge_problem_keeps_its_counts_and_a_small_trace(timed):
    result = timed(65536, 65536, 65536, timing="fast")
    listing = result.trace.listing

    assert listing.executions[listing["pipe"] == "tensor"].sum() == pytest.approx(65536**3 / (16 * 8 * 16))
    assert len(result.trace.samples) <= 258
    assert len(result.trace.block_rows) <= 4 * 264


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
