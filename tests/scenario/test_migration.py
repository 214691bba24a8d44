"""What the first release stored, under its defaults of fast accumulation and truncation, still leads to its bits."""

import json
import shutil
from pathlib import Path

import pytest

import warpsim

STORED = Path(__file__).parents[1] / "data" / "stored" / "precision_v1.zip"
CHANGED_DEFAULTS = ["h100_e4m3", "rtx4090_e5m2", "a100_tf32", "h100_tf32"]
SWEPT = {"gpu": "h100", "problem": "16x16x512", "types": "e4m3"}
HOW = {"values": "matrix", "timing": None, "jobs": 1}


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(STORED, tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", [*CHANGED_DEFAULTS, "h100_e4m3_promoted"])
@pytest.mark.usefixtures("blank_pictures")
def test_a_result_is_explained_and_run_again_to_its_own_bits(stored, name):
    warpsim.load(stored / name).save(stored / "again")
    for loaded in map(warpsim.load, (stored / name, stored / "again")):
        assert [loaded.sum_steps(1, column).value for column in range(8)] == loaded.output[1, :8].tolist()
        assert warpsim.run(loaded.scenario.to_dict(), timing=None).output_sha256 == loaded.output_sha256


@pytest.mark.parametrize("name", CHANGED_DEFAULTS)
def test_those_bits_are_no_longer_the_default(stored, name):
    summary = json.loads((stored / name / "result.json").read_text())
    assert warpsim.run(summary["scenario"], timing=None).output_sha256 != summary["output_sha256"]


@pytest.mark.parametrize("types", ["e4m3", "tf32"])
@pytest.mark.usefixtures("blank_pictures")
def test_a_result_under_todays_defaults_is_not_taken_for_an_old_one(tmp_path, types):
    result = warpsim.run(SWEPT | {"types": types}, timing=None)
    result.save(tmp_path)
    assert warpsim.load(tmp_path).scenario == result.scenario


def test_a_sweep_keeps_its_bits_and_the_upgrade_step_gives_them_again(stored):
    old = warpsim.load(stored / "promotion.csv")["output_sha256"].tolist()
    again = warpsim.sweep(SWEPT, {"problem.k": [256, 512], "kernel.promote_every": ["never", 4]}, **HOW)
    assert again["output_sha256"].tolist() == old


def test_an_old_row_does_not_pass_for_one_under_todays_defaults(stored):
    promoted = warpsim.load(stored / "promotion.csv")["output_sha256"].tolist()[1::2]
    over = {"problem.k": [256, 512], "kernel.promote_every": [None]}
    assert warpsim.sweep(SWEPT, over, out=stored / "promotion.csv", **HOW)["output_sha256"].tolist() == promoted
