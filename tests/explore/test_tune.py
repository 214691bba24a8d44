import json

import pandas as pd
import pytest

import warpsim
from warpsim.explore.cutlass.source import cutlass_type
from warpsim.explore.legality import launchable, settled
from warpsim.explore.tune import STARTING_POINTS
from warpsim.explore.tuning.candidates import Candidates
from warpsim.explore.tuning.estimates import least_cycles
from warpsim.explore.tuning.wgmma_candidates import wgmma_rasters
from warpsim.scenario.loading import load_scenario

DEEP = {"gpu": "a100", "problem": {"m": 64, "n": 64, "k": 4096}}
QUICK = {"effort": 0.15, "jobs": 1}


def starting_points(scenario):
    return Candidates(settled(load_scenario(scenario))).starting_points()


@pytest.fixture(scope="module")
def tuned():
    return warpsim.tune(DEEP, **QUICK)


def test_the_kernels_launch_and_come_fastest_first(tuned):
    is_rough = tuned["timing"] == "rough"
    assert is_rough.is_monotonic_increasing
    assert 3 <= (~is_rough).sum() < len(tuned)
    assert tuned["seconds"].groupby(is_rough).is_monotonic_increasing.all()
    assert tuned["error"].isna().all()
    assert len({json.dumps(scenario) for scenario in tuned["scenario"]}) == len(tuned)


def test_only_the_best_are_explained(tuned):
    assert list(tuned["reason"].notna()) == list(tuned["bound"].notna()) == [True] * 3 + [False] * (len(tuned) - 3)


@pytest.mark.parametrize(("gpu", "element"), [("h100", "bf16"), ("a100", "f32"), ("gtx1080ti", "s8"), ("v100", "f16")])
def test_no_kernel_beats_the_bound_by_which_the_tuner_prunes(gpu, element):
    for kernel in starting_points({"gpu": gpu, "problem": "512x768x1024", "types": element})[:40:16]:
        assert least_cycles(kernel) < warpsim.run(kernel.scenario, values=None, timing="fast").cycles


def test_one_deep_tile_is_best_split(tuned):
    assert tuned["kernel.split_k"][0] > 1 or tuned["kernel.split_k_mode"][0] == "stream_k"
    assert tuned["seconds"][0] < 0.7 * warpsim.run(DEEP, values=None).seconds


def test_the_winners_scenario_runs_to_the_same_time_for_the_same_reason(tuned):
    winner = tuned.iloc[0]
    result = warpsim.run(winner["scenario"], values=None, timing=winner["timing"])
    assert result.seconds == winner["seconds"]
    assert winner["reason"].startswith(result.verdict.headline)


def test_a_list_replaces_the_search_and_the_best_are_confirmed_in_detail(caplog):
    among = [{"name": f"s{stages}", "kernel": {"threadblock": "64x64x32", "stages": stages}} for stages in (2, 32, 5)]
    frame = warpsim.tune(DEEP, among=among, jobs=1)
    assert (list(frame["name"]), set(frame["timing"])) == (["s5", "s2"], {"detailed"})
    assert "262144 bytes" in caplog.text


@pytest.mark.parametrize(
    ("gpu", "element", "ops"),
    [
        ("h100", "bf16", {"wgmma", "mma"}),
        ("gtx1080ti", "s8", {"dp4a"}),
        ("a100", "f32", {"simt"}),
        ("t4", None, {"mma"}),
    ],
)
def test_every_family_that_takes_the_types_is_considered(gpu, element, ops):
    kernels = starting_points({"gpu": gpu, "problem": {"m": 2048, "n": 2048, "k": 2048}, "types": {"a": element}})
    assert {kernel.scenario.kernel.op for kernel in kernels} == ops


