import re

import pytest

import warpsim

KERNEL = {"op": "mma", "threadblock": [128, 128, 32], "warp": [64, 64, 32], "stages": 4}


@pytest.fixture(scope="module")
def listing():
    scenario = {"gpu": "a100", "problem": {"m": 256, "n": 256, "k": 256}, "kernel": KERNEL}
    return warpsim.run(scenario, values=None, timing=None).listing


def test_the_phases_come_in_order(listing):
    assert re.findall(r"^(\S.*):$", listing, re.MULTILINE) == ["prologue", "main loop", "epilogue"]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("mma.m16n8k16.f32.f16.f16.f32", 64),  # 4 x 8 instructions cover a warp's tile, for each of two steps
        ("ldmatrix.x4", 16),  # each loads 256 of the warp's 2 x 64 x 32 elements
        ("cp.async.b128.cg", 8),  # 128 threads copy 2 x 128 x 32 halves, 8 at a time
        ("cp.async.wait_group 2", 1),
    ],
)
def test_the_main_loop_shows_one_k_tile(listing, text, count):
    assert listing.split("main loop:")[1].split("epilogue:")[0].count(text) == count
