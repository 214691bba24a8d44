"""Narrow weights, groups, stream-K, swapped operands and odd tiles in wgmma kernels."""

import random

import ml_dtypes
import numpy as np
import pytest

import warpsim
from tests import recorded
from tests.marks import quick_then_slow
from warpsim.cli.sources import run_or_profile
from warpsim.explore.cutlass.source import cutlass_type
from warpsim.explore.legality import launchable
from warpsim.kernels.families import kernel_for
from warpsim.kernels.split.persistent_plan import PersistentPlan
from warpsim.program.instructions import MAX_UNIFORMS
from warpsim.scenario.loading import load_scenario

M, N, K = 72, 144, 384
RANDOM = np.random.default_rng(0)
A, B, C = (RANDOM.integers(-2, 3, shape).astype(np.float32) for shape in ((M, K), (K, N), (M, N)))
ROWS = [9, 0, 50, 13]
EXPERTS = RANDOM.integers(-2, 3, (len(ROWS), K, N)).astype(np.float32)
SMALL_GPU = {"base": "h100", "sm": {"count": 16}}
EXACT = {"gpu": SMALL_GPU, "types": {"a": "f16", "c": "f32"}}
INT4 = EXACT | {"types": {"a": "bf16", "b": "s4", "c": "f32"}}
BOTH_PATHS = pytest.mark.parametrize("values", ["matrix", "lanes"])
LARGE = 100_000_000  # multiply-adds, past which executing a case is slow


def named(case):
    scenario = case["scenario"]
    kernel = scenario["kernel"]
    parts = [
        scenario["types"]["b"],
        *kernel["threadblock"],
        kernel.get("split_k_mode"),
        "groups" in scenario and "groups",
    ]
    return "-".join(map(str, [*filter(None, parts), case["seed"]]))


def recorded_runs():
    """In the quick suite, only small cases with NaNs and infinities are executed. Each has a twin without them."""
    for case in (case for case in recorded.cases("serving") if "seed" in case):
        yield pytest.param(case, "matrix", id=f"{named(case)}-matrix")
        is_quick = case["specials"] and np.prod(list(case["scenario"]["problem"].values())) <= LARGE
        yield pytest.param(case, "lanes", id=f"{named(case)}-lanes", marks=[] if is_quick else [pytest.mark.slow])


@pytest.mark.parametrize(("case", "values"), list(recorded_runs()))
def test_bits_are_those_of_cutlasss_kernel(case, values):
    given = recorded.fused_operands(case["scenario"], case["seed"], case["specials"])
    assert recorded.digest(warpsim.run(case["scenario"], **given, values=values, timing=None).output) == case["sha256"]


