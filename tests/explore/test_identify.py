import functools

import ml_dtypes
import numpy as np
import pytest

import warpsim
from tests.recorded import DATA, DTYPES, json_lines, matrix
from warpsim.explore.identify import identify

CASES = {case["name"]: case for case in json_lines(DATA / "library/cases.jsonl")}
POOL = 1 << 22
SPLIT = {"op": "mma", "split_k": 3, "split_k_mode": "parallel"}


@functools.cache
def pool(type_name):
    return matrix(77, (POOL,), "f32" if type_name == "tf32" else type_name)


def recorded(name):
    """A corner of what PyTorch returned, with its rows of A and its columns of B."""
    case = CASES[name]
    d = np.load(DATA / "library/corners.npz")[name].view(DTYPES[case["types"]["c"]])
    a, b = (
        pool(case["types"]["a"])[
            (7919 * seed + 4099 * np.arange(count)[:, None] + np.arange(case["problem"]["k"])) % POOL
        ]
        for seed, count in zip((2 * case["seed"], 2 * case["seed"] + 1001), d.shape, strict=True)
    )
    return a, b.T, d


def simulated(gpu="h100", element="f16", k=200, c=None, batch=(), **keys):
    a, b = matrix(1, (*batch, 24, k), element), matrix(2, (*batch, k, 16), element)
    return a, b, warpsim.run({"gpu": gpu, "types": {"c": "f32"}} | keys, a, b, c, timing=None).output


def gives(scenario, a, b, d, c=None):
    return warpsim.run(scenario, a, b, c, timing=None).output.tobytes() == d.tobytes()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ragged_3", "adds s8 products exactly"),
        ("prefill_7", "a promotion every 4 instructions, in one pass"),
        ("square_62", "rounded to tf32 8 k at a time, into f32, in one pass"),
        ("deep_94", "2 slices of up to 2048"),
        ("deep_46", "3 slices of up to 1408, whose sums are added in order in f32"),
        ("odd_5", "3 slices that take k-tiles of 8 in turn"),
        ("odd_215", "8 slices that take k-tiles of 8 in turn"),
        ("odd_107", "3 slices of up to 472, whose sums are rounded to bf16"),
        ("odd_125", "8 k at a time, into f32, in 4 slices"),
        ("odd_227", "2 slices of up to 536, each of which adds its sum to D in bf16"),
        (
            "odd_1179",
            "7 slices of up to 176, whose sums are added in order in f32, with what is left over from k-tiles of 16",
        ),
        ("odd_1287", "with the partial k-tile last"),
    ],
)
def test_it_finds_what_cublas_did(name, words):
    """The words follow from the kernel's name and its grid, but for the slices of nvjet, which shows neither."""
    a, b, d = recorded(name)
    found = warpsim.identify(a, b, d, gpu=CASES[name]["gpu"])
    assert (found.exact, found.checked) == (True, d.size)
    assert all(gives(fit.scenario, a, b, d) for fit in (found, *found.others))
    assert any(words in fit.sentence for fit in (found, *found.others))


def test_one_wrong_bit_is_no_match():
    a, b, d = simulated(k=64)
    d.view(np.uint32)[23, 7] ^= 1
    found = warpsim.identify(a, b, d, gpu="h100")
    assert (found.exact, found.differing, found.others) == (False, 1, [])
    assert "No exact match" in str(found)
    assert "differs in 1 of D's 384 elements" in str(found).replace("\n", " ")


@pytest.mark.slow
def test_a_matrix_vector_kernel_has_only_a_nearest():
    a, b, d = recorded("decode_216")
    found = warpsim.identify(a, b, d, gpu="h100")
    assert found.differing == (warpsim.run(found.scenario, a, b, timing=None).output != d).sum() > 0


@pytest.mark.parametrize(("gpu", "alike", "unlike"), [("v100", "v100", "a100"), ("rtx3090", "a100", "h100")])
def test_it_finds_the_generation(gpu, alike, unlike):
    a, b, d = simulated(gpu)
    found = warpsim.identify(a, b, d)
    assert gives(found.scenario, a, b, d)
    assert {gpu, alike} <= set(found.gpus)
    assert unlike not in found.gpus


