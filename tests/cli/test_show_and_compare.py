import json
from pathlib import Path

import numpy as np
import pytest

import warpsim
from tests.gemms import gemm

SCENARIO = gemm("a100", 128, 128, 64, types={"c": "f32"}, threadblock="128x128x32")


@pytest.fixture(autouse=True)
def _scenario_file(command):
    Path("s.yaml").write_text(json.dumps(SCENARIO))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("atom SM80_16x8x16_F32F16F16F32_TN", "T31 V6-7"),
        ("atom wmma.mma.row.col.m16n16k16.f32.f32 --gpu v100", "Ootomo"),
        ("epilogue volta --warp 32x32x4", "0-3, 8-11, 16-19, 24-27"),
        ("epilogue s.yaml --set kernel.op=wmma", "4 WMMA fragments"),
        ("epilogue v100_wmma", "FragmentIteratorWmmaTensorOp"),
        ("element s.yaml 5,77", "lane 22 of warp 2"),
        ("element s.yaml --warp 2 --lane 22 --accumulator 17", "D[5, 77]"),
        ("conflicts s.yaml --set kernel.epilogue_padding=0", "kernel.epilogue_padding=8 removes"),
        ("numerics s.yaml", "16,384 elements"),
        ("sum s.yaml 5,77", "56..63"),
        ("listing s.yaml", "main loop:"),
    ],
)
def test_show(command, arguments, expected):
    outcome = command("show", *arguments.split())
    assert outcome.code == 0
    assert expected in " ".join(outcome.out.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("show element s.yaml five,7", "whole numbers"),
        ("show element s.yaml 5,7 --lane 3", "not both"),
        ("show epilogue s.yaml --warp 64x64x32", "for a kind of epilogue"),
        ("show plot s.yaml --out picture.txt", "should end in"),
        ("show report nowhere.npz", "cannot read nowhere.npz"),
        ("compare s.yaml", "two runs"),
    ],
)
def test_a_mistake_is_explained(command, arguments, message):
    outcome = command(*arguments.split())
    assert outcome.code == 2
    assert message in outcome.err


@pytest.mark.slow
def test_a_stored_trace_is_plotted(command):
    warpsim.run(SCENARIO, values=None).export("trace.npz")
    assert command("show", "plot", "trace.npz", "stalls", "--out", "stalls.svg").code == 0
    assert "long_scoreboard" in Path("stalls.svg").read_text()


def test_compare_changes_the_second_run(command):
    printed = json.loads(command("compare", "s.yaml", "--set", "gpu=v100", "--json", "--element", "3,4").out)
    assert printed["changes"]["gpu"] == ["a100", "v100"]
    assert printed["outputs"]["differing"] > 0
    assert printed["parting"]["element"] == [3, 4]


def test_a_changed_stored_run_keeps_the_operands_that_python_gave_it(command):
    a, b, bias = np.ones((8, 16), np.float16), np.ones((16, 8), np.float16), np.arange(8, dtype=np.float16)
    warpsim.run({"gpu": "a100", "epilogue": {"bias": True}}, a, b, bias, timing=None).save("ones")
    change = "--set", "kernel.split_k_mode=stream_k", "--timing", "none"
    assert json.loads(command("compare", "ones", *change, "--json").out)["outputs"]["differing"] == 0


def test_numerics_of_a_ptx_kernel_are_refused_for_that_reason():
    with pytest.raises(warpsim.WarpsimError, match="this run is of a PTX kernel"):
        warpsim.run("h100_ptx_sgemm", values=None, timing=None).numerics()
