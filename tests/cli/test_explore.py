import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import warpsim
from tests.recorded import matrix
from warpsim.cli.tune import _names

SIZES = "--gpu a100 --m 64 --n 64 --k 256"


def test_run_needs_no_file(command):
    name = "cutlass_tensorop_h16816gemm_64x64_32x3_nn_align8"
    report = json.loads(command("run", *SIZES.split(), "--kernel", name, "--json").out)
    assert report["scenario"]["problem"] == {"m": 64, "n": 64, "k": 256, "batch": 1}
    assert (report["scenario"]["types"]["accumulator"], report["launch"]["shared_bytes"]) == ("f16", 3 * 128 * 32 * 2)
    assert "layouts.c col" in report["notes"][0]


def test_sweep_writes_rows_and_plots_that_load_again(command, tmp_path):
    axes = "--over kernel.stages=3,32 --over kernel.threadblock=[64,64,32],32x64x32"
    outcome = command("sweep", *f"{SIZES} {axes} --jobs 1 --out s.csv --plot l.png --heatmap h.svg".split())
    assert (outcome.code, outcome.out) == (0, "")
    frame = warpsim.load("s.csv")
    assert list(frame["kernel.threadblock"]) == ["64x64x32", "32x64x32"] * 2
    assert list(frame["error"].notna()) == [False, False, True, True]
    assert (tmp_path / "l.png").read_bytes().startswith(b"\x89PNG")
    assert "kernel.stages" in (tmp_path / "h.svg").read_text()


def test_sweep_prints_csv_to_a_pipe_or_else_json(command):
    arguments = f"sweep {SIZES} --over n=64:128:64 --jobs 1".split()
    header, *lines = command(*arguments).out.splitlines()
    assert header == "problem.n,cycles,seconds,tflops,occupancy,bound,notes,error"
    rows = json.loads(command(*arguments, "--json").out)["rows"]
    assert [line.split(",")[:2] for line in lines] == [[str(row["problem.n"]), str(row["cycles"])] for row in rows]


def test_a_size_may_be_a_range_as_in_cutlass_profiler(command):
    outcome = command("sweep", "--gpu=a100", "--m=64:128:64", "--n=64", "--k=32:64:x2", "--timing=none", "--jobs=1")
    points = [line.split(",")[:2] for line in outcome.out.splitlines()]
    assert points == [["problem.m", "problem.k"], ["64", "32"], ["64", "64"], ["128", "32"], ["128", "64"]]


def test_a_flag_overrides_a_key_that_the_file_sweeps(command, tmp_path):
    (tmp_path / "s.yaml").write_text("gpu: t4\nproblem: 8x8x8\nsweep: {m: [16, 32], gpu.sm.count: [4]}")
    rows = command("sweep", "s.yaml", "--m=64", "--gpu=a100", "--timing=none", "--jobs=1").out.splitlines()
    assert [row.split(",")[:2] for row in rows] == [["gpu.sm.count", "cycles"], ["4", ""]]


def test_tune_prints_a_scenario_that_runs(command):
    outcome = command("tune", *f"{SIZES} --effort 0.05 --jobs 1 --set kernel.split_k=1 --out best.yaml".split())
    assert all(text in outcome.out for text in ("1. ", "Bound by", "threadblock: [", "using Gemm = cutlass::gemm::"))
    assert command("check", "best.yaml").code == 0


def test_tune_takes_a_sweep_block_and_writes_one_of_the_winners(command):
    Path("s.yaml").write_text("gpu: a100\nproblem: 64x64x64\nsweep: {points: [{name: q, k: 32}, {name: up, m: 8192}]}")
    quick = "--effort=0.01", "--jobs=1"
    tuned = list(csv.DictReader(command("tune", "s.yaml", *quick, "--out=best.yaml").out.splitlines()))
    swept = list(csv.DictReader(command("sweep", "best.yaml", "--jobs=1").out.splitlines()))
    assert [row["name"] for row in tuned] == ["q", "up"]
    assert [(row["name"], row["seconds"]) for row in tuned] == [(row["name"], row["seconds"]) for row in swept]
    assert all(row["kernel.threadblock"] in best["winner"] for row, best in zip(swept, tuned, strict=True))


