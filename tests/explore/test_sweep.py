import csv
import io
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import warpsim
from warpsim.api.sweep_file import read_sweep
from warpsim.explore import jobs, journal

SMALL = {"gpu": "a100", "problem": {"m": 64, "n": 64, "k": 256}, "kernel": {"threadblock": "64x64x32"}}
SAMPLE = Path(__file__).parents[1] / "data/stored/sweep_v1.csv"


class Runs(list):
    """The scenarios that were simulated. Ctrl-C strikes once there are `allowed` of them."""

    allowed = None

    def __call__(self, scenario, **options):
        if len(self) == self.allowed:
            raise KeyboardInterrupt
        self.append(scenario)
        return warpsim.run(scenario, **options)


@pytest.fixture
def runs(monkeypatch, tmp_path):
    monkeypatch.setattr(journal, "platformdirs", SimpleNamespace(user_cache_path=lambda name: tmp_path / "cache"))
    monkeypatch.setattr(jobs, "run", Runs())
    return jobs.run


def sweep(scenario, over=None, **options):
    return warpsim.sweep(scenario, over, **{"jobs": 1} | options)


def test_each_row_is_what_a_run_of_its_own_gives():
    frame = sweep(SMALL, {"kernel.stages": [3, 5], "problem.k": range(256, 513, 256)}, values="matrix")
    assert frame["error"].isna().all()
    for stages, k, cycles, seconds, digest in frame[
        ["kernel.stages", "problem.k", "cycles", "seconds", "output_sha256"]
    ].values:
        own = SMALL | {"problem": SMALL["problem"] | {"k": k}, "kernel": SMALL["kernel"] | {"stages": stages}}
        result = warpsim.run(own, timing="fast")
        assert (cycles, seconds, digest) == (result.cycles, result.seconds, result.output_sha256)


def test_a_gpus_parameter_is_a_key_like_any_other():
    frame = sweep(SMALL, {"gpu.dram.latency_ns": [100, 1000]}, metrics=["launch__block_size"])
    assert frame["seconds"][1] - frame["seconds"][0] > 800e-9
    assert list(frame["launch__block_size"]) == [128, 128]


