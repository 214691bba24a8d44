"""Small whole numbers make every product exact, so NumPy's answer is the right one for any kernel."""

import numpy as np
import pytest

import warpsim

M, N, K = 152, 88, 192
RANDOM = np.random.default_rng(0)
A, B, BIAS = (RANDOM.integers(-2, 3, shape) for shape in ((M, K), (K, N), N))
KERNELS = {
    "multistage": ({"a": "f16", "c": "f16"}, {}),
    "f16 sums": ({"a": "f16", "c": "f16", "accumulator": "f16"}, {"op": "wmma"}),
    "simt": ({"a": "f64", "c": "f64"}, {"op": "simt"}),
    "dp4a": ({"a": "s8", "c": "s32"}, {"op": "dp4a"}),
    "serial split": ({"a": "f16", "c": "f32"}, {"split_k": 3}),
    "parallel split": ({"a": "f16", "c": "f16"}, {"split_k": 3, "split_k_mode": "parallel"}),
    "stream-K": ({"a": "f16", "c": "f32"}, {"split_k_mode": "stream_k"}),
    "wgmma": ({"a": "f16", "c": "f16"}, {"op": "wgmma"}),
    "ping-pong": ({"a": "f16", "c": "f32"}, {"op": "wgmma", "schedule": "pingpong"}),
}


@pytest.mark.parametrize("values", ["matrix", "lanes"])
@pytest.mark.parametrize("layout", ["row", "col"])
@pytest.mark.parametrize(("types", "kernel"), KERNELS.values(), ids=KERNELS)
def test_a_linear_layer(types, kernel, layout, values):
    epilogue = {"alpha": 2, "bias": True, "activation": "relu"}
    scenario = {"gpu": "h100", "types": types, "layouts": {"c": layout}, "kernel": kernel, "epilogue": epilogue}
    result = warpsim.run(scenario, A, B, BIAS, values=values, timing=None)
    np.testing.assert_array_equal(result.output, np.maximum(2 * A @ B + BIAS, 0))
    assert result.output_error.max_absolute == 0


@pytest.mark.parametrize("values", ["matrix", "lanes"])
def test_a_batch_shares_its_bias_and_beta_scales_it(values):
    a, b = np.stack([A, -A]).astype(np.float32), np.stack([B, B]).astype(np.float32)
    scenario = {"gpu": "t4", "types": {"c": "f32"}, "epilogue": {"bias": True, "beta": -3}}
    np.testing.assert_array_equal(
        warpsim.run(scenario, a, b, BIAS, values=values, timing=None).output, a @ b - 3 * BIAS
    )


@pytest.mark.parametrize("values", ["matrix", "lanes"])
def test_relu_keeps_nan_and_clears_minus_zero(values):
    a = np.array([[np.nan], [np.inf], [0.0], [-2.0]], np.float32)
    scenario = {"gpu": "a100", "epilogue": {"alpha": -1, "activation": "relu"}}
    d = warpsim.run(scenario, a, np.ones((1, 1), np.float32), values=values, timing=None).output
    assert d.view(np.uint32).ravel().tolist() == [0x7FFFFFFF, 0, 0, 0x40000000]


def test_a_bias_is_read_once_and_c_in_full():
    scenario = {"gpu": "a100", "problem": {"m": 512, "n": 512, "k": 32}}
    with_bias, with_c = (
        warpsim.run(scenario | {"epilogue": epilogue}, values=None).metrics["dram__bytes_read.sum"]
        for epilogue in ({"bias": True}, {"beta": 1})
    )
    assert with_c - with_bias == (512 * 512 - 512) * 2


@pytest.mark.parametrize(
    ("epilogue", "c", "message"),
    [
        ({}, BIAS, "for a bias, set epilogue.bias"),
        ({"bias": True}, np.zeros((M, N)), r"as a bias it needs \(88,\)"),
        ({"bias": True, "beta": 0}, BIAS, "leave beta out"),
    ],
)
def test_a_bias_that_would_go_unused_is_refused(epilogue, c, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.run({"gpu": "a100", "types": {"a": "f16", "c": "f32"}, "epilogue": epilogue}, A, B, c, timing=None)
