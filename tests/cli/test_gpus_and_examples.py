import json
from pathlib import Path

import pytest

import warpsim
from warpsim.files import bundled

GPUS = ["gtx1080ti", "v100", "t4", "rtx2080ti", "a100", "a6000", "a10", "rtx3090", "rtx4090", "l4", "h100", "h200"]
GPUS += ["b200", "rtx5090"]
EXAMPLES = sorted(bundled("scenarios").glob("*.yaml"))


def test_gpus_says_what_each_ones_timing_rests_on(command):
    models, words = json.loads(command("gpus", "--json").out), " ".join(command("gpus").out.split())
    assert set(models) == set(GPUS)
    assert all(f"{name} {model['timing_basis']}" in words for name, model in models.items())


def test_gpus_prints_a_users_model_with_its_sources(command):
    Path("mine.yaml").write_text("base: t4\nsm: {count: {value: 7, source: '[bold] guess'}}\n")
    assert "sm.count 7 [bold] guess" in " ".join(command("gpus", "mine.yaml").out.split())
    assert command("gpus", "h101").code == 2


def test_examples_are_listed_and_printed(command):
    listing = command("examples").out.splitlines()
    assert [line.split()[0] for line in listing[: len(EXAMPLES)]] == [path.stem for path in EXAMPLES]
    assert all(len(line.split()) > 3 for line in listing[: len(EXAMPLES)])
    assert command("examples", EXAMPLES[0].name).out == EXAMPLES[0].read_text()
    assert command("examples", "nothing").code == 2


def test_copying_examples_overwrites_nothing(command):
    mine = Path("copies", EXAMPLES[0].name)
    mine.parent.mkdir()
    mine.write_text("mine")
    assert command("examples", "--out", "copies").code == 0
    assert mine.read_text() == "mine"
    assert all(Path("copies", path.name).read_bytes() == path.read_bytes() for path in EXAMPLES[1:])


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_builds_its_program(path):
    assert "exit" in warpsim.run(path, values=None, timing=None).listing


@pytest.mark.slow
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs_whole(command, path):
    outcome = command("run", path, "--timing", "fast", "--json")
    assert outcome.code == 0, outcome.err
    report = json.loads(outcome.out)
    assert (len(report["output_sha256"]), report["cycles"] > 0) == (64, True)
