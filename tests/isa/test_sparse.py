"""warpsim.mma and warpsim.atom for the sparse instructions, against a GPU, CuTe's traits and hand calculations."""

import json

import numpy as np
import pytest

import warpsim
from tests import recorded_sparse as recorded
from tests.recorded import DATA
from warpsim.isa.formats import F16, S4, TF32
from warpsim.isa.sparsity import Sparsity
from warpsim.layout.cute import Layout

DIGESTS = json.loads((DATA / "sparse_h200.json").read_text())["digests"]
DEFINED = [case for case in recorded.CASES if case.metadata != "undefined"]
K32 = "mma.sp.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32"
ORDERED = K32.replace(".sp", ".sp::ordered_metadata")


def values(bits, element):
    bits = bits.astype(f"u{element.bytes}")
    return (bits << 4).view(np.int8) >> 4 if element == S4 else bits.view(element.dtype)


@pytest.mark.parametrize("case", DEFINED, ids=str)
def test_bits_are_the_gpus(case):
    atom, given = warpsim.atom(case.instruction), recorded.operands(case, range(len(recorded.FAMILIES)))
    d = warpsim.mma(atom, *(values(given[x], atom.format(x)) for x in "abc"), metadata=given["e"])
    assert recorded.digest(d) == DIGESTS[str(case)][0]


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("GMMA_64x8x64_S32S8S8_SS_TN", Layout(((2, 2, 8, 4), (32,)), ((8, 2048, 1, 16), (64,)))),
        ("SM90::GMMA::SPARSE::GMMA_64x8x32_F32F16F16_RS", Layout(((2, 2, 8, 4), (16, 2)), ((1024, 0, 1, 16), (64, 8)))),
        ("SPARSE::GMMA_64x8x16_F32TF32TF32_SS_TN", Layout(((2, 2, 8, 4), (8, 2)), ((512, 0, 1, 16), (64, 8)))),
    ],
)
def test_the_metadata_has_cutes_layout(name, layout):
    """CuTe's ELayout counts elements of A, of which a nibble covers a chunk."""
    atom = warpsim.atom(name)
    k, m = np.divmod(layout.table()[:, :: atom.sparsity.chunk], 64)
    np.testing.assert_array_equal(atom.coordinates("e"), np.stack([m, k // atom.sparsity.chunk], axis=-1))


@pytest.mark.parametrize(
    ("element", "chunk", "kept", "nibble"),
    [
        (F16, [0, 2, 3, 0], [2, 3], 0b1001),
        (F16, [5, 0, 0, 0], [5, 0], 0b1100),
        (F16, [0, 0, 5, -0.0], [5, 0], 0b1110),
        (F16, [0, 0, 0, 5], [0, 5], 0b1100),
        (F16, [-0.0, 0, 0, 0], [0, 0], 0b0000),
        (TF32, [0, 7], [7], 0b1110),
        (TF32, [0, 0], [0], 0b0100),
        (S4, [0, 0, 1, 0, 0, 0, 2, 3], [1, 0, 2, 3], 0b1101),
    ],
)
def test_a_pruned_matrix_is_compressed_as_cutlass_does_it(element, chunk, kept, nibble):
    found, metadata = Sparsity.of(element).compress(np.array([chunk], element.dtype))
    assert (found.tobytes(), metadata.tolist()) == (np.array(kept, element.dtype).tobytes(), [[nibble]])


@pytest.mark.parametrize(
    "name",
    [
        ORDERED,
        "mma.sp.m16n8k16.f32.tf32.tf32.f32",
        "mma.sp.m16n8k128.s32.s4.s4.s32",
        "wgmma.sp.m64n24k64.f32.e4m3.e5m2",
    ],
)
def test_a_pruned_matrix_gives_the_product(name):
    atom, random = warpsim.atom(name), np.random.default_rng(0)
    (m, n, k), sparsity = atom.shape, atom.sparsity
    nibbles = random.choice(np.flatnonzero(sparsity.defined), (3, m, k // sparsity.chunk))
    a, b = np.zeros((3, m, k), int), random.integers(-2, 3, (k, n))
    np.put_along_axis(a, sparsity.columns(nibbles), random.integers(-1, 2, (3, m, k // 2)), axis=-1)
    np.testing.assert_array_equal(warpsim.mma(name, a, b, 1), a @ b + 1)


def test_only_a_selected_nan_counts_even_beside_a_zero():
    b = np.ones((32, 8), np.float16)
    b[1, 0] = b[3, 1] = np.nan
    d = warpsim.mma(K32, np.tile(np.float16([2, 0, 0, 0]), (16, 8)), b)
    np.testing.assert_array_equal(d[0, :3], [16, np.nan, 16])


@pytest.mark.parametrize(("gpu", "survives"), [("a100", True), ("h100", False)])
def test_a_sum_takes_as_many_kept_products_as_a_dense_one(gpu, survives):
    a, b = np.zeros((16, 32), np.float16), np.zeros((32, 8), np.float16)
    a[0, [0, 1, 16]], b[[0, 1, 16], 0] = [1, 1, 2**-14], [1, -1, 2**-14]
    assert warpsim.mma(K32, a, b, gpu=gpu)[0, 0] == 2.0**-28 * survives


@pytest.mark.parametrize(
    ("name", "a", "metadata", "gpu", "message"),
    [
        (K32, np.triu(np.ones((16, 32)), 29), None, "h100", r"pattern 2:4: a\[0, 28:32\] has 3 values.* 1 of its 128"),
        (K32, np.ones((16, 16)), None, "h100", r"\(16, 32\) with the zeros in place .* metadata of shape \(16, 8\)"),
        (K32, np.ones((16, 32)), np.full((16, 8), 4), "h100", r"or \(16, 16\) with metadata"),
        (K32, np.ones((16, 16)), np.full((16, 8), 16), "h100", "metadata has values that don't fit u4"),
        (K32, np.ones((2, 16, 16)), np.full((3, 16, 8), 4), "h100", "leading axes"),
        (K32, np.ones((16, 16)), np.full((16, 8), 5), "h100", r"a\[0, 0:4\] is 0b0101, and this instruction takes"),
        (ORDERED, np.ones((16, 16)), np.full((16, 8), 1), "h100", "is 0b0001, and this instruction takes 0b0100,"),
        (K32, np.zeros((16, 32)), None, "t4", "t4 has no mma.sp"),
        ("mma.m16n8k32.s32.s8.s8.s32", np.ones((16, 32)), np.full((16, 8), 4), "h100", "is dense"),
    ],
)
def test_mistakes_are_explained(name, a, metadata, gpu, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.mma(name, a, np.ones((32, 8)), metadata=metadata, gpu=gpu)


def test_show_has_the_metadata():
    page = " ".join(str(warpsim.show(warpsim.atom(K32))).split())
    assert "The kept half of A, 16 x 16" in page
    assert "8 T0 V4-7 T1 V4-7" in page
