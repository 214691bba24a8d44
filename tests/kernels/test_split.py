"""Parallel split-K and stream-K, against CUTLASS on an H100."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import warpsim
from tests.recorded import DATA, json_lines, operands
from warpsim.kernels.families import kernel_for
from warpsim.scenario.loading import load_scenario

RECORDED = json_lines(DATA / "split_k/h100.jsonl")
TIMINGS = [case for case in RECORDED if "cycles" in case]


def kernel_of(case):
    scenario = case["scenario"]
    return str([scenario["types"], {key: value for key, value in scenario["kernel"].items() if key != "split_k"}])


REGISTERS = {kernel_of(case): case["kernels"][0]["registers"] for case in TIMINGS}


def as_compiled(case):
    """Stream-K's plan, and so its bits, depend on how many blocks fit on an SM."""
    return load_scenario(case["scenario"], {"kernel.registers": REGISTERS[kernel_of(case)]})


def macs(case):
    return np.prod(list(case["scenario"]["problem"].values()))


def label(case):
    scenario = case["scenario"]
    parts = [scenario["kernel"]["split_k_mode"], scenario["types"]["accumulator"], *scenario["kernel"]["threadblock"]]
    return "-".join(map(str, [*parts, *scenario["problem"].values()]))


def outputs(values, quick, most):
    return [
        pytest.param(case, values, id=f"{values}-{label(case)}", marks=[pytest.mark.slow] * int(macs(case) > quick))
        for case in RECORDED
        if "sha256" in case and macs(case) <= most
    ]


@pytest.mark.parametrize(("case", "values"), outputs("matrix", 3e7, 1.5e9) + outputs("lanes", 4e5, 3e7))
def test_the_h100s_bits(case, values):
    a, b, c = operands(case["scenario"], case["seed"])
    a, b = ((x.astype(np.float64) * case.get("scale", 1)).astype(x.dtype) for x in (a, b))
    assert warpsim.run(as_compiled(case), a, b, c, values=values, timing=None).output_sha256 == case["sha256"]


@pytest.mark.slow
def test_the_h100s_bits_where_tiles_come_in_cohorts():
    case = next(case for case in RECORDED if label(case) == "stream_k-f32-64-64-64-3456-3328-616")
    assert kernel_for(as_compiled(case)).plan.in_cohorts
    test_the_h100s_bits(case, "matrix")


def test_the_h100s_grids():
    grids = [warpsim.check(as_compiled(case)).launch.blocks for case in TIMINGS]
    assert grids == [case["kernels"][0]["blocks"] for case in TIMINGS]


@settings(max_examples=16)
@given(
    sms=st.integers(2, 7),
    sizes=st.tuples(st.integers(1, 24), st.integers(1, 24), st.integers(20, 90)),
    split=st.sampled_from([("stream_k", 1), ("stream_k", 1), ("stream_k", 3), ("parallel", 5)]),
    stages=st.sampled_from([2, 3]),
    accumulator=st.sampled_from(["f16", "f32"]),
    blocks_per_sm=st.integers(1, 3),
    layout=st.sampled_from(["row", "col"]),
)
def test_both_value_paths_agree_on_a_small_gpu(sms, sizes, split, stages, accumulator, blocks_per_sm, layout):
    scenario = {
        "gpu": {"base": "a100", "sm": {"count": sms, "max_blocks": blocks_per_sm}},
        "problem": {side: 8 * size for side, size in zip("mnk", sizes, strict=True)},
        "types": {"accumulator": accumulator},
        "layouts": {"c": layout},
        "kernel": {"threadblock": "32x64x32", "stages": stages, "split_k_mode": split[0], "split_k": split[1]},
        "epilogue": {"alpha": 0.7, "beta": 1.3},
    }
    lanes, matrix = (warpsim.run(scenario, values=values, timing=None) for values in ("lanes", "matrix"))
    assert lanes.output_sha256 == matrix.output_sha256


@pytest.mark.parametrize(
    ("sms", "blocks_per_sm", "tiles", "feature"),
    [
        (4, 2, (13, 1, 8), "extra_tiles"),
        (7, 1, (15, 8, 8), "in_cohorts"),
        (3, 2, (1, 1, 12), "reducing_blocks"),
    ],
)
def test_both_value_paths_agree_on_each_kind_of_plan(sms, blocks_per_sm, tiles, feature):
    scenario = {
        "gpu": {"base": "a100", "sm": {"count": sms, "max_blocks": blocks_per_sm}},
        "problem": {side: 32 * count for side, count in zip("mnk", tiles, strict=True)},
        "kernel": {"threadblock": "32x32x32", "split_k_mode": "stream_k"},
    }
    plan = kernel_for(load_scenario(scenario)).plan
    assert plan.shared_tiles
    assert getattr(plan, feature)
    lanes, matrix = (warpsim.run(scenario, values=values, timing=None) for values in ("lanes", "matrix"))
    assert lanes.output_sha256 == matrix.output_sha256


