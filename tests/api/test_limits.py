import tracemalloc

import pytest

import warpsim
from warpsim import WarpsimError

SMALL_TILES = {"op": "mma", "threadblock": "16x16x32", "warp": "16x16x32"}


def cubed(side, **kernel):
    return {"gpu": "h100", "problem": dict.fromkeys("mnk", side), "kernel": kernel}


@pytest.mark.parametrize(
    ("scenario", "values", "timing", "message"),
    [
        (cubed(65536), "matrix", "detailed", "32.0 GiB, past the limit of 8 GiB.*--values none.*--timing fast"),
        (cubed(32768), "matrix", None, "multiply-adds.*--values none"),
        (cubed(8192), "lanes", None, "multiply-adds.*--values matrix"),
        (cubed(32768, **SMALL_TILES), None, "detailed", "warp instructions.*--timing fast"),
        (cubed(1 << 21), None, "fast", "tiles are past the limit.*--timing none"),
        (cubed(1 << 25), None, None, "problem.m: should be less than or equal to 16777216"),
    ],
)
def test_a_job_past_a_limit_is_refused_before_anything_large_is_allocated(scenario, values, timing, message):
    warpsim.check(cubed(64))  # so that imports are not counted
    tracemalloc.start()
    try:
        with pytest.raises(WarpsimError, match=message):
            warpsim.run(scenario, values=values, timing=timing)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_65536_cubed_runs_with_fast_timing_and_no_values():
    dense_f16_peak = 990  # TFLOP/s, from the H100's data sheet
    assert dense_f16_peak / 10 < warpsim.run(cubed(65536), values=None, timing="fast").tflops < dense_f16_peak
