import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import warpsim
from warpsim.scenario.loading import load_scenario

NAME = "cutlass_tensorop_f16_s16816gemm_f16_128x128_32x5_tn_align8"
HOPPER = "cutlass3x_sm90_tensorop_gemm_f16_f16_f32_f16_f32_128x128x64_2x1x1_0_ntn_align8"
SM100 = "cutlass3x_sm100_tensorop_gemm_f16_f16_f32_f16_f16_256x128x64_2x2x1_0_tnt_align8"
SCALED = "cutlass3x_sm100_bstensorop_gemm_{0}_{0}_f32_void_f32_128x128x256_1x1x1_0_tnt_align32"
BASE = {"gpu": "a100", "problem": {"m": 256, "n": 512, "k": 64}}


def test_a_name_stands_for_kernel_types_and_layouts():
    named = load_scenario(BASE | {"kernel": NAME})
    assert named == load_scenario(
        BASE
        | {
            "types": {"a": "f16", "b": "f16", "c": "f16", "accumulator": "f32"},
            "layouts": {"a": "row", "b": "col", "c": "col"},
            "kernel": {"op": "mma", "instruction": "16x8x16", "threadblock": "128x128x32", "warp": "64x64x32"}
            | {"stages": 5, "alignment": 8, "raster": 8},
        }
    )
    (note,) = warpsim.run(named, values=None, timing=None).notes
    assert "kernel.warp 64x64x32, kernel.raster 8, layouts.c col" in note


@pytest.mark.parametrize(
    "text",
    [f"void cutlass::Kernel2<{NAME}>(T1::Params)", f"_ZN7cutlass7Kernel2I58{NAME}EEvNT_6ParamsE", f" {NAME.upper()} "],
)
def test_a_name_as_a_profiler_prints_it(text):
    assert warpsim.Scenario(**BASE, kernel=text) == load_scenario(BASE | {"kernel": NAME})


# The types and warp tiles are those that CUTLASS 4.2's generator gives these names.
@pytest.mark.parametrize(
    ("name", "op", "types", "warp"),
    [
        ("simt_sgemm_128x128_8x2_nt_align1", "simt", "f32 f32 f32 f32", (32, 64, 8)),
        ("simt_sgemm_128x32_8x2_nt_align1", "simt", "f32 f32 f32 f32", (64, 32, 8)),
        ("simt_igemm_s8_64x64_32x2_tn_align1", "dp4a", "s8 s8 s32 s32", (32, 64, 32)),
        ("tensorop_h884gemm_128x256_32x2_tt_align8", "mma", "f16 f16 f16 f16", (64, 64, 32)),
        ("tensorop_s1688gemm_f16_128x64_32x2_nn_align4", "mma", "f16 f16 f32 f32", (64, 32, 32)),
        ("tensorop_bf16_s16816gemm_bf16_64x256_64x4_tn_align8", "mma", "bf16 bf16 bf16 f32", (64, 64, 64)),
        ("tensorop_s1688tf32gemm_64x128_16x6_tn_align4", "mma", "f32 f32 f32 f32", (32, 64, 16)),
        ("tensorop_d884gemm_128x128_16x3_tn_align1", "mma", "f64 f64 f64 f64", (32, 64, 16)),
        ("tensorop_s8_i16832gemm_s8_128x32_64x6_tn_align16", "mma", "s8 s8 s8 s32", (32, 32, 64)),
        ("tensorop_s16832gemm_e4m3_e5m2_256x128_64x3_tn_align16", "mma", "e4m3 e5m2 f32 f32", (64, 64, 64)),
        ("sm90_tensorop_d1684gemm_f64_f64_f64_f64_f64_32x16x16_1x1x1_5_tnn_align1", "mma", "f64 " * 4, (16, 16, 16)),
    ],
)
def test_the_librarys_names(name, op, types, warp):
    scenario = load_scenario(BASE | {"kernel": f"cutlass_{name}"})
    assert (scenario.kernel.op, scenario.kernel.warp) == (op, warp)
    assert [getattr(scenario.types, key) for key in ("a", "b", "c", "accumulator")] == types.split()


