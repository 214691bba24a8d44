"""The sm100 and sm120 kernels: their defaults, what they refuse, their bits on both value paths, and their time."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

import warpsim
from tests.kernels.test_hopper import chosen, scenario
from warpsim.explore.cutlass.source import cutlass_type
from warpsim.isa.formats import FORMATS

TYPES = [  # A, B, the accumulator, C, and any scales
    "f16 f16 f32 f16", "bf16 bf16 f32 f32", "f16 f16 f16 f16", "f32 f32 f32 f32", "s8 u8 s32 s8", "s8 s8 s32 s32",
    "e4m3 e5m2 f16 f32", "e4m3 e4m3 f32 bf16", "e2m1 e3m2 f32 f32", "e2m3 e4m3 f32 f16", "e5m2 e4m3 f32 bf16 1x32",
    "e3m2 e2m1 f32 f32 1x32", "e2m1 e2m1 f32 f16 1x32", "e2m1 e2m1 f32 bf16 1x16", "e2m1 e2m1 f32 f32 1x16",
]  # fmt: skip
NARROW = TYPES[7:]
NVFP4 = {"types": {"a": "e2m1"}, "scales": "nvfp4"}


def random_problem(draw, names, gpu):
    """Few SMs, so that small problems make several waves."""
    *names, scales = [*names.split(), None][:5]
    types, bits = dict(zip(("a", "b", "accumulator", "c"), names, strict=True)), min(FORMATS[x].bits for x in names[:2])
    m, n = (16 * draw.randint(1, most) for most in (24, 20))
    k = 128 * draw.randint(1, 3) if bits < 8 else 16 * draw.randint(1, 160 // bits)
    epilogue = {"alpha": draw.choice([1, -2]), "beta": draw.choice([0, 3])}
    if types["accumulator"] == "f32":
        epilogue |= draw.choice([{}, {}, {"bias": "per_col"}, {"bias": "per_row", "activation": "silu"}])
        epilogue |= {"bias": True, "beta": 1} if draw.random() < 0.15 else {}
        scales = scales or (draw.choice([None, "rowwise"]) if bits == 8 else None)
    return scenario(m, n, k, draw.choice([1, 1, 2]), gpu, types) | {"epilogue": epilogue, "scales": scales}


def random_sm100(seed):
    draw = random.Random(seed)
    cluster = draw.choice([(1, 1), (1, 1), (2, 1), (2, 1), (1, 2), (2, 2), (4, 1), (4, 2)])
    gpu = {"base": "b200", "sm": {"count": max(2, cluster[0] * cluster[1])}, "gpc": {"count": 1}}
    given = random_problem(draw, TYPES[seed % len(TYPES)], gpu)
    bits = [FORMATS[given["types"][name]].bits for name in "ab"]
    given["layouts"] = {name: draw.choice(["row", "col"]) for name in ("abc" if min(bits) >= 8 else "c")}
    if given["types"]["c"] == "s8":
        del given["layouts"]["c"]
    is_scaled, is_alone = given["scales"] in ("1x16", "1x32"), cluster == (1, 1)
    n = draw.choice([64, 128, 192, 256] + [32, 96] * (is_alone and not is_scaled))
    k = draw.choice(
        [128, 256 - 128 * (n == 256 and given["types"]["c"] == "f32")]
        if max(bits) == 4
        else [128]
        if is_scaled or min(bits) < 8
        else [512 // bits[0]]
    )
    kernel = {"op": "tcgen05", "threadblock": [128 if is_scaled else draw.choice([64, 128]), n, k], "cluster": cluster}
    kernel |= {"cta_group": 2 if cluster[0] > 1 and draw.random() < 0.8 else 1, "stages": 2}
    return given | {"kernel": kernel, "data": {"seed": seed}}


def random_sm120(seed):
    draw = random.Random(seed)
    given = random_problem(
        draw, NARROW[seed % len(NARROW)], {"base": "rtx5090", "sm": {"count": 2}, "gpc": {"count": 1}}
    )
    schedule, sides = (
        draw.choice(["cooperative", "pingpong"]),
        [128] if given["scales"] in ("1x16", "1x32") else [64, 128],
    )
    tile = [128 if schedule == "cooperative" else draw.choice(sides), draw.choice(sides), 128]
    layouts = {"c": draw.choice(["row", "col"])}
    return given | {"kernel": {"threadblock": tile, "schedule": schedule}, "layouts": layouts, "data": {"seed": seed}}


def seeds(make, quick, slow):
    marks = [()] * quick + [pytest.mark.slow] * slow
    return [pytest.param(make(seed), marks=mark, id=f"{make.__name__}-{seed}") for seed, mark in enumerate(marks)]


def assert_paths_agree(given):
    lanes = warpsim.run(given, values="lanes", timing="detailed")
    assert lanes.output.tobytes() == warpsim.run(given, timing=None).output.tobytes()
    assert lanes.cycles > 0
    return lanes


@pytest.mark.parametrize("given", seeds(random_sm100, 15, 25) + seeds(random_sm120, 8, 8))
def test_both_value_paths_agree_and_the_engine_finishes(given):
    assert_paths_agree(given)


@pytest.mark.parametrize(
    ("tile", "layout", "blocks"), [((128, 128), "row", 1), ((64, 64), "col", 1), ((64, 128), "row", 2)]
)
def test_stages_that_fill_shared_memory_get_the_direct_epilogue(tile, layout, blocks):
    stages = 224 * 1024 // ((tile[0] + tile[1] // blocks) * 128)
    given = scenario(
        200, 136, 128, 2, "b200", layouts={"c": layout}, threadblock=[*tile, 64], cta_group=blocks, stages=stages
    )
    result = assert_paths_agree(given | {"epilogue": {"alpha": 0.3, "beta": 2}})
    assert "st.global" in result.listing


@pytest.mark.parametrize("gpu", ["b200", "rtx5090"])
@pytest.mark.parametrize(
    ("element", "scale", "block"), [("e2m1", "ue4m3", 16), ("e2m1", "ue8m0", 32), ("e4m3", "ue8m0", 32)]
)
def test_block_scales_are_read_from_the_arrays_and_give_the_exact_product(gpu, element, scale, block):
    draw = np.random.default_rng(0)
    a, b = (draw.integers(-3, 4, shape).astype(float) for shape in ((40, 320), (320, 24)))
    scale_a, scale_b = (2.0 ** draw.integers(-2, 3, shape) for shape in ((40, 320 // block), (320 // block, 24)))
    scales = {name: x.astype(FORMATS[scale].dtype) for name, x in {"scale_a": scale_a, "scale_b": scale_b}.items()}
    result = warpsim.run({"gpu": gpu}, *(x.astype(FORMATS[element].dtype) for x in (a, b)), timing=None, **scales)
    np.testing.assert_array_equal(result.output, a * scale_a.repeat(block, 1) @ (b * scale_b.repeat(block, 0)))
    assert result.numerics().relative == 0
    steps = result.sum_steps(3, 5)
    assert steps.value == steps.exact == result.output[3, 5]


def test_each_tile_waits_for_an_answer_from_cluster_launch_control():
    """A request is made once the tile before has begun, so slow answers set the pace."""

    def cycles(tiles):
        gpu = {"base": "b200", "sm": {"count": 2}, "gpc": {"count": 1}, "launch_control": {"latency_cycles": 10_000}}
        return warpsim.run(scenario(256, 64 * tiles, 64, gpu=gpu, threadblock=[128, 64, 64]), values=None).cycles

    assert 10_000 < (cycles(6) - cycles(2)) / 4 < 11_000


@pytest.mark.parametrize("name", ["e2m1", "e3m2", "e2m3"])
def test_narrow_operands_and_their_scales_come_from_files(name, tmp_path):
    for file, value, shape, element in [("a", 1.5, (16, 128), name), ("scale_a", 4, (16, 4), "ue8m0")]:
        np.save(tmp_path / file, np.full(shape, value, FORMATS[element].dtype))
    keys = {"types": {"a": name}, "scales": "mx", "data": {x: tmp_path / f"{x}.npy" for x in ("a", "scale_a")}}
    result = warpsim.run({"gpu": "b200"} | keys, b=np.ones((128, 16)), scale_b=np.ones((4, 16)), timing=None)
    assert (result.output == 1.5 * 4 * 128).all()


def test_pytorchs_packed_fp4_has_the_first_of_two_k_in_its_low_bits():
    torch = pytest.importorskip("torch")
    a, b = (torch.full((16, 64), byte, dtype=torch.uint8).view(torch.float4_e2m1fn_x2) for byte in (0x42, 0x65))
    assert (warpsim.matmul(a, b.t(), gpu="b200") == 64 * (1 * 3 + 2 * 4)).all()


@pytest.mark.parametrize(("element", "scales"), [("e2m1", "nvfp4"), ("e5m2", "mx"), ("e3m2", "mx")])
def test_a_stored_run_keeps_its_block_scales(element, scales, tmp_path):
    result = warpsim.run(scenario(16, 16, 128, gpu="b200", types={"a": element}) | {"scales": scales}, timing=None)
    result.save(tmp_path)
    assert warpsim.load(tmp_path).sum_steps(3, 5).exact == result.sum_steps(3, 5).exact


def test_nvfp4_needs_no_type():
    assert warpsim.run({"gpu": "b200", "problem": "64x64x64", "scales": "nvfp4"}).scenario.types.a == "e2m1"


def test_a_run_takes_as_long_at_the_clock_that_it_reports():
    """It is bound by L2, which has a clock of its own."""
    given = scenario(4096, 4096, 16384, gpu="b200", threadblock=[128, 256, 64], cta_group=1, stages=4)
    free = warpsim.run(given, values=None, timing="fast").trace
    locked = warpsim.run(given | {"clock_mhz": free.clock_mhz}, values=None, timing="fast")
    assert locked.cycles == pytest.approx(free.cycles, rel=0.03)


@pytest.mark.parametrize(("gpu", "op"), [("b200", None), ("b200", "mma"), ("rtx5090", None)])
def test_a_report_quotes_the_manuals_errors_against_published_times(gpu, op):
    def accuracy(model):
        return warpsim.run(scenario(gpu=model, op=op), values=None).timing_accuracy

    figures, manual = re.findall(r"\d\.\d%", accuracy(gpu)), Path(__file__).parents[2] / "docs/internals/evidence.md"
    assert figures
    assert [x for x in figures if f"| {x} |" not in manual.read_text(encoding="utf-8")] == []
    assert "%" not in accuracy({"base": gpu, "sm": {"count": 8}})


def test_each_gpu_has_its_own_kernel_by_default():
    large = chosen(scenario(8192, 8192, 4096, gpu="b200"))
    assert (large.op, large.cta_group, large.cluster, large.instruction) == ("tcgen05", 2, (2, 1), (256, 256, 16))
    assert chosen(scenario(64, gpu="b200")).cta_group == 1
    assert chosen(scenario(k=100, gpu="b200")).op == "mma"
    assert chosen(scenario(gpu="b200", types={"a": "f32"})).op == "simt"
    assert chosen(scenario(gpu="rtx5090", types={"a": "e4m3"})).schedule
    assert chosen(scenario(gpu="rtx5090")).warp


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (scenario(op="tcgen05"), "h100 has no tcgen05.mma"),
        (scenario(cta_group=2), "h100 has no tcgen05.mma"),
        (scenario() | NVFP4, "b200 and rtx5090"),
        (scenario(gpu="b200", op="mma", cta_group=2), "only to tcgen05"),
        (scenario(gpu="b200", op="tcgen05", threadblock=[256, 128, 64]), "one block's tile"),
        (scenario(gpu="b200", threadblock=[128, 512, 64]), "(?s)registers.*With op tcgen05.*up to 256, not 512"),
        (scenario(gpu="rtx5090", schedule="pingpong"), "rtx5090 has none for these types"),
        (scenario(gpu="rtx5090") | {"scales": "mx"}, "these are f16 by f16"),
        (scenario(gpu="b200", cta_group=2, cluster=[1, 2]), "must be even"),
        (scenario(gpu="b200", op="tcgen05", schedule="pingpong"), "does not apply to tcgen05"),
        (scenario(gpu="b200", op="tcgen05", split_k=2), "no split of k"),
        (scenario(gpu="b200") | {"sparsity": "2:4"}, "no tcgen05 kernel with a sparse A"),
        (scenario(gpu="b200", types={"a": "e4m3"}) | {"scales": "blockwise"}, "1x128 or 128x128"),
        (scenario(gpu="b200", types={"a": "e4m3"}) | {"scales": "nvfp4"}, "for e2m1 by e2m1"),
        (scenario(gpu="b200") | {"scales": "mx"}, "e5m2 operands, not f16"),
        (scenario(k=192, gpu="b200", types={"a": "e3m2"}), "pad k to 256"),
        (scenario(gpu="b200", layouts={"a": "col"}) | NVFP4, "k to be contiguous"),
        (scenario(gpu="b200", threadblock=[128, 256, 512]) | NVFP4, "columns of tensor memory"),
        (scenario(gpu="rtx5090", cluster=[2, 1]) | NVFP4, "no multicast"),
        (scenario(gpu="rtx5090", threadblock=[256, 256, 128]) | NVFP4, "256 registers"),
    ],
)
def test_what_has_no_kernel_is_refused(given, words):
    with pytest.raises(warpsim.WarpsimError, match=words):
        chosen(given)


@pytest.mark.parametrize(
    ("keys", "tile", "blocks", "cycles"),
    [({}, (128, 256, 64), 1, 512), ({}, (128, 256, 64), 2, 512), (NVFP4, (128, 256, 256), 2, 512 + 12 * 8)],
)
def test_a_large_tile_runs_at_the_rate_of_its_instructions(keys, tile, blocks, cycles):
    """Four instructions of n / 2 cycles make a k-tile. Each copy of scales takes a turn of 8 among them."""

    def run(k_tiles):
        given = scenario(blocks * 128, 256, k_tiles * tile[2], gpu="b200", threadblock=tile, cta_group=blocks)
        return warpsim.run(given | keys | {"l2": "warm"}, values=None, timing="fast").cycles

    assert (run(600) - run(100)) / 500 == pytest.approx(cycles, rel=0.01)


@pytest.mark.parametrize(
    ("kernel", "warp", "lane", "cell"),
    [
        ({"threadblock": [128, 64, 64], "cta_group": 1}, 5, 13, "lane 45, column 40"),
        ({"threadblock": [64, 64, 64], "cta_group": 1}, 6, 20, "lane 77, column 40"),
        ({"threadblock": [64, 64, 64], "cta_group": 2}, 7, 13, "lane 109, column 8"),
    ],
)
def test_an_element_is_followed_out_of_tensor_memory(kernel, warp, lane, cell):
    """By the PTX manual's layouts D, F and B, and its shapes 32x32b and 16x256b."""
    result = warpsim.run(scenario(128, 64, 64, gpu="b200", **kernel), values=None, timing=None)
    path = result.follow(45, 40)
    assert (path.warp, path.lane) == (warp, lane)
    assert cell in str(path)
    assert "tcgen05.ld" in str(warpsim.show(result))


