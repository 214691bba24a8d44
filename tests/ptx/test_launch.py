"""Arguments, sources, scenarios and reports."""

import shutil

import numpy as np
import pytest

import warpsim
from tests.ptx.kernels import kernel, launch
from warpsim.files import bundled
from warpsim.scenario.loading import load_scenario
from warpsim.scenario.ptx_arguments import arguments_of

SCENARIO, KERNELS = bundled("scenarios") / "h100_ptx_sgemm.yaml", bundled("scenarios") / "kernels"
DOUBLE = "mad.wide.u32 %rd2, %r0, 4, %rd0; ld.global.u32 %r2, [%rd2]; shl.b32 %r2, %r2, 1; "
DOUBLE += "mad.wide.u32 %rd2, %r0, 4, %rd1; st.global.u32 [%rd2], %r2;"
A, B = np.random.default_rng(0).integers(-3, 4, (2, 128, 128)).astype(np.float32)


def multiply(ptx=KERNELS / "matmul.ptx", entry="tiled", sizes=(128, 128, 128), **options):
    c = np.zeros_like(A)
    result = warpsim.launch(ptx, (2, 2), (16, 16), [A, B, c, *sizes], entry=entry, **{"registers": 64} | options)
    assert (c == A @ B).all()
    return result


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenario")
    shutil.copytree(KERNELS, folder / "kernels")
    (folder / "s.yaml").write_text(SCENARIO.read_text().replace("1024", "128") + "registers: 64\n")
    return folder / "s.yaml"


def test_views_of_one_array_share_their_memory():
    array = np.arange(96, dtype=np.uint32)
    result = launch(DOUBLE, array[:64], array[32:])
    assert array.tolist() == [*range(32), *range(0, 64, 2), *range(64, 96)]
    assert list(result.outputs) == ["0", "1"]


def test_a_tensor_is_written_in_place():
    class Tensor:
        storage = np.zeros(32, np.uint32)

        def __array__(self, dtype=None, copy=None):
            return self.storage

    launch(DOUBLE, np.arange(32, dtype=np.uint32), Tensor())
    assert Tensor.storage.tolist() == [*range(0, 64, 2)]


@pytest.mark.parametrize(("array", "box"), [([1, 2], (2,)), (A, 64), (A, "64x64"), (A, (8.5, 8))])
def test_a_tensor_map_needs_an_array_and_whole_sides(array, box):
    with pytest.raises(warpsim.WarpsimError, match="a tensor map"):
        warpsim.TensorMap(array, box)


def test_an_array_keeps_its_strides():
    y = np.zeros((4, 8), np.uint32, order="F")
    launch(DOUBLE, np.arange(32, dtype=np.uint32), y)
    assert y[1].tolist() == [*range(2, 64, 8)]


