import json

import numpy as np
import pytest

import warpsim
from tests.gemms import computed, gemm, timed

F32_OUTPUT = {"types": {"c": "f32"}}
TILE = {"op": "mma", "threadblock": "128x128x32"}


def test_a_low_alignment_is_blamed_on_narrow_copies_and_their_wavefronts():
    """Recorded on an H100: 2.7 times the cycles."""
    wide, narrow = (timed("h100", 4096, 4096, 4096, **TILE, raster=8, alignment=n) for n in (8, 2))
    comparison = warpsim.compare(wide, narrow)
    assert comparison.changes["kernel.alignment"] == (8, 2)
    assert 1 / comparison.speedup == pytest.approx(2.7, rel=0.25)
    assert "narrow copies, of 4 bytes a lane against 16" in comparison.causes[0]
    assert "shared-memory wavefronts" in comparison.causes[0]
    assert not any(cause.startswith(("L2", "DRAM")) for cause in comparison.causes)
    assert "memory_l1_wavefronts_shared" in comparison.metrics
    assert warpsim.compare(narrow, wide).causes == comparison.causes


def test_a_plain_layout_is_blamed_on_bank_conflicts():
    runs = [timed("a100", 1728, 2048, 512, **TILE, shared_layout=layout) for layout in ("swizzled", "plain")]
    assert "The cause is bank conflicts: ldmatrix.x4 takes" in warpsim.compare(*runs).causes[0]


def test_one_more_row_of_tiles_is_blamed_on_the_partial_wave():
    runs = [timed("a100", m, 512, 1024, **TILE) for m in (54 * 128, 55 * 128)]
    assert "partial wave (1.02 waves against 1.00)" in warpsim.compare(*runs).causes[0]


@pytest.mark.parametrize(("m", "is_blamed"), [(256, False), (8192, True)])
def test_fewer_sms_are_blamed_only_if_there_is_work_for_more(m, is_blamed):
    runs = [timed(gpu, m, 256, 256, op="mma", threadblock="64x64x32") for gpu in ("a100", "h100")]
    assert ("It has 108 SMs against 132." in warpsim.compare(*runs).causes) == is_blamed


def test_a_slower_clock_does_not_make_sms_finish_less_evenly():
    """Four tiles leave the same SMs idle at any clock, though the launch is a smaller part of the slower run."""
    scenario = gemm("a100", 256, 256, 64, **TILE)
    runs = [warpsim.run(scenario | {"clock_mhz": mhz}, values=None) for mhz in (700, 1400)]
    causes = warpsim.compare(*runs).causes
    assert "Its clock is 700 MHz against 1400." in causes
    assert not any("idle" in cause for cause in causes)


def test_a_run_is_the_same_as_itself():
    comparison = warpsim.compare(gemm("a100", 64, 64, 64), gemm("a100", 64, 64, 64))
    assert (comparison.changes, comparison.metrics, comparison.causes, comparison.parting) == ({}, {}, [], None)
    assert str(comparison).startswith("The two take the same time. The outputs are identical.")


def test_the_sums_part_at_the_first_step_that_rounds_differently():
    """Row 2 is exact until k = 32, where 1 meets four of 2^-25: an H100 keeps them, and an A100 does not."""
    a, b = np.zeros((8, 64), np.float16), np.ones((64, 8), np.float16)
    a[2, 0], a[2, 32:36], b[32:36] = 1, 2**-12, 2**-13
    runs = [warpsim.run({"gpu": gpu, **F32_OUTPUT}, a, b, timing=None) for gpu in ("a100", "h100")]
    comparison = warpsim.compare(*runs)
    assert comparison.outputs == (64, 8, 2**-23, 1, (2, 0), "D")
    assert comparison.parting == ((2, 0), "sum", 31, 47, (1, 1 + 2**-23))
    assert json.loads(json.dumps(comparison.to_dict()))["parting"]["k"] == 47
    assert "both give 0.0" in str(warpsim.compare(*runs, element=(0, 0)))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"split_k": 2, **F32_OUTPUT}, "order"), ({}, "epilogue"), ({"epilogue": {"alpha": 2}, **F32_OUTPUT}, "operands")],
)
def test_other_ways_of_parting(keys, cause):
    comparison = warpsim.compare(computed("a100", 32, 32, 256, **F32_OUTPUT), computed("a100", 32, 32, 256, **keys))
    assert comparison.parting.cause == cause


def test_outputs_of_different_shapes_are_not_compared():
    comparison = warpsim.compare(computed("a100", 32, 32, 32), computed("a100", 16, 32, 32))
    assert comparison.outputs is None
    assert "their shapes are (32, 32) and (16, 32)" in str(comparison)


@pytest.mark.parametrize("element", ["f16", "bf16", "f32"])
def test_an_output_equals_itself_as_an_array_or_a_file(element, tmp_path):
    result = computed("a100", 8, 16, 8, types={"a": element, "c": element})
    np.save(tmp_path / "d.npy", result.output)
    wide = result.output.astype(">f8")
    for array in result.output, result.output[None], np.asfortranarray(result.output), wide, tmp_path / "d.npy":
        assert "The outputs are identical" in str(warpsim.compare(array, result))
    assert warpsim.compare(tmp_path / "d.npy", -result.output).outputs.differing == 8 * 16


def test_untimed_runs_are_compared_by_their_bits_alone():
    tiles = [gemm("a100", 64, 64, 64, threadblock=tile) for tile in ("64x64x32", "128x128x32")]
    comparison = warpsim.compare(*(warpsim.run(tile, timing=None) for tile in tiles))
    assert comparison.metrics
    assert "metric" not in str(comparison).lower()
    assert "Metric" in str(warpsim.compare(*(warpsim.run(tile, values=None, timing=None) for tile in tiles)))
