"""The wgmma kernels: their launches, what they refuse, and their bits on both value paths."""

import random

import numpy as np
import pytest

import warpsim
from tests.marks import quick_then_slow
from tests.recorded import cases
from warpsim.isa.formats import FORMATS
from warpsim.kernels.families import kernel_for
from warpsim.scenario.loading import load_scenario

TYPES = [  # A, B, the accumulator and C
    "f16 f16 f32 f16", "f16 f16 f16 f16", "f16 f16 f16 f32", "bf16 bf16 f32 bf16", "bf16 bf16 f32 f32",
    "tf32 tf32 f32 f32", "f32 f32 f32 f32", "s8 s8 s32 s32", "u8 s8 s32 s8", "e4m3 e4m3 f32 bf16",
    "e5m2 e4m3 f32 f32", "e5m2 e5m2 f32 f16", "e4m3 e5m2 f16 f16",
]  # fmt: skip


def scenario(m=256, n=256, k=256, batch=1, gpu="h100", types=None, layouts=None, **kernel):
    problem = {"m": m, "n": n, "k": k, "batch": batch}
    return {"gpu": gpu, "problem": problem, "types": types or {}, "layouts": layouts or {}, "kernel": kernel}


def chosen(given):
    return warpsim.run(given, values=None, timing=None).scenario.kernel


