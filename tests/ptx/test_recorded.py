import numpy as np
import pytest

from tests import recorded_triton as triton
from tests.recorded_ptx import arguments, cases, launch, matches, predict, small_case

COUNTERS = {
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum": 0.05,
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum": 0.05,
    "memory_l1_wavefronts_shared": 0.05,
    "smsp__inst_executed.sum": 0.15,
}


@pytest.mark.parametrize("case", cases("values"), ids=lambda case: case["name"])
def test_a_kernel_gives_the_h100s_output(case):
    args = arguments(case)
    result = launch(case, args, timing=None)
    assert matches(case, args)
    assert "expected" not in case or any("bits" in note for note in result.notes)


@pytest.mark.parametrize("kernel", ["sgemm_tiled", "transpose_shared", "wmma_global", "histogram_shared", "mma_plain"])
def test_the_counters_are_the_h100s(kernel):
    case = small_case(kernel)
    metrics = predict(case).metrics
    for name in list(COUNTERS)[:3]:
        assert metrics[name] == pytest.approx(case["counters"][name], rel=0.01), name


def test_timing_alone_leaves_the_arrays_and_gives_the_same_cycles():
    case = small_case("histogram_shared")
    args = arguments(case)
    cycles = launch(case, args, values=None).cycles
    assert not args[1].any()
    assert launch(case, args).cycles == cycles
    assert matches(case, args)


@pytest.mark.slow
def test_the_median_counters_are_within_their_limits():
    pairs = [(predict(case).metrics, case["counters"]) for case in cases("values")]
    for name, limit in COUNTERS.items():
        assert np.median([abs(ours[name] / real[name] - 1) for ours, real in pairs if real[name]]) <= limit, name


@pytest.mark.slow
@pytest.mark.parametrize(("source", "limit"), [("simple", 0.11), ("triton", 0.13)])
def test_a_sample_of_the_timings_is_within_the_published_error(source, limit):
    """Every third, of those that are quick to simulate."""
    recorded, time = (cases("timing"), predict) if source == "simple" else (triton.cases(), triton.predict)
    sample = [case for case in recorded if case["cycles"] < 100_000 and "tma" not in case["name"]][::3]
    assert np.mean([abs(time(case, "detailed").cycles / case["cycles"] - 1) for case in sample]) <= limit
