"""`warpsim calibrate`, with a stand-in for nvcc whose programs print what they are told to."""

import json
import os
from pathlib import Path

import pytest

import warpsim
from warpsim.files import bundled
from warpsim.hardware.catalogue import load_gpu

H200 = bundled("models") / "measurements/h200.json"
DEVICE = 'device.name "NVIDIA GeForce RTX 2060"\ndevice.compute_capability 75\ndevice.sms 30'
NVCC = """#!/bin/sh
echo "$@" >> built.txt
while [ "$1" != -o ]; do shift; done
script="$(dirname "$0")/$(basename "$3" .cu).sh"
{ echo '#!/bin/sh'; [ -e "$script" ] && cat "$script"; } > "$2"
chmod +x "$2"
"""


@pytest.fixture
def programs(monkeypatch, tmp_path):
    """Takes the shell script that each program is to be. Those not named print nothing."""
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "nvcc").write_text(NVCC)
    (tools / "nvcc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")

    def install(**scripts):
        for name, script in ({"device": f"echo '{DEVICE}'"} | scripts).items():
            (tools / f"{name}.sh").write_text(script)

    return install


def test_an_older_card_gets_a_model_that_launches(command, programs):
    programs(pipes="echo pipe.xu.latency_cycles 21.03", mma="echo mma.f16_f16.m16n8k8.warps_2.cycles 16.02")
    assert command("calibrate", "cards/mine.yaml").code == 0
    gpu = warpsim.run(
        {"gpu": "cards/mine.yaml", "problem": {"m": 256, "n": 256, "k": 256}}, values=None, timing=None
    ).gpu
    assert (gpu.name, gpu.title, gpu.compute_capability, gpu.sm.count) == ("mine", "NVIDIA GeForce RTX 2060", 75, 30)
    assert (gpu.pipes.xu.latency_cycles, gpu.tensor.mma.f16.macs_per_cycle) == (21, 256)
    assert gpu.sources["pipes.xu.latency_cycles"] == "microbenchmark pipe.xu.latency_cycles"
    assert gpu.sources["l2.latency_ns"].startswith("as t4: ")
    built = Path("built.txt").read_text()
    assert "code=sm_75" in built
    assert "wgmma.cu" not in built

    assert command("calibrate", "again/mine.yaml", "--from", "cards/mine.json").code == 0
    assert Path("again/mine.yaml").read_text() == Path("cards/mine.yaml").read_text()


@pytest.mark.parametrize(
    ("script", "cause"), [("echo out of memory >&2; exit 1", "out of memory"), ("echo latency.l1.cycles nan", "'nan'")]
)
def test_a_program_that_fails_costs_only_its_own_numbers(command, programs, caplog, script, cause):
    programs(latency=script, control="echo barrier.warps_4.cycles 30")
    assert command("calibrate", "mine.yaml").code == 0
    assert "going on without latency" in caplog.text
    assert cause in caplog.text
    assert load_gpu("mine.yaml").sm.barrier_cycles == 22


def test_numbers_that_no_gpu_has_are_refused_and_kept(command, programs):
    programs(pipes="echo pipe.alu.latency_cycles 0")
    outcome = command("calibrate", "mine.yaml")
    assert outcome.code == 2
    assert "pipes.alu.latency_cycles" in outcome.err
    assert not Path("mine.yaml").exists()
    assert json.loads(Path("mine.json").read_text())["measurements"]["pipe.alu.latency_cycles"] == 0


def test_an_unknown_generation_needs_a_base(command, programs, caplog):
    programs(device=f"echo '{DEVICE.replace('75', '130')}'", pipes="echo pipe.xu.latency_cycles 21")
    assert "--base" in command("calibrate", "mine.yaml").err
    assert command("calibrate", "mine.yaml", "--base", "rtx4090").code == 0
    assert "rounding and limits of rtx4090" in caplog.text


def test_without_a_gpu_or_nvcc(command, programs, monkeypatch):
    programs(device="echo no CUDA-capable device is detected >&2; exit 1")
    assert "no CUDA-capable device" in command("calibrate", "mine.yaml").err
    monkeypatch.setattr("warpsim.ptx.sources.find_nvcc", lambda: None)
    assert "needs nvcc" in command("calibrate", "mine.yaml").err


def test_the_nvcc_from_pypi_is_found_and_shown_its_libraries(command, programs, monkeypatch, tmp_path):
    programs(pipes="echo pipe.xu.latency_cycles 21")
    (cuda := tmp_path / "site-packages/nvidia/cu13/lib").mkdir(parents=True)
    (cuda / "libcudadevrt.a").touch()
    (tmp_path / "tools").rename(cuda.with_name("bin"))
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    monkeypatch.setattr("shutil.which", lambda name: None)

    assert command("calibrate", "mine.yaml").code == 0
    assert f"-L{cuda} " in Path("built.txt").read_text()


@pytest.mark.parametrize("existing", ["mine.yaml", "mine.json"])
def test_a_file_is_replaced_only_by_force(command, programs, existing):
    programs(pipes="echo pipe.xu.latency_cycles 21")
    Path(existing).write_text("mine")
    assert "--force" in command("calibrate", "mine.yaml").err
    assert Path(existing).read_text() == "mine"
    assert command("calibrate", "mine.yaml", "--force").code == 0
    assert "21" in Path(existing).read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_h200_from_its_results(command, encoding):
    Path("raw.json").write_text(H200.read_text(), encoding=encoding, newline="\r\n")
    assert command("calibrate", "mine.yaml", "--from", "raw.json", "--base", "h100").code == 0
    mine, h200 = load_gpu("mine.yaml"), load_gpu("h200")
    assert (mine.l2.bytes, mine.dram.peak_gb_per_s) == (h200.l2.bytes, h200.dram.peak_gb_per_s)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: h100", "not a file of measurements"),
        pytest.param("[" * 100_000, "not a file of measurements", id="deep"),
        pytest.param(" " * 2_000_000, "larger than the limit", id="large"),
        ('{"format": 2, "measurements": {}}', "format"),
        ('{"format": 1, "measurements": {"device.sms": NaN}}', "device.sms"),
        ('{"format": 1, "measurements": {}}', "device.name"),
    ],
)
def test_bad_results_are_explained(command, text, message):
    Path("raw.json").write_text(text)
    outcome = command("calibrate", "mine.yaml", "--from", "raw.json")
    assert outcome.code == 2
    assert message in outcome.err
