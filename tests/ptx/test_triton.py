import re
import runpy
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_manuals_triton_example_runs(tmp_path, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    page = (Path(__file__).parents[2] / "docs" / "ptx.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    (tmp_path / "example.py").write_text(example)
    assert runpy.run_path(str(tmp_path / "example.py"))["result"].cycles > 0
