"""A sweep's file loses nothing that it held, and serves no row that has stopped being true."""

import csv
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import warpsim
from warpsim.explore import jobs, journal

SMALL = {"gpu": "a100", "problem": "64x64x64"}
SAMPLE = Path(__file__).parents[1] / "data/stored/sweep_v1.csv"
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@pytest.fixture(autouse=True)
def runs(monkeypatch, tmp_path):
    """The scenarios that were simulated. `hooks` has what happens before a run, by the run's number."""

    class Runs(list):
        def __call__(self, scenario, **options):
            self.hooks.pop(len(self), int)()
            self.append(scenario)
            return warpsim.run(scenario, **options)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(journal, "platformdirs", SimpleNamespace(user_cache_path=lambda name: tmp_path / "cache"))
    monkeypatch.setattr(jobs, "run", Runs())
    jobs.run.hooks = {}
    return jobs.run


def sweep(*sizes, scenario=SMALL, key="m", **options):
    return warpsim.sweep(scenario, {key: list(sizes)}, **{"jobs": 1, "out": "m.csv"} | options)


def resave(change=list, **dialect):
    """As a spreadsheet would, with `change` made to the list of lines."""
    with Path("m.csv").open(encoding="utf-8", newline="") as file:
        lines = change(list(csv.reader(file)))
    with Path("m.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, **dialect).writerows(lines)
    return Path("m.csv").read_bytes()


def with_column(*cells, at=0):
    return lambda lines: [[*line[:at], cell, *line[at:]] for line, cell in zip(lines, cells, strict=True)]


def copies():
    return {path.name: path.read_bytes() for path in Path().glob("m.previous*")}


def fail(error):
    def hook():
        raise error

    return hook


def test_each_earlier_sweep_is_kept_under_a_name_that_was_free():
    expected = {"m.previous.csv": b"mine"}
    Path("m.previous.csv").write_bytes(b"mine")
    sweep(8, 16)
    for number, size in (2, 24), (3, 32):
        expected[f"m.previous-{number}.csv"] = Path("m.csv").read_bytes()
        sweep(size)
    assert (copies(), list(warpsim.load("m.csv")["problem.m"])) == (expected, [32])


def test_a_sweep_of_an_earlier_release_is_kept_and_none_of_it_reused(runs):
    shutil.copy(SAMPLE, "m.csv")
    sweep(256, scenario={"gpu": "a100", "problem": "256x256x256", "kernel": {"threadblock": "64x64x32"}}, key="k")
    assert (copies(), len(runs)) == ({"m.previous.csv": SAMPLE.read_bytes()}, 1)


def test_a_sweep_that_fails_at_once_changes_nothing():
    sweep(8)
    before = Path("m.csv").read_bytes()
    with pytest.raises(warpsim.WarpsimError, match="no metric"):
        sweep(8, metrics=["misspelt"])
    assert (os.listdir(), Path("m.csv").read_bytes()) == (["m.csv"], before)  # noqa: PTH208


@pytest.mark.parametrize("at", [0, 3, 99])
@pytest.mark.parametrize("name", ["measured \N{MICRO SIGN}s", ""])
def test_a_users_column_stays_with_its_rows(runs, at, name):
    sweep(8, 16, 0)
    resave(lambda lines: [(lines := with_column(name, "3.10", "=A1", "007", at=at)(lines))[0], *lines[:0:-1]])
    sweep(0, 24, 16, 8)
    with Path("m.csv").open(encoding="utf-8", newline="") as file:
        rows = [(cells[0], cells[-1]) for cells in csv.reader(file)]
    assert rows[1:] == [("0", "007"), ("24", ""), ("16", "=A1"), ("8", "3.10")]
    assert (rows[0][1].startswith(name), len(runs), copies()) == (True, 3, {})


def test_a_users_column_outlasts_ctrl_c_on_a_row_that_is_run_again(runs):
    runs.hooks[0] = fail(warpsim.WarpsimError("a passing fault"))
    sweep(8)
    resave(with_column("mine", "3.1"))
    runs.hooks[1] = fail(KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        sweep(16, 8)
    sweep(16, 8)
    assert (list(warpsim.load("m.csv")["mine"].fillna(0)), copies()) == ([0, 3.1], {})


def test_a_users_figures_do_not_pass_to_another_scenarios_rows():
    sweep(8)
    edited = resave(with_column("measured", "3.1"))
    sweep(8, scenario=SMALL | {"gpu": "t4"})
    assert ("measured" in warpsim.load("m.csv"), copies()) == (False, {"m.previous.csv": edited})


def _set(column, change):
    def changed(lines):
        at = lines[0].index(column)
        lines[1][at] = change(lines[1][at])
        return lines

    return changed


@pytest.mark.parametrize(
    ("change", "rerun"),
    [
        (_set("cycles", lambda cell: "1"), True),
        (_set("seconds", lambda cell: f"{float(cell):.2E}"), True),
        (_set("notes", lambda cell: "my remark"), True),
        (with_column("notes", "my remark"), True),
        (_set("problem.m", lambda cell: "9"), False),
        (lambda lines: [["My sweep"], [], *lines, ["Total", "5"]], False),
    ],
)
def test_an_edited_file_is_kept_and_an_edited_figure_is_not_reused(runs, change, rerun):
    fresh = sweep(8)
    edited = resave(change)
    pd.testing.assert_frame_equal(sweep(8), fresh)
    assert (copies(), len(runs)) == ({"m.previous.csv": edited}, 1 + rerun)


@pytest.mark.parametrize(("separator", "mark"), [(";", "."), (";", ","), ("\t", "."), (",", ",")])
def test_another_separator_or_decimal_mark_gives_the_same_table(runs, separator, mark):
    fresh = sweep(200.5, 300, key="gpu.dram.latency_ns")
    resave(lambda lines: [lines[0], *([c.replace(".", mark) for c in line] for line in lines[1:])], delimiter=separator)
    pd.testing.assert_frame_equal(warpsim.load("m.csv"), fresh)
    pd.testing.assert_frame_equal(sweep(200.5, 300, key="gpu.dram.latency_ns"), fresh)
    assert len(runs) == 2


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"cycles;seconds;fingerprint;format_version\n72.490;1,5E-05;ab;1\n", "cycles should be a plain number"),
        (b"\xb5s,cycles,fingerprint,format_version\n", "save it again as 'CSV UTF-8'"),
        ("cycles,fingerprint,format_version\n".encode("utf-16"), "save it again as 'CSV UTF-8'"),
    ],
)
def test_a_file_that_would_be_misread_is_refused_and_left_alone(contents, message):
    Path("m.csv").write_bytes(contents)
    with pytest.raises(warpsim.WarpsimError, match=message):
        sweep(8)
    assert Path("m.csv").read_bytes() == contents