def test_cublas_leaves_out_the_depth_and_the_stages():
    scenario = load_scenario(BASE | {"kernel": "cutlass_80_tensorop_f16_s16816gemm_relu_f16_256x128_tn_align8"})
    assert (scenario.kernel.threadblock, scenario.kernel.stages) == ((256, 128, 32), None)
    assert all(word in " ".join(scenario.notes) for word in ("kernel.threadblock 256x128x32", "stages", "ReLU"))


def test_a_hopper_name():
    scenario = load_scenario(BASE | {"gpu": "h100", "kernel": HOPPER})
    kernel = scenario.kernel
    assert (kernel.op, kernel.threadblock, kernel.cluster, kernel.stages) == ("wgmma", (128, 128, 64), (2, 1), None)
    assert (scenario.types.c, scenario.layouts.a, scenario.layouts.b, scenario.layouts.c) == (
        "f32",
        "col",
        "row",
        "col",
    )
    assert all(word in " ".join(scenario.notes) for word in ("cooperative", "C the type f16", "0 stages", "TMA"))
    assert warpsim.check(scenario)


@pytest.mark.parametrize(("suffix", "promote_every"), [("", None), ("_fp8_fastaccum", 0)])
def test_a_name_says_how_fp8_accumulates(suffix, promote_every):
    stem = "cutlass3x_sm90_tensorop_gemm_e4m3_e4m3_f32_void_bf16_64x128x128_1x2x1_6_tnt_align16"
    kernel = load_scenario(BASE | {"kernel": f"{stem}_warpspecialized_pingpong{suffix}_epi_tma"}).kernel
    assert (kernel.schedule, kernel.stages, kernel.promote_every) == ("pingpong", 6, promote_every)


def test_a_hopper_name_whose_f32_operands_are_rounded():
    name = "cutlass3x_sm90_tensorop_tf32gemm_f32_f32_f32_f32_f32_128x128x32_2x1x1_0_tnn_align4"
    result = warpsim.run(BASE | {"gpu": "h100", "kernel": name}, values=None, timing=None)
    assert (result.scenario.types.a, result.scenario.kernel.tf32_rounding) == ("f32", "nearest")


def test_short_forms_may_repeat_what_a_name_says():
    named = BASE | {"kernel": NAME}
    assert load_scenario(named | {"types": "half", "layouts": "tn"}) == load_scenario(named)


