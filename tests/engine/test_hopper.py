"""What wgmma kernels are known for comes out of the engine, though no rule in it names any of this."""

import pytest

import warpsim
from tests.built import simulate
from warpsim.engine.memory.setup import gpcs_of
from warpsim.explore.cutlass.source import cutlass_type
from warpsim.kernels.families import kernel_for
from warpsim.scenario.loading import load_scenario

TENSOR = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active"
L2_READS = "lts__t_sectors_srcunit_tex_op_read.sum"
WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"
INSTRUCTIONS = "smsp__inst_executed.sum"


def scenario(problem, sms=None, beta=0, **kernel):
    gpu = {"base": "h100", "sm": {"count": sms}, "gpc": {"count": 2}} if sms else "h100"
    kernel = {"op": "wgmma", "threadblock": [128, 128, 64], "stages": 4, "cluster": [1, 1]} | kernel
    return {"gpu": gpu, "problem": problem, "kernel": kernel, "epilogue": {"beta": beta}}


def timed(problem, timing="detailed", **keys):
    return warpsim.run(scenario(problem, **keys), values=None, timing=timing)


def test_ping_pong_hides_the_epilogue_and_cooperative_does_not():
    def cycles_per_tile(schedule):
        few, many = (timed([256, 128 * tiles, 1024], sms=2, schedule=schedule, stages=6).cycles for tiles in (4, 12))
        return (many - few) / 8

    multiplying = 128 * 128 * 1024 / 2048
    assert multiplying <= cycles_per_tile("pingpong") < 1.05 * multiplying
    assert cycles_per_tile("cooperative") > 1.15 * multiplying


def test_two_stages_take_about_twice_as_long_as_four():
    two, four = (timed("4096x4096x4096", "fast", stages=stages).cycles for stages in (2, 4))
    assert 1.9 < two / four < 2.8


def test_multicast_cuts_l2_traffic():
    """Of each k-tile's A and B, a pair loads B once."""
    unmerged = {"base": "h100", "gpc": {"pending_reads": 1}}
    scenario = {"gpu": unmerged, "problem": "256x128x1024"}
    kernels = ({"op": "wgmma", "threadblock": [128, 128, 64], "cluster": cluster} for cluster in ([1, 1], [2, 1]))
    alone, paired = (warpsim.run(scenario | {"kernel": kernel}, values=None).metrics[L2_READS] for kernel in kernels)
    assert (alone, paired) == (4 * 128 * 1024 * 2 / 32, 3 * 128 * 1024 * 2 / 32)


def test_wgmma_reads_both_operands_from_shared_memory():
    short, long = (timed([128, 128, k]).metrics[WAVEFRONTS] for k in (1024, 2048))
    assert long - short == 2 * (1024 // 16) * (64 + 128) * 16 * 2 / 128


def test_a_narrow_instruction_is_bound_by_shared_memory():
    """m64n32k16 multiplies for 16 cycles, and reads for 24."""
    result = timed("128x128x16384", instruction=[64, 32, 16], stages=6)
    assert result.metrics[TENSOR] == pytest.approx(100 * 16 / 24, rel=0.07)


@pytest.mark.parametrize(("schedule", "cluster"), [("cooperative", [1, 1]), ("pingpong", [2, 1]), ("pingpong", [2, 2])])
def test_the_quantum_changes_no_cycle_count(schedule, cluster):
    kernel = kernel_for(load_scenario(scenario("648x520x328", sms=8, beta=1, schedule=schedule, cluster=cluster)))
    traces = [simulate(kernel.program, kernel.launch, kernel.gemm.gpu, quantum=q) for q in (13, 100, 256)]
    assert traces[0].cycles == traces[1].cycles == traces[2].cycles
    assert traces[0].stalls["long_scoreboard"] == traces[1].stalls["long_scoreboard"]


@pytest.mark.parametrize(("schedule", "cluster"), [("cooperative", [2, 1]), ("pingpong", [1, 1])])
def test_fast_timing_skips_waves_and_k_tiles_to_the_same_result(schedule, cluster):
    fast, detailed = (
        timed("1280x1280x6144", timing, sms=4, schedule=schedule, cluster=cluster) for timing in ("fast", "detailed")
    )
    assert fast.cycles == pytest.approx(detailed.cycles, rel=0.03)
    for metric in INSTRUCTIONS, WAVEFRONTS, "sm__warps_active.avg.pct_of_peak_sustained_active":
        assert fast.metrics[metric] == pytest.approx(detailed.metrics[metric], rel=0.03)


def test_fast_timing_takes_on_any_size():
    result = timed("65536x65536x65536", "fast", threadblock=[128, 256, 64], cluster=[2, 1], raster=8)
    assert 1 < result.cycles / (65536**3 / 2048 / 132) < 1.3


def test_rows_outside_the_tensor_are_read_from_l2_four_to_a_request():
    """On the GPU, `lts__t_sectors_srcunit_tex_op_read` counts a quarter of them. Here 64 of A's rows are outside."""
    assert timed("64x128x1024").metrics[L2_READS] == (64 + 64 / 4 + 128) * 1024 * 2 / 32


def test_rows_that_start_inside_a_sector_slow_tma_down():
    aligned, unaligned = (timed([2048, 1024, k], "fast", stages=6).cycles for k in (4096, 4088))
    assert unaligned > 1.2 * aligned


def test_blocks_are_placed_as_on_the_gpu():
    """As %smid showed: the lone SMs come first, and the small GPC drops out of the rounds after four pairs."""
    gpu = kernel_for(load_scenario(scenario("128x128x64"))).gemm.gpu
    pairs = gpcs_of(gpu, 132, 2)[::2].tolist()
    assert pairs == [0] * 4 + [*range(8)] * 4 + [*range(1, 8)] * 4 + [6, 7]
    assert gpcs_of(gpu, 132, 1).tolist()[:40] == [0] * 8 + [1] * 16 + [2] * 16
    assert set(gpcs_of(gpu, 33, 1).tolist()) == set(range(8))


@pytest.mark.parametrize(("width", "is_extended"), [(160, True), (192, False)])
def test_the_cutlass_type_has_the_instruction_that_was_timed(width, is_extended):
    kernel = kernel_for(load_scenario(scenario("128x960x64", threadblock=[128, width, 64])))
    assert cutlass_type(kernel.scenario).startswith("#define CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED") == is_extended
