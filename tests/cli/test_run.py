import json
import shlex

import numpy as np
import pytest

from tests.ptx.kernels import kernel
from tests.recorded import digest
from tests.recorded_units import CASES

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


@pytest.mark.usefixtures("blank_pictures")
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


def test_flags_stand_for_a_file(command):
    flags = ["--gpu", "NVIDIA A100", "--m", "128", "--n", "64", "--k", "9.6e1", "--set", "data=ones"]
    assert json.loads(command("run", *flags, "--json").out)["output_sha256"] == digest(EXPECTED)


def test_a_folder_that_cannot_be_written_is_refused_before_the_run(command):
    code, out, err = command("run", "s.yaml", "--out", "s.yaml/out")
    assert (code, out) == (2, "")
    assert "cannot write in s.yaml/out" in err


def test_users_text_stays_text(command):
    title = "[/bold] :smile: [link=x]y"
    assert title in command("run", "s.yaml", "--set", f"gpu.title='{title}'", "--set", f"gpu.name='{title}'").out
    assert r"cannot read \x1b[2J.yaml" in command("run", "\x1b[2J.yaml").err


def test_what_a_kernel_prints_stays_out_of_the_json(command, tmp_path):
    (tmp_path / "k.ptx").write_text(CASES["printf of no arguments"].ptx)
    (tmp_path / "s.yaml").write_text("gpu: h100\nptx: k.ptx\ngrid: 1\nblock: 32\nargs: [null, {type: u8, shape: 2048}]")
    _, out, err = command("run", "s.yaml", "--json")
    assert json.loads(out)
    assert "100% plain\n" in err
    assert command("run", "s.yaml").out.startswith("100% plain\n")


def test_the_hint_for_a_race_is_an_option_that_can_be_pasted(command, tmp_path):
    (tmp_path / "k.ptx").write_text(kernel("st.shared.u32 [tile], %r0;"))
    (tmp_path / "s.yaml").write_text("gpu: h100\nptx: k.ptx\ngrid: 1\nblock: 32\nregisters: 16\nargs: [null, null]")
    option = command("run", "s.yaml").err.partition("harmless, ")[2].partition(" goes on")[0]
    assert command("run", "s.yaml", "--timing", "none", *shlex.split(option)).code == 0


def test_a_files_name_is_not_taken_for_the_folder(command, tmp_path):
    code, _, err = command("run", "toy_one_sm", "--out", "report.html")
    assert (code, (tmp_path / "report.html").exists()) == (2, False)
    assert "--out takes a folder" in err


@pytest.mark.parametrize("name", ["", "run", "show plot"])
def test_h_is_short_for_help(command, name):
    assert command(*name.split(), "-h") == command(*name.split(), "--help")
