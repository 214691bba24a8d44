"""How the command reaches a program's Python."""

import json
import os
import subprocess
import sys

import pytest

from warpsim.hosts.python.startup import python_environment


def started(folder, code, *flags):
    environment = python_environment(os.environ | {"PYTHONPATH": str(folder)})
    return subprocess.run([*flags, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)


def test_the_users_sitecustomize_and_path_still_work_and_nothing_is_imported(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("OWN = 42")
    code = "import sys, sitecustomize; print(sitecustomize.OWN, sys.path[1], 'warpsim' in sys.modules)"
    done = started(tmp_path, code, sys.executable)
    assert (done.stdout.split(), done.stderr) == (["42", str(tmp_path), "False"], "")


def test_a_python_without_warpsim_says_so(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    (tmp_path / "triton").mkdir()
    (tmp_path / "triton/__init__.py").touch()
    done = started(tmp_path, "print('so far'); import triton", tmp_path / "bare/bin/python")
    assert (done.returncode, done.stdout) == (1, "so far\n")
    assert "its Python has no warpsim" in done.stderr


CHILDREN = """
import multiprocessing, torch, kernels, warpsim

def launch(n):
    x = torch.zeros(16, device="cuda")
    kernels.increment[(n,)](x, x, 16)

if __name__ == "__main__":
    launch(1)
    for n, method in (2, "fork"), (3, "spawn"):
        child = multiprocessing.get_context(method).Process(target=launch, args=(n,))
        child.start()
        child.join()
    with warpsim.profile(timing=None):
        launch(4)
    try:
        kernels.increment[(1,)](torch.zeros(4), torch.zeros(16), 16)
    except Exception:
        pass
"""


@pytest.mark.slow
def test_children_are_profiled_and_a_caught_fault_still_counts(triton, python, tmp_path):
    (tmp_path / "program.py").write_text(CHILDREN)
    done = python(
        "-m", "warpsim", "profile", "--timing", "none", "--json", "p.json", "--", sys.executable, "program.py"
    )
    assert done.returncode == 2, done.stderr
    assert "argument source" in done.stderr
    assert "Traceback" not in done.stderr
    assert [launch["grid"][0] for launch in json.loads((tmp_path / "p.json").read_text())["launches"]] == [1, 2, 3]
