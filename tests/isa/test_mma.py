"""warpsim.mma, against an H100, hand calculations and exact rational arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import warpsim
from tests import recorded_instructions as recorded

WMMA = "wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32"
M16N8K16 = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
FP8 = "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32"


def dot(instruction, a, b, c, gpu):
    """D[0, 0], where these are the start of A's first row and of B's first column."""
    atom = warpsim.atom(instruction)
    m, n, k = atom.shape
    left, right = np.zeros((m, k), atom.a.dtype), np.zeros((k, n), atom.b.dtype)
    left[0, : len(a)], right[: len(b), 0] = a, b
    return float(warpsim.mma(instruction, left, right, c, gpu=gpu)[0, 0])


@pytest.mark.parametrize("instruction", recorded.INSTRUCTIONS)
def test_bits_are_the_h100s(instruction):
    atom = warpsim.atom(instruction)
    d = warpsim.mma(instruction, *(recorded.values(instruction, x, atom.format(x)) for x in "abc"))
    assert d.dtype == atom.d.dtype
    np.testing.assert_array_equal(atom.d.to_bits(d), recorded.bits(instruction, "d"))


@pytest.mark.parametrize(
    ("gpu", "kept"), [("v100", 0), ("t4", 2), ("a100", 2), ("rtx4090", 2), ("h100", 3), ("h200", 3)]
)
def test_each_generation_keeps_its_own_number_of_bits(gpu, kept):
    """1 - 1 + 2^-24 + 2^-25."""
    assert dot(WMMA, [1, 1, 2**-12, 2**-12], [1, -1, 2**-12, 2**-13], 0, gpu) == kept * 2.0**-25


@pytest.mark.parametrize(("gpu", "products"), [("v100", 4), ("t4", 8), ("a100", 8), ("h100", 16)])
def test_a_tiny_product_survives_only_in_a_later_sum(gpu, products):
    def survives(k):
        factors = [1, 1, *[0] * (k - 2), 2**-14]
        return dot(WMMA, factors, [-1, *factors[1:]], 0, gpu) == 2.0**-28

    assert [k for k in range(2, 16) if survives(k)] == list(range(products, 16))


def test_fp8_has_13_bits_on_ada_and_runs_as_f16_on_hopper():
    assert dot(FP8, [1], [1], 2**-14, "rtx4090") == 1
    assert dot(FP8, [1], [1], 2**-13, "rtx4090") == 1 + 2**-13
    assert dot(FP8, [1], [1], 2**-23, "h100") == 1 + 2**-23


def test_m8n8k4_runs_on_the_f32_pipe_from_ampere_on():
    """Three quarters of a last place: a tensor core cuts it, and FADD rounds it up."""
    arguments = "mma.m8n8k4.f32.f16.f16.f32", [3 * 2**-13], [2**-12], 1
    assert (dot(*arguments, "v100"), dot(*arguments, "t4"), dot(*arguments, "a100")) == (1, 1, 1 + 2**-23)


def test_wmma_converts_where_c_and_d_differ():
    assert dot("wmma.mma.m16n16k16.f32.f16", [2**-10], [2**-10], 1, "h100") == 1 + 2**-20
    assert dot("wmma.mma.m16n16k16.f16.f32", [2**-11], [1], 1 + 2**-20, "h100") == 1 + 2**-10


def exponent(value, lowest):
    return max(math.frexp(value)[1] - 1, lowest)


def fused_sum(a, b, c, fraction_bits):
    exponents = [exponent(x, -14) + exponent(y, -14) for x, y in zip(a, b, strict=True) if x * y]
    unit = Fraction(2) ** (max([*exponents, exponent(c, -126) if c else -133]) - fraction_bits)
    total = unit * sum(math.trunc(Fraction(term) / unit) for term in [c, *np.multiply(a, b)])
    last_place = Fraction(2) ** (exponent(total, -126) - min(23, fraction_bits))
    return float(math.trunc(total / last_place) * last_place)


HALVES = st.lists(st.floats(-65504, 65504, width=16), min_size=16, max_size=16)


@given(HALVES, HALVES, st.floats(-1024, 1024, width=32), st.sampled_from([1, 2, 4, 8, 16]), st.integers(8, 40))
def test_overridden_arithmetic_follows_the_rules(a, b, c, products, fraction_bits):
    gpu = {"base": "h100", "tensor": {"mma": {"f16": {"sum": {"products": products, "fraction_bits": fraction_bits}}}}}
    expected = c
    for k in range(0, 16, products):
        expected = fused_sum(a[k : k + products], b[k : k + products], expected, fraction_bits)
    assert dot(M16N8K16, a, b, c, gpu) == expected


def test_rounding_can_be_overridden():
    gpu = {"base": "h100", "tensor": {"mma": {"f16": {"sum": {"rounding_f32": "nearest_even"}}}}}
    assert [dot(M16N8K16, [3 * 2**-13], [2**-12], 1, model) for model in ("h100", gpu)] == [1, 1 + 2**-23]


def test_leading_axes_broadcast():
    a, b = np.arange(24, dtype=np.int8).reshape(2, 3, 1, 4), np.arange(12, dtype=np.int8).reshape(3, 4, 1)
    np.testing.assert_array_equal(warpsim.mma("dp4a.s32.s32", a, b, 7), a.astype(int) @ b + 7)
    assert warpsim.mma("dp4a.s32.s32", a[:0], b).shape == (0, 3, 1, 1)


@pytest.mark.parametrize(
    ("instruction", "a", "b", "gpu", "message"),
    [
        (M16N8K16, (16, 16), (16, 8), "t4", "t4 has no .* these GPUs have it: a10, a100, a6000"),
        (FP8, (16, 32), (32, 8), "a100", "have it: b200, h100, h200, l4, rtx4090, rtx5090$"),
        ("wgmma.m64n8k16.f32.f16.f16", (64, 16), (16, 8), "rtx4090", "have it: h100, h200$"),
        (M16N8K16, (16, 16), (8, 16), "h100", r"b has shape \(8, 16\).*\(16, 8\)"),
        (M16N8K16, (2, 16, 16), (3, 16, 8), "h100", "leading axes"),
        ("mma.m8n8k32.s32.s4.s4.s32", (8, 32), (32, 8), "h100", "from -8 to 7"),
    ],
)
def test_mistakes_are_explained(instruction, a, b, gpu, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.mma(instruction, np.full(a, 8), np.full(b, 8), gpu=gpu)