@pytest.mark.parametrize("values", ["matrix", pytest.param("lanes", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "case",
    [case for name in ("unseen_serving", "fp8_mma") for case in recorded.cases(name) if "seed" in case],
    ids=named,
)
def test_bits_are_those_of_random_kernels_of_every_kind(case, values):
    test_bits_are_those_of_cutlasss_kernel(case, values)


def test_mma_sync_spends_the_recorded_instructions_on_widening_fp8():
    for case in (case for case in recorded.cases("fp8_mma") if case["scenario"]["problem"]["m"] == 512):
        executed = warpsim.run(case["scenario"], values=None, timing="fast").metrics["smsp__inst_executed.sum"]
        assert executed == pytest.approx(case["kernels"][0]["instructions"], rel=0.15)


def test_stream_k_pays_for_its_cold_code():
    """In so short a run, the start is much of the time."""
    timed = (case for case in recorded.cases("serving") if "cycles" in case)
    for case in (case for case in timed if case["scenario"]["problem"] == {"m": 512, "n": 768, "k": 8192}):
        assert warpsim.run(case["scenario"], values=None).cycles == pytest.approx(case["cycles"], rel=0.12)


@BOTH_PATHS
@pytest.mark.parametrize("wide", ["f16", "bf16"])
@pytest.mark.parametrize(
    ("narrow", "everything"),
    [
        ("s4", np.arange(-8, 8)),
        ("u4", np.arange(16)),
        ("s8", np.arange(-128, 128)),
        ("u8", np.arange(256)),
        ("e4m3", np.arange(256, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn)),
        ("e5m2", np.arange(256, dtype=np.uint8).view(ml_dtypes.float8_e5m2)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_finite_weight_is_converted_exactly(narrow, everything, wide, values):
    weights = RANDOM.permutation(np.resize(everything[np.isfinite(everything)], 64 * 48)).reshape(64, 48)
    scenario = {"gpu": "h100", "types": {"a": wide, "b": narrow, "c": "f32"}}
    output = warpsim.run(scenario, np.eye(64), weights, values=values, timing=None).output
    np.testing.assert_array_equal(output, weights.astype(np.float32))


def test_a_partial_last_group_keeps_the_size_of_the_others():
    scales, k = 2.0 ** RANDOM.integers(-1, 2, (3, N)), 320
    result = warpsim.run(EXACT, A[:, :k], B[:k].astype(ml_dtypes.int4), scale_b=scales, timing=None)
    np.testing.assert_array_equal(result.output, A[:, :k] @ (B * scales.repeat(128, 0))[:k])


def test_four_bit_weights_are_read_from_a_file(tmp_path):
    np.save(tmp_path / "b.npy", B.astype(ml_dtypes.int4))
    result = warpsim.run(EXACT | INT4 | {"data": {"b": str(tmp_path / "b.npy")}}, A, timing=None)
    np.testing.assert_array_equal(result.output, A @ B)


def test_a_stored_run_keeps_its_scales_when_its_zeros_are_taken_away(tmp_path):
    scales, weights = 2.0 ** RANDOM.integers(-1, 2, (3, N)), B.astype(ml_dtypes.int4)
    warpsim.run(EXACT, A, weights, scale_b=scales, zero_b=np.ones((3, N)), timing=None).save(tmp_path)
    changed = run_or_profile(tmp_path, ["quantization.zeros=false"], timing=None)
    np.testing.assert_array_equal(changed.output, A @ (B * scales.repeat(128, 0)))


@BOTH_PATHS
@pytest.mark.parametrize("group_size", [64, 128, K])
def test_the_arrays_say_how_weights_are_scaled(group_size, values):
    scales, zeros = 2.0 ** RANDOM.integers(-1, 2, (K // group_size, N)), RANDOM.integers(-3, 4, (K // group_size, N))
    result = warpsim.run(EXACT, A, B.astype(ml_dtypes.int4), scale_b=scales, zero_b=zeros, values=values, timing=None)
    expected = A @ (B * scales.repeat(group_size, 0) + zeros.repeat(group_size, 0))
    np.testing.assert_array_equal(result.output, expected)
    assert (result.scenario.types.b, result.scenario.quantization.group_size) == ("s4", group_size)
    assert result.output_error.max_absolute == 0
    assert result.sum_steps(M - 1, N - 2).exact == expected[-1, -2]


@BOTH_PATHS
def test_a_scaled_weight_is_rounded_once_to_the_type_of_a(values):
    """3 * (1 + 2 ** -7) - 3 is 3 * 2 ** -7. If the product were rounded first, it would be 4 * 2 ** -7."""
    given = {"scale_b": np.full((1, 16), 1 + 2**-7), "zero_b": np.full((1, 16), -3)}
    output = warpsim.run(INT4, np.eye(8, 64), np.full((64, 16), 3), **given, values=values, timing=None).output
    assert set(output.flat) == {3 * 2**-7}


@BOTH_PATHS
@pytest.mark.parametrize("kernel", [{}, {"swap_ab": True}, {"threadblock": "64x32x64", "cluster": "2x2"}], ids=str)
def test_each_group_has_its_own_b(kernel, values):
    scenario = EXACT | {"kernel": kernel, "epilogue": {"beta": 2}}
    result = warpsim.run(scenario, A, EXPERTS, C, offs=np.cumsum(ROWS), values=values, timing=None)
    expected = np.einsum("mk,mkn->mn", A, EXPERTS.repeat(ROWS, 0)) + 2 * C
    np.testing.assert_array_equal(result.output, expected)
    assert result.scenario.groups == tuple(ROWS)
    assert result.output_error.max_absolute == 0
    assert result.sum_steps(9, 5).exact == expected[9, 5]


@pytest.mark.parametrize(
    ("keys", "rows"),
    [
        ({"groups": 3, "problem": "20x64x64"}, (7, 7, 6)),
        ({"groups": "4, 0,1e1", "problem": {"n": 64, "k": 64}}, (4, 0, 10)),
    ],
)
def test_groups_as_people_write_them(keys, rows):
    scenario = warpsim.run({"gpu": "h100"} | keys, values=None, timing=None).scenario
    assert (scenario.groups, scenario.problem.m) == (rows, sum(rows))


def test_only_the_weights_of_groups_that_have_rows_are_read():
    scenario = {"gpu": "h100", "problem": {"n": 1024, "k": 512}, "groups": [5, 0, 0, 3]}
    read = warpsim.run(scenario, values=None).metrics["dram__bytes_read.sum"]
    assert read == pytest.approx(2 * 1024 * 512 * 2, rel=0.1)


@pytest.mark.parametrize(
    ("plan", "parts"),
    [
        (PersistentPlan(tiles=8, length=40, clusters=4, abreast=1, split_k=1), {}),
        (PersistentPlan(tiles=6, length=40, clusters=4, abreast=1, split_k=1), {}),
        (PersistentPlan(tiles=9, length=40, clusters=4, abreast=1, split_k=1), {1: [10, 30], 2: [20, 20], 3: [30, 10]}),
        (PersistentPlan(tiles=9, length=20, clusters=4, abreast=1, split_k=1), {2: [10, 10]}),
        (PersistentPlan(tiles=1, length=34, clusters=4, abreast=1, split_k=1), {0: [9, 9, 8, 8]}),
        (PersistentPlan(tiles=2, length=5, clusters=4, abreast=1, split_k=2), {0: [3, 2], 1: [3, 2]}),
    ],
    ids=["full waves", "a wave half full", "five tiles in four", "no part under eight", "one tile", "a given split"],
)
def test_stream_ks_parts_by_hand(plan, parts):
    assert {tile: list(map(len, cut)) for tile, cut in (plan.parts() if plan.units else ())} == parts


def random_scenario(draw):
    kind = draw.choice(["narrow", "groups", "plain", "plain"])
    a = draw.choice(["f16", "bf16"] if kind == "narrow" else ["f16", "bf16", "e4m3", "tf32", "s8"])
    depth, mode = draw.choice([1, 2]), draw.choice([None, "stream_k", "stream_k", "parallel"])
    tile = [draw.choice([64, 128, 192, 256]), draw.choice([8, 16, 24, 48, 96]), 64 * depth]
    problem = {
        "m": 8 * draw.randint(1, 50),
        "n": 16 * draw.randint(1, 20),
        "k": 128 * draw.randint(1, 12 if mode else 3),
    }
    kernel = {"op": "wgmma", "threadblock": tile, "cluster": draw.choice(["1x1", "2x1", "1x2", "4x2"]), "stages": 3}
    kernel |= {"schedule": draw.choice([None, "cooperative"]), "swap_ab": draw.choice([None, True, False])}
    scenario = {
        "gpu": SMALL_GPU,
        "problem": problem | {"batch": draw.choice([1, 1, 2])},
        "types": {"a": a, "c": "s32" if a == "s8" else draw.choice(["bf16", "f32"])},
        "layouts": {name: draw.choice(["row", "col"]) for name in draw.choice(["", "c", "abc"])},
        "kernel": kernel | {"split_k_mode": mode, "split_k": draw.choice([1, 1, 3]) if mode else None},
        "epilogue": {"beta": draw.choice([0, 2]), "bias": draw.choice([False, False, "per_col", "per_row"])},
        "scales": draw.choice([None, "rowwise", "blockwise"]) if a == "e4m3" else None,
    }
    if kind == "narrow":
        scenario["types"]["b"] = draw.choice(["s4", "u4", "s8", "e4m3"])
        scenario["quantization"] = draw.choice([None, {"group_size": 128}, {"group_size": 256, "zeros": True}])
    if kind == "groups":
        del scenario["problem"]["m"]
        scenario["groups"] = [draw.choice([0, 1, 30, 130, 200]) for _ in range(draw.randint(1, 5))] + [3]
    return scenario


@pytest.mark.parametrize("seed", quick_then_slow(range(40), 8))
def test_random_kernels_agree_on_both_paths_and_run_to_their_end(seed):
    draw = random.Random(seed)
    while not launchable(load_scenario(scenario := random_scenario(draw)), scenario["kernel"]):
        pass
    result = warpsim.run(scenario, values="lanes", timing="fast")
    assert result.output_error.relative < 0.02
    assert result.output.tobytes() == warpsim.run(scenario, timing=None).output.tobytes()


@pytest.mark.parametrize(
    "keys",
    [
        {"types": {"a": "bf16", "b": "u4"}, "quantization": {"zeros": True}, "kernel": {"split_k_mode": "stream_k"}},
        {"groups": [30, 0, 170], "epilogue": {"activation": "silu"}},
        {
            "kernel": {"swap_ab": True, "threadblock": "192x32x64", "schedule": "cooperative"},
            "epilogue": {"bias": True},
        },
    ],
    ids=str,
)
def test_a_stored_result_has_it_all(keys, tmp_path):
    result = warpsim.run({"gpu": SMALL_GPU, "problem": "200x144x1280"} | keys, timing=None)
    result.save(tmp_path / "run")
    stored = warpsim.load(tmp_path / "run")
    assert stored.scenario == result.scenario
    assert stored.sum_steps(199, 143).value == result.output[199, 143]
    assert stored.numerics().relative == result.numerics().relative < 0.01


@pytest.mark.parametrize(
    "keys",
    [
        {
            "groups": [64 * rows for rows in range(1, 41)],
            "problem": {"n": 64, "k": 64},
            "kernel": {"threadblock": "64x64x64", "cluster": "1x8"},
        },
        {
            "problem": "2320x1040x7040",
            "types": {"a": "f16", "b": "u4"},
            "quantization": {"zeros": True},
            "epilogue": {"bias": "per_col"},
            "kernel": {"threadblock": "128x64x128", "cluster": "2x4", "split_k_mode": "stream_k"},
        },
    ],
    ids=["the most heights of groups", "stream-K with all else"],
)
def test_the_busiest_programs_have_enough_uniform_registers(keys):
    scenario = load_scenario({"gpu": "h100"} | keys, {"epilogue.beta": 1})
    assert len(kernel_for(scenario).program.uniforms) <= MAX_UNIFORMS


@pytest.mark.parametrize(
    "kernel", [{"swap_ab": True}, {"threadblock": "192x64x64", "schedule": "cooperative"}], ids=str
)
def test_an_element_is_followed_there_and_back_without_bank_conflicts(kernel):
    result = warpsim.run({"gpu": "h100", "problem": "200x144x64", "kernel": kernel}, values=None, timing=None)
    path = result.follow(197, 141)
    assert result.follow(
        block=path.block, turn=path.turn, warp=path.warp, lane=path.lane, accumulator=path.accumulator
    ).index == (197, 141)
    assert not result.bank_conflicts()


@pytest.mark.parametrize(
    ("a", "tile", "compiles"),
    [
        ("f16", "64x8x64", True),
        ("f16", "64x24x64", False),
        ("f16", "64x48x64", True),
        ("e4m3", "64x24x128", True),
        ("tf32", "64x16x32", True),
        ("tf32", "64x48x32", False),
    ],
)
def test_a_note_says_which_widths_nvcc_refused(a, tile, compiles):
    kernel = {"op": "wgmma", "threadblock": tile}
    notes = warpsim.check({"gpu": "h100", "problem": "64x96x128", "types": a, "kernel": kernel}).notes
    assert ["would not compile" in note for note in notes] == [True] * (not compiles)


@pytest.mark.parametrize(
    ("keys", "kernel", "size"),
    [
        ({"groups": 4}, {"threadblock": "128x256x64"}, 231424),
        ({"groups": 4}, {"threadblock": "128x16x64", "swap_ab": True}, 232448),
        ({"types": {"a": "f16", "b": "s4"}}, {"threadblock": "128x128x64"}, 220160),
        ({"types": {"a": "f16", "b": "s4"}, "quantization": {"zeros": True}}, {"threadblock": "64x16x64"}, 75776),
        ({"types": "e4m3"}, {"threadblock": "64x24x128", "swap_ab": True}, 194560),
        ({}, {"threadblock": "192x224x64", "swap_ab": True}, 231424),
    ],
    ids=str,
)
def test_shared_memory_is_the_size_of_cutlasss_struct(keys, kernel, size):
    assert (
        warpsim.check({"gpu": "h100", "problem": "1024x1024x1024", "kernel": kernel} | keys).launch.shared_bytes == size
    )


@pytest.mark.parametrize(
    ("keys", "parts"),
    [
        (
            {"types": {"a": "f16", "b": "u4"}, "quantization": {}},
            ["uint4b_t, cutlass::half_t>, Reordered, 32", "= 128"],
        ),
        ({"groups": 2}, ["GroupProblemShape", "KernelPtrArrayTma", "RowMajor*"]),
        ({"kernel": {"op": "wgmma", "split_k_mode": "stream_k", "split_k": 2}}, ["StreamKScheduler", "splits = 2"]),
        ({"kernel": {"threadblock": "192x192x64"}}, ["AlternateColumns", "Sm90TmaBuilderImpl"]),
        (
            {"kernel": {"swap_ab": True}},
            ["half_t, cutlass::layout::ColumnMajor, 8,\n    cutlass::epilogue", "transposed"],
        ),
    ],
    ids=str,
)
def test_the_printed_type_has_each_part(keys, parts):
    result = warpsim.run({"gpu": "h100", "problem": "256x256x256"} | keys, values=None, timing=None)
    assert [part for part in parts if part not in cutlass_type(result.scenario)] == []


@pytest.mark.parametrize(
    ("keys", "given", "message"),
    [
        (INT4, {"scale_b": np.ones((5, N))}, r"shape \(5, 144\).*group_size of 128 needs \(3, 144\)"),
        (INT4, {"scale_b": np.ones((12, N))}, "must be a multiple of 64, not 32"),
        (INT4, {"scale_b": np.ones((2, N))}, "may have 192 or 256: give quantization.group_size"),
        ({"types": "f32"}, {"bias": C[0]}, "round f32 to tf32"),
        ({"types": "f32", "gpu": "b200"}, {"bias": C[0]}, "round f32 to tf32"),
        ({}, {"b": B[:, :70], "bias": C[0, :70]}, "pad them to 72$"),
        (INT4, {"zero_b": np.ones((3, N))}, "zero_b needs scale_b"),
        (INT4, {"scale_a": 1, "scale_b": 1}, "A has no scale"),
        (INT4, {"b": 8 * B}, "whole numbers from -8 to 7"),
        (INT4, {"a": A[:, :96], "b": B[:96]}, "k to be a multiple of 64: pad it to 128"),
        (INT4 | {"scales": "rowwise"}, {}, "theirs under quantization"),
        (INT4 | {"kernel": {"swap_ab": False}}, {}, "must be swapped"),
        (INT4 | {"gpu": "a100"}, {}, "only in wgmma kernels, and a100 has none"),
        ({"quantization": {"group_size": 64}}, {}, "for a B of 4 or 8 bits"),
        ({}, {"b": EXPERTS}, "give groups or offs"),
        ({}, {"b": EXPERTS, "offs": [9, 9, 5, 72]}, "never fall"),
        ({}, {"b": EXPERTS, "offs": [9, 9, 50, 70]}, "70 rows in all, and A has 72"),
        ({"groups": 3}, {"b": EXPERTS}, r"needs \(3, 384, 144\)"),
        ({"groups": [1, -1]}, {}, "a list of each group's rows"),
        ({"groups": 5000}, {}, "from 1 to 1024 groups"),
        ({"groups": ROWS}, {"b": EXPERTS, "bias": C[0]}, "no grouped kernel with a bias"),
        ({"groups": ROWS, "kernel": {"split_k_mode": "stream_k"}}, {"b": EXPERTS}, "split of k with groups"),
        ({"kernel": {"schedule": "pingpong", "split_k_mode": "stream_k"}}, {}, "only for the cooperative"),
        (
            {"kernel": {"threadblock": "128x8x64", "op": "wgmma", "split_k_mode": "stream_k", "split_k": 2}},
            {},
            "at once",
        ),
        ({"kernel": {"threadblock": "192x192x64", "op": "wgmma"}, "layouts": "tt"}, {}, "to have k contiguous"),
        ({"kernel": {"op": "mma", "swap_ab": True}}, {}, "only to wgmma"),
    ],
)
def test_mistakes_are_explained(keys, given, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.run(EXACT | keys, **{"a": A, "b": B} | given, timing=None)


@pytest.mark.parametrize(
    ("kernel", "compiles"),
    [
        ({"threadblock": "64x8x64", "swap_ab": True, "stages": 15}, False),
        ({"threadblock": "64x8x64", "swap_ab": True, "stages": 16}, True),
        ({"threadblock": "64x8x128", "swap_ab": True, "stages": 11}, True),
        ({"op": "mma", "threadblock": "32x32x64", "warp": "16x16x64"}, False),
        ({"op": "mma", "threadblock": "32x32x64", "warp": "16x32x64"}, True),
    ],
)
def test_a_note_says_which_small_tiles_nvcc_refuses(kernel, compiles):
    notes = warpsim.check({"gpu": "h100", "problem": "64x96x128", "types": "bf16", "kernel": kernel}).notes
    assert ["would not compile" in note for note in notes] == [True] * (not compiles)


def test_tables_and_comparisons_write_groups_as_a_list_and_a_tile_as_a_shape():
    base = {"gpu": "h100", "problem": {"n": 64, "k": 64}}
    point = {"groups": [0, 3, 77], "kernel.threadblock": [64, 64, 64]}
    row = warpsim.sweep(base, [point], timing=None, values="matrix", jobs=1).iloc[0]
    assert (row["groups"], row["kernel.threadblock"]) == ("[0, 3, 77]", "64x64x64")
    one, other = (warpsim.run(base | {"groups": rows}, timing=None) for rows in ([0, 3, 77], [40, 40]))
    assert "groups: [0, 3, 77] -> [40, 40]" in str(warpsim.compare(one, other))