@pytest.mark.parametrize(
    ("element", "keys", "words"),
    [
        ("f32", {"kernel": {"tf32_rounding": "truncate"}}, "cut to tf32"),
        ("f32", {"types": {"a": "bf16", "c": "f32"}}, "the bf16 operands"),
        ("f16", {"types": {"accumulator": "f16"}}, "into f16"),
        ("e4m3", {"kernel": {"promote_every": 0}, "k": 512}, "no promotion"),
        ("f64", {"types": "f64"}, "into f64"),
    ],
)
def test_it_finds_the_precision(element, keys, words):
    found = warpsim.identify(*simulated(element=element, **keys), gpu="h100")
    assert found.exact
    assert words in found.sentence


def test_data_that_never_rounds_cannot_tell_orders_apart():
    a = np.ones((8, 64), np.float16)
    found = warpsim.identify(a, a.T, a @ a.T, gpu="a100")
    assert found.exact
    assert found.others
    assert "cannot tell them apart" in str(found).replace("\n", " ")


@pytest.mark.parametrize("shape", [(24, 16), (16,)])
def test_c_and_a_bias(shape):
    c, epilogue = matrix(3, shape, "f32"), {"alpha": 1.3, "beta": 0.7, "bias": len(shape) == 1}
    a, b, d = simulated(c=c, kernel=SPLIT, epilogue=epilogue)
    found = warpsim.identify(a, b, d, c=c, alpha=1.3, beta=0.7, gpu="h100")
    assert gives(found.scenario, a, b, d, c)


def test_batches_transposes_and_vectors():
    a, b, d = simulated(batch=(3,))
    assert gives(warpsim.identify(a, b, d, gpu="h100").scenario, a, b, d)
    a, b, d = simulated(kernel=SPLIT)
    linear = warpsim.identify(a.reshape(2, 12, -1), b.T, d.reshape(2, 12, -1), gpu="h100")
    assert gives(linear.scenario, a, b, d)
    assert "with B transposed" in linear.notes[0]
    assert warpsim.identify(a[0], b, d[0], gpu="h100").exact


def test_tensors_and_arrays_that_were_widened_to_leave_pytorch():
    torch = pytest.importorskip("torch")
    a, b, d = simulated(element="bf16", types="bf16")
    wide = [x.astype(np.float32) for x in (a, b, d)]
    assert warpsim.identify(*(torch.from_numpy(x).bfloat16() for x in wide), gpu="h100").exact
    found = warpsim.identify(*wide, gpu="h100")
    assert (found.exact, found.scenario["types"]["c"]) == (True, "bf16")


def test_infinities_and_nans_are_bits_like_any_other():
    a, b = matrix(1, (24, 200), "f16"), matrix(2, (200, 16), "f16")
    a[0, 3], a[1, 150], a[2], b[7, 4] = np.inf, np.nan, 0, -np.inf
    d = warpsim.run({"gpu": "a100", "kernel": SPLIT}, a, b, timing=None).output
    assert gives(warpsim.identify(a, b, d, gpu="a100").scenario, a, b, d)


def test_a_large_output_says_how_much_of_it_was_checked(monkeypatch):
    monkeypatch.setattr(identify, "CHECKED_MACS", 64 * 100)
    a, b, d = simulated(k=64)
    d[1, 1] = np.nextafter(d[1, 1], np.float32(0))
    part, whole = (warpsim.identify(a, b, d, gpu="h100", whole=whole) for whole in (False, True))
    assert (part.exact, part.checked, part.total) == (True, 96, 384)
    assert "96 elements that were checked" in part._repr_html_()
    assert (whole.exact, whole.checked) == (False, 384)


A, B, D = np.ones((4, 8), np.float16), np.ones((8, 2), np.float16), np.full((4, 2), 8, np.float16)


def test_an_output_that_is_no_product_is_pointed_out():
    assert "far from the product" in warpsim.identify(A, B, 2 * D, gpu="t4").notes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"d": D[:2]}, "d is not their product"),
        ({"a": A[:0]}, "no side of 0"),
        ({"b": "missing.npy"}, "cannot read"),
        ({"a": A.astype(complex)}, "real numbers"),
        ({"d": D.astype(np.int64)}, "no kernel stores"),
        ({"d": D.astype(ml_dtypes.float8_e4m3fn)}, "no kernel stores"),
        ({"d": D.astype(np.int32)}, "s32"),
        ({"beta": 2}, "give c"),
        ({"c": D[:3]}, "c has shape"),
        ({"alpha": float("nan")}, "finite number"),
        ({"gpu": "h101"}, "h100"),
        ({"type": "bf17"}, "bf16"),
        ({"gpu": "v100", "type": "bf16"}, "v100 has no"),
    ],
)
def test_mistakes(changes, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.identify(**{"a": A, "b": B, "d": D, "gpu": "h100"} | changes)
