"""A path starts from where it was written, and still holds in what warpsim writes."""

import json

import numpy as np
import pytest

import warpsim

UNTIMED = "--timing=none", "--json"


@pytest.fixture(autouse=True)
def project(tmp_path):
    """Files of the same names here and beside the scenario, told apart by their sizes."""
    for folder, size in (tmp_path, 8), (tmp_path / "study", 16):
        folder.mkdir(exist_ok=True)
        (folder / "mine.yaml").write_text(f"base: a100\nsm: {{max_warps: {4 * size}}}")
        np.save(folder / "x.npy", np.ones((size, size), np.float16))
    (tmp_path / "study/s.yaml").write_text(
        "gpu: mine.yaml\ndata: {a: x.npy, b: x.npy}\nsweep: {gpu: [mine.yaml]}\nkernel: {threadblock: 32x32x32}"
    )


@pytest.mark.parametrize(
    ("flags", "size", "max_warps"),
    [
        ([], 16, 64),
        (["--set=data.a=x.npy", "--set=DATA={b: x.npy}"], 8, 64),
        (["--gpu=mine.yaml"], 16, 32),
        (["--set=gpu={base: mine.yaml}"], 16, 32),
    ],
)
def test_a_path_in_a_flag_starts_from_the_current_folder(command, flags, size, max_warps):
    scenario = json.loads(command("run", "study/s.yaml", *flags, *UNTIMED).out)["scenario"]
    again = warpsim.run(scenario, timing=None)
    assert (again.output[0, 0], again.gpu.sm.max_warps) == (size, max_warps)


def test_a_swept_path_starts_from_where_it_was_written(command):
    metric = "launch__occupancy_limit_warps"
    in_file, in_flag = (
        json.loads(command("sweep", "study/s.yaml", *over, f"--metric={metric}", *UNTIMED).out)["rows"][0]
        for over in ([], ["--over=gpu=mine.yaml"])
    )
    assert in_file["gpu"] == in_flag["gpu"] == "mine.yaml"
    assert in_file[metric] == 2 * in_flag[metric]


def test_what_is_written_finds_its_files_from_any_folder(command, monkeypatch, tmp_path):
    command("tune", "study/s.yaml", "--effort=0.01", "--jobs=1", "--out=out/best.yaml")
    warpsim.run("study/s.yaml").export("out/run.npz")
    monkeypatch.chdir(tmp_path / "out")
    for scenario in "best.yaml", warpsim.load("run.npz").scenario:
        again = warpsim.run(scenario, timing=None)
        assert (again.output[0, 0], again.gpu.sm.max_warps) == (16, 64)


def test_a_tilde_is_the_home_folder(command, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "study"))
    assert command("sweep", "~/s.yaml", "--out=~/rows.csv", "--timing=none").code == 0
    assert len(warpsim.load("~/rows.csv")) == 1
    warpsim.run({"gpu": "a100", "data": {"a": "~/x.npy", "b": "~/x.npy"}}).export("~/run.npz")
    assert warpsim.load("~/run.npz").scenario.problem.m == 16
    assert not (tmp_path / "~").exists()