def test_keys_vary_a_named_kernel():
    scenario = load_scenario(BASE | {"kernel": NAME}, {"kernel.stages": 3, "layouts.c": "row", "types.a": "half"})
    assert (scenario.kernel.stages, scenario.kernel.threadblock, scenario.layouts.c) == (3, (128, 128, 32), "row")
    assert "layouts.c" not in scenario.notes[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kernel": "gemm"}, "kernel: expected keys, or the name"),
        ({"kernel": "ampere_fp16_s16816gemm_fp16_128x128_ldg8_f2f_stages_32x5_tn"}, "cuBLAS's own"),
        ({"kernel": "void cutlass::Kernel<cutlass::gemm::kernel::Gemm<MmaMultistage<...>>>(T1::Params)"}, "a C.. type"),
        ({"kernel": "cutlass_tensorop_i16864gemm_s4_256x128_128x3_tn_align32"}, "under 8 bits"),
        ({"kernel": "cutlass_tensorop_s8_i8816gemm_s8_256x128_64x2_n32t32_align16"}, "interleaved"),
        ({"kernel": "cutlass_tensorop_s1688gemm_128x128_16x4_tn_align4"}, "three tf32 products"),
        ({"kernel": f"{HOPPER}_cpasync_warpspecialized"}, "is not modelled"),
        ({"kernel": f"{SM100}_stream_k_2sm"}, "no stream-K kernel for Blackwell"),
        ({"kernel": SM100.replace("sm100", "sm103")}, "an architecture that warpsim has no model of"),
        ({"kernel": SM100.replace("gemm", "gemm_grouped")}, "a grouped kernel"),
        ({"kernel": SM100.replace("tensorop_gemm", "sptensorop_spgemm")}, "a sparse kernel"),
        ({"kernel": SM100.replace("f16_f16", "1x128f32xe4m3_128x128f32xe4m3", 1)}, "f32 block scales"),
        ({"kernel": SCALED.format("ue8m0xf4") + "_o_vs16_1sm"}, "ue8m0 scales for each 16"),
        ({"kernel": SCALED.format("ue8m0xf4") + "_q_1sm"}, "pads each fp4"),
        ({"kernel": SCALED.format("ue4m3xf4").replace("void_f32", "f16_ue8m0xe2m1") + "_epiVs16t"}, "scales for D"),
        ({"kernel": SCALED.format("ue4m3xf4") + "_o_vs16_1sm", "scales": "mx"}, "^scales.a: .* says 1x16, not 1x32"),
        ({"kernel": NAME, "types": {"a": "bf16"}}, "^types.a: the kernel's name says f16, not bf16"),
    ],
)
def test_names_that_are_refused(keys, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        load_scenario(BASE | keys)


@settings(max_examples=60)
@given(
    st.sampled_from([NAME, HOPPER, f"{SM100}_2sm"]),
    st.integers(8, 80),
    st.integers(0, 3),
    st.text("0123468_xtnsh", max_size=3),
)
def test_a_damaged_name_launches_or_is_a_users_error(name, place, length, insertion):
    gpu = "b200" if "sm100" in name else "h100"
    scenario = BASE | {"gpu": gpu, "kernel": name[:place] + insertion + name[place + length :]}
    try:
        assert warpsim.run(scenario, values=None, timing=None).launch.blocks_per_sm >= 1
    except warpsim.WarpsimError as error:
        assert str(error)


@pytest.mark.parametrize(("gpu", "name"), [("a100", NAME), ("h100", f"{HOPPER}_warpspecialized_cooperative_epi_tma")])
def test_a_named_kernel_can_take_stream_k(gpu, name):
    assert warpsim.check(BASE | {"gpu": gpu, "kernel": {"name": name, "split_k_mode": "stream_k"}})


def test_a_hopper_stream_k_name_keeps_cutlasss_order_of_tiles():
    name = f"{HOPPER}_stream_k_warpspecialized_cooperative_epi_tma"
    result = warpsim.run(BASE | {"gpu": "h100", "kernel": name}, values=None, timing=None)
    assert (result.scenario.kernel.split_k_mode, result.scenario.is_transposed) == ("stream_k", False)
    assert not any("not understood" in note for note in result.notes)


# These are all names that CUTLASS 4.2's generator gives.
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        (
            "sm100_tensorop_gemm_f16_f16_f32_f16_f16_256x128x64_2x2x1_0_ntn_align8_2sm",
            {"layouts": "ntn", "kernel": {"threadblock": "128x128x64", "cta_group": 2, "cluster": "2x2"}},
        ),
        (
            "sm100_tensorop_gemm_f6_f4_f32_void_f32_256x128x128_4x1x1_0_tnt_align128_2sm",
            {
                "types": {"a": "e3m2", "b": "e2m1", "c": "f32"},
                "kernel": {"threadblock": "128x128x128", "cta_group": 2, "cluster": "4x1"},
            },
        ),
        (
            "sm100_bstensorop_gemm_ue4m3xf4_ue4m3xf4_f32_void_f32_128x192x256_0x0x1_0_tnt_align32_o_vs16_1sm",
            {"types": {"c": "f32"}, "scales": "nvfp4", "kernel": {"threadblock": "128x192x256", "cta_group": 1}},
        ),
        (
            "sm120_bstensorop_gemm_ue8m0xe3m2_ue8m0xe2m1_f32_void_f32_128x128x128_1x1x1_0_tnt_align128_pingpong_q",
            {
                "types": {"a": "e3m2", "b": "e2m1", "c": "f32"},
                "scales": "mx",
                "kernel": {"threadblock": "128x128x128", "schedule": "pingpong", "swap_ab": False},
            },
        ),
    ],
)
def test_a_blackwell_name_builds_the_kernel_of_its_keys(name, keys):
    problem = {"gpu": "b200" if "sm100" in name else "rtx5090", "problem": "1024x768x512"}
    named = warpsim.run(problem | {"kernel": f"cutlass3x_{name}"}, values=None, timing=None)
    assert named.scenario == warpsim.run(problem | keys, values=None, timing=None).scenario
    assert not any("not understood" in note for note in named.notes)


