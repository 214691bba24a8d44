"""Expected values are worked out by hand from the PTX manual, or with NumPy and exact fractions."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import warpsim
from tests.ptx.kernels import evaluate

ALL = (1 << 64) - 1
ONE, NAN = 0x3F800000, 0x7FFFFFFF
BY_HAND = [
    ("add.s32 d, a, b", 0xFFFFFFFF, 2, 0, 1),
    ("add.sat.s32 d, a, b", 0x7FFFFFFF, 2, 0, 0x7FFFFFFF),
    ("mul.wide.s16 d, a, b", 0xFFFF, 3, 0, 0xFFFFFFFD),
    ("mul.hi.s32 d, a, b", 0xFFFFFFFF, 3, 0, 0xFFFFFFFF),
    ("mul.hi.u64 d, a, b", ALL, ALL, 0, ALL - 1),
    ("mul.hi.s64 d, a, b", ALL, 5, 0, ALL),
    ("mad.hi.u32 d, a, b, c", 1 << 31, 6, 4, 7),
    ("add.cc.u32 d, a, b; addc.u32 d, c, 0", 0xFFFFFFFF, 1, 7, 8),
    ("sub.cc.u32 d, a, b; subc.u32 d, c, 0", 1, 2, 7, 6),
    ("sub.cc.u32 d, a, b; subc.u32 d, c, 0", 2, 2, 7, 7),
    ("sub.cc.u32 d, a, b; addc.u32 d, c, 0", 2, 1, 7, 8),
    ("sub.cc.u32 d, a, b; subc.cc.u32 d, a, a; addc.u32 d, c, 0", 1, 2, 7, 7),
    ("div.s32 d, a, b", -7 % (1 << 32), 2, 0, -3 % (1 << 32)),
    ("rem.s32 d, a, b", -7 % (1 << 32), 2, 0, -1 % (1 << 32)),
    ("div.u64 d, a, b", ALL, 2, 0, ALL // 2),
    ("div.s64 d, a, b", 1 << 63, ALL, 0, 1 << 63),
    ("div.u32 d, a, b", 5, 0, 0, 0xFFFFFFFF),
    ("min.s16 d, a, b", 0x8000, 1, 0, 0x8000),
    ("max.u64 d, a, b", ALL, 1, 0, ALL),
    ("abs.s32 d, a", 0xFFFFFFFB, 0, 0, 5),
    ("sad.u32 d, a, b, c", 3, 10, 1, 8),
    ("shr.s32 d, a, b", 0x80000000, 40, 0, 0xFFFFFFFF),
    ("shr.u64 d, a, b", ALL, 60, 0, 15),
    ("shr.u64 d, a, b", ALL, 64, 0, 0),
    ("shr.u64 d, a, b", ALL, 0, 0, ALL),
    ("add.ftz.f32 d, a, b", 0x00400000, 0x00800000, 0, 0x00800000),
    ("shl.b32 d, a, b", 1, 32, 0, 0),
    ("shf.l.wrap.b32 d, a, b, c", 0xF0000000, 1, 36, 0x1F),
    ("shf.r.clamp.b32 d, a, b, c", 1, 7, 99, 7),
    ("bfe.s32 d, a, b, c", 0x00000F00, 8, 4, 0xFFFFFFFF),
    ("bfe.u32 d, a, b, c", 0xF0000000, 30, 8, 3),
    ("bfi.b32 d, a, b, 4, 8", 0xABC, 0xFFFFFFFF, 0, 0xFFFFFBCF),
    ("bmsk.clamp.b32 d, a, b", 4, 99, 0, 0xFFFFFFF0),
    ("bmsk.clamp.b32 d, a, b", 33, 2, 0, 0),
    ("bmsk.wrap.b32 d, a, b", 33, 34, 0, 0b110),
    ("szext.wrap.s32 d, a, b", 0x1A, 36, 0, 0xFFFFFFFA),
    ("szext.wrap.s32 d, a, b", 0xFF, 0, 0, 0),
    ("szext.clamp.u32 d, a, b", 0xF000001A, 36, 0, 0xF000001A),
    ("prmt.b32 d, a, b, c", 0x80030201, 0x08070605, 0xB740, 0xFF080501),
    ("lop3.b32 d, a, b, c, 0xE8", 0b1100, 0b1010, 0b0110, 0b1110),
    ("popc.b64 d, a", ALL, 0, 0, 64),
    ("clz.b32 d, a", 0, 0, 0, 32),
    ("bfind.s32 d, a", 0xFFFFFFF0, 0, 0, 3),
    ("brev.b32 d, a", 3, 0, 0, 0xC0000000),
    ("setp.lt.s32 p, a, b; selp.u32 d, 1, 0, p", 0xFFFFFFFF, 0, 0, 1),
    ("setp.lt.u64 p, a, b; selp.u32 d, 1, 0, p", ALL, 0, 0, 0),
    ("setp.gtu.f32 p, a, b; selp.u32 d, 1, 0, p", NAN, 0, 0, 1),
    ("setp.eq.and.f32 %p0|%p1, a, b, !p; selp.u32 d, 1, 0, %p0", 1 << 31, 0, 0, 1),
    ("set.gt.f16x2.f16x2 d, a, b", 0x40003C00, 0x3C003C00, 0, 0x3C000000),
    ("min.f32 d, a, b", 0, 1 << 31, 0, 1 << 31),
    ("max.f32 d, a, b", NAN, ONE, 0, ONE),
    ("max.NaN.f32 d, a, b", 0xFFC00000, ONE, 0, NAN),
    ("add.rm.f32 d, a, b", ONE, ONE | (1 << 31), 0, 1 << 31),
    ("mul.ftz.f32 d, a, b", 0x00800000, 0x3F000000, 0, 0),
    ("mul.rz.f32 d, a, b", 0x7F000000, 0x7F000000, 0, 0x7F7FFFFF),
    ("add.sat.f32 d, a, b", ONE, ONE, 0, ONE),
    ("fma.rn.relu.f16x2 d, a, b, c", 0xBC003C00, 0x40004000, 0, 0x00004000),
    ("fma.rn.bf16 d, a, b, c", 0x3F88, 0x3F88, 0x0001, 0x3F91),  # a tie, but for the tiny c
    ("copysign.f32 d, a, b", 1 << 31, ONE, 0, ONE | (1 << 31)),
    ("ex2.approx.f32 d, a", 0x40400000, 0, 0, 0x41000000),
    ("cvt.rzi.s32.f32 %r9, a; cvt.u64.u32 d, %r9", 0xC0300000, 0, 0, 0xFFFFFFFE),
    ("cvt.rni.u8.f32 d, a", 0x44000000, 0, 0, 255),
    ("cvt.rzi.u64.f32 d, a", 0x7F800000, 0, 0, ALL),
    ("cvt.rmi.f32.f32 d, a", 0xBE800000, 0, 0, 0xBF800000),
    ("cvt.rn.f32.u64 d, a", (1 << 63) + (1 << 39) + 1, 0, 0, 0x5F000001),
    ("cvt.rna.tf32.f32 d, a", 0x3F801000, 0, 0, 0x3F802000),
    ("cvt.rn.f16x2.f32 d, a, b", ONE, 0x40000000, 0, 0x3C004000),
    ("cvt.rn.satfinite.e4m3x2.f32 d, a, b", 0x7F000000, ONE, 0, 0x7E38),
    ("cvt.rn.f16x2.e5m2x2 d, a", 0x3CC0, 0, 0, 0x3C00C000),
    ("cvt.sat.s8.s32 d, a", 0xFFFFFE00, 0, 0, ALL - 127),
    ("cvt.pack.sat.u8.s32.b32 d, a, b, c", 300, 0xFFFFFFFF, 0x1234, 0x1234FF00),
    ("mov.b64 {%r8, %r9}, a; mov.b64 d, {%r9, %r8}", 0x100000002, 0, 0, 0x200000001),
    ("dp4a.s32.u32 d, a, b, c", 0xFF01, 0xFF02, 1, -252 % (1 << 32)),
]


@pytest.mark.parametrize(("instruction", "a", "b", "c", "d"), BY_HAND, ids=[row[0] for row in BY_HAND])
def test_an_instruction_does_what_the_manual_says(instruction, a, b, c, d):
    assert hex(evaluate(instruction, a, b, c)[0]) == hex(d)


FLOATS = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f64": np.float64}


def random_floats(name, seed):
    """Any bits. In half of them the exponents are close, so that sums cancel and round."""
    size = np.dtype(FLOATS[name]).itemsize
    bits = np.random.default_rng(seed).integers(0, 1 << (8 * size), 2048, dtype=f"u{size}")
    values = bits.view(FLOATS[name])
    values[::2] = np.random.default_rng(seed).standard_normal(1024)
    return bits, values


def least(x, y):
    return np.where(np.isnan(y) | (x < y), x, y)


def assert_same(bits, expected):
    got = bits.astype(f"u{expected.itemsize}").view(expected.dtype)
    numbers = ~np.isnan(expected)
    assert np.isnan(got[~numbers]).all()
    assert got[numbers].tobytes() == expected[numbers].tobytes()


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize(
    ("op", "function"), [("add.rn", np.add), ("sub.rn", np.subtract), ("mul.rn", np.multiply), ("min", least)]
)
@np.errstate(all="ignore")
def test_float_arithmetic_is_ieees(name, op, function):
    (a, x), (b, y) = random_floats(name, 1), random_floats(name, 2)
    exact = function(x.astype(np.float64), y.astype(np.float64))
    assert_same(evaluate(f"{op}.{name} d, a, b", a, b), exact.astype(FLOATS[name]))


@pytest.mark.parametrize(
    ("target", "source"), [("f16", "f32"), ("bf16", "f32"), ("f32", "f16"), ("f32", "f64"), ("f16", "f64")]
)
@np.errstate(all="ignore")
def test_conversions_round_to_nearest_even(target, source):
    bits, values = random_floats(source, 3)
    values[1::4] = np.ldexp(values[::4].astype(np.float32), -18)
    assert_same(evaluate(f"cvt.rn.{target}.{source} d, a", bits), values.astype(FLOATS[target]))


@pytest.mark.parametrize("name", ["f32", "f64"])
@pytest.mark.parametrize("op", ["fma", "div"])
def test_directed_roundings_enclose_the_exact_result(name, op):
    a, b, c = np.random.default_rng(4).standard_normal((3, 64)).astype(FLOATS[name])
    operands, unsigned = "a, b, c" if op == "fma" else "a, b", f"u{a.itemsize}"
    down, up, toward_zero = (
        evaluate(f"{op}.{mode}.{name} d, {operands}", *(x.view(unsigned) for x in (a, b, c)))
        .astype(unsigned)
        .view(a.dtype)
        for mode in ("rm", "rp", "rz")
    )
    for low, high, x, y, z in zip(*(map(Fraction, part.tolist()) for part in (down, up, a, b, c)), strict=True):
        assert low < (x * y + z if op == "fma" else x / y) < high
    assert (np.nextafter(down, np.inf) == up).all()
    assert (toward_zero == np.where(up > 0, down, up)).all()


# (1 + 2**-12) squared is 1 + 2**-11 + 2**-24, whose last term only a fused product keeps.
SQUARE = "mul.f32 %r9, a, a; "
FUSED, UNFUSED = 0x3A000400, 0x3A000000


@pytest.mark.parametrize(
    ("code", "d"),
    [
        (SQUARE + "add.f32 d, %r9, b", FUSED),
        (SQUARE + "neg.f32 %r9, %r9; sub.f32 d, b, %r9", FUSED),
        ("mul.f32 a, a, a; add.f32 d, b, a", FUSED),
        (SQUARE + "add.rn.f32 d, %r9, b", UNFUSED),
        (SQUARE + "add.f32 d, %r9, b; st.global.f32 [%rd2], %r9", UNFUSED),
        (SQUARE + "mul.f32 %r8, b, c; add.f32 d, %r9, %r8", FUSED),
        (SQUARE + "mul.f32 %r8, b, c; add.f32 d, %r8, %r9", UNFUSED),
    ],
)
def test_a_product_is_fused_where_ptxas_13_fuses_it(code, d):
    assert hex(evaluate(code, 0x3F800800, 0xBF800000, ONE)[0]) == hex(d)


@pytest.mark.parametrize(("factor", "d"), [("ld.param.f32 k, [factor]", FUSED), ("ld.global.f32 k, [at]", UNFUSED)])
def test_only_a_product_by_a_parameter_is_fused_past_a_branch(factor, d):
    ptx = f""".version 8.0 .target sm_90 .address_size 64
    .visible .entry example(.param .u64 x, .param .f32 factor) {{
    .reg .pred p; .reg .f32 v, k, product, sum; .reg .b64 at;
    ld.param.u64 at, [x]; ld.global.f32 v, [at]; {factor}; mul.f32 product, v, k;
    setp.lt.f32 p, k, 0.0; @p ret;
    add.f32 sum, product, -1.0; st.global.f32 [at], sum; ret; }}"""
    x = np.array([1 + 2**-12], np.float32)
    warpsim.launch(ptx, 1, 1, [x, x[0]], timing=None, registers=16)
    assert hex(x.view(np.uint32)[0]) == hex(d)
