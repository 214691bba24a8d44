"""Mechanisms that only PTX reaches, beside what benchmarks/batches/probes recorded on an H200."""

import numpy as np
import pytest

from tests.ptx.kernels import launch


def each_trip(body, before="", trips=(64, 128), start="", **options):
    """The cycles that one more trip of a loop adds."""

    def cycles(count):
        loop = f"""mov.u32 %r8, 0; mov.u32 %r9, 0; {start}
            again: .pragma "nounroll";
            {body} add.u32 %r8, %r8, 1; setp.lt.u32 %p0, %r8, {count}; @%p0 bra again;
            mad.wide.u32 %rd3, %r0, 4, %rd1; st.global.u32 [%rd3], %r9;"""
        return launch(loop, before=before, gpu="h200", values=None, timing="detailed", **options).cycles

    return (cycles(trips[1]) - cycles(trips[0])) / (trips[1] - trips[0])


TABLE = ".const .b32 table[16384];"


@pytest.mark.parametrize(
    ("stride", "size", "recorded"),
    [(64, 2048, 53), (64, 4096, 122), (64, 65536, 277), (256, 65536, 732)],
    ids=["in the SM's cache", "in the GPC's", "four lines to a cold chunk", "a cold chunk each"],
)
def test_a_chase_through_constant_memory(stride, size, recorded):
    body = f"""mov.u64 %rd4, table; mad.wide.u32 %rd4, %r9, 1, %rd4; ld.const.u32 %r2, [%rd4];
        add.u32 %r9, %r9, %r2; add.u32 %r9, %r9, {stride}; and.b32 %r9, %r9, {size - 1};"""
    assert each_trip(body, TABLE) == pytest.approx(recorded, rel=0.12)


def test_lanes_that_read_different_constants_take_two_cycles_each():
    body = """mov.u64 %rd4, table; and.b32 %r2, %r0, 31; and.b32 %r3, %r8, 1; add.u32 %r2, %r2, %r3;
        mad.wide.u32 %rd4, %r2, 4, %rd4; ld.const.u32 %r2, [%rd4]; add.u32 %r9, %r9, %r2;"""
    assert each_trip(body, TABLE, threads=512) == pytest.approx(16 * 32 * 2.01, rel=0.05)


def test_printf_holds_its_warp():
    before = """.extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
        .global .b8 text[2] = {46, 0};"""
    body = "mov.u64 %rd4, text; cvta.global.u64 %rd4, %rd4; call (%r2), vprintf, (%rd4, 0);"
    assert each_trip(body, before, trips=(2, 4), threads=1) == pytest.approx(40_400, rel=0.05)


@pytest.mark.parametrize(
    ("access", "stride", "recorded"),
    [
        ("st.volatile.shared::cluster.u32 [%r3], 1", 4, 14),
        ("st.volatile.shared::cluster.u32 [%r3], 1", 128, 109),
        ("ld.volatile.shared::cluster.u32 %r9, [%r3]", 128, 211),
        ("red.shared::cluster.add.u32 [%r3], 1", 128, 209),
    ],
)
def test_a_neighbours_shared_memory_is_reached_by_sectors(access, stride, recorded):
    start = f"""mov.u32 %r2, %cluster_ctarank; xor.b32 %r2, %r2, 1; mov.u32 %r3, tile; and.b32 %r4, %r0, 31;
        mad.lo.u32 %r3, %r4, {stride}, %r3; mapa.shared::cluster.u32 %r3, %r3, %r2;
        barrier.cluster.arrive; barrier.cluster.wait;"""
    body = f"{access};" * 4 + "barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
    cycles = each_trip(body, trips=(2, 4), start=start, blocks=128, threads=512, cluster=2)
    assert cycles / (16 * 4) == pytest.approx(recorded, rel=0.15)


def test_an_acquire_empties_l1():
    """The second load goes to L2 again, as Nsight Compute's counts of sectors show."""
    body = "ld.global.u32 %r2, [%rd0]; {} mad.wide.u32 %rd4, %r2, 4, %rd0; ld.global.u32 %r3, [%rd4+4];"
    body += "st.global.u32 [%rd1], %r3;"
    fenced, plain = (
        launch(body.format(fence), threads=1, timing="detailed").metrics["lts__t_sectors_srcunit_tex_op_read.sum"]
        for fence in ("fence.acq_rel.gpu;", "fence.acq_rel.cta;")
    )
    assert (fenced, plain) == (2, 1)


@pytest.mark.parametrize(("row_bytes", "wavefronts"), [(128, 4), (64, 8), (32, 16)])
def test_a_copy_writes_each_line_in_a_pass_of_its_own(row_bytes, wavefronts):
    """As Nsight Compute counts them in Triton's matrix products. They are no bank conflicts."""
    body = f"""div.u32 %r2, %r0, {row_bytes // 16}; rem.u32 %r3, %r0, {row_bytes // 16};
        mad.wide.u32 %rd2, %r2, 128, %rd0;
        mad.wide.u32 %rd2, %r3, 16, %rd2; mov.u32 %r4, tile; mad.lo.u32 %r4, %r0, 16, %r4;
        cp.async.cg.shared.global [%r4], [%rd2], 16; cp.async.wait_all;"""
    metrics = launch(body, timing="detailed").metrics
    assert (metrics["memory_l1_wavefronts_shared"], metrics["memory_l1_wavefronts_shared_ideal"]) == (wavefronts, 4)


def test_a_copy_through_l1_takes_passes_for_the_conflicts_of_each_line():
    """A transposing copy as in Triton's tf32 products: four lines, whose lanes each go to two banks."""
    body = """mad.wide.u32 %rd2, %r0, 16, %rd0; and.b32 %r2, %r0, 1; shr.u32 %r3, %r0, 4; mad.lo.u32 %r2, %r2, 16, %r3;
        mad.lo.u32 %r2, %r0, 32, %r2; mov.u32 %r4, tile; mad.lo.u32 %r4, %r2, 4, %r4;
        cp.async.ca.shared.global [%r4], [%rd2], 4; cp.async.wait_all;"""
    assert launch(body, timing="detailed").metrics["memory_l1_wavefronts_shared"] == pytest.approx(12, abs=1)


def test_loads_wait_behind_the_atomics_at_their_slice():
    """Each warp loads a word and adds it to one float. An H200 took 102,548 cycles, with two loads for each."""
    body = """mov.u32 %r2, %ctaid.x; mad.lo.u32 %r2, %r2, 256, %r0; and.b32 %r3, %r0, 31; setp.ne.u32 %p0, %r3, 0;
        @%p0 ret; mad.wide.u32 %rd2, %r2, 16, %rd0; ld.global.f32 %r4, [%rd2]; red.global.add.f32 [%rd1], %r4;"""
    x = np.zeros(1 << 22, np.float32)
    result = launch(body, x, threads=256, blocks=4096, gpu="h200", values=None, timing="detailed")
    assert result.cycles == pytest.approx(102_548, rel=0.25)