def test_given_keys_stay_as_they_are():
    kernels = starting_points(DEEP | {"kernel": {"op": "mma", "stages": 5, "split_k": 1}})
    assert len(kernels) > 10
    assert {(kernel.scenario.kernel.stages, kernel.scenario.kernel.split_k) for kernel in kernels} == {(5, 1)}


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        (DEEP | {"types": {"a": "e4m3"}}, {}, "a100 has no"),
        ({"gpu": "a100"}, {}, "give the sizes"),
        ("h100_ptx_sgemm", {}, "sweep a PTX kernel"),
        (DEEP | {"sweep": {"kernel.stagse": [3]}}, {}, "did you mean stages"),
        (DEEP, {"over": {"m": "1:20000"}}, "the limit is 10000"),
        ([], {}, "nothing to tune"),
        (DEEP, {"top": 0}, "top is a number"),
        (DEEP, {"effort": 0}, "effort is a number"),
        (DEEP, {"among": [{"kernel.stages": 32}]}, "none of the kernels can run"),
        (DEEP, {"among": ["128x128x32"]}, "among lists the keys of each kernel"),
    ],
)
def test_mistakes(scenario, options, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.tune(scenario, **options)


LAYERS = [{"name": "q", "k": 64}, {"name": "none", "k": 0}, {"name": "v", "k": 64}, {"name": "down", "k": 2048}]
STAGES = {"among": [{"kernel": {"threadblock": "64x64x32", "stages": stages}} for stages in (2, 5)], "jobs": 1}


@pytest.mark.parametrize("arguments", [(DEEP, LAYERS), (DEEP | {"sweep": {"points": LAYERS}},)])
def test_many_problems_give_the_best_kernel_of_each(arguments):
    frame = warpsim.tune(*arguments, **STAGES)
    assert list(frame["name"]) == ["q", "none", "v", "down"]
    assert list(frame["error"].str.contains("problem.k", na=False)) == [False, True, False, False]
    for row in frame.dropna(subset="seconds").to_dict("records"):
        alone = warpsim.tune(DEEP | {"problem.k": row["problem.k"]}, **STAGES).iloc[0]
        assert (row["seconds"], row["scenario"]) == (alone["seconds"], alone["scenario"])


def test_a_list_of_scenarios_is_labelled_by_what_differs():
    frame = warpsim.tune([DEEP | {"problem.k": 64}, DEEP | {"gpu": "rtx3090", "sweep": {"k": [32, 128]}}], **STAGES)
    labels = frame[["name", "gpu", "problem.k"]].to_numpy().tolist()
    assert labels == [[0, "a100", 64], [1, "rtx3090", 32], [1, "rtx3090", 128]]
    assert [scenario["problem"]["k"] for scenario in frame["scenario"]] == [64, 32, 128]


def test_a_row_says_that_its_kernel_spills():
    among = [{"kernel": {"threadblock": "192x128x64", "stages": 3, "warp": f"{m}x64x64"}} for m in (96, 48)]
    notes = warpsim.tune(DEEP | {"problem.k": 64}, among=among, jobs=1).set_index("kernel.warp")["notes"]
    assert ("spill" in notes["96x64x64"], pd.isna(notes["48x64x64"])) == (True, True)


def test_the_cutlass_type_lists_its_arguments_in_order():
    named = DEEP | {"kernel": "cutlass_tensorop_s16816gemm_bf16_256x128_32x3_nt_align8"}
    text = "".join(cutlass_type(warpsim.run(named, values=None, timing=None).scenario).split()).replace("cutlass::", "")
    assert text.endswith(
        "usingGemm=gemm::device::GemmUniversal<bfloat16_t,layout::ColumnMajor,bfloat16_t,layout::RowMajor,"
        "float,layout::ColumnMajor,float,arch::OpClassTensorOp,arch::Sm80,"
        "gemm::GemmShape<256,128,32>,gemm::GemmShape<64,64,32>,gemm::GemmShape<16,8,16>,"
        "epilogue::thread::LinearCombination<float,4,float,float>,"
        "gemm::threadblock::GemmIdentityThreadblockSwizzle<8>,3,8,8,arch::OpMultiplyAdd>;"
    )


@pytest.mark.slow
def test_the_answer_is_the_same_on_all_cores(tuned):
    pd.testing.assert_frame_equal(warpsim.tune(DEEP, effort=QUICK["effort"]), tuned)


@pytest.mark.parametrize(
    ("problem", "wanted"),
    [
        ("8x6144x4096", {"threadblock": (64, 8, 128), "swap_ab": True}),
        ("3072x3072x3072", {"threadblock": (192, 192, 64), "schedule": "cooperative"}),
        ("1536x1536x1536", {"threadblock": (128, 144, 64)}),
    ],
    ids=["swapped for a few rows", "two full waves", "one full wave"],
)
def test_the_tiles_that_cublas_wins_with_are_among_the_starting_points(problem, wanted):
    offered = Candidates(load_scenario({"gpu": "h100", "problem": problem})).starting_points()[:STARTING_POINTS]
    assert any(wanted.items() <= kernel.scenario.kernel.model_dump().items() for kernel in offered)


@pytest.mark.parametrize(("problem", "rasters"), [("1024x1024x512", [4, 8, 2]), ("1408x768x512", [])])
def test_rasters_are_tried_unless_their_padding_adds_a_wave(problem, rasters):
    scenario = settled(load_scenario({"gpu": "h100", "problem": problem}))
    assert wgmma_rasters(launchable(scenario, {"op": "wgmma", "threadblock": "128x64x64"})) == rasters


def test_the_points_to_choose_among_may_bring_the_sizes():
    among = [{"name": k, "problem": {"m": 64, "n": 64, "k": k}} for k in (1024, 64)]
    assert list(warpsim.tune({"gpu": "a100"}, among=among, jobs=1)["name"]) == [64, 1024]


@pytest.mark.parametrize(("element", "types"), [("s8", "int32_t,int32_t"), ("f16", "float,float")])
def test_a_printed_wgmma_epilogue_computes_in_the_simulated_type(element, types):
    scenario = {"gpu": "h100", "problem": "256x256x256", "types": {"a": element}, "kernel": {"op": "wgmma"}}
    text = "".join(cutlass_type(warpsim.run(scenario, values=None, timing=None).scenario).split())
    assert f"EpilogueTileAuto,{types}," in text
