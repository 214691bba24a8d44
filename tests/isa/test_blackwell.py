"""Blackwell's instructions: their names, and their sums against hand calculations and the mmasim package."""

import ml_dtypes
import numpy as np
import pytest

import warpsim

NVFP4 = "tcgen05.mma.m128n8k64.f32.e2m1.e2m1.ue4m3"
MXFP4 = "mma.kind::mxf4.m16n8k64.f32.e2m1.e2m1.f32.ue8m0"
MXFP8 = "mma.kind::mxf8f6f4.m16n8k32.f32.e4m3.e4m3.f32.ue8m0"


def dot(instruction, a, b, c=0, scale_a=None, scale_b=None):
    """D[0, 0]. Operands are {k: value}, and every row and column has the same scales."""
    atom = warpsim.atom(instruction)
    m, n, k = atom.shape
    left, right = np.zeros((m, k)), np.zeros((k, n))
    left[0, list(a)], right[list(b), 0] = list(a.values()), list(b.values())
    if atom.scaling:
        scale_a, scale_b = (
            np.broadcast_to(x, (rows, atom.scaling.per_row)) for x, rows in ((scale_a, m), (scale_b, n))
        )
    return float(warpsim.mma(atom, left, right, c, scale_a=scale_a, scale_b=getattr(scale_b, "T", None))[0, 0])


@pytest.mark.parametrize(
    "instruction", ["tcgen05.mma.m64n8k32.f32.e4m3.e4m3", "mma.kind::f8f6f4.m16n8k32.f32.e4m3.e4m3.f32"]
)
def test_fp8_is_one_sum_of_32_with_25_bits(instruction):
    """256 - 256 leaves the places down to 2^-17."""
    assert dot(instruction, {0: 16, 1: 16, 30: 2**-8, 31: 2**-9}, {0: 16, 1: -16, 30: 2**-9, 31: 2**-9}) == 2**-17


def test_a_subnormal_fp4_has_the_exponent_0():
    name = "tcgen05.mma.m64n8k32.f32.e2m1.e2m1"
    assert [dot(name, {0: 0.5, 1: 0.5}, {0: 0.5, 1: -0.5}, c) for c in (2**-25, 2**-26)] == [2**-25, 0]


def test_mxfp8s_scales_join_the_exponents_before_alignment():
    cancelling = {0: 1, 1: 1}, {0: 1, 1: -1}
    assert [dot(MXFP8, *cancelling, c, 2**20, 2**5) for c in (1, 0.5)] == [1, 0]
    assert dot(MXFP8, {0: 3}, {0: 2}, 0, 2.0**-127, 2.0**100) == 6 * 2.0**-27
    assert np.isnan(dot(MXFP8, {}, {}, 1, np.nan, 1))


def test_a_group_of_fp4_is_aligned_by_its_scales_alone():
    """36 - 36 has the exponent 0 and keeps 35 bits. A group of zeros has no say."""
    cancelling = {0: 6, 1: 6}, {0: 6, 1: -6}
    assert [dot(MXFP4, *cancelling, c, 1, 1) for c in (2**-35, 2**-36)] == [2**-35, 0]
    assert dot(MXFP4, {0: 6}, {1: 6}, 2**-60, 1, 1) == 2**-60


def test_each_scale_covers_its_own_k():
    ones = dict.fromkeys([15, 16, 47, 63], 1)
    assert dot(NVFP4, ones, ones, 0, [1, 1.5, 20, 0], [0.25, 1, 2, 448]) == 0.25 + 1.5 + 40
    assert dot(MXFP4, ones, ones, 0, [1, 8], [0.25, 1]) == 2 * 0.25 + 2 * 8