def random_scenario(seed):
    """Few SMs, so that small problems make several waves."""
    draw = random.Random(seed)
    types = dict(zip(("a", "b", "accumulator", "c"), TYPES[seed % len(TYPES)].split(), strict=True))
    size, schedule = FORMATS[types["a"]].bytes, draw.choice(["cooperative", "pingpong"])
    cluster = draw.choice([(1, 1), (1, 1), (2, 1), (1, 2), (2, 2), (4, 1), (2, 4)])
    layouts = {name: draw.choice(["row", "col"]) for name in ("abc" if size == 2 else "c")}
    widths = [32, 64, 96] if max(cluster) > 2 else [16, 32, 48, 96]
    width = draw.choice(widths + [8, 24] * (size > 1 and cluster[0] == 1))
    steps = draw.choice([2, 4] if max(cluster) > 2 else [1, 2, 3, 4, 8])
    tile = [draw.choice([64, 128]) * (1 + (schedule == "cooperative")), width, 32 // size * steps]
    kernel = {"op": "wgmma", "threadblock": tile, "schedule": schedule, "cluster": cluster}
    kernel |= {"stages": draw.choice([2, 2, 3]) if steps < 8 else 2, "raster": draw.choice([1, 2])}
    if width % 32 == 0 and draw.random() < 0.3:
        kernel["instruction"] = [64, width // 2, 32 // size]
    if types["a"].startswith("e") and types["accumulator"] == "f32":
        kernel["promote_every"] = draw.choice([None, 0, steps, 2 * steps])
    m, n, k = (16 * draw.randint(1, most) for most in (20, 8, 20 // size))
    gpu = {"base": draw.choice(["h100", "h200"]), "sm": {"count": 8 if max(cluster) > 1 else 2}, "gpc": {"count": 2}}
    given = scenario(m, n, k, draw.choice([1, 2]), gpu, types, layouts, **kernel)
    return given | {"epilogue": {"alpha": draw.choice([1, -2]), "beta": draw.choice([0, 3])}, "data": {"seed": seed}}


@pytest.mark.parametrize("seed", quick_then_slow(range(200), 16))
def test_both_value_paths_agree_and_the_engine_finishes(seed):
    given = random_scenario(seed)
    lanes = warpsim.run(given, values="lanes", timing="detailed")
    assert lanes.output.tobytes() == warpsim.run(given, timing=None).output.tobytes()
    assert lanes.cycles > 0


@pytest.mark.parametrize("values", ["matrix", "lanes"])
def test_integers_are_exact(values):
    random = np.random.default_rng(0)
    a, b = (random.integers(-128, 128, shape, np.int8) for shape in ((70, 4112), (4112, 20)))
    a[0], b[:, 0] = -127, -127  # a sum that f32 cannot hold
    output = warpsim.run({"gpu": "h100", "kernel": {"op": "wgmma"}}, a, b, values=values, timing=None).output
    np.testing.assert_array_equal(output, a.astype(np.int64) @ b)


@pytest.mark.parametrize("values", ["matrix", "lanes"])
def test_tma_rounds_f32_to_tf32_as_the_h100_does(values):
    loaded = {0x3F801000: 0x3F800000, 0x3F803000: 0x3F804000, 0x7F7FFFFF: 0x7F800000, 0x7F800001: 0x7FFFFFFF}
    a, b = np.zeros((4, 4), np.uint32), np.ones((4, 4), np.float32)
    a[:, 0] = list(loaded)
    given = {"gpu": "h100", "kernel": {"op": "wgmma"}}
    output = warpsim.run(given, a.view(np.float32), b, values=values, timing=None).output
    assert output[:, 0].view(np.uint32).tolist() == list(loaded.values())


def test_promotion_keeps_fp8s_error_down_as_k_grows():
    def error(k, promote_every):
        a, b = (np.full(shape, 1.125, FORMATS["e4m3"].dtype) for shape in ((16, k), (k, 16)))
        given = {"gpu": "h100", "kernel": {"op": "wgmma", "promote_every": promote_every}}
        return abs(warpsim.run(given, a, b, timing=None).output[0, 0] / (k * 1.125**2) - 1)

    assert error(16384, 4) == 0
    assert 0 < error(1024, 0) < error(16384, 0) / 5


def test_launches_are_those_that_were_recorded():
    for case in [case for case in cases("timings") if case["family"] == "wgmma"][::3]:
        launch = kernel_for(load_scenario(case["scenario"])).launch
        ours = {name: getattr(launch, name) for name in case["launch"]} | {"grid": list(launch.grid)}
        assert ours == case["launch"]


def test_tiles_are_dealt_along_the_shorter_side_a_cluster_at_a_time():
    given = scenario(128 * 40, 128 * 6, threadblock=[128, 128, 64], cluster=[2, 1])
    owner = kernel_for(load_scenario(given)).scheduler.owner
    tiles = [(0, 0), (1, 0), (0, 1), (0, 5), (2, 0), (22, 0), (23, 1)]
    expected = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 5, 0), (0, 6, 0), (0, 0, 1), (1, 1, 1)]  # block x, y and the wave
    assert [(*block[:2], wave) for block, wave in (owner(128 * m, 128 * n) for m, n in tiles)] == expected


@pytest.mark.parametrize(
    ("given", "op"),
    [
        (scenario(), "wgmma"),
        (scenario(gpu="h200", types={"a": "e5m2"}), "wgmma"),
        (scenario(types={"a": "s8"}, stages=3), "wgmma"),
        (scenario(k=252), "mma"),
        (scenario(types={"a": "s8"}, layouts={"b": "row"}), "mma"),
        (scenario(types={"a": "f64"}), "mma"),
        (scenario(warp=[64, 64, 32]), "mma"),
        (scenario(split_k=2), "mma"),
        (scenario(gpu="a100"), "mma"),
        (scenario(types={"a": "f32"}), "simt"),
    ],
)
def test_wgmma_is_the_default_wherever_it_can_be(given, op):
    assert chosen(given).op == op


def test_the_choices_make_a_scenario_that_gives_the_same_choices():
    first = warpsim.run(scenario(4096, 4096, 4096), values=None, timing=None).scenario
    assert chosen(first.to_dict()) == first.kernel


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (scenario(op="wgmma", gpu="a100"), "kernel.op.*these GPUs have it: h100, h200"),
        (scenario(op="wgmma", warp=[64, 64, 32]), "kernel.warp.*does not apply"),
        (scenario(op="wgmma", split_k=2), "kernel.split_k.*no serial split-K"),
        (scenario(op="wgmma", shared_layout="padded"), "kernel.shared_layout.*swizzled"),
        (scenario(op="wgmma", epilogue_padding=0), "kernel.epilogue_padding.*does not apply"),
        (scenario(op="wgmma", alignment=4), "kernel.alignment.*alignment 8"),
        (scenario(op="wgmma", k=252), "A's have 252 elements: pad them to 256"),
        (scenario(op="wgmma", types={"a": "tf32"}, layouts={"a": "col"}), "layouts.*row-major A"),
        (scenario(op="wgmma", instruction=[16, 8, 16]), "kernel.instruction.*64xNx16"),
        (scenario(op="wgmma", raster=3), "kernel.raster"),
        (scenario(op="mma", cluster=[2, 1]), "kernel.cluster.*only to wgmma"),
        (scenario(schedule="cooperative", threadblock=[64, 64, 64]), "128 rows or more"),
        (scenario(schedule="pingpong", threadblock=[128, 256, 64]), "256 registers.*spill"),
        (scenario(cluster=[3, 1]), "kernel.cluster.*power of two"),
        (scenario(cluster=[4, 1], threadblock=[64, 8, 16]), "kernel.cluster.*8 rows"),
        (scenario(promote_every=4), "only fp8"),
        (scenario(promote_every=6, types={"a": "e4m3"}), "multiple of 4"),
        (scenario(op="wgmma", threadblock=[128, 256, 64], stages=5), "279552 bytes of shared memory"),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(given, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        chosen(given)
