import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def triton(torch):
    return pytest.importorskip("triton")


@pytest.fixture
def kernels(triton, monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    return import_module("kernels")


@pytest.fixture
def python(tmp_path, monkeypatch):
    """Runs Python in an empty folder, where `kernels` can be imported and warpsim is the one under test."""
    import warpsim

    (tmp_path / "kernels.py").write_text((HERE / "kernels.py").read_text())
    monkeypatch.setenv("PYTHONPATH", str(Path(warpsim.__file__).parent.parent), prepend=":")
    monkeypatch.setenv("COLUMNS", "200")
    return lambda *args: subprocess.run([sys.executable, *args], cwd=tmp_path, capture_output=True, text=True)
