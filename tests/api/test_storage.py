import json
import shutil
from enum import IntEnum
from pathlib import Path

import numpy as np
import pytest

import warpsim
from tests.gemms import built, computed, gemm
from warpsim.api import storage, trace_file
from warpsim.engine.trace import Stall

SAMPLE = Path(__file__).parent.parent / "data" / "stored" / "result_v1"


@pytest.fixture(scope="module")
def result():
    return warpsim.run(gemm("a100", 96, 64, 128, types={"a": "bf16"}, epilogue={"beta": 1}, split_k=2))


@pytest.fixture
def folder(result, tmp_path):
    storage.save(result, tmp_path)
    return tmp_path


def test_a_result_comes_back_whole_without_running_again(result, folder, monkeypatch):
    monkeypatch.setattr("warpsim.api.result.suggest", None)
    loaded = warpsim.load(folder)
    assert (loaded.to_dict(), str(loaded), loaded.listing) == (result.to_dict(), str(result), result.listing)
    assert (loaded.output.dtype, loaded.output.tobytes()) == (result.output.dtype, result.output.tobytes())
    for table in "blocks", "timeline", "listing", "instructions":
        assert getattr(loaded.trace, table).equals(getattr(result.trace, table))
    assert loaded.sum_steps(5, 6).steps == result.sum_steps(5, 6).steps
    assert warpsim.compare(folder, result).outputs.differing == 0


def test_a_loaded_result_is_saved_as_it_was(folder):
    storage.save(warpsim.load(folder), folder / "again")
    assert (folder / "again" / "result.json").read_text() == (folder / "result.json").read_text()


def test_a_trace_opens_alone(result, folder, tmp_path_factory):
    loaded = warpsim.load(shutil.move(folder / "trace.npz", tmp_path_factory.mktemp("elsewhere") / "run.npz"))
    assert (loaded.output, loaded.verdict, loaded.metrics) == (None, result.verdict, result.metrics)
    assert "the same digest" in str(warpsim.compare(loaded, result))


def test_an_earlier_runs_files_play_no_part(folder):
    later = built("t4", 64, 64, 64)
    assert {path.name for path in later.save(folder)} == {"result.json", "report.html", "listing.txt"}
    loaded = warpsim.load(folder)
    assert (loaded.output, loaded.trace, loaded.listing) == (None, None, later.listing)


def test_a_result_outlives_its_model_file_and_its_operands_files(tmp_path):
    (tmp_path / "mine.yaml").write_text("base: a100\ntitle: Mine")
    np.save(tmp_path / "a.npy", np.ones((8, 8), np.float16))
    scenario = gemm(str(tmp_path / "mine.yaml"), 8, 8, 8) | {"data": {"a": str(tmp_path / "a.npy")}}
    storage.save(warpsim.run(scenario, timing=None), tmp_path / "out")
    for name in "mine.yaml", "a.npy":
        (tmp_path / name).unlink()
    comparison = warpsim.compare(tmp_path / "out", computed("a100", 8, 8, 8))
    assert (comparison.one.gpu.title, comparison.parting) == ("Mine", None)
    assert comparison.outputs.differing > 0


def test_stall_reasons_keep_their_names_when_a_release_renumbers_them(result, monkeypatch):
    arrays = trace_file.as_arrays(result.trace)
    later = IntEnum("Stall", ["NEW", *reversed(Stall.__members__)], start=0)
    row = np.dtype([("stalls", np.float64, len(later)), ("new_counter", np.float64)])
    monkeypatch.setitem(trace_file._TABLES, "steps", row)
    monkeypatch.setitem(trace_file._SPREAD, "steps.stalls", later)
    monkeypatch.setitem(trace_file.CODED, "events.reason", later)
    trace = trace_file.from_arrays(arrays)
    totals = {
        member.name.lower(): total for member, total in zip(later, trace.steps["stalls"].sum(axis=0), strict=True)
    }
    assert totals == (result.trace.stalls | {"new": 0})
    assert [later(n).name for n in trace.events["reason"]] == [Stall(n).name for n in result.trace.events["reason"]]


def _with_summary(folder, **keys):
    summary = json.loads((folder / "result.json").read_text())
    (folder / "result.json").write_text(json.dumps(summary | keys))


@pytest.mark.parametrize(
    ("damage", "name", "message"),
    [
        (lambda folder: _with_summary(folder, format_version="1"), "", "has format version '1'"),
        (lambda folder: (folder / "result.json").write_text("[1"), "", "not a result"),
        (lambda folder: (folder / "result.json").write_text("{}"), "", "lacks 'format_version'"),
        (lambda folder: (folder / "d.npy").unlink(), "", "cannot read .*d.npy"),
        (lambda folder: np.save(folder / "d.npy", np.zeros(3)), "", "not the file that was saved"),
        (lambda folder: (folder / "trace.npz").write_bytes(b"PK"), "trace.npz", "not a result"),
        (lambda folder: np.savez(folder / "trace.npz", summary=np.array([{}])), "trace.npz", "allow_pickle"),
        (lambda folder: None, "operands.npz", "holds arrays, and no trace"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(folder, damage, name, message):
    damage(folder)
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.load(folder / name)


@pytest.mark.parametrize(("name", "what"), [("a.npy", "an array"), ("run.yaml", "a scenario"), ("a.html", "an export")])
def test_a_file_that_holds_no_result_is_named_for_what_it_is(tmp_path, name, what):
    (tmp_path / name).touch()
    with pytest.raises(warpsim.WarpsimError, match=f"{name} is {what}"):
        warpsim.load(tmp_path / name)


@pytest.mark.parametrize("name", ["", "trace.npz"])
def test_format_1_still_opens(name):
    loaded, summary = warpsim.load(SAMPLE / name), json.loads((SAMPLE / "result.json").read_text())
    assert (loaded.cycles, loaded.seconds, loaded.metrics) == (
        summary["cycles"],
        summary["seconds"],
        summary["metrics"],
    )
    assert str(loaded).startswith(summary["verdict"]["headline"][:40])
    assert loaded.trace.stalls["selected"] == summary["metrics"]["smsp__inst_executed.sum"]
    assert loaded.trace.listing.query("pipe == 'tensor'")["executions"].sum() == 64 * 64 * 64 / (16 * 8 * 16)
    assert loaded.plot("warps").axes


@pytest.mark.slow
def test_format_1_is_still_drawn_compared_and_explained(tmp_path):
    loaded = warpsim.load(SAMPLE)
    comparison = warpsim.compare(loaded, warpsim.run(loaded.scenario, *(x[0] for x in loaded._operands[:2])))
    assert comparison.outputs.differing == 0
    assert loaded.sum_steps(1, 2).value == loaded.output[1, 2]
    assert {"report.html", "perfetto.json.gz", "roofline.png"} <= {path.name for path in loaded.save(tmp_path)}
