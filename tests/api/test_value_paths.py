"""Executing the warp program and multiplying whole matrices give the same bits."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import warpsim
from tests.recorded import operands

TYPES = [
    ("f16", "f16", "f32"),
    ("f16", "f32", "f32"),
    ("f16", "f16", "f16"),
    ("bf16", "bf16", "f32"),
    ("tf32", "f32", "f32"),
    ("s8", "s32", "s32"),
    ("s8", "s8", "s32"),
    ("f64", "f64", "f64"),
]


@st.composite
def scenarios(draw):
    operand, output, accumulator = draw(st.sampled_from(TYPES))
    unit = draw(st.sampled_from([4, 8, 16]))
    batch, split_k = draw(st.sampled_from([(1, 1), (2, 1), (1, 3)]))
    return {
        "gpu": draw(st.sampled_from(["h100", "a100"])),
        "problem": {side: unit * draw(st.integers(1, 160 // unit)) for side in "mnk"} | {"batch": batch},
        "types": {"a": operand, "b": operand, "c": output, "accumulator": accumulator},
        "layouts": {name: draw(st.sampled_from(["row", "col"])) for name in "abc"},
        "kernel": {"op": "mma", "stages": draw(st.integers(3, 5)), "split_k": split_k},
        "epilogue": {"alpha": draw(st.sampled_from([1, -3])), "beta": draw(st.sampled_from([0, 1, 2]))},
    }


def assert_paths_agree(scenario, a, b, c):
    matrix, lanes = (warpsim.run(scenario, a, b, c, values=path, timing=None).output for path in ("matrix", "lanes"))
    np.testing.assert_array_equal(matrix.view(f"u{c.itemsize}"), lanes.view(f"u{c.itemsize}"))


@settings(max_examples=40)
@given(scenarios(), st.integers(0, 1000))
def test_on_ordinary_values(scenario, seed):
    assert_paths_agree(scenario, *operands(scenario, seed))


@settings(max_examples=20)
@given(scenarios(), st.integers(0, 1000))
def test_with_infinities_nans_and_subnormals(scenario, seed):
    random, matrices = np.random.default_rng(seed), operands(scenario, seed)
    for matrix in matrices:
        if matrix.dtype.kind != "i":
            specials = np.array([np.inf, -np.inf, np.nan, -0.0, 6e4, 1e-7, 1e-39], matrix.dtype)
            matrix.flat[random.integers(matrix.size, size=len(specials))] = specials
    assert_paths_agree(scenario, *matrices)
