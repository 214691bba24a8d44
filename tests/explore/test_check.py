import json
import subprocess
import sys

import pytest

import warpsim
from warpsim.scenario.loading import load_scenario

A100 = {"gpu": "a100", "problem": {"m": 4096, "n": 4096, "k": 4096}, "types": {"a": "f16"}}
TOO_BIG = A100 | {"kernel": {"threadblock": "128x256x64", "stages": 4}}


def test_a_kernel_that_launches_has_its_occupancy_and_what_limits_it():
    answer = warpsim.check(A100 | {"kernel": {"threadblock": "128x128x64", "stages": 3, "registers": 128}})
    assert answer
    assert (answer.launch.blocks_per_sm, answer.launch.occupancy) == (1, 4 / 64)  # of 98304 + 1024 bytes in 167936
    assert "limited by shared memory" in str(answer)


def test_the_nearest_kernel_has_one_stage_fewer():
    answer = warpsim.check(TOO_BIG)
    assert not answer
    assert "196608" in answer.error
    assert "166912" in answer.error
    assert (answer.nearest[0].changes, answer.nearest[0].launch.warps) == ({"kernel.stages": 3}, 8)


@pytest.mark.parametrize(
    "kernel",
    [
        {"threadblock": "128x256x64", "warp": "64x128x64", "stages": 4},
        {"threadblock": "100x128x32", "warp": "64x64x32"},
        {"threadblock": "512x512x64"},
        {"instruction": "16x8x32"},
        {"stages": 32, "threadblock": "128x128x32"},
        {"op": "wgmma"},
    ],
)
def test_every_suggestion_launches_as_promised(kernel):
    scenario = A100 | {"kernel": kernel}
    nearest = warpsim.check(scenario).nearest
    assert nearest
    for alternative in nearest:
        assert warpsim.check(load_scenario(scenario, alternative.changes)).launch == alternative.launch


def test_the_command_compiles_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "big.yaml").write_text(json.dumps(TOO_BIG))
    command = [sys.executable, "-m", "warpsim", "check", tmp_path / "big.yaml", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, json.loads(done.stdout)["launches"]) == (2, False)
    assert "--set kernel.stages=3" in done.stderr
    assert "Compiling" not in done.stderr