@pytest.mark.parametrize(
    ("sparse", "dense"),
    [
        ("tcgen05.mma.sp.m128n8k128.f32.e2m1.e2m1.ue4m3", NVFP4),
        ("tcgen05.mma.sp.m64n8k64.f16.e2m1.e5m2", "tcgen05.mma.m64n8k32.f16.e2m1.e5m2"),
        ("mma.sp::ordered_metadata.kind::mxf8f6f4.m16n8k64.f32.e4m3.e4m3.f32.ue8m0", MXFP8),
        ("mma.sp::ordered_metadata.kind::mxf4.m16n8k128.f32.e2m1.e2m1.f32.ue8m0", MXFP4),
    ],
)
def test_a_sparse_form_is_the_dense_one_on_the_selected_rows_of_b(sparse, dense):
    atom, random = warpsim.atom(sparse), np.random.default_rng(0)
    (m, n, k), chunk = atom.shape, 8 if atom.kind.startswith("mxf4") else 4
    a, b = random.standard_normal((m, k // 2)).astype(atom.a.dtype), random.standard_normal((k, n)).astype(atom.b.dtype)
    shapes = {"scale_a": (m, atom.scaling.per_row), "scale_b": (atom.scaling.per_row, n)} if atom.scaling else {}
    scales = {name: np.exp2(random.integers(-6, 6, shape)) for name, shape in shapes.items()}
    second_and_last = b.reshape(-1, 4, chunk // 4, n)[:, [1, 3]].reshape(-1, n)
    d = warpsim.mma(atom, a, b, 1, metadata=np.full((m, k // chunk), 0b1101), **scales)
    np.testing.assert_array_equal(d, warpsim.mma(dense, a, second_and_last, 1, **scales))


def test_every_dense_form_is_mmasims():
    pytest.importorskip("mmasim.nv_ptx")
    from benchmarks.blackwell.arithmetic import differences, forms

    random = np.random.default_rng(0)
    assert [atom for gpu, atom in forms() if differences(gpu, atom, 2000, random)[0]] == []


def test_pytorchs_packed_fp4_and_scales():
    torch, random = pytest.importorskip("torch"), np.random.default_rng(0)
    a, b = (random.integers(16, size=(rows, 64), dtype=np.uint8) for rows in (16, 8))
    packed_a, packed_b = (torch.from_numpy(x[:, ::2] | (x[:, 1::2] << 4)).view(torch.float4_e2m1fn_x2) for x in (a, b))
    scale = torch.full((16, 2), 129, dtype=torch.uint8).view(torch.float8_e8m0fnu)
    left, right = (x.view(ml_dtypes.float4_e2m1fn).astype(float) for x in (a, b))
    np.testing.assert_array_equal(
        warpsim.mma(MXFP4, packed_a, packed_b.T, scale_a=scale, scale_b=1), 4 * left @ right.T
    )


@pytest.mark.parametrize(
    "name",
    [
        "tcgen05.mma.cta_group::2.kind::mxf4nvf4.block_scale.scale_vec::4X.m256n32k64.f32.e2m1.e2m1.ue8m0",
        "tcgen05.mma.m256n32k64.block16.f32.e2m1.e2m1.ue8m0",
    ],
)
def test_what_the_rest_decides_can_be_left_out_of_a_name(name):
    atom = warpsim.atom(name)
    assert atom.ptx == "tcgen05.mma.cta_group::2.kind::mxf4nvf4.block_scale.block16.m256n32k64.f32.e2m1.e2m1.ue8m0"
    assert warpsim.atom(atom.ptx) == atom


def test_scales_lie_where_cutes_traits_have_them():
    atom, lanes = warpsim.atom(MXFP4), np.arange(32)
    assert atom.coordinates("scale_a")[:, 1].tolist() == [[lane // 4 + 8 * (lane % 2), 1] for lane in lanes]
    assert atom.coordinates("scale_b")[:, 0].tolist() == [[lane // 4, 0] for lane in lanes]
    assert "Scales of B" in str(warpsim.show(atom))
    assert "T127 V0-7" in str(warpsim.show(warpsim.atom(NVFP4)))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (NVFP4, {"gpu": "rtx5090"}, "these GPUs have it: b200$"),
        (NVFP4, {"gpu": {"base": "b200", "compute_capability": 120}}, "on sm_120"),
        (NVFP4, {"gpu": {"base": "h100", "compute_capability": 100}}, "h100 has no"),
        (MXFP4, {"gpu": "b200"}, "these GPUs have it: rtx5090$"),
        (MXFP4, {"scale_a": None}, r"needs scale_a: .* \(16, 2\)"),
        (MXFP4, {"scale_b": np.ones((8, 2))}, r"scale_b has shape \(8, 2\).*\(2, 8\)"),
        (MXFP4, {"scale_a": np.full((16, 2), 127, np.uint8)}, "view it as float8_e8m0fnu"),
        (MXFP4, {"scale_a": 0}, "no sign and no zero"),
        (MXFP4, {"a": np.full((16, 64), np.nan)}, "no NaN"),
        ("tcgen05.mma.m64n8k16.f32.f16.f16", {}, "scales are for block-scaled"),
    ],
)
def test_mistakes_are_explained(name, options, message):
    m, n, k = warpsim.atom(name).shape
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.mma(name, **{"a": np.ones((m, k)), "b": np.ones((k, n)), "scale_a": 1, "scale_b": 1} | options)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tcgen05.mma.m64n8k32.f32.e4m3.e4m3.ue8m0", "an m of 128,"),
        ("tcgen05.mma.m256n24k16.f32.f16.f16", "steps of 16"),
        ("tcgen05.mma.m128n8k32.f32.f16.f16", "a k of 16"),
        ("tcgen05.mma.m128n8k16.f32.f16.bf16", "no kind"),
        ("tcgen05.mma.ws.m128n64k16.f32.f16.f16", "with .ws; the nearest"),
        ("mma.m16n8k32.f32.e2m1.e2m1.f32", "the nearest is .*kind::f8f6f4"),
    ],
)
def test_a_form_that_does_not_exist_gets_a_cure(name, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.atom(name)
