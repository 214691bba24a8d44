"""The notebooks are stored as `python -m tests.notebooks` leaves them, and they still run."""

import json
import re

import pytest

from tests import notebooks

MOST_BYTES = 400_000
UNWANTED = re.compile(
    r"(?<![\w./])/(home|root|tmp|Users|usr|var|work)/|\b[A-Z]:\\\\|site-packages|https?://"  # paths and hosts
    r"|\b\d\d:\d\d:\d\d\b|\\r|Warning|Traceback|<style|<script"
)


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


@each(notebooks.NOTEBOOKS)
def test_a_notebook_is_stored_with_the_outputs_of_one_whole_run(path):
    notebook = notebooks.read(path)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert any("image/png" in kinds for cell in kinds_of_output(notebook) for kinds in cell)
    assert not any(cell.metadata for cell in notebook.cells)
    assert path.stat().st_size < MOST_BYTES


@each(notebooks.NOTEBOOKS)
def test_its_outputs_have_no_errors_and_nothing_of_the_machine(path):
    for output in (output for cell in notebooks.read(path).cells for output in cell.get("outputs", ())):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        output.get("data", {}).pop("image/png", None)
        assert not UNWANTED.search(json.dumps(output))


@each(notebooks.NOTEBOOKS)
def test_it_is_listed_and_its_links_lead_to_files(path):
    assert f"({path.name})" in path.with_name("README.md").read_text()
    prose = "\n".join(cell.source for cell in notebooks.read(path).cells if cell.cell_type == "markdown")
    assert [link for link in re.findall(r"\]\((?!https:)([^)#]+)", prose) if not (path.parent / link).exists()] == []


@pytest.mark.slow
@each(notebooks.NOTEBOOKS)
def test_it_runs_and_gives_the_same_kinds_of_output(path):
    if any("import triton" in cell.source for cell in notebooks.read(path).cells):
        pytest.importorskip("torch")
        pytest.importorskip("triton")
    assert kinds_of_output(notebooks.run(path)) == kinds_of_output(notebooks.read(path))


def kinds_of_output(notebook):
    """A cell that is to show a fault prints nothing if the fault is missed."""
    return [[sorted(output.get("data", ["text"])) for output in cell.get("outputs", ())] for cell in notebook.cells]
