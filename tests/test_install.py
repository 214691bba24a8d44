"""The wheel, installed and used outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.hosts.cuda.running import PROGRAMS, needs_nvcc, recorded
from tests.recorded import digest
from warpsim.jit import store

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder that holds the wheel's files and nothing else."""
    folder = tmp_path_factory.mktemp("site")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, CHECKOUT], check=True
    )
    return folder


def start(site, folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(folder / "cache")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, site / "bin/warpsim", *arguments], cwd=folder, env=environment, **pipes)


def test_two_first_runs_at_once_compile_and_a_later_one_does_not(site, tmp_path):
    installed = {path for path in site.rglob("*") if path.suffix != ".pyc" and path.is_file()}
    changes = ["--set", "problem={m: 128, n: 128, k: 64}", "--set", "data.distribution=ones"]
    arguments = ["run", site / "warpsim/scenarios/h100_f16_4096.yaml", "--json", *changes]
    first = [process.communicate() for process in [start(site, tmp_path, *arguments) for _ in range(2)]]
    later = start(site, tmp_path, *arguments).communicate()
    for out, err in (*first, later):
        assert out, err
        assert json.loads(out)["output_sha256"] == digest(np.full((128, 128), 64, np.float16))
    assert any("Compiling" in err for _, err in first)
    assert "Compiling" not in later[1]
    assert {path for path in site.rglob("*") if path.suffix != ".pyc" and path.is_file()} == installed


def test_examples_are_copied_out_and_run_where_they_land(site, tmp_path):
    start(site, tmp_path, "examples", "--out", "mine").communicate()
    copies, originals = (
        {path.relative_to(root) for path in root.rglob("*")} for root in (tmp_path / "mine", CHECKOUT / "scenarios")
    )
    assert copies == originals
    out, err = start(site, tmp_path, "check", "mine/v100_m8n8k4.yaml").communicate()
    assert out
    assert not err


@needs_nvcc
def test_a_cuda_program_is_built_and_run(site, tmp_path):
    """It builds the C library anew, and borrows the executor that the other tests have compiled."""
    store.folder().mkdir(parents=True, exist_ok=True)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/compiled").symlink_to(store.folder())
    out, err = start(site, tmp_path, "profile", "--timing", "none", PROGRAMS / "graphs.cu").communicate()
    assert out == recorded("graphs"), err
    assert "axpy" in err
    assert list((tmp_path / "cache/cuda").glob("*/libcudart.so.13"))
