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


@pytest.mark.parametrize(
    ("changes", "blamed"),
    [
        ({"problem.k": 100, "kernel": {"alignment": 8, "warp": "48x64x32", "cluster": "2x1", "op": "mma"}},
         ["kernel.cluster", "kernel.alignment", "kernel.warp"]),
        ({"types.c": "s8", "epilogue.alpha": 1e300, "kernel": TOO_BIG["kernel"]},
         ["types.c", "epilogue.alpha", "kernel"]),
        ({"gpu": "h100", "kernel": {"op": "wgmma", "warp": "64x64x64", "raster": 3, "promote_every": 4}},
         ["kernel.warp", "kernel.raster", "kernel.promote_every"]),
        ({"kernel": {"threadblock": "32x32x24", "warp": "32x32x24", "stages": 32}}, ["kernel.warp"]),
        ({"problem.batch": 2, "kernel": {"split_k_mode": "parallel", "workspace": "f16"}}, ["kernel.split_k_mode"]),
    ],
)  # fmt: skip
def test_every_reason_is_given_at_once_and_none_that_follows_from_another(changes, blamed):
    error = warpsim.check(load_scenario(A100 | {"kernel": {"threadblock": "128x128x32"}}, changes)).error
    assert [line.partition(":")[0] for line in error.splitlines()] == blamed


def test_every_resource_that_falls_short_is_named():
    error = warpsim.check(A100 | {"kernel": TOO_BIG["kernel"] | {"registers": 300}}).error
    assert "300 registers a thread" in error
    assert "196608 bytes" in error


def test_the_command_loads_no_compiler(tmp_path):
    (tmp_path / "big.yaml").write_text(json.dumps(TOO_BIG))
    command = [sys.executable, "-X", "importtime", "-m", "warpsim", "check", tmp_path / "big.yaml", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, json.loads(done.stdout)["launches"]) == (2, False)
    assert "--set kernel.stages=3" in done.stderr
    assert "numba" not in done.stderr


def test_the_default_kernel_fits_a_hopper_with_less_shared_memory():
    assert warpsim.check(A100 | {"gpu": {"base": "h100", "sm": {"shared_bytes_per_block": 101376}}})


def test_a_refusal_names_the_kernel_once_and_keeps_its_line(tmp_path):
    assert str(warpsim.check(TOO_BIG)).startswith("The kernel cannot launch: it needs 196608 bytes")
    (path := tmp_path / "s.yaml").write_text(
        "gpu: a100\nproblem: 512x512x512\nkernel: " + json.dumps(TOO_BIG["kernel"])
    )
    assert warpsim.check(path).error.startswith(f"{path}:3: kernel: it needs 196608 bytes")
