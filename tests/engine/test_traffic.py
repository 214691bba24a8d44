"""Atomics, stores, L1's banks and the dealing of blocks. The figures are from benchmarks/batches/probes, on an H200."""

import numpy as np
import pytest

import warpsim
from tests.ptx.kernels import launch

L2_WRITES = "lts__t_sectors_srcunit_tex_op_write.sum"


def timed(body, words=1024, **options):
    return launch(body, np.zeros(words, np.uint32), timing="detailed", gpu="h200", accept_races=True, **options)


@pytest.mark.parametrize(
    ("atomic", "cycles_each"),
    [("add.u32 [%rd0], %r0", 1.45), ("add.f32 [%rd0], %r0", 32 * 3.48), ("add.u32 [%rd2], %r0", 4.8)],
    ids=["one integer", "one float", "one line"],
)
def test_atomics_at_one_place_take_turns(atomic, cycles_each):
    """The SMs end before L2 has done them all, so only the seconds show the whole queue."""
    few, many = (timed(f"mad.wide.u32 %rd2, %r0, 4, %rd0; red.global.{atomic};", blocks=n) for n in (1000, 2000))
    assert (many.seconds - few.seconds) * 1.98e9 / 1000 == pytest.approx(cycles_each, rel=0.1)


def test_stores_to_parts_of_a_sector_merge_while_they_wait():
    """Each thread fills a sector of its own, a word at a time."""
    stores = "".join(f"st.global.u32 [%rd2+{4 * word}], %r0;" for word in range(8))
    written = timed(f"mad.wide.u32 %rd2, %r0, 32, %rd0; {stores}").metrics[L2_WRITES]
    assert 32 <= written <= 8 * 32 / 2


def test_different_warps_stores_do_not_merge():
    """A naive transpose is as slow on the GPU as if they did not."""
    body = """and.b32 %r2, %r0, 31; shr.u32 %r3, %r0, 5; mad.lo.u32 %r2, %r2, 8, %r3;
        mad.wide.u32 %rd2, %r2, 4, %rd0; st.global.u32 [%rd2], %r0;"""
    assert timed(body, threads=256).metrics[L2_WRITES] == 8 * 32


@pytest.mark.parametrize(("stride", "passes"), [(4, 1), (32, 8), (36, 3), (132, 8), (128, 32)])
def test_a_hit_in_l1_takes_its_passes_through_the_banks_or_the_tags(stride, passes):
    def cycles(trips):
        body = f"""and.b32 %r2, %r0, 31; mad.wide.u32 %rd2, %r2, {stride}, %rd0; mov.u32 %r3, 0;
            again: .pragma "nounroll";
            ld.global.u32 %r4, [%rd2]; mad.wide.u32 %rd2, %r4, 4, %rd2;
            add.u32 %r3, %r3, 1; setp.lt.u32 %p0, %r3, {trips}; @%p0 bra again;
            st.global.u32 [%rd1], %r4;"""
        return timed(body, 2048, threads=1024).cycles

    assert (cycles(60) - cycles(20)) / (40 * 32) == pytest.approx(passes, abs=1.1, rel=0.05)


def test_a_copy_is_bound_by_the_link_between_the_partitions():
    """16 MiB each way took 14,902 cycles, and the reads alone 9,399."""
    read = """mov.u32 %r2, %ctaid.x; mad.lo.u32 %r2, %r2, 512, %r0; mad.wide.u32 %rd2, %r2, 16, %rd0;
        mad.wide.u32 %rd3, %r2, 16, %rd1; ld.global.v4.u32 {%r4, %r5, %r6, %r7}, [%rd2];"""
    x, y = np.zeros((2, 4 << 20), np.uint32)
    options = {"threads": 512, "blocks": 2048, "timing": "detailed", "gpu": "h200", "values": None}
    copy = launch(read + "st.global.v4.u32 [%rd3], {%r4, %r5, %r6, %r7};", x, y, **options)
    assert copy.cycles == pytest.approx(14_902, rel=0.08)
    assert copy.verdict.bound == "L2"


@pytest.mark.parametrize("timing", ["fast", pytest.param("detailed", marks=pytest.mark.slow)])
def test_a_faster_tensor_core_does_not_slow_a_partial_wave(timing):
    scenario = warpsim.run("a100_partial_wave", values=None, timing=None).scenario.to_dict()
    rates = [{"gpu.tensor.mma.f16.macs_per_cycle": rate} for rate in (1024, 1536, 2048, 4096)]
    seconds = [warpsim.run(scenario | rate, values=None, timing=timing).seconds for rate in rates]
    assert max(np.divide(seconds[1:], seconds[:-1])) <= 1.02


def test_blocks_of_unequal_length_go_to_whichever_sm_is_free():
    """The first SM's blocks are short, so it takes the last one too, though every SM has had its share."""
    body = """mov.u32 %r2, %ctaid.x; rem.u32 %r2, %r2, 4; mul.lo.u32 %r2, %r2, 500;
        again: sub.s32 %r2, %r2, 1; setp.gt.s32 %p0, %r2, 0; @%p0 bra again;
        st.global.u32 [%rd1], %r2;"""
    gpu = {"base": "h100", "sm": {"count": 4}, "gpc": {"count": 1}}
    blocks = launch(body, threads=1024, blocks=10, timing="detailed", gpu=gpu, accept_races=True).trace.blocks
    assert blocks["sm"].value_counts().max() == 4
