"""The defaults add up as CUTLASS and PyTorch do, and nothing gives up accuracy unasked."""

import ml_dtypes
import numpy as np
import pytest

import warpsim
from tests.gemms import built, computed, gemm, timed
from warpsim.explore.legality import settled
from warpsim.explore.tuning.candidates import Candidates
from warpsim.scenario.loading import load_scenario

FP8 = {"a": "e4m3"}
BOTH_PATHS = pytest.mark.parametrize("values", ["matrix", "lanes"])


@pytest.mark.parametrize(
    ("gpu", "kernel", "every"),
    [
        ("h100", {}, 4),
        ("h100", {"threadblock": "64x64x64"}, 4),
        ("h100", {"threadblock": "64x64x256"}, 8),
        ("h100", {"op": "mma"}, 2),
        ("rtx4090", {}, 2),
        ("rtx4090", {"promote_every": 4}, 4),
        ("h100", {"promote_every": "Never"}, 0),
        ("rtx4090", {"promote_every": 0}, 0),
    ],
)
def test_fp8_is_promoted_unless_told_not_to_be(gpu, kernel, every):
    result = built(gpu, 4096, 4096, 4096, types=FP8, **kernel)
    assert (result.scenario.kernel.promote_every, result.notes) == (every, ())


@pytest.mark.parametrize("gpu", ["h100", "rtx4090"])
def test_the_default_is_far_more_accurate_than_fast_accumulation(gpu):
    default, fast = (computed(gpu, 32, 32, 14336, types=FP8, promote_every=every) for every in (None, 0))
    assert 10 * default.output_error.relative < fast.output_error.relative


@BOTH_PATHS
@pytest.mark.parametrize("gpu", ["rtx4090", "h100"])
@pytest.mark.parametrize("stages", [2, 3])
def test_mma_kernels_promote_after_each_k_tiles_first_instruction(gpu, stages, values):
    """As `kStagedAccumulation` does in CUTLASS's MmaMultistage."""
    random = np.random.default_rng(0)
    a, b = (random.normal(0, 50, shape).astype(ml_dtypes.float8_e4m3fn) for shape in ((16, 384), (384, 8)))
    total = sums = np.zeros((16, 8), np.float32)
    for k in range(0, 384, 32):
        sums = warpsim.mma("mma.m16n8k32.f32.e4m3.e4m3.f32", a[:, k : k + 32], b[k : k + 32], sums, gpu=gpu)
        if k % 128 == 0:
            total, sums = total + sums, np.zeros_like(sums)
    scenario = {"gpu": gpu, "kernel": {"op": "mma", "threadblock": "64x64x128", "stages": stages}}
    result = warpsim.run(scenario, a, b, values=values, timing=None)
    np.testing.assert_array_equal(result.output, total + sums)
    promotions = [step for step in result.sum_steps(3, 5).steps if step.kind == "promotion"]
    assert [(step.first_k, step.last_k) for step in promotions] == [(0, 31), (32, 159), (160, 287), (288, 383)]


def test_wgmma_promotes_f16_sums_alike_on_both_paths():
    scenario = gemm("h100", 64, 64, 640, types={"a": "e4m3", "accumulator": "f16"})
    matrix, lanes = (warpsim.run(scenario, values=values, timing=None) for values in ("matrix", "lanes"))
    assert (lanes.scenario.kernel.promote_every, lanes.output_sha256) == (4, matrix.output_sha256)


@pytest.mark.parametrize(
    ("gpu", "kernel"), [("h100", {"threadblock": "128x256x128"}), ("rtx4090", {"warp": "64x64x64"})]
)
def test_a_tile_with_no_room_for_promotion_keeps_its_accuracy_and_says_that_it_spills(gpu, kernel):
    result = timed(gpu, 256, 256, 512, types=FP8, **kernel)
    assert result.scenario.kernel.promote_every
    assert "spill" in result.notes[0]
    assert not built(gpu, 256, 256, 512, types=FP8, promote_every=0, **kernel).notes


@BOTH_PATHS
@pytest.mark.parametrize(
    ("gpu", "kernel", "units"),
    [
        ("h100", {}, [0, 1, 2, 0]),  # ties go to even
        ("h100", {"op": "mma"}, [0, 1, 2, 0]),
        ("a100", {}, [1, 1, 2, 0]),  # and here away from zero
        ("a100", {"op": "wmma"}, [1, 1, 2, 0]),
        ("h100", {"tf32_rounding": "truncate"}, [0, 0, 1, 0]),
        ("a100", {"tf32_rounding": "truncate"}, [0, 0, 1, 0]),
    ],
)
def test_float32_arrays_given_as_tf32_are_rounded(gpu, kernel, units, values):
    a, identity = np.float32([[0.5, 0.75, 1.5, 0.25]]) / 1024 + 1, np.eye(4, dtype=np.float32)
    for operands in (a, identity), (identity, np.repeat(a, 4, axis=0).T):
        result = warpsim.run({"gpu": gpu, "types": "tf32", "kernel": kernel}, *operands, values=values, timing=None)
        rounded = result.output[0] if operands[0] is a else result.output[:, 0]
        assert ((rounded - 1) * 1024).tolist() == units


def test_the_bare_instruction_still_truncates():
    a = np.full((16, 8), 1 + 0.75 / 1024, np.float32)
    assert (warpsim.mma("mma.m16n8k8.f32.tf32.tf32.f32", a, np.eye(8, dtype=np.float32)) == 1).all()


def offered(scenario):
    candidates = Candidates(settled(load_scenario(scenario)))
    kernels = candidates.starting_points()
    return [
        kernel.scenario.kernel for kernel in (*kernels, *(v for k in kernels[:8] for v in candidates.variations(k)))
    ]


@pytest.mark.parametrize(
    ("scenario", "allowed"),
    [
        (gemm("h100", 256, 256, 8192, types=FP8, op="wgmma"), lambda kernel: kernel.promote_every == 4),
        (gemm("h100", 256, 256, 8192, types=FP8, promote_every=0), lambda kernel: kernel.promote_every == 0),
        (gemm("rtx4090", 256, 256, 8192, types=FP8), lambda kernel: kernel.promote_every == 2),
        (gemm("a100", 128, 128, 8192), lambda kernel: kernel.split_k == 1 or kernel.split_k_mode),
        (gemm("h100", 256, 256, 256, types={"a": "f32"}), lambda kernel: kernel.op == "simt"),
        (gemm("a100", 256, 256, 256, types={"a": "tf32"}), lambda kernel: kernel.tf32_rounding == "nearest"),
    ],
)
def test_the_tuner_offers_no_less_accurate_kernel(scenario, allowed):
    kernels = offered(scenario)
    assert len(kernels) > 10
    assert all(map(allowed, kernels))


@pytest.mark.parametrize(
    ("gpu", "sizes", "keys"),
    [
        ("h100", (1024, 1024, 1024), {"types": {"a": "f32"}}),
        ("h100", (1024, 1024, 1024), {"types": FP8, "op": "mma", "promote_every": 0}),
        ("h100", (1024, 1024, 1024), {"types": FP8}),
        ("a100", (1408, 1280, 2048), {"threadblock": "128x128x32"}),
    ],
)
def test_no_suggestion_raises_the_error(gpu, sizes, keys):
    def error(changes):
        scenario = result.scenario.to_dict() | changes | {"problem.m": 64, "problem.n": 64}
        return warpsim.run(scenario, timing=None).output_error.relative

    result = timed(gpu, *sizes, **keys)
    allowed = 1.05 * error({})
    assert all(error(suggestion.changes) <= allowed for suggestion in result.suggestions)
