"""Biases beside C, activations, fp8 scales and sparsity in built kernels."""

import json
import math
import random

import ml_dtypes
import numpy as np
import pytest

import warpsim
from tests import recorded
from tests.marks import quick_then_slow
from warpsim.explore.cutlass.source import cutlass_type

M, N, K = 200, 264, 416
BLOCKS = math.ceil(K / 128)
RANDOM = np.random.default_rng(0)
A, B, C = (RANDOM.integers(-2, 3, shape).astype(np.float32) for shape in ((M, K), (K, N), (M, N)))
SPARSE_A = A.copy()
recorded.prune(SPARSE_A, "2:4")
SCALE_SHAPES = {
    "tensorwise": ((), ()),
    "rowwise": ((M, 1), (1, N)),
    "a row and a number": ((M,), (1,)),
    "1x128 by 128x128": ((M, BLOCKS), (BLOCKS, 3)),
    "1x128 by 1x128": ((M, BLOCKS), (BLOCKS, N)),
    "128x128 by 1x128": ((2, BLOCKS), (BLOCKS, N)),
    "128x128 by 128x128": ((2, BLOCKS), (BLOCKS, 3)),
}
FP8 = {"gpu": "h100", "types": {"a": "e4m3", "c": "f32"}}
BOTH_PATHS = pytest.mark.parametrize("values", ["matrix", "lanes"])


def named(case):
    scenario = case["scenario"]
    parts = [*scenario["types"].values(), *scenario.get("scales", {}).values(), scenario.get("sparsity")]
    return "-".join(map(str, filter(None, [*parts, scenario["epilogue"].get("activation"), case.get("seed")])))


def recorded_runs():
    """In the quick suite, each kernel is executed only on its case with a beta, NaNs and infinities."""
    for case in (case for case in recorded.cases("fused") if "seed" in case):
        is_quick = case["specials"] and case["scenario"]["epilogue"]["beta"]
        yield pytest.param(case, "matrix", id=f"{named(case)}-matrix")
        yield pytest.param(case, "lanes", id=f"{named(case)}-lanes", marks=[] if is_quick else [pytest.mark.slow])


@pytest.mark.parametrize(("case", "values"), list(recorded_runs()))
def test_bits_are_those_of_cutlasss_kernel(case, values):
    given = recorded.fused_operands(case["scenario"], case["seed"], case["specials"])
    assert recorded.digest(warpsim.run(case["scenario"], **given, values=values, timing=None).output) == case["sha256"]


@pytest.mark.parametrize("case", recorded.cases("scaled_mm"), ids=named)
def test_bits_are_those_of_scaled_mm(case):
    given = recorded.scaled_mm_operands(case["scenario"], case["seed"])
    assert recorded.digest(warpsim.run(case["scenario"], **given, timing=None).output) == case["sha256"]


def random_scenario(draw):
    sparse, a = draw.random() < 0.4, draw.choice(["e4m3", "e4m3", "e5m2", "f16", "bf16", "f32"])
    scales = draw.choice([None, "tensorwise", "rowwise", "blockwise", "1x128"]) if a.startswith("e") else None
    tile = [draw.choice([64, 128, 256]), draw.choice([24, 64, 128]), 32 * draw.choice([1, 2, 4])]
    return {
        "gpu": {"base": "h100", "sm": {"count": 16}},
        "problem": {"m": 8 * draw.randint(1, 40), "n": 8 * draw.randint(1, 40), "k": 32 * draw.randint(1, 12)}
        | {"batch": draw.choice([1, 2])},
        "types": {"a": a, "c": draw.choice(["f16", "bf16", "f32"])},
        "layouts": {name: draw.choice(["row", "col"]) for name in ("abc" if "16" in a else "c")},
        "kernel": {"op": "wgmma", "threadblock": tile, "cluster": draw.choice(["1x1", "2x1", "1x2"]), "stages": 2},
        "scales": scales,
        "sparsity": ("1:2" if a == "f32" else "2:4") if sparse else None,
        "epilogue": {
            "alpha": draw.choice([1, -0.3]),
            "beta": draw.choice([0, 0.7]),
            "bias": draw.choice([False, "per_col", "per_row"]),
            "activation": draw.choice(["none", "relu", "gelu", "gelu_tanh", "silu"]),
        },
    }


@pytest.mark.parametrize("seed", quick_then_slow(range(40), 8))
def test_random_kernels_agree_on_both_paths(seed):
    draw = random.Random(seed)
    while not warpsim.check(scenario := random_scenario(draw)):
        pass
    result = warpsim.run(scenario, values="lanes", timing=None)
    assert result.output_error.relative < 0.01
    assert result.output.tobytes() == warpsim.run(scenario, timing=None).output.tobytes()
    b = result._operands.b.copy()
    b.flat[[draw.randrange(b.size) for _ in range(4)]] = np.nan
    matrix, lanes = (warpsim.run(scenario, b=b, values=path, timing=None).output for path in ("matrix", "lanes"))
    assert matrix.tobytes() == lanes.tobytes()