def test_a_narrow_workspace_rounds_each_slice():
    """The first slice sums to 2049, which f16 rounds to 2048, and the second to -2048."""
    a, b = np.zeros((8, 128), np.float16), np.ones((128, 8), np.float16)
    a[:, [0, 1, 64]] = 2048, 1, -2048
    for workspace, expected in ("f32", 1), ("f16", 0):
        scenario = {"gpu": "a100", "kernel": {"split_k": 2, "split_k_mode": "parallel", "workspace": workspace}}
        assert (warpsim.run(scenario, a, b, timing=None).output == expected).all()


def test_a_parallel_split_is_two_launches_in_one_trace():
    scenario = {"gpu": "a100", "problem": {"m": 64, "n": 128, "k": 512}, "clock_mhz": 1000}
    result = warpsim.run(scenario | {"kernel": {"split_k": 4, "split_k_mode": "parallel"}}, values=None)
    blocks, slices = result.trace.blocks, result.launch.blocks
    assert len(blocks) == slices + 64 // 4
    assert blocks["end"][:slices].max() <= blocks["start"][slices:].min()
    assert result.seconds == pytest.approx(1e-9 * (result.cycles + 2 * result.gpu.dispatch.kernel_ns))
    assert result.metrics["lts__t_sectors_srcunit_tex_op_write.sum"] == 64 * 128 * (4 * 4 + 2) / 32


@pytest.mark.parametrize("timing", ["fast", pytest.param("detailed", marks=pytest.mark.slow)])
def test_nvidias_ranking_on_an_a100(timing):
    """CUTLASS's example 47 reports 112.6 us plain, 104.8 us with a serial split of 2 and 94.2 us with stream-K."""
    scenario = {
        "gpu": "a100",
        "problem": {"m": 2048, "n": 2048, "k": 2048},
        "types": {"a": "f16", "accumulator": "f16"},
        "layouts": {"a": "row", "b": "row"},
        "kernel": {"threadblock": "128x128x32", "warp": "64x64x32", "stages": 4},
        "clock_mhz": 1005,
        "l2": "warm",
    }
    plain, serial, stream_k = (
        warpsim.run(load_scenario(scenario, change), values=None, timing=timing).seconds
        for change in ({}, {"kernel.split_k": 2}, {"kernel.split_k_mode": "stream_k"})
    )
    assert plain > serial > stream_k


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kernel.workspace": "f16"}, "only to split_k_mode parallel"),
        ({"kernel.split_k_mode": "parallel", "kernel.workspace": "s8"}, "kept as f32 or f16 or bf16"),
        ({"kernel.split_k_mode": "stream-K", "kernel.workspace": "f16"}, "accumulators' type, f32"),
        ({"kernel.split_k_mode": "streamk", "kernel.raster": 4}, "leave raster out"),
        ({"kernel.split_k_mode": "stream_k", "problem.batch": 2}, "a batch cannot be split"),
        ({"kernel.split_k_mode": "serial", "kernel.op": "wgmma"}, "no serial split-K"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.run(load_scenario({"gpu": "h100", "problem": {"m": 64, "n": 64, "k": 64}}, keys))


WGMMA = {"op": "wgmma", "split_k_mode": "parallel"}
DEALT = {"k_order": "interleaved"}


@pytest.mark.parametrize(
    ("types", "k", "kernel"),
    [
        ("bf16", 328, WGMMA | {"split_k": 4}),
        ("f16", 640, WGMMA | {"split_k": 3, "workspace": "f16", "threadblock": "128x32x64", "cluster": "1x2"}),
        ("e4m3", 1168, WGMMA | {"split_k": 2}),
        ("f32", 107, DEALT | {"split_k": 3, "split_k_mode": "parallel"}),
        ("f16", 202, DEALT | {"split_k": 3, "stages": 4}),
        ("f16", 75, DEALT),
    ],
)
@pytest.mark.parametrize("layouts", [{}, {"c": "col"}])
def test_cublas_orders_are_the_same_on_both_value_paths(types, k, kernel, layouts):
    scenario = {"gpu": "h100", "problem": [72, 48, k], "types": types, "kernel": kernel, "layouts": layouts}
    scenario["epilogue"] = {"alpha": 1.5, "beta": 0.25}
    lanes, matrix = warpsim.run(scenario, values="lanes", timing="fast"), warpsim.run(scenario, timing=None)
    assert lanes.output_sha256 == matrix.output_sha256
    assert lanes.output_error.relative < 0.01
    assert lanes.follow(70, 3).lane == matrix.follow(70, 3).lane


def test_interleaved_slices_take_k_tiles_in_turn():
    """2^24 swallows the ones that follow it in its slice. The second and the fourth k-tile escape."""
    a, b = np.ones((1, 32), np.float32), np.ones((32, 1), np.float32)
    a[0, 0], a[0, 8:16] = 2**24, 3
    keys = {"threadblock": "64x64x8", "split_k": 2, "split_k_mode": "parallel"}
    assert warpsim.run({"gpu": "a100", "kernel": keys | DEALT}, a, b, timing=None).output.item() == 2**24 + 32


def test_a_split_gives_a_deep_wgmma_tile_to_more_sms():
    deep = {"gpu": "h100", "problem": "128x128x16384"}
    whole, split = (
        warpsim.run(deep | {"kernel": k}, values=None, timing="fast") for k in ({}, WGMMA | {"split_k": 16})
    )
    assert split.seconds < whole.seconds / 2
    assert split.workload.slices == 16