def test_tune_has_one_problem_if_flags_pin_all_that_is_swept(command):
    Path("s.yaml").write_text("gpu: a100\nproblem: 64x64x64\nsweep: {m: [8, 16]}")
    assert command("tune", "s.yaml", "--m=32", "--effort=0.01", "--jobs=1").out.startswith("1. ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check", "give a scenario file, or a GPU and sizes"),
        ("check scenarios/a100_partial_wave.yaml", "for the example, write a100_partial_wave"),
        (f"check {SIZES} --set layouts.a=null", "layouts.a: it has no value"),
        ("check toy_one_sm --gpu A100-SXM4-80GB", "a100 is another board"),
        (f"sweep {SIZES}", "nothing to sweep"),
        (f"sweep {SIZES} --over kernel.stages", "--over takes KEY=VALUES"),
        (f"sweep {SIZES} --over m=8 --plot p.doc", "should end in one of .png"),
        (f"sweep {SIZES} --over m=8 --out rows.json", "should end in .csv"),
        (f"tune {SIZES} --over m=8,16 --top 3", "--top is for one problem"),
        (f"tune {SIZES} --out .", "should end in one of .yaml"),
        ("sweep --gpu a100 --m 64,128 --n 8 --k 8", "--over m=1024,2048"),
    ],
)
def test_mistakes_exit_with_2(command, arguments, message):
    outcome = command(*arguments.split())
    assert outcome.code == 2
    assert message in outcome.err


def swept(command, *arguments):
    """Each point's blocks, and the waves that they make."""
    metrics = "--metric", "launch__grid_size", "--metric", "launch__waves_per_multiprocessor"
    outcome = command("sweep", *arguments, *metrics, "--timing", "none", "--jobs", 1, "--json")
    return [
        (row["launch__grid_size"], row["launch__waves_per_multiprocessor"]) for row in json.loads(outcome.out)["rows"]
    ]


ONE_BLOCK_AN_SM = "gpu: a100\nproblem: 256x256x64\nkernel: {op: mma, threadblock: 128x256x64, stages: 3}\n"


@pytest.mark.parametrize(
    ("flags", "block", "expected"),
    [
        ("--over gpu.sm.count=1,2 --over gpu=h100", "", [(2, 2), (2, 1)]),
        ("--set gpu.sm.count=4 --over gpu=a100,h100", "", [(2, 0.5), (2, 0.5)]),
        ("--set gpu.sm.count=1 --batch 3 --over problem=128x256x64", "", [(3, 3)]),
        ("--set gpu.sm.count=1 --over m=128,512 --over problem=256x256x64", "", [(1, 1), (4, 4)]),
        ("--set gpu.sm.count=1 --m 512", "sweep: {problem: [128x256x64, 128x512x64]}", [(4, 4), (8, 8)]),
        ("--set gpu.sm.count=1 --set problem=512x256x64", "sweep: {m: [128, 256], batch: [2]}", [(8, 8)]),
    ],
)
def test_no_axis_or_flag_is_undone_by_another(command, flags, block, expected):
    Path("s.yaml").write_text(ONE_BLOCK_AN_SM + block)
    assert swept(command, "s.yaml", *flags.split()) == expected


def test_identify_reads_files_and_says_by_its_status_whether_one_fits(command):
    a, b = matrix(1, (16, 96), "e4m3"), matrix(2, (96, 16), "e4m3")
    d = warpsim.matmul(a, b, gpu="rtx4090")
    for name, array in ("a", a), ("b", b), ("d", d), ("other", d * np.float32(1.001)):
        np.save(name, array)
    np.savez("all", a=a, b=b, d=d)
    assert "give the type" in command("identify", "all.npz").err
    found = json.loads(command("identify", "all.npz", "--type=e4m3", "--json").out)
    assert (found["exact"], found["gpus"][0] in ("rtx4090", "l4", "l40s")) == (True, True)
    assert warpsim.run(found["scenario"], a, b, timing=None).output.tobytes() == d.tobytes()
    missed = command("identify", "a.npy", "b.npy", "other.npy", "--type=e4m3", "--gpu=rtx4090")
    assert (missed.code, missed.out.startswith("No exact match")) == (1, True)
    assert "three files" in command("identify", "a.npy", "b.npy").err


def test_a_ranking_says_how_to_read_its_tiles_even_where_all_agree():
    kernel = {"op": "tcgen05", "threadblock": [128, 64, 64], "stages": 4, "cta_group": 2, "swap_ab": True}
    frame = pd.DataFrame({"scenario": [{"kernel": kernel}] * 2})
    assert list(_names(frame)) == ["tcgen05 128x64x64, cta_group 2, swap_ab True"] * 2