@pytest.mark.parametrize(
    ("keys", "parts"),
    [
        ({"epilogue": {"bias": "per_col"}, "layouts": {"c": "col"}}, ["fusion::LinCombPerRowBiasEltAct"]),
        ({"scales": "tensorwise"}, ["ScaledLinCombPerColBiasEltAct"]),
        ({"scales": "rowwise"}, ["ScaleA = fusion::Sm90ColBroadcast", "ScaleB = fusion::Sm90RowBroadcast"]),
        ({"scales": "blockwise", "layouts": {"c": "col"}}, ["ScaleConfig<128, 1, 128>", "FP8Blockwise"]),
        ({"sparsity": "2:4"}, ["OpClassSparseTensorOp", "StructuredSparseCompressor"]),
    ],
    ids=str,
)
def test_the_printed_type_has_each_part(keys, parts):
    printed = cutlass_type(warpsim.run(FP8 | keys | {"problem": "256x256x256"}, values=None, timing=None).scenario)
    assert [part for part in parts if part not in printed] == []


def in_full(scales, rows, columns):
    scales = np.reshape(scales, (-1, 1)) if np.ndim(scales) < 2 else scales
    for axis, extent in enumerate((rows, columns)):
        if 1 < scales.shape[axis] < extent:
            scales = scales.repeat(128, axis).take(range(extent), axis)
    return scales


@BOTH_PATHS
@pytest.mark.parametrize("layout", ["row", "col"])
@pytest.mark.parametrize("shapes", SCALE_SHAPES.values(), ids=SCALE_SHAPES)
def test_scales_that_are_powers_of_two_give_the_exact_product(shapes, layout, values):
    scale_a, scale_b = (2.0 ** RANDOM.integers(-1, 2, shape) for shape in shapes)
    scenario = FP8 | {"layouts": {"c": layout}, "epilogue": {"alpha": 2, "beta": -1}}
    result = warpsim.run(scenario, A, B, C, scale_a=scale_a, scale_b=scale_b, bias=C[0], values=values, timing=None)
    expected = 2 * (A * in_full(scale_a, M, K)) @ (B * in_full(scale_b, K, N)) + C[0] - C
    np.testing.assert_array_equal(result.output, expected)
    assert result.output_error.max_absolute == 0
    assert result.sum_steps(M - 1, N - 2).exact == expected[-1, -2]


@BOTH_PATHS
@pytest.mark.parametrize("layout", ["row", "col"])
@pytest.mark.parametrize(
    "bias", [C[0].astype(np.float16), C[:, :1].astype(ml_dtypes.bfloat16)], ids=["columns", "rows"]
)
def test_a_bias_beside_c(bias, layout, values):
    scenario = {"gpu": "h100", "types": {"a": "f16", "c": "f32"}, "layouts": {"c": layout}, "epilogue": {"beta": 3}}
    output = warpsim.run(scenario, A, B, C, bias=bias, values=values, timing=None).output
    np.testing.assert_array_equal(output, A @ B + bias.astype(np.float32) + 3 * C)


@BOTH_PATHS
@pytest.mark.parametrize("gpu", ["h100", "a100"])
@pytest.mark.parametrize(
    ("activation", "function", "tolerance"),
    [
        ("gelu", lambda x: x / 2 * (1 + math.erf(x / 2**0.5)), 1e-6),
        ("gelu_tanh", lambda x: x / 2 * (1 + math.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))), 2e-3),
        ("silu", lambda x: x / (1 + math.exp(-x)), 1e-6),
    ],
)
def test_an_activation_is_near_its_definition(activation, function, tolerance, gpu, values):
    scenario = {"gpu": gpu, "types": {"a": "f16", "c": "f32"}, "epilogue": {"alpha": 2**-5, "activation": activation}}
    result = warpsim.run(scenario, A, B, values=values, timing=None)
    np.testing.assert_allclose(result.output, np.vectorize(function)((A @ B).astype(float) / 32), atol=tolerance)
    assert result.output_error.max_absolute < tolerance


@BOTH_PATHS
@pytest.mark.parametrize(
    ("a", "layouts", "kernel"),
    [
        ("f16", "tn", {}),
        ("bf16", "nt", {"threadblock": "256x64x128", "cluster": "1x2"}),
        ("f16", "tt", {"threadblock": "128x64x32", "schedule": "pingpong"}),
        ("e4m3", "tn", {}),
        ("s8", "tn", {"threadblock": "64x48x64"}),
    ],
)
def test_a_sparse_product(a, layouts, kernel, values):
    types = {"a": a, "c": "s32" if a == "s8" else "f32"}
    scenario = {"gpu": "h100", "types": types, "layouts": layouts, "kernel": kernel, "sparsity": "2:4"}
    np.testing.assert_array_equal(warpsim.run(scenario, SPARSE_A, B, values=values, timing=None).output, SPARSE_A @ B)


