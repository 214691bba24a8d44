import pytest

from warpsim import WarpsimError
from warpsim.scenario.loading import load_scenario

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
        ("f16", "half"),
        ("f16", "FP16"),
        ("f16", "float16"),
        ("row", "row_major"),
        ("row", "T"),
        ("stages: 4\n", "stages: 4\nepilogue:\n  # alpha: 2\n"),
    ],
)
def test_a_file_as_people_type_it_is_the_same_scenario(load, clean, typed):
    assert load(CLEAN.replace(clean, typed)) == load(CLEAN)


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
        ("128, 128, 32", "128, 128", "s.yaml:6: kernel.threadblock: should be 3 sizes, such as 128x128x32"),
        ("stages: 4", "stages: true", "should be a whole number"),
        ("k: 64}", "k: 64", "s.yaml:3: not valid YAML"),
    ],
)
def test_a_mistake_is_blamed_on_its_line_and_key(load, clean, typed, message):
    with pytest.raises(WarpsimError) as error:
        load(CLEAN.replace(clean, typed))
    assert message in str(error.value)


def test_changes_leave_the_scenario_as_it_was(load):
    scenario = load(CLEAN)
    changed = load_scenario(scenario, {"kernel.stages": 5})
    assert (scenario.kernel.stages, changed.kernel.stages, changed.kernel.threadblock) == (4, 5, (128, 128, 32))


def test_a_scenario_comes_back_from_its_mapping(load):
    assert load_scenario(load(CLEAN).to_dict()) == load(CLEAN)