@pytest.mark.parametrize(
    ("given", "parts"),
    [
        (
            scenario(gpu="b200", threadblock=[128, 256, 256], cta_group=2) | NVFP4,
            ["cute::Int<256>, cute::Int<256>, cute::Int<256>", "2SmNvf4Sm100", "nv_float4_t<cutlass::float_e2m1_t>"],
        ),
        (scenario(gpu="b200", threadblock=[128, 128, 64], cta_group=1, stages=7), ["NoSmemWarpSpecialized1Sm"]),
        (scenario(gpu="rtx5090", types={"a": "e3m2"}, schedule="pingpong"), ["Sm120", "Pingpong", "RowMajor, 128"]),
    ],
)
def test_the_printed_type_is_cutlasss(given, parts):
    printed = cutlass_type(warpsim.run(given, values=None, timing=None).scenario)
    assert [part for part in parts if part not in printed] == []


@pytest.mark.slow
@pytest.mark.parametrize(("gpu", "arch"), [("b200", "Sm100"), ("rtx5090", "Sm120")])
def test_the_tuner_finds_a_kernel_no_slower_than_the_default(gpu, arch):
    given = scenario(512, 512, 1024, gpu=gpu) | NVFP4
    table = warpsim.tune(given, effort=0.25, jobs=1)
    assert len(table) > 1
    assert arch in table["cutlass"].iloc[0]
    assert table["seconds"].iloc[0] <= 1.01 * warpsim.run(given, values=None).seconds


