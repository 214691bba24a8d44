import json

import numpy as np
import pytest

from tests.recorded import digest

SCENARIO = """\
gpu: h100
problem: {m: 128, n: 64, k: 96}
kernel:
  op: mma
  threadblock: 64x64x32
  stages: 3
data: {distribution: ones}
"""
EXPECTED = np.full((128, 64), 96, np.float16)


@pytest.fixture(autouse=True)
def scenario(tmp_path):
    (tmp_path / "s.yaml").write_text(SCENARIO)


def test_the_report_gives_the_bits_the_time_and_the_stalls(command):
    code, out, _ = command("run", "s.yaml")
    assert code == 0
    assert digest(EXPECTED) in "".join(out.split())
    assert [part for part in ("cycles", "TFLOP/s", "Occupancy", "long_scoreboard") if part not in out] == []


def test_json_is_one_object_and_nothing_else(command):
    printed = json.loads(command("run", "s.yaml", "--json", "--out", "out").out)
    assert printed.keys() >= {"cycles", "seconds", "launch", "metrics", "output_sha256"}
    assert printed["output_sha256"] == digest(EXPECTED)
    assert printed["launch"]["grid"] == [2, 1, 1]


def test_none_skips_values_and_timing(command):
    printed = json.loads(command("run", "s.yaml", "--json", "--values", "none", "--timing", "NONE").out)
    assert (printed["cycles"], printed["seconds"], printed["output_sha256"]) == (None, None, None)


def test_out_writes_d_the_trace_and_the_timeline(command, tmp_path):
    assert command("run", "s.yaml", "--out", "new/folder").code == 0
    folder = tmp_path / "new/folder"
    np.testing.assert_array_equal(np.load(folder / "d.npy"), EXPECTED, strict=True)
    assert (folder / "timeline.png").read_bytes().startswith(b"\x89PNG")
    assert np.load(folder / "trace.npz").files


def test_set_overrides_keys(command):
    changes = ["--set", "kernel.stages=5", "--set", "kernel.threadblock=[128, 64, 32]"]
    launch = json.loads(command("run", "s.yaml", "--json", "--timing", "none", *changes).out)["launch"]
    assert launch["shared_bytes"] == 5 * (128 + 64) * 32 * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.yaml"], "cannot read absent.yaml"),
        (["s.yaml", "--set", "kernel.stage=5"], "kernel.stage: unknown key; did you mean stages?"),
        (["s.yaml", "--set", "kernel.stages"], "--set takes KEY=VALUE"),
        (["s.yaml", "--set", "kernel.stages=32"], "needs 262144 bytes of shared memory"),
        (["s.yaml", "--values", "quick"], "quick"),
    ],
)
def test_a_mistake_exits_with_2(command, arguments, message):
    code, out, err = command("run", *arguments)
    assert (code, out) == (2, "")
    assert message in err
