"""The command as a process of its own: what it loads, and how it stops."""

import os
import signal
import subprocess
import sys
import time

import loky
import psutil
import pytest

COMMAND = [sys.executable, "-m", "warpsim"]
HEAVY = {"numpy", "numba", "pandas", "matplotlib", "ruamel", "simpy", "rich"}


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_load_nothing_heavy(flag):
    """That is what keeps them quick."""
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "warpsim", flag], capture_output=True, text=True)
    assert done.returncode == 0
    assert "warpsim" in done.stdout
    assert not HEAVY & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize(("module", "raised"), [("typer", "KeyboardInterrupt"), ("numpy", "ImportError")])
def test_ctrl_c_during_an_import_is_quiet(module, raised, tmp_path):
    lines = (
        "import signal, time",
        "try: signal.raise_signal(signal.SIGINT)",
        f"finally: time.sleep(0.2); raise {raised}",
    )
    (tmp_path / f"{module}.py").write_text("\n".join(lines))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    done = subprocess.run([*COMMAND, "check", "toy_one_sm"], capture_output=True, env=environment)
    assert (done.returncode, done.stderr) == (130, b"")


def test_text_that_the_terminal_cannot_encode_is_escaped():
    arguments = [
        "run",
        "--gpu",
        "h100",
        "--set",
        "problem=64x64x64",
        "--set",
        "gpu.title=Zo\N{LATIN SMALL LETTER E WITH DIAERESIS}",
    ]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [*COMMAND, *arguments, "--values=none", "--timing=none"], capture_output=True, env=environment
    )
    assert rb"Zo\xeb" in done.stdout


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.parametrize(
    ("side", "values", "timing"), [(16384, "none", "detailed"), (16384, "matrix", "none"), (4096, "lanes", "none")]
)
def test_ctrl_c_stops_a_run_and_leaves_no_files(tmp_path, side, values, timing):
    options = ["--set", f"problem={side}x{side}x{side}", "--values", values, "--timing", timing, "--out", tmp_path]
    with subprocess.Popen([*COMMAND, "run", "--gpu", "a100", *options], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.endswith("%\n"))
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_the_first_compile(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen(
        [*COMMAND, "run", "toy_one_sm"], stderr=subprocess.PIPE, text=True, env=environment
    ) as process:
        next(line for line in process.stderr if line.startswith("Compiling"))
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == ""
    assert process.returncode == 130


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix" or loky.cpu_count() < 2, reason="sends a signal to workers")
def test_ctrl_c_is_quiet_while_a_sweeps_workers_start(tmp_path):
    sweep = [*COMMAND, "sweep", "a100_partial_wave", "--m=128:4096:128", "--out", tmp_path / "rows.csv"]
    with subprocess.Popen(sweep, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        while not any("LokyProcess" in " ".join(child.cmdline()) for child in psutil.Process(process.pid).children()):
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