@pytest.mark.parametrize("when", [1, 2])
def test_a_column_that_is_added_during_the_sweep_stays(runs, when):
    runs.hooks[when] = lambda: resave(with_column("mine", *"ab"[:when]))
    sweep(8, 16, 24)
    assert list(warpsim.load("m.csv")["mine"].fillna("")) == [*"ab"[:when], *[""] * (3 - when)]


def test_a_second_sweep_to_the_same_file_is_refused_while_the_first_runs(runs):
    def second():
        Path("link.csv").symlink_to("m.csv")
        with pytest.raises(warpsim.WarpsimError, match=r"another run is writing link\.csv"):
            sweep(32, out="link.csv")

    runs.hooks[1] = second
    sweep(8, 16)
    assert (list(warpsim.load("m.csv")["problem.m"]), runs.hooks) == ([8, 16], {})


def test_equal_sweeps_without_a_file_run_side_by_side(runs):
    frames = []
    runs.hooks[1] = lambda: frames.append(sweep(8, 16, out=None))
    pd.testing.assert_frame_equal(sweep(8, 16, out=None), *frames)


def test_an_error_is_never_reused(runs):
    runs.hooks[0] = fail(warpsim.WarpsimError("a tool is missing"))
    assert list(sweep(8)["error"]) == ["a tool is missing"]
    assert (sweep(8)["error"].count(), copies()) == (0, {})


def test_a_row_has_its_runs_notes():
    scenario = SMALL | {"kernel": {"threadblock": "192x128x64", "stages": 3}}
    notes = sweep("96x64x64", "48x64x64", scenario=scenario, key="kernel.warp", timing=None)["notes"]
    assert ("spill" in notes[0], pd.isna(notes[1])) == (True, True)


def _fingerprint(scenario):
    return jobs.Planner(warpsim.Scenario(**scenario)._origin, jobs.Measurement()).job(scenario).fingerprint


def test_the_order_of_a_kernels_arguments_and_its_ptxas_count(monkeypatch):
    kernel = {"gpu": "a100", "ptx": "k.ptx", "args": {"a": 1, "b": 2}}
    fingerprints = {_fingerprint(kernel), _fingerprint(kernel), _fingerprint(kernel | {"args": {"b": 2, "a": 1}})}
    monkeypatch.setenv("PATH", str(Path.cwd()))
    for version in "12.4", "13.0.1":
        Path("ptxas").write_text(f"#!/bin/sh\necho {version}")
        Path("ptxas").chmod(0o755)
        fingerprints.add(_fingerprint(kernel))
    assert len(fingerprints) == 4


@needs_nvcc
def test_a_row_holds_until_a_header_changes(runs):
    Path("k.cu").write_text(
        '#include "a.h"\nnamespace { __device__ float last; }\nextern "C" __global__ void k(float* x, float add) {\n'
        "float v = *x + last;\n#pragma unroll 1\nfor (int i = 0; i < TRIPS; i++) v = v * v + add;\n*x = last = v; }"
    )
    Path("a.h").write_text('#include "b.h"')
    kernel = {
        "gpu": "a100",
        "ptx": "k.cu",
        "grid": 1,
        "block": 1,
        "args": {"x": {"type": "f32", "shape": [1]}, "add": 1},
    }
    assert "b.h" in sweep(1, scenario=kernel, key="args.add")["error"][0]
    cycles = []
    for trips in 10, 10, 1000:
        Path("b.h").write_text(f"#define TRIPS {trips}")
        cycles.append(sweep(1, scenario=kernel, key="args.add")["cycles"][0])
    assert (len(runs), cycles[1], cycles[2] > cycles[0] + 990) == (2, cycles[0], True)