@pytest.mark.parametrize("gpu", ["b200", "rtx5090"])
def test_the_epilogue_rounds_as_cutlasss_compiled_kernels_do(gpu):
    """3 (1 + 2^-23) is rounded up to 3 + 2^-21 before -3 is added. Without C, -0 stays."""
    a, b, c = np.zeros((16, 16)), np.ones((16, 16)), np.full((16, 16), -3, np.float32)
    a[0, 0] = 3

    def run(*operands, **epilogue):
        return warpsim.run({"gpu": gpu, "types": {"a": "e4m3"}, "epilogue": epilogue}, *operands, timing=None).output

    assert run(a, b, c, alpha=1 + 2**-23, beta=1)[0, 0] == 2**-21
    assert np.signbit(run(a, b, alpha=-1)[1, 0])


def test_the_epilogues_wait_for_its_sums_counts_as_main_loop():
    result = warpsim.run(scenario(256, 128, 16384, gpu="b200"), values=None, timing="fast")
    assert result.metrics["main_loop_pct"] > 80


def test_the_tile_of_a_pair_is_not_taken_for_amperes_unasked():
    scenario = {"gpu": "b200", "problem": "512x512x256"}
    kernel = {"threadblock": "256x128x64"}
    assert "128 rows and cta_group 2, or op mma" in str(warpsim.check(scenario | {"kernel": kernel}).error)
    for amperes in {"op": "mma"}, {"warp": "64x64x64"}:
        assert (
            warpsim.run(scenario | {"kernel": kernel | amperes}, values=None, timing=None).scenario.kernel.op == "mma"
        )
