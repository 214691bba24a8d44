"""Whole scripts print what they printed on a GPU. Another Triton may compile to other bits, so there `ok` is enough."""

import json
import runpy
import sys
from pathlib import Path

import pytest

import warpsim
from tests.recorded import json_lines

SCRIPTS = Path(__file__).parents[2] / "data/scripts"
CASES = {case["name"]: case for case in json_lines(SCRIPTS / "cases.jsonl")}

pytestmark = pytest.mark.slow


def comparable(text, case, triton):
    return [line for line in text.splitlines() if triton.__version__ == case["triton"] or line.startswith("ok")]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_script_prints_what_it_does_on_a_gpu(case, triton, monkeypatch, capsys):
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.delitem(sys.modules, "common", raising=False)
    monkeypatch.setattr(triton.knobs.runtime.launch_enter_hook, "calls", [])
    with warpsim.profile(timing=None) as profile:
        runpy.run_path(str(SCRIPTS / f"{case['name']}.py"))
    assert comparable(capsys.readouterr().out, case, triton) == comparable(case["stdout"], case, triton)
    assert len(profile) or case["name"] == "placement"


def test_the_command_runs_and_times_a_script(triton, python, tmp_path):
    script, case = SCRIPTS / "attention.py", CASES["attention"]
    done = python("-m", "warpsim", "profile", "--json", "p.json", "--", sys.executable, "-B", script)
    assert done.returncode == 0, done.stderr
    assert comparable(done.stdout, case, triton) == comparable(case["stdout"], case, triton)
    launches = json.loads((tmp_path / "p.json").read_text())["launches"]
    assert [(launch["kernel"], launch["cycles"] > 1000) for launch in launches] == [
        ("forward", True),
        ("backward", True),
    ]
    assert "PyTorch's own operations ran on the CPU" in done.stderr
    if triton.__version__ == "3.6.0":  # its pipeliner refills a buffer that a wgmma may still be reading
        assert "The compiler left a race" in done.stderr