def test_types_that_a_kernel_is_told_at_its_launch_can_be_given():
    named = {"gpu": "b200", "problem": "256x256x256", "kernel": SM100.replace("f16_f16", "f8_f8", 1) + "_2sm"}
    assumed, given = (warpsim.run(named | keys, values=None, timing=None) for keys in ({}, {"types": "e5m2"}))
    assert (assumed.scenario.types.b, given.scenario.types.b) == ("e4m3", "e5m2")
    assert any("types.a e4m3" in note for note in assumed.notes)


def test_an_fp8_output_is_refused_as_such_in_either_layout():
    name = "cutlass3x_sm100_tensorop_gemm_f8_f8_f32_bf16_e4m3_128x256x128_0x0x1_0_nnn_align16_2sm_epi_tma"
    with pytest.raises(warpsim.WarpsimError, match=r"^types\.c: .* not e4m3"):
        warpsim.run(BASE | {"gpu": "b200", "kernel": name}, values=None, timing=None)


def test_a_single_stage_becomes_two_and_says_so():
    name = "cutlass_80_wmma_tensorop_bf16_s161616gemm_bf16_32x32_32x1_nn_align8"
    result = warpsim.run(BASE | {"kernel": name}, values=None, timing=None)
    assert result.scenario.kernel.stages == 2
    assert any("Single-stage" in note for note in result.notes)


@pytest.mark.parametrize(
    ("name", "unread"),
    [(f"{NAME}_streamk", "streamk"), (f"{NAME[:-4]}...", "al"), (f"{HOPPER}_warpspecialized_pingpong_v2", "v2")],
)
def test_no_part_of_a_name_is_dropped_in_silence(name, unread):
    assert load_scenario(BASE | {"kernel": name}).notes[-1].endswith(f"is left out: {unread}.")


@pytest.mark.parametrize(("math", "promote_every"), [("", 2), ("fastaccum", 0)])
def test_an_ada_name_says_how_fp8_accumulates(math, promote_every):
    name = f"cutlass_tensorop_s16832{math}gemm_e4m3_64x64_64x6_tn_align16"
    result = warpsim.run({"gpu": "rtx4090", "problem": "64x64x64", "kernel": name}, values=None, timing=None)
    assert result.scenario.kernel.promote_every == promote_every


@pytest.mark.parametrize("values", ["matrix", "lanes"])
def test_a_tf32_output_is_rounded_to_even(values):
    scenario = {"gpu": "a100", "kernel": "cutlass_tensorop_tf32_s1688gemm_tf32_256x128_16x3_nn_align4"}
    a, b = np.ones((4, 4), np.float32), np.zeros((4, 4), np.float32)
    b[0], b[1] = 1, np.float32([0.25, 0.5, 0.75, 1.5]) / 1024
    output = warpsim.run(scenario, a, b, values=values, timing=None).output
    assert ((output[0] - 1) * 1024).tolist() == [0, 0, 1, 2]


def test_a_tile_that_the_generator_treats_specially_gets_its_warps():
    scenario = warpsim.Scenario(gpu="t4", kernel="cutlass_tensorop_i8816gemm_s8_128x32_32x2_tn_align16")
    assert scenario.kernel.warp == (64, 32, 32)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("cutlass_tensorop_s1688gemm_f16_64x128_64x2_tn_align8", "splits k across its warps"),
        ("cutlass_tensorop_h1688gemm_64x128_64x2_nn_align8", "splits k across its warps"),
        ("cutlass_tensorop_s16816gemm_f16_s8_128x32_64x9_tn_align16", "mixed widths"),
    ],
)
def test_a_kernel_that_adds_in_a_way_that_is_not_modelled_is_refused(name, reason):
    with pytest.raises(warpsim.WarpsimError, match=reason):
        warpsim.run({"gpu": "a100", "problem": "128x128x128", "kernel": name}, values=None, timing=None)
