"""The way to L2 and DRAM, against an H100's counters and hand calculations."""

import numpy as np
import pytest

import warpsim
from tests.ptx.kernels import launch
from tests.recorded import cases

L2_SECTORS = "lts__t_sectors_srcunit_tex_op_read.sum"
TENSOR_ACTIVITY = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed"


def is_one_block(case):
    problem, tile = case["scenario"]["problem"], case["scenario"]["kernel"]["threadblock"]
    return case["kind"] == "pitch" and [problem["m"], problem["n"]] == tile[:2]


@pytest.mark.parametrize("case", [case for case in cases("sweeps_h100") if is_one_block(case)][:12])
def test_rows_that_start_inside_a_sector_are_fetched_as_on_an_h100(case):
    metrics = warpsim.run(case["scenario"], values=None).metrics

    assert metrics[L2_SECTORS] == pytest.approx(case["kernels"][0]["l2_sectors"], rel=0.02)


def test_an_sm_reads_no_faster_than_its_limit_in_flight_allows():
    """Little's law: a megabyte at 4 KB a round trip takes 256 of them, and none is under 128 ns."""
    gpu = {"base": "h100", "lsu": {"read_bytes_in_flight": 4096}}
    kernel = {"op": "mma", "threadblock": [128, 128, 64], "stages": 2}
    scenario = {"problem": {"m": 128, "n": 128, "k": 2048}, "kernel": kernel, "clock_mhz": 2000, "l2": "warm"}
    limited, usual = (warpsim.run(scenario | {"gpu": model}, values=None).cycles for model in (gpu, "h100"))

    assert usual < 256 * 128 * 2 < limited


def test_a_simt_kernel_clears_registers_on_the_tensor_pipe_as_on_an_h100():
    for case in cases("timings"):
        if case["family"] == "simt" and case["kind"] == "common_thin":
            result = warpsim.run(case["scenario"], values=None, timing="fast")

            assert result.metrics[TENSOR_ACTIVITY] == pytest.approx(case["counters"][TENSOR_ACTIVITY], abs=0.06)
            assert result.verdict.bound != "tensor pipe"


def test_a_copys_reads_wait_for_the_link_and_its_writes_do_not():
    """An H100's stores took 56 cycles throughout such a copy, while its loads took twice as long as a read's."""
    body = """mov.u32 %r2, %ctaid.x; mad.lo.u32 %r2, %r2, 128, %r0;
        mad.wide.u32 %rd2, %r2, 16, %rd0; mad.wide.u32 %rd3, %r2, 16, %rd1;
        ld.global.v4.u32 {%r4, %r5, %r6, %r7}, [%rd2]; st.global.v4.u32 [%rd3], {%r4, %r5, %r6, %r7};"""
    x, y = np.zeros((2, 1 << 21), np.uint32)
    result = launch(body, x, y, threads=128, blocks=4096, timing="detailed", values=None)

    assert result.trace.stalls["long_scoreboard"] > 0.7 * sum(result.trace.stalls.values())
    assert result.cycles > 2 * x.nbytes / 4 / 1083 * 1.98, "a quarter of the bytes cross each way"
