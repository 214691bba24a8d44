import math

import numpy as np
import pytest

import warpsim
from tests.gemms import built, computed
from warpsim.analysis import numerics
from warpsim.isa.formats import BF16, F16, F32, S32

F32_OUTPUT = {"types": {"c": "f32"}}


@pytest.mark.parametrize(
    ("value", "element", "spacing"),
    [
        (1.0, F32, 2**-23),
        (-1.99, F16, 2**-10),
        (2.0, F16, 2**-9),
        (0.0, F16, 2**-24),
        (3.0, BF16, 2**-6),
        (9.0, S32, 1),
    ],
)
def test_an_ulp_is_the_spacing_at_a_value(value, element, spacing):
    assert numerics.ulp(value, element) == spacing


def test_errors_match_a_direct_calculation(monkeypatch):
    monkeypatch.setattr("warpsim.analysis.reference.CHUNK_ELEMENTS", 64 * 100)  # several pieces
    a, b = (np.random.default_rng(1).standard_normal(shape).astype(np.float16) for shape in ((300, 64), (64, 264)))
    result = warpsim.run({"gpu": "a100", **F32_OUTPUT}, a, b, timing=None)
    exact = a.astype(float) @ b.astype(float)
    error = result.output - exact
    ulps, found = abs(error) / 2.0 ** (np.floor(np.log2(abs(exact))) - 23), result.numerics()
    assert found.max_ulps == ulps.max() == ulps[found.worst]
    assert found.correctly_rounded == (ulps <= 0.5).mean()
    assert found.relative == pytest.approx(np.linalg.norm(error) / np.linalg.norm(exact))
    assert found.map[140, 101] == pytest.approx(
        np.linalg.norm(error[280:282, 202:204]) / np.linalg.norm(exact[280:282, 202:204])
    )
    assert found.toward_zero > 0.7  # the tensor core truncates


def test_a_large_product_is_checked_on_some_rows_and_says_so(monkeypatch):
    monkeypatch.setattr(numerics, "REFERENCE_MACS", 64**3 // 4)
    found = computed("a100", 64, 64, 64, **F32_OUTPUT).numerics()
    assert (found.count, found.worst[0] % 4) == (16 * 64, 0)
    assert "one row in 4" in str(found)


def test_infinities_are_counted_apart():
    a, b = np.ones((8, 16), np.float16), np.ones((16, 8), np.float16)
    a[3, 0] = np.inf
    result = warpsim.run({"gpu": "a100"}, a, b, timing=None)
    assert (result.numerics().not_finite, result.numerics().max_ulps) == (8, 0)
    assert "is inf in f16" in str(result.sum_steps(3, 0))


@pytest.mark.parametrize(("gpu", "dropped"), [("a100", [7 * 2**-25, 8 * 2**-25, 0]), ("h100", [3 * 2**-25, 0])])
def test_the_steps_show_what_alignment_drops(gpu, dropped):
    """1 and fifteen of 2^-25. An A100 keeps 24 fraction bits of each. An H100 keeps 25, and cuts their sum to 23."""
    a, b = np.full((8, 16), 2**-12, np.float16), np.full((16, 8), 2**-13, np.float16)
    a[:, 0] = b[0] = 1
    sums = warpsim.run({"gpu": gpu, "kernel": {"op": "mma"}, **F32_OUTPUT}, a, b, timing=None).sum_steps(0, 0)
    assert [step.dropped for step in sums.steps if step.dropped or step.kind == "epilogue"] == dropped
    assert sums.exact == 1 + 15 * 2**-25


@pytest.mark.parametrize(
    ("gpu", "keys"),
    [
        ("v100", {"types": {"accumulator": "f16"}}),
        ("a100", {"split_k": 3, "epilogue": {"alpha": 0.5, "beta": 2}}),
        ("a100", {"split_k": 3, "split_k_mode": "parallel", "epilogue": {"alpha": 0.5, "beta": 2}}),
        ("a100", {"split_k_mode": "stream_k", "types": {"c": "f32"}}),
        ("a100", {"layouts": {"c": "col"}, "batch": 2}),
        ("a100", {"types": {"a": "f64"}}),
        ("a100", {"types": {"a": "s8"}}),
        ("t4", {"op": "simt", "types": {"a": "f32"}}),
        ("h100", {"op": "wgmma", "types": {"a": "e4m3", "c": "f32"}, "promote_every": 4}),
    ],
)
def test_all_that_the_steps_drop_is_the_error(gpu, keys):
    result = computed(gpu, 16, 32, 400, **keys)
    index = (1, 5, 17)[-result.output.ndim :]
    sums, alpha = result.sum_steps(*index), result.scenario.epilogue.alpha
    dropped = math.fsum(step.dropped * (1 if step.kind == "epilogue" else alpha) for step in sums.steps)
    assert sums.value == result.output[index]
    assert sums.value + dropped == pytest.approx(sums.exact, rel=1e-14)


@pytest.mark.parametrize(
    ("index", "message"), [((64, 0), "no row 64"), ((1,), "row, column"), ((1.5, 2), "whole numbers")]
)
def test_a_wrong_index_is_refused(index, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        computed("a100", 64, 64, 64).sum_steps(*index)


def test_numerics_need_values():
    with pytest.raises(warpsim.WarpsimError, match="run it with values"):
        built("a100", 64, 64, 64).numerics()