@pytest.mark.parametrize(
    "keys",
    [
        {"types": "e4m3", "scales": "blockwise", "epilogue": {"bias": "per_row", "activation": "gelu"}},
        {"types": {"a": "e5m2", "c": "bf16"}, "scales": "rowwise", "sparsity": "2:4", "epilogue": {"bias": True}},
        {"types": {"a": "f16", "accumulator": "f16"}, "epilogue": {"bias": "per_col", "activation": "silu", "beta": 1}},
        {"types": "tf32", "sparsity": "1:2", "kernel": {"cluster": "2x2"}},
        {"epilogue": {"activation": "gelu", "bias": True}, "kernel": {"split_k": 3}, "problem": "72x88x320"},
        {
            "epilogue": {"activation": "silu"},
            "kernel": {"split_k": 2, "split_k_mode": "parallel"},
            "problem": "72x88x320",
        },
    ],
    ids=str,
)
@pytest.mark.parametrize("timing", quick_then_slow([None, "fast"], 1))
def test_drawn_operands_agree_on_both_paths_and_in_a_stored_result(keys, timing, tmp_path):
    scenario = {
        "gpu": {"base": "h100", "sm": {"count": 16}},
        "problem": {"m": 132, "n": 264, "k": 288, "batch": 2},
    } | keys
    result = warpsim.run(scenario, timing=timing)
    assert result.output.tobytes() == warpsim.run(scenario, values="lanes", timing="fast").output.tobytes()
    assert result.output_error.relative < 0.01
    result.save(tmp_path / "run")
    stored, corner = warpsim.load(tmp_path / "run"), tuple(side - 1 for side in result.output.shape)
    assert stored.scenario == result.scenario
    assert stored.sum_steps(*corner).value == result.output[corner]
    assert "Problem" in str(stored)


def test_operands_come_from_files_beside_the_scenario(tmp_path):
    arrays = {"a": A, "b": B, "bias": C[0], "scale_a": np.full((M, 1), 2.0), "scale_b": np.full((1, N), 0.25)}
    np.savez(tmp_path / "layer.npz", **arrays)
    data = json.dumps(dict.fromkeys(arrays, "layer.npz"))
    (tmp_path / "layer.yaml").write_text(f"gpu: h100\ntypes: {{a: e4m3, c: f32}}\ndata: {data}\n")
    result = warpsim.run(tmp_path / "layer.yaml", timing=None)
    np.testing.assert_array_equal(result.output, A @ B / 2 + C[0])
    np.testing.assert_array_equal(warpsim.run(result.scenario.to_dict(), timing=None).output, result.output)


@pytest.mark.parametrize(
    ("keys", "given", "message"),
    [
        ({}, {"scale_a": 2}, "scale_a and scale_b go together"),
        (
            {},
            {"scale_a": np.ones((M, 3)), "scale_b": 1},
            r"has shape \(200, 3\).* 1x128 by 128x128 needs \(200, 4\) and",
        ),
        ({"scales": "rowwise"}, {"scale_b": np.ones((N, 1))}, r"rowwise by rowwise needs \(200, 1\) and \(1, 264\)"),
        ({"scales": {"a": "rowwise", "b": "128x128"}}, {}, "don't go together"),
        ({"scales": "rowwise", "types": "f16"}, {}, "for e4m3 and e5m2 operands, not f16"),
        ({"scales": "rowwise", "gpu": "rtx4090"}, {}, "only in wgmma kernels, and rtx4090 has none"),
        ({"scales": "blockwise", "kernel": {"promote_every": "never"}}, {}, "promote_every: .*must be 4"),
        ({"scales": "blockwise", "kernel": {"threadblock": "128x64x128"}}, {}, "a tile holds whole blocks"),
        ({"epilogue": {"bias_fma": True}}, {}, "bias_fma: it applies only"),
        ({"types": {"a": "f16", "bias": "f32"}}, {}, "types.bias: it applies only"),
        ({}, {"bias": np.ones(7)}, r"per_col needs \(1, 264\), and per_row needs \(200, 1\)"),
        ({"epilogue": {"bias": True}}, {"bias": C[0]}, "pass it as c"),
        ({"types": "f16", "kernel": {"op": "mma"}}, {"bias": C[0]}, "and op is mma: set it to true"),
        ({"types": "s8", "epilogue": {"activation": "gelu"}}, {}, "computed in f32, and this epilogue works in s32"),
        ({"sparsity": "2:4"}, {}, r"a is not sparse in the pattern 2:4: a\[0, \d+:\d+\] has [34] values"),
        ({"sparsity": "2:4", "types": "tf32"}, {}, "in the pattern 1:2, not 2:4"),
        ({"sparsity": "2:4", "layouts": {"c": "col"}}, {}, "would make that B"),
        ({"sparsity": "2:8"}, {}, "is not known here"),
    ],
)
def test_mistakes_are_explained(keys, given, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.run(FP8 | keys, A, B, **given, timing=None)
