"""`pytest --warpsim`, in a project of its own."""

import re
from importlib.metadata import entry_points
from pathlib import Path

import pytest

MODULE = "warpsim.hosts.python.pytest_plugin"
PLUGIN = [] if entry_points(group="pytest11", value=MODULE) else ["-p", MODULE]
MANUAL = (Path(__file__).parents[3] / "docs/programs.md").read_text()

TESTS = """
import contextlib, pytest, torch, kernels, warpsim

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

def increment(size):
    x = torch.zeros(size, device="cuda")
    kernels.increment[(1,)](x, x, 16)
    return x

def test_fails_by_a_fault():
    increment(4)

def test_passes_untimed(monkeypatch):
    monkeypatch.setattr("warpsim.runtime.timer.Timer.time", None)
    assert increment(16).sum() == 16

def test_fails_by_a_caught_fault():
    with contextlib.suppress(Exception):
        increment(4)

def test_passes_by_expecting_a_fault():
    with pytest.raises(warpsim.WarpsimError):
        increment(4)

@pytest.fixture
def faults_at_the_end():
    yield
    test_fails_by_a_caught_fault()

def test_passes_until_its_teardown(faults_at_the_end):
    pass

@pytest.mark.warpsim("a100")
def test_passes_on_another_gpu():
    assert torch.cuda.get_device_capability() == (8, 0)

@pytest.mark.warpsim(accept_races=True)
def test_passes_by_accepting_a_race():
    kernels.last_wins[(4,)](torch.zeros(1, dtype=torch.int32, device="cuda"))
"""


def test_without_the_option_it_imports_nothing_and_its_fixture_skips(python, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_light(): assert not {'numba', 'pandas', 'torch', 'triton'} & sys.modules.keys()\n"
        "def test_timed(warpsim_profile): assert False\n"
    )
    assert "1 passed, 1 skipped" in python("-m", "pytest", *PLUGIN).stdout


def test_an_unknown_gpu_is_a_usage_error(python):
    done = python("-m", "pytest", *PLUGIN, "--warpsim", "h1000")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "no model of the GPU 'h1000'" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "expected"), [(None, 11), ("7", 7)], ids=["a share", "the user's limit"])
def test_xdists_workers_share_the_cores(python, tmp_path, monkeypatch, limit, expected):
    """This is one of three workers, on 33 cores."""
    monkeypatch.setenv("PYTEST_XDIST_WORKER_COUNT", "3")
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    if limit:
        monkeypatch.setenv("NUMBA_NUM_THREADS", limit)
    (tmp_path / "many_cores.py").write_text("import loky\nloky.cpu_count = lambda: 33\n")
    (tmp_path / "test_it.py").write_text(
        f"from warpsim.jit import threads\ndef test_it(): assert threads.count() == {expected}"
    )
    done = python("-m", "pytest", "-p", "many_cores", *PLUGIN, "--warpsim", "h100")
    assert "1 passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("workers", [[], ["-n", "1"]], ids=["alone", "xdist"])
def test_gpu_tests_run_and_faults_fail_them(triton, python, tmp_path, workers):
    (tmp_path / "conftest.py").write_text("import torch\nassert torch.cuda.is_available()\n")
    (tmp_path / "test_it.py").write_text(TESTS)
    (tmp_path / "test_manual.py").write_text(re.findall(r"```py\n(import pytest.*?)```", MANUAL, re.DOTALL)[0])
    done = python("-m", "pytest", *PLUGIN, "--warpsim", "h100", "--strict-markers", *workers)
    assert "2 failed, 7 passed" in done.stdout, done.stdout + done.stderr
    assert re.findall(r"ERROR test_it.py::(\w+)", done.stdout) == ["test_passes_until_its_teardown"]
    assert re.findall(r"FAILED test_it.py::(\w+)", done.stdout) == [
        "test_fails_by_a_fault",
        "test_fails_by_a_caught_fault",
    ]


@pytest.mark.slow
def test_the_manuals_script_runs(triton, python, tmp_path):
    (tmp_path / "example.py").write_text(re.findall(r"```py\n(import torch.*?)```", MANUAL, re.DOTALL)[0])
    done = python("example.py")
    assert "example.py:" in done.stdout, done.stderr