@pytest.mark.parametrize("size", [np.int32(128), np.int64(128), np.uint32(128)])
def test_a_whole_number_takes_its_parameters_type(size):
    multiply(sizes=(size,) * 3, timing=None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sizes": (128, 128)}, r"takes 6 arguments \(.u64, .u64, .u64, .u32, .u32, .u32\), and got 5"),
        ({"sizes": (128, 128, 128.0)}, "argument 5 of tiled is a .u32, and can't be 128.0"),
        ({"sizes": (128, 128, 1 << 32)}, "can't be 4294967296"),
        ({"sizes": (128, 128, A)}, "can't be an array"),
        ({"entry": None}, "one of the PTX's kernels: naive, coalesced"),
        ({"entry": "tilde"}, "did you mean tiled"),
        ({"gpu": "t4"}, "sm_80, and t4 is sm_75"),
        ({"shared_bytes": 1 << 20}, "bytes of shared memory"),
        ({"cluster": 3}, "whole .* clusters"),
        ({"ptx": "absent.ptx"}, "cannot read absent.ptx"),
        ({"ptx": "__global__ void k() {}"}, "syntax error"),
    ],
)
def test_a_mistaken_launch_says_what_is_wrong(change, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        multiply(**change)


@pytest.mark.skipif(not shutil.which("c++filt"), reason="needs c++filt")
@pytest.mark.parametrize(
    ("block", "args", "message"),
    [(32, [], "^scale takes 1"), (32, [A], "argument 0 of scale is"), (2048, [1], "^scale needs a block")],
)
def test_a_message_names_a_kernel_as_its_source_does(block, args, message):
    ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.entry _Z5scalef(.param .f32 factor) { ret; }"
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.launch(ptx, 1, block, args, timing=None)


def test_a_read_only_array_may_be_read_and_not_written():
    frozen = np.frombuffer(bytes(range(128)), np.uint32)
    launch(DOUBLE, frozen)
    with pytest.raises(warpsim.WarpsimError, match="writes to argument 1, which is a read-only"):
        launch(DOUBLE, None, frozen)


def test_a_file_saved_on_windows_gives_the_same(tmp_path):
    (tmp_path / "k.ptx").write_text(kernel(DOUBLE), encoding="utf-8-sig", newline="\r\n")
    x = np.ones(32, np.uint32)
    warpsim.launch(tmp_path / "k.ptx", 1, 32, [x, x], timing=None, registers=16)
    assert (x == 2).all()


def test_without_the_cuda_toolkit_registers_are_estimated_and_cu_is_refused(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("warpsim.ptx.resources.installed_ptxas", lambda for_triton: [])
    result = multiply(entry="padded", registers=None, timing=None)
    assert 32 <= result.launch.registers <= 96
    assert "estimate" in result.notes[0]
    with pytest.raises(warpsim.WarpsimError, match="needs nvcc"):
        multiply(KERNELS / "matmul.cu")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
def test_a_cu_file_is_compiled_whatever_its_name(tmp_path):
    source = shutil.copy(KERNELS / "matmul.cu", tmp_path / "my $kernel.cu")
    result = multiply(source, registers=None)
    assert not result.notes
    assert "left[x][y + 16 * i]" in result.source_lines.loc["my $kernel.cu:30", "text"]


def test_bank_conflicts_are_put_on_their_line():
    """Sixteen rows of 64 floats share a bank, and with four more floats in each, two do."""
    plain, padded = (multiply(entry=entry) for entry in ("tiled", "padded"))
    for result, ways in (plain, 16), (padded, 2):
        line = result.source_lines.loc["matmul.cu:30"]
        assert line["wavefronts"] == ways * line["ideal_wavefronts"]
    assert "matmul.cu:30" in " ".join(plain.verdict.evidence)
    assert "left[x][y + 16 * i] =" in plain.listing
    assert padded.cycles < plain.cycles


def test_fast_timing_samples_the_blocks_of_a_huge_grid():
    cycles = [
        launch(DOUBLE, blocks=blocks, threads=1024, values=None, timing="fast").cycles for blocks in (1 << 20, 1 << 30)
    ]
    assert cycles[1] == pytest.approx(1024 * cycles[0], rel=0.05)


def test_a_gather_is_timed_by_the_addresses_that_it_loads():
    body = "mad.wide.u32 %rd3, %r8, 4, %rd0; ld.global.u32 %r9, [%rd3]; st.global.u32 [%rd1], %r9;"
    body = "mad.wide.u32 %rd2, %r0, 4, %rd0; ld.global.u32 %r8, [%rd2];" + body
    for stride, sectors in (0, 4 + 1), (8, 4 + 32):
        metrics = launch(body, np.arange(1024, dtype=np.uint32) * stride, values=None, timing="detailed").metrics
        assert metrics["l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"] == sectors


def test_a_scenario_is_run_saved_loaded_and_compared(scenario, tmp_path):
    result = warpsim.run(scenario)
    result.save(tmp_path)
    loaded = warpsim.load(tmp_path)
    assert (loaded.outputs["c"] == result.outputs["c"]).all()
    assert (loaded.cycles, loaded.listing, loaded.scenario) == (result.cycles, result.listing, result.scenario)
    padded = warpsim.run(loaded.scenario.to_dict() | {"entry": "padded", "ptx": KERNELS / "matmul.ptx"})
    assert padded.output_sha256 == result.output_sha256
    assert warpsim.compare(loaded, padded).speedup > 1


def test_a_sweep_moves_the_grid_and_the_shapes_with_the_sizes(scenario):
    frame = warpsim.sweep(scenario, {"args.m": [64, 192]}, metrics=["launch__grid_size"], jobs=1)
    assert frame["launch__grid_size"].tolist() == [2, 6]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("n / 64", "size / 64", r"s.yaml:5: grid: size is no whole-number argument"),
        ("n / 64", "n ** 99", "not a formula"),
        ("block: [16, 16]", "", "needs its block"),
        ("type: f32, shape: [m, k]", "type: f32", "args.a: an array needs a type and a shape"),
        ("type: f32, shape: [m, k]", "type: f32, shap: [m, k]", "shap"),
        ("m: 128", "m: 1000000000", "the limit is"),
        ("gpu: h100", "gpu: h100\nproblem: 8x8x8", "problem: is for a GEMM"),
    ],
)
def test_a_scenarios_mistake_names_its_key(scenario, old, new, message):
    mistaken = scenario.parent / "mistaken" / "s.yaml"
    mistaken.parent.mkdir(exist_ok=True)
    mistaken.write_text(scenario.read_text().replace(old, new).replace("kernels/", "../kernels/"))
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.run(mistaken, timing=None)


def test_a_64_bit_scalar_keeps_its_last_bit():
    args = {"seed": {"type": "u64", "value": 2**63 + 1}}
    scenario = load_scenario({"gpu": "h100", "ptx": "any.ptx", "grid": 1, "block": 32, "args": args})
    assert int(arguments_of(scenario)["seed"]) == 2**63 + 1
