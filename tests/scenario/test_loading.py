import numpy as np
import pytest

from warpsim import BatchedGemmCoord, GemmCoord, Scenario, WarpsimError
from warpsim.scenario.loading import gpu_of, load_scenario

CLEAN = """\
gpu: h100
problem: {m: 4096, n: 1000, k: 64}
types: {a: f16}
layouts: {a: row}
kernel:
  threadblock: [128, 128, 32]
  stages: 4
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, encoding="utf-8"):
        (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
        return load_scenario("s.yaml")

    return load


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("\n", "\r\n"),
        ("\n", "  # a comment\n\n"),
        ("gpu", "\N{BYTE ORDER MARK}gpu"),
        (" ", "\N{NO-BREAK SPACE}"),
        ("kernel", "Kernel"),
        ("m:", "M:"),
        ("4096", "'4096'"),
        ("4096", "4_096"),
        ("4096", "4096.0"),
        ("1000", "1e3"),
        ("1000", "'1e3'"),
        ("[128, 128, 32]", "128x128x32"),
        ("[128, 128, 32]", "128 X 128 X 32"),
        ("[128, 128, 32]", "{m: 128, n: 128, k: 32}"),
        ("{m: 4096, n: 1000, k: 64}", "4096x1000x64"),
        ("stages: 4\n", "stages: 4\ndata: Normal\n"),
        ("[128, 128, 32]", "m128n128k32"),
        ("{a: f16}", "f16"),
        ("f16", "half"),
        ("f16", "torch.float16"),
        ("f16", "FP16"),
        ("f16", "float16"),
        ("row", "row_major"),
        ("row", "T"),
        ("stages: 4\n", "stages: 4\nepilogue:\n  # alpha: 2\n"),
    ],
)
def test_a_file_as_people_type_it_is_the_same_scenario(load, clean, typed):
    assert load(CLEAN.replace(clean, typed)) == load(CLEAN)


@pytest.mark.parametrize("typed", [1e3, "1e3"])
def test_a_ptx_kernels_size_may_have_an_exponent(typed):
    scenario = Scenario(gpu="h100", ptx="kernel.ptx", grid=typed, shared_bytes=typed)
    assert (scenario.grid, scenario.shared_bytes) == ((1000,), 1000)


def test_a_ptx_kernels_numbers_may_be_quoted():
    scenario = Scenario(gpu="h100", ptx="kernel.ptx", args={"m": "1_024", "scale": "0.5", "n": "m / 2"})
    assert scenario.args == {"m": 1024, "scale": 0.5, "n": "m / 2"}


def test_cutlass_names_for_types_and_layouts_are_read():
    scenario = Scenario(gpu="h100", types="cutlass::half_t", layouts={"a": "cutlass::layout::ColumnMajor"})
    assert (scenario.types.a, scenario.layouts.a) == ("f16", "col")


def test_utf_16_is_read(load):
    assert load(CLEAN, "utf-16") == load(CLEAN)


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("stages", "stage", "s.yaml:7: kernel.stage: unknown key; did you mean stages?"),
        ("stages: 4", "stages: 4\n  Stages: 5", "s.yaml:8: kernel.stages: already set on line 7"),
        ("m: 4096", "m: 0", "s.yaml:2: problem.m: should be greater than or equal to 1, not 0"),
        ("m: 4096, ", "", "s.yaml:2: problem.m: this key is required"),
        ("f16", "f61", "s.yaml:3: types.a: 'f61' is not known here"),
        ("f16", "FP8", "s.yaml:3: types.a: fp8 may be e4m3 or e5m2"),
        ("128, 128, 32", "128, 128", "s.yaml:6: kernel.threadblock: should be 3 sizes, such as 128x128x32"),
        ("stages: 4", "stages: true", "should be a whole number"),
        ("k: 64}", "k: 64", "s.yaml:3: not valid YAML"),
        ("  stages", "stages", "s.yaml:7: stages: unknown key; write stages under kernel"),
        ("  stages: 4", "  stages: 4\n```", "remove the ``` lines"),
        ("  stages", "\tstages", "indent with spaces, not tabs"),
        ("  stages: 4", "registers: 99", "s.yaml:7: registers: this key is for a kernel of your own, and needs ptx"),
        ("  stages: 4", "trace: {window: [9, 5]}", "s.yaml:7: trace.window: should be [from, to]"),
        ("4096", "4,096", "write 4096 or 4_096, not 4,096"),
        ("m: 4096", "m:4096", "write a colon and a space"),
        ("h100", "!!python/object/apply:print [1]", "s.yaml:1: YAML tags such as"),
        ("h100", '"C:\\new\\a.yaml"', "has a control character; a backslash starts an escape"),
        pytest.param("h100", "[" * 5000, "deeper than the limit of 16", id="nesting"),
        pytest.param("h100", "h100 #" + "x" * 300_000, "larger than the limit of 262144 bytes", id="size"),
    ],
)
def test_a_mistake_is_blamed_on_its_line_and_key(load, clean, typed, message):
    with pytest.raises(WarpsimError) as error:
        load(CLEAN.replace(clean, typed))
    assert message in str(error.value)


def test_all_of_a_files_mistakes_come_at_once(load):
    with pytest.raises(WarpsimError) as error:
        load(CLEAN.replace("h100", "h1000").replace("f16", "f61").replace("{m:", "{mm:") + "  stages: 5\nl2: hot\n")
    blamed = [tuple(line.split(": ")[:2]) for line in str(error.value).splitlines()]
    keys = {"gpu": 1, "problem.m": 2, "problem.mm": 2, "types.a": 3, "kernel.stages": 8, "l2": 9}
    assert blamed == [(f"s.yaml:{line}", key) for key, line in keys.items()]


def test_aliases_cannot_blow_a_file_up(load):
    levels = [f"x{n}: &x{n} [{', '.join([f'*x{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(WarpsimError, match="past the limit"):
        load("\n".join(["x0: &x0 1", *levels]))


def test_another_encoding_is_named_as_the_cause(load):
    with pytest.raises(WarpsimError, match="not UTF-8"):
        load(CLEAN + "# 5 \N{MICRO SIGN}s", "cp1252")


def test_a_scenario_made_in_python_is_refused_alike():
    with pytest.raises(WarpsimError, match=r"^kernel\.stage: unknown key; did you mean stages\?$"):
        Scenario(gpu="h100", kernel={"Stage": 3})


@pytest.mark.parametrize("name", ["H100", "NVIDIA H100 80GB HBM3", "{base: h100, SM: {Count: '1.32e2'}}"])
def test_a_gpu_as_people_name_it(load, name):
    gpu = gpu_of(load(CLEAN.replace("h100", name)))
    assert (gpu.name, gpu.sm.count) == ("h100", 132)


@pytest.mark.parametrize(
    ("gpu", "message"),
    [
        ("\n  base: h100\n  sm:\n    cuont: 2", "s.yaml:4: gpu.sm.cuont: unknown key; did you mean count?"),
        ("\n  base: h101", "s.yaml:2: gpu.base: there is no model"),
        ("{base: mine.yaml}", "mine.yaml:2: sm.count: should be a whole number"),
    ],
)
def test_a_models_mistake_is_blamed_where_it_was_written(load, tmp_path, gpu, message):
    (tmp_path / "mine.yaml").write_text("base: h100\nsm: {count: true}")
    with pytest.raises(WarpsimError) as error:
        gpu_of(load(CLEAN.replace("h100", gpu)))
    assert str(error.value).startswith(message)


def test_changes_leave_the_scenario_as_it_was(load):
    scenario = load(CLEAN)
    changed = load_scenario(scenario, {"kernel.stages": 5})
    assert (scenario.kernel.stages, changed.kernel.stages, changed.kernel.threadblock) == (4, 5, (128, 128, 32))


def test_a_change_keeps_the_rest_of_a_section_written_in_short():
    short = {"gpu": "h100", "problem": "8x16x32", "types": "bf16", "data": "ones"}
    changed = load_scenario(short, {"problem.k": 64, "types.c": "f32", "data.seed": 1})
    assert (changed.problem.n, changed.problem.k, changed.types.a, changed.data.distribution) == (
        16,
        64,
        "bf16",
        "ones",
    )


def test_a_scenario_comes_back_from_its_mapping(load):
    assert load_scenario(load(CLEAN).to_dict()) == load(CLEAN)


def test_a_word_names_an_example_unless_a_file_has_that_name(load, tmp_path):
    assert load_scenario("h100_f16_4096").problem.n == 4096
    (tmp_path / "h100_f16_4096").write_text(CLEAN)
    assert load_scenario("h100_f16_4096").problem.n == 1000


@pytest.mark.parametrize("changes", [{}, {"problem.m": 32, "types.c": "f16", "layouts.c": "col"}])
@pytest.mark.parametrize(
    "short",
    [
        {"problem": GemmCoord(8, 16, 24)},
        {"problem": BatchedGemmCoord(8, 16, 24, 1)},
        {"problem": np.array([8, 16, 24])},
        {"types": np.float32},
        {"types": np.dtype("float32")},
        {"layouts": "NT"},
        {"layouts": "ntt"},
    ],
)
def test_a_sections_short_form_means_the_same_with_or_without_changes(short, changes):
    keys = {"gpu": "t4", "problem": {"m": 8, "n": 16, "k": 24}, "types": {"a": "f32"}}
    keys["layouts"] = {"a": "col", "b": "row"}
    assert load_scenario(keys | short, changes) == load_scenario(keys, changes)


@pytest.mark.parametrize("value", [0.5, "0.5", [1, 2]])
def test_numbers_in_the_place_of_an_arrays_file_are_refused_with_a_cure(value):
    with pytest.raises(WarpsimError, match=r"data\.scale_a: should be the path of a \.npy file, not .*np\.save"):
        load_scenario({"gpu": "h100", "data": {"scale_a": value}})


def test_a_number_is_no_path():
    with pytest.raises(WarpsimError, match="ptx: should be the path of a file, not 3"):
        load_scenario({"gpu": "h100", "ptx": 3})
