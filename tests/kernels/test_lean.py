"""wgmma kernels with a void C, and with the nonpersistent schedule."""

import random

import numpy as np
import pytest

import warpsim
from tests import recorded
from tests.kernels.test_serving import BOTH_PATHS, named, random_scenario
from tests.marks import quick_then_slow
from warpsim.explore.cutlass.source import cutlass_type
from warpsim.explore.legality import launchable
from warpsim.explore.tuning.candidates import Candidates
from warpsim.scenario.loading import load_scenario

VOID, NONPERSISTENT = {"void_c": True}, {"schedule": "nonpersistent"}
SMALL = {"gpu": "h100", "problem": "200x144x256"}
CASES = recorded.cases("unseen_lean")
TIMED = [case for case in CASES if "cycles" in case]


@pytest.mark.parametrize("values", ["matrix", pytest.param("lanes", marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", [case for case in CASES if "seed" in case], ids=named)
def test_bits_are_those_of_cutlasss_kernel(case, values):
    given = recorded.fused_operands(case["scenario"], case["seed"], case["specials"])
    assert recorded.digest(warpsim.run(case["scenario"], **given, values=values, timing=None).output) == case["sha256"]


def test_launches_are_those_of_cutlasss_kernels():
    for case in TIMED:
        launch, real = warpsim.check(case["scenario"]).launch, case["kernels"][0]
        assert launch.shared_bytes == real["shared_bytes"]
        assert launch.registers == pytest.approx(real["registers"], rel=0.3)
        if case["variant"] != "void C":
            assert (launch.blocks, launch.threads) == (real["blocks"], 256)


@BOTH_PATHS
@pytest.mark.parametrize(
    ("kernel", "keeps_sign"),
    [
        ({}, False),
        (VOID, True),
        (NONPERSISTENT, False),
        ({"op": "mma", "split_k": 2, "split_k_mode": "parallel"}, False),
    ],
    ids=str,
)
def test_only_a_void_c_adds_no_zero(kernel, keeps_sign, values):
    scenario = {"gpu": "h100", "types": "f16", "kernel": kernel, "epilogue": {"alpha": -1}}
    output = warpsim.run(scenario, np.zeros((8, 128)), np.ones((128, 8)), values=values, timing=None).output
    assert set(np.signbit(output).flat) == {keeps_sign}


def test_each_shortens_a_short_run():
    """On an H200 this one took 8,292 cycles, then 7,715, and then 6,257."""
    kernel = {"threadblock": "64x16x64", "swap_ab": True, "stages": 15}
    with_c, void, both = (
        warpsim.run({"gpu": "h200", "problem": "16x3072x768", "kernel": kernel | keys}, values=None).cycles
        for keys in ({}, VOID, VOID | NONPERSISTENT)
    )
    assert (with_c - void, void - both) == pytest.approx((8292 - 7715, 7715 - 6257), rel=0.4)


def test_small_blocks_share_an_sm_as_their_registers_allow():
    kernel = NONPERSISTENT | {"threadblock": "64x64x64", "stages": 3}
    launches = (warpsim.check(SMALL | {"kernel": kernel | {"registers": n}}).launch for n in (64, 128))
    assert [launch.blocks_per_sm for launch in launches] == [4, 2]


@pytest.mark.parametrize("seed", quick_then_slow(range(24), 8))
def test_random_kernels_agree_on_both_paths_and_run_to_their_end(seed):
    draw, keys = random.Random(seed), [VOID, NONPERSISTENT, VOID | NONPERSISTENT][seed % 3]
    while not launchable(load_scenario(scenario := random_scenario(draw)), kernel := scenario["kernel"] | keys):
        pass
    result = warpsim.run(scenario | {"kernel": kernel}, values="lanes", timing="fast")
    assert result.output_error.relative < 0.02
    assert result.output.tobytes() == warpsim.run(result.scenario, timing=None).output.tobytes()


def test_an_element_is_in_the_block_of_its_tile(tmp_path):
    warpsim.run(SMALL | {"kernel": VOID | NONPERSISTENT | {"threadblock": "64x64x64"}}, timing=None).save(tmp_path)
    result = warpsim.load(tmp_path)
    path = result.follow(197, 141)
    assert (tuple(path.block), path.turn) == ((3, 2, 0), 0)
    back = result.follow(block=path.block, warp=path.warp, lane=path.lane, accumulator=path.accumulator)
    assert back.index == (197, 141)


def test_the_printed_type_has_both():
    keys = {"kernel": VOID | NONPERSISTENT, "epilogue": {"activation": "relu"}}
    printed = cutlass_type(warpsim.run(SMALL | keys, values=None, timing=None).scenario)
    parts = "void, cutlass::layout::RowMajor", "float, void>", "KernelTmaWarpSpecialized>"
    assert [part for part in parts if part not in printed] == []


@pytest.mark.parametrize(("beta", "void_c"), [(0, True), (1, None)])
def test_a_name_has_both_unless_beta_needs_c(beta, void_c):
    name = "cutlass3x_sm90_tensorop_gemm_f16_f16_f32_void_f16_64x128x64_1x1x1_4_tnt_align8_warpspecialized_epi_tma"
    scenario = load_scenario(SMALL | {"kernel": name}, {"epilogue.beta": beta})
    assert (scenario.kernel.schedule, scenario.kernel.void_c) == ("nonpersistent", void_c)
    assert ["beta is not 0" in note for note in scenario.notes] == [True] * beta
    assert warpsim.check(scenario)


@pytest.mark.parametrize(
    ("keys", "void_c", "schedule"),
    [
        ({}, True, "nonpersistent"),
        ({"epilogue": {"beta": 1}}, None, "nonpersistent"),
        ({"kernel": {"void_c": False}}, False, "nonpersistent"),
        ({"problem": "4096x4096x256"}, True, "pingpong"),
        ({"groups": 2}, True, "pingpong"),
    ],
    ids=str,
)
def test_the_tuner_tries_them_where_they_apply(keys, void_c, schedule):
    scenario = load_scenario(SMALL | keys, {"kernel.op": "wgmma", "kernel.threadblock": "64x64x64"})
    offered = [kernel.scenario.kernel for kernel in Candidates(scenario).starting_points()]
    assert (void_c, schedule) in {(kernel.void_c, kernel.schedule) for kernel in offered}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kernel": VOID, "epilogue": {"beta": 1}}, "can read none"),
        ({"kernel": VOID, "epilogue": {"bias": True}}, "can read none"),
        ({"kernel": VOID | {"op": "mma"}}, "only to wgmma"),
        ({"kernel": VOID, "gpu": "b200"}, "does not apply to tcgen05"),
        ({"kernel": NONPERSISTENT, "gpu": "rtx5090", "types": "e4m3"}, "cooperative or pingpong"),
        ({"kernel": NONPERSISTENT, "groups": 2}, "no nonpersistent kernel with groups"),
        ({"kernel": NONPERSISTENT, "types": "e4m3", "scales": "1x128"}, "with block scales"),
        ({"kernel": NONPERSISTENT | {"split_k_mode": "stream_k"}}, "with stream-K"),
        ({"kernel": NONPERSISTENT | {"raster": 2}}, "no tile scheduler"),
    ],
    ids=str,
)
def test_mistakes_are_explained(keys, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.run(SMALL | keys, values=None, timing=None)
