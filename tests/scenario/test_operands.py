import ml_dtypes
import numpy as np
import pytest

import warpsim
from warpsim import WarpsimError
from warpsim.isa.formats import BF16, E4M3, E5M2, S4
from warpsim.scenario.arrays import as_array, read_array
from warpsim.scenario.conversion import converted

RANDOM = np.random.default_rng(0)
A, B = (RANDOM.integers(-3, 4, shape).astype(np.float16) for shape in ((24, 32), (32, 16)))
PRODUCT = A.astype(np.float64) @ B  # small whole numbers, so that every kernel's sums are exact


def run(a=None, b=None, c=None, **keys):
    return warpsim.run({"gpu": "h100"} | keys, a, b, c, timing=None)


@pytest.mark.parametrize(
    "stored",
    [
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(">f2"),
        lambda a: a.astype(ml_dtypes.bfloat16),
    ],
    ids=["column-major", "strided", "reversed", "big-endian", "bf16"],
)
def test_an_array_is_taken_however_it_is_stored(stored):
    np.testing.assert_array_equal(warpsim.matmul(stored(A), stored(B)).astype(np.float64), PRODUCT)


@pytest.mark.parametrize("values", ["matrix", "lanes"])
def test_the_callers_arrays_are_never_written(values):
    a, b, c = A.copy(), B.copy(), PRODUCT.astype(np.float16)
    d = warpsim.run({"gpu": "h100", "epilogue": {"beta": 1}}, a, b, c, values=values, timing=None).output
    for array, expected in (a, A), (b, B), (c, PRODUCT), (d, 2 * PRODUCT):
        np.testing.assert_array_equal(array, expected)


def test_files_are_found_beside_the_scenario(tmp_path):
    np.save(tmp_path / "a.npy", A)
    np.savez(tmp_path / "both.npz", a=A, b=B)
    (tmp_path / "s.yaml").write_text("gpu: h100\ndata: {a: a.npy, b: both.npz}")
    np.testing.assert_array_equal(warpsim.run(tmp_path / "s.yaml", timing=None).output, PRODUCT)


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
@pytest.mark.parametrize("declared", [BF16, E4M3, E5M2], ids=str)
def test_files_hold_the_floats_that_numpy_has_no_name_for(tmp_path, save, declared):
    save(tmp_path / "a", A.astype(declared.dtype))
    np.testing.assert_array_equal(read_array(next(tmp_path.iterdir()), "a", declared).astype(np.float16), A)


def test_a_bf16_file_is_converted_and_not_reinterpreted(tmp_path):
    np.save(tmp_path / "a.npy", A.astype(ml_dtypes.bfloat16))
    np.testing.assert_array_equal(run(b=B, types={"a": "f16"}, data={"a": tmp_path / "a.npy"}).output, PRODUCT)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: np.savez(file, A, B), "one called a; it has arr_0, arr_1"),
        (lambda file: np.savetxt(file, A), "not a .npy or .npz file"),
        (lambda file: (np.save(file, A), file.truncate(200)), "cannot read"),
        (lambda file: np.save(file, A.astype(E4M3.dtype)), "which 8-bit float"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, write, message):
    with (tmp_path / "a").open("wb") as file:
        write(file)
    with pytest.raises(WarpsimError, match=message):
        run(b=B, data={"a": tmp_path / "a"})


@pytest.mark.parametrize("name", ["float16", "float32", "int8", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_a_tensor_keeps_its_type_and_values(name):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(A.T, dtype=torch.float32, requires_grad=True).to(getattr(torch, name)).T
    np.testing.assert_array_equal(as_array(tensor, "a"), A.astype(name), strict=True)


def test_a_tensor_on_another_device_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(WarpsimError, match=r"pass a\.cpu\(\)"):
        run(torch.empty(24, 32, device="meta"), B)


def test_an_overflow_is_noted():
    a = A.astype(np.float32)
    a[0, :2] = 1e5
    assert any("2 of its values are too large" in note for note in run(a, B, types={"a": "f16"}).notes)


def test_four_bits_hold_less_than_their_byte():
    with pytest.raises(WarpsimError, match="from -8 to 7"):
        converted(np.array([8], np.int8), S4, "a", [])


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", A.astype(object))
    with pytest.raises(WarpsimError, match=r"data\.a: cannot read"):
        run(b=B, data={"a": tmp_path / "a.npy"})


def test_a_wider_float_is_rounded_with_a_note():
    result = run(A.astype(np.float64) * (1 + 2**-13), B, types={"a": "f16"})
    np.testing.assert_array_equal(result.output, PRODUCT)
    assert "A was rounded from float64 to f16." in result.notes


@pytest.mark.parametrize(
    ("a", "keys", "message"),
    [
        (A.astype(int) * 100, {"types": {"a": "s8"}}, "don't fit s8"),
        (A.astype(int) * 100_000, {"types": {"a": "f16"}}, "don't fit f16"),
        (A + 0.5, {"types": {"a": "s8"}}, "don't fit s8"),
        (A, {"problem": {"m": 24, "n": 16, "k": 64}}, r"a has shape \(24, 32\), and the problem needs \(24, 64\)"),
        (A[:0], {}, "no side of 0"),
        (A[0], {}, "should be a matrix"),
        (A.astype(complex), {}, "real numbers"),
        ([[1, 2], [3]], {}, "not an array"),
    ],
)
def test_a_bad_operand_is_refused(a, keys, message):
    with pytest.raises(WarpsimError, match=message):
        run(a, B, **keys)


def test_random_operands_depend_on_the_seed_alone():
    problem = {"m": 16, "n": 16, "k": 16}
    first, again, other = (run(problem=problem, data={"seed": seed}).output_sha256 for seed in (1, 1, 2))
    assert first == again != other


def test_a_c_that_plays_no_part_is_noted():
    assert "C plays no part, since epilogue.beta is 0." in run(A, B, PRODUCT.astype(np.float16)).notes


@pytest.mark.parametrize(("distribution", "highest"), [("normal", 255), ("integers", 3)])
def test_wide_unsigned_operands_are_drawn_without_wrapping(distribution, highest):
    scenario = {"gpu": "t4", "problem": "4096x1x1", "types": {"a": "u16", "b": "s8"}, "data": distribution}
    d = warpsim.run(scenario, b=np.ones((1, 1), np.int8), timing=None).output
    assert (d.min(), d.max()) == (0, highest)


@pytest.mark.parametrize(("wide", "element", "output"), [(np.float64, "f16", np.float16), (np.int64, "s8", np.int32)])
def test_a_c_of_numpys_default_width_takes_the_kernels_type(wide, element, output):
    a, b, c = (matrix.astype(wide) for matrix in (A, B, PRODUCT))
    result = run(a, b, c, types={"a": element}, epilogue={"beta": 1})
    np.testing.assert_array_equal(result.output, (2 * PRODUCT).astype(output), strict=True)


def test_a_result_outlasts_changes_to_the_callers_arrays():
    a = A.copy()
    result = run(a, B)
    a[:] = 0
    assert result.output_error.max_absolute == 0


@pytest.mark.parametrize(("a", "noted"), [(1 + 2**-10, False), (1 + 2**-11, True)])
def test_bits_that_tf32_lacks_are_noted(a, noted):
    result = run(np.full((8, 8), a, np.float32), np.eye(8, dtype=np.float32), types="tf32")
    assert (result.output[0, 0] != a) == noted == any("A has more bits than tf32" in note for note in result.notes)


def test_a_transposed_b_is_explained():
    with pytest.raises(WarpsimError, match=r"b has \(16, 32\).*b is \(k, n\)"):
        run(A, B.T)