def test_points_that_cannot_launch_are_rows_and_the_rest_go_on():
    frame = sweep(SMALL, {"kernel.stages": [0, 32, 3]})
    assert "kernel.stages" in frame["error"][0]
    assert "262144" in frame["error"][1]
    assert list(frame["cycles"].notna()) == [False, False, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"over": {"kernel.stagse": [3, 4]}}, "did you mean stages"),
        ({"over": {"gpu.l2.latncy_ns": [3, 4]}}, "did you mean latency_ns"),
        ({"over": {"kernel.warp": [32, 32, 32]}}, "should be 3 sizes"),
        ({"over": {"m": [8]}, "metrics": ["launch__grid_sise"]}, "did you mean launch__grid_size"),
        ({"over": {"m": [8]}, "jobs": 0}, "jobs is a number"),
        ({"over": {"m": [8]}, "client": 7}, "Dask client"),
        ({}, "nothing to sweep"),
    ],
)
def test_a_mistake_in_every_point_is_an_error(arguments, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        sweep(SMALL, **arguments)


def test_a_sweep_block_may_supply_the_sizes(tmp_path, runs):
    path = tmp_path / "layers.yaml"
    path.write_text(
        "gpu: a100\nsweep:\n  points:\n"
        "    - {name: q, m: 8, n: 64, k: 64}\n    - {name: v, m: 8, n: 64, k: 64}\n    - {name: o, m: 8, n: 64, k: 512}"
    )
    frame = sweep(path)
    assert list(frame["name"]) == ["q", "v", "o"]
    assert frame["cycles"][0] == frame["cycles"][1] < frame["cycles"][2]
    assert len(runs) == 2


@pytest.mark.slow
def test_a_ptx_kernels_arguments_are_keys_too():
    frame = sweep("h100_ptx_sgemm", {"args": {"m": [64], "n": [64], "k": [32, 128]}})
    assert frame["cycles"][1] > 1.5 * frame["cycles"][0]


def test_a_single_run_says_that_it_left_the_sweep_block_out():
    result = warpsim.run(SMALL | {"sweep": {"kernel.stages": [3]}}, values=None, timing=None)
    assert "warpsim sweep" in result.notes[0]


@pytest.mark.parametrize("named", [True, False])
def test_the_same_call_resumes_after_ctrl_c(tmp_path, runs, named):
    over, out = {"k": "64:256:64"}, tmp_path / "k.csv" if named else None
    runs.allowed = 3
    with pytest.raises(KeyboardInterrupt):
        sweep(SMALL, over, out=out)
    runs.allowed = None
    resumed = sweep(SMALL, over, out=out)
    assert [scenario.problem.k for scenario in runs] == [64, 128, 192, 256]
    pd.testing.assert_frame_equal(resumed, sweep(SMALL, over))
    assert not list((tmp_path / "cache").rglob("*.csv"))


def test_a_row_cut_short_anywhere_is_run_again(tmp_path, runs):
    out = tmp_path / "k.csv"
    whole = sweep(SMALL, {"k": [64, 128]}, out=out)
    text = out.read_bytes()
    for cut in range(3, len(text.splitlines(keepends=True)[-1]) + 1):
        out.write_bytes(text[:-cut])
        assert len(read_sweep(out)) == 1
    out.write_bytes(text[:-10])
    pd.testing.assert_frame_equal(sweep(SMALL, {"k": [64, 128]}, out=out), whole)
    assert (len(runs), out.read_bytes()) == (3, text)


@pytest.mark.parametrize("change", ["scenario", "model", "operand", "timing", "warpsim", None])
def test_only_rows_that_still_hold_are_reused(tmp_path, monkeypatch, runs, change):
    def attempt(change):
        (tmp_path / "gpu.yaml").write_text(f"base: a100\nsm: {{count: {50 if change == 'model' else 100}}}")
        np.save(tmp_path / "a.npy", np.full((64, 256), change == "operand", np.float16))
        scenario = SMALL | {"gpu": str(tmp_path / "gpu.yaml"), "data": {"a": tmp_path / "a.npy"}}
        scenario |= {"l2": "warm" if change == "scenario" else "cold"}
        monkeypatch.setattr(jobs, "source_digest", lambda: change == "warpsim")
        sweep(scenario, {"n": [64]}, out=tmp_path / "n.csv", timing="detailed" if change == "timing" else "fast")

    attempt(None)
    attempt(change)
    assert len(runs) == (2 if change else 1)
    assert len(read_sweep(tmp_path / "n.csv")) == 1
    assert (tmp_path / "n.previous.csv").exists() == bool(change)


def test_another_file_is_not_overwritten(tmp_path):
    (tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    with pytest.raises(warpsim.WarpsimError, match="not a sweep"):
        sweep(SMALL, {"m": [8]}, out=tmp_path / "mine.csv")
    assert (tmp_path / "mine.csv").read_text() == "a,b\n1,2\n"


def test_text_stays_text(tmp_path):
    names = ["=1+1", "-x", "@a", "+b", "\tc", "007", "1e3", "3/4", "'q", "nan", "True", 'a,"b"\nc', "größe", "$a_$"]
    out = tmp_path / "names.csv"
    frame = sweep(SMALL, [{"name": name} for name in names], out=out, timing=None)
    pd.testing.assert_frame_equal(read_sweep(out), frame)
    assert list(frame["name"]) == names
    with out.open(encoding="utf-8", newline="") as file:
        assert [row["name"] for row in csv.DictReader(file)] == [f"'{name}" for name in names[:11]] + names[11:]
    warpsim.plot_sweep(frame, "occupancy").savefig(io.BytesIO())


def test_a_stored_sweep_opens_and_plots(tmp_path):
    frame = read_sweep(SAMPLE)
    assert list(frame["kernel.threadblock"].unique()) == ["64x64x32", "128x256x64"]
    assert (frame["cycles"].count(), frame["error"].count()) == (3, 3)
    with pytest.raises(warpsim.WarpsimError, match="not a sweep"):
        warpsim.plot_sweep("rows.csv")
    assert warpsim.plot_sweep(frame, x="k").axes[0].get_xlabel() == "problem.k"
    (lines,) = warpsim.plot_sweep(frame).axes
    assert [line.get_label() for line in lines.lines] == ["64x64x32", "128x256x64"]
    np.testing.assert_allclose(lines.lines[0].get_ydata(), 1e6 * frame["seconds"][:3])
    cells = warpsim.plot_sweep(frame, "cycles", kind="heatmap").axes[0].images[0].get_array()
    assert cells.tolist() == [list(frame["cycles"][:3]), [None] * 3]
    (tmp_path / "saved.csv").write_bytes(b"\xef\xbb\xbf" + SAMPLE.read_bytes())
    pd.testing.assert_frame_equal(read_sweep(tmp_path / "saved.csv"), frame)


def test_a_plot_has_whole_ticks_for_whole_values_and_room_above_its_lines():
    frame = warpsim.sweep({"gpu": "a100", "problem": "64x64x64"}, {"kernel.stages": [3, 4]}, timing=None, jobs=1)
    (axes,) = warpsim.plot_sweep(frame.assign(seconds=[99e-6, 100e-6])).axes
    assert all(tick % 1 == 0 for tick in axes.get_xticks())
    assert axes.get_ylim() == pytest.approx((0, 105))


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "new.csv").write_text("m,cycles,error,fingerprint,format_version\n1,2,,ab,99\n")
    with pytest.raises(warpsim.WarpsimError, match="format version 99"):
        read_sweep(tmp_path / "new.csv")


def test_a_figure_that_a_spreadsheet_reformatted_is_refused(tmp_path):
    (tmp_path / "saved.csv").write_text('m,cycles,error,fingerprint,format_version\n1,"72,490",,ab,1\n')
    with pytest.raises(warpsim.WarpsimError, match="row 1: cycles should be a plain number, not '72,490'"):
        read_sweep(tmp_path / "saved.csv")
