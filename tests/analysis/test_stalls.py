import pytest

from tests.gemms import timed
from tests.ptx.kernels import launch
from warpsim.analysis.stalls import stall_meanings

PRINTF = ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values); .global .b8 text[1];"


@pytest.mark.parametrize(("gpu", "op"), [("h100", "wgmma"), ("b200", "tcgen05")])
def test_warps_that_leave_loading_to_tma_wait_for_an_mbarrier(gpu, op):
    report = str(timed(gpu, 256, 256, 2048, op=op))
    assert "an mbarrier" in report
    assert "data from global memory" not in report


@pytest.mark.parametrize(
    ("body", "meaning"),
    [
        ("mov.u64 %rd4, text; cvta.global.u64 %rd4, %rd4; call (%r2), vprintf, (%rd4, 0);", "printf"),
        ("ld.global.u32 %r2, [%rd0]; st.global.u32 [%rd1], %r2;", "data from global memory"),
    ],
)
def test_long_scoreboard_means_what_the_kernel_waits_for(body, meaning):
    meanings = stall_meanings(launch(body, threads=1, before=PRINTF, timing="detailed").trace)
    assert meanings["long_scoreboard"] == meaning
    assert not any("shared memory" in meaning for meaning in meanings.values())
