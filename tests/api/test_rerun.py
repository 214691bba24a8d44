"""A stored run with some keys changed."""

import ml_dtypes
import numpy as np
import pytest

import warpsim
from warpsim.api.rerun import rerun

M, N, K = 16, 32, 256
BASE = {"gpu": "h100", "problem": {"m": M, "n": N, "k": K}}
RANDOM = np.random.default_rng(0)
A, B = (RANDOM.integers(-2, 3, shape).astype(np.float32) for shape in ((M, K), (K, N)))
INT4 = {"gpu": "h100", "types": {"a": "f16", "b": "s4", "c": "f32"}}
FP8 = {"gpu": "h100", "types": "e4m3"}


@pytest.fixture
def stored(tmp_path, blank_pictures):
    def store(scenario, *arrays, **named):
        warpsim.run(scenario, *arrays, **named, timing=None).save(tmp_path)
        return warpsim.load(tmp_path)

    return store


@pytest.mark.parametrize(
    ("keys", "changes"),
    [
        ({"sparsity": "2:4"}, {"sparsity": None}),
        ({}, {"sparsity": "2:4"}),
        ({"epilogue.bias": "per_col"}, {"epilogue.bias": False}),
        ({"epilogue.bias": True}, {"epilogue.bias": False}),
        ({}, {"epilogue.bias": True}),
        ({}, {"gpu": "a100"}),
        ({}, {"kernel.op": "mma"}),
        ({"kernel.threadblock": "64x128x64"}, {"kernel.threadblock": "64x32x64"}),
        ({"groups": 2}, {"problem.m": 40}),
        ({"groups": [9, 7]}, {"groups": None}),
    ],
)
def test_a_change_gives_what_it_would_in_the_first_scenario(stored, keys, changes):
    data = {"data": "ones" if "sparsity" in keys else "integers"}
    first = stored(BASE | keys | data)
    again, fresh = rerun(first, changes, timing=None), warpsim.run(BASE | keys | changes | data, timing=None)
    expected = first.output if "sparsity" in keys else fresh.output  # a pruned A stays so
    np.testing.assert_array_equal(again.output, expected)
    assert again.scenario.epilogue == fresh.scenario.epilogue


def test_m_follows_new_groups(stored):
    assert rerun(stored(BASE | {"groups": [9, 7]}), {"groups": [30, 10]}, timing=None).output.shape == (40, N)


def test_only_defaults_are_freed_and_they_are_named(stored, caplog):
    first = stored(BASE | {"sparsity": "2:4", "kernel": {"stages": 3, "threadblock": "128x256x64"}})
    kernel = rerun(first, {"sparsity": None}, timing=None).scenario.kernel
    assert (kernel.stages, kernel.threadblock, kernel.instruction) == (3, (128, 256, 64), (64, 256, 16))
    assert "stored run's kernel.instruction didn't fit" in caplog.text
    with pytest.raises(warpsim.WarpsimError, match="shared memory"):
        rerun(first, {"kernel.stages": 9}, timing=None)


def test_scales_are_repeated_over_smaller_groups_and_refused_for_larger(stored, tmp_path):
    scales = 2.0 ** RANDOM.integers(-1, 2, (2, N))
    first = stored(INT4, A, B.astype(ml_dtypes.int4), scale_b=scales)
    smaller = rerun(first, {"quantization.group_size": 64}, timing=None)
    np.testing.assert_array_equal(smaller.output, A @ (B * scales.repeat(128, 0)))
    with pytest.raises(warpsim.WarpsimError, match=r"was given its scale_b.*data\.scale_b=FILE"):
        rerun(first, {"quantization.group_size": 256}, timing=None)
    np.save(path := tmp_path / "mine.npy", scales[:1])
    larger = rerun(first, {"quantization.group_size": 256, "data.scale_b": path}, timing=None)
    np.testing.assert_array_equal(larger.output, A @ (B * scales[:1]))


@pytest.mark.parametrize("kind", ["rowwise", "1x128"])
def test_a_scale_for_the_tensor_serves_each_row_or_block(stored, kind):
    first = stored(FP8, A, B, scale_a=0.5, scale_b=4.0)
    np.testing.assert_array_equal(rerun(first, {"scales": kind}, timing=None).output, 2 * A @ B)


def test_drawn_scales_that_do_not_fit_are_drawn_again_with_a_warning(stored, caplog):
    rerun(stored(BASE | FP8 | {"scales": "rowwise"}), {"scales": "tensorwise"}, timing=None)
    assert "scale_a doesn't fit the change, so another is drawn" in caplog.text
