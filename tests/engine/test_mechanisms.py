"""Each part of the model has the effect that it has on hardware. Expected values are worked out by hand."""

import pytest

MB = 1 << 20
L2_SECTORS, DRAM_READ = "lts__t_sectors_srcunit_tex_op_read.sum", "dram__bytes_read.sum"


def changed(section, **keys):
    return {"base": "h100", section: keys}


def test_a_cold_l2_reads_each_operand_once_and_a_warm_one_not_at_all(timed):
    cold, warm = (timed(512, 512, 512, l2=state) for state in ("cold", "warm"))

    assert cold.metrics[DRAM_READ] == 2 * 512 * 512 * 2
    assert warm.metrics[DRAM_READ] == 0
    assert warm.cycles < cold.cycles


def test_operands_that_do_not_fit_in_l2_are_read_again(timed):
    """Four SMs work down the columns of tiles, so A's 1 MB passes once for each of B's four panels."""
    small = {"base": "h100", "sm": {"count": 4}, "l2": {"bytes": MB}}

    assert timed(1024, 512, 512, gpu=small).metrics[DRAM_READ] >= 4 * MB + MB // 2
    assert timed(1024, 512, 512, gpu=changed("sm", count=4)).metrics[DRAM_READ] == MB + MB // 2


def test_l2_holds_on_to_as_much_of_d_as_it_may(timed):
    """The H100 wrote 19.2 MB of this 41.9 MB D to DRAM."""
    assert timed(5120, 4096, 64).metrics["dram__bytes_write.sum"] == pytest.approx(19.2e6, rel=0.05)


def test_reads_merge_only_within_a_gpc(timed):
    """Four blocks in a column of tiles each read their own A and the same B, which each GPC has to fetch."""
    tile_sectors = 128 * 512 * 2 // 32
    apart, together = (
        timed(512, 128, 512, gpu={"base": "h100", "sm": {"count": 4}, "gpc": {"count": n}}) for n in (2, 1)
    )

    assert apart.metrics[L2_SECTORS] >= 6 * tile_sectors
    assert 5 * tile_sectors <= together.metrics[L2_SECTORS] < 6 * tile_sectors


def test_a_thin_product_takes_as_long_as_dram_needs(timed):
    slow = timed(16, 16896, 1024, gpu=changed("dram", sustained_gb_per_s=500, peak_gb_per_s=500))

    assert slow.seconds == pytest.approx(16896 * 1024 * 2 / 500e9, rel=0.1)


def test_more_stages_hide_drams_latency(timed):
    """Recorded for one block: 787 cycles a trip with three stages, and 529 with five."""
    three, five = (timed(128, 128, 4096, kernel={"stages": stages}).cycles for stages in (3, 5))

    assert three / five == pytest.approx(787 / 529, rel=0.15)


def test_one_more_block_than_fits_costs_a_whole_wave(timed):
    one_per_sm = {"threadblock": [256, 128, 32]}
    full, over = (timed(256, 128 * tiles, 512, gpu=changed("sm", count=4), kernel=one_per_sm) for tiles in (4, 5))

    assert over.cycles / full.cycles == pytest.approx(2, rel=0.1)


def test_a_locked_clock_is_kept_and_a_free_one_falls_under_load(timed):
    light, heavy = timed(128, 128, 1024), timed(2048, 2048, 1024, timing="fast")
    locked = timed(128, 128, 1024, clock_mhz=1000)

    assert 1600 < heavy.trace.clock_mhz < light.trace.clock_mhz - 50
    assert locked.seconds == pytest.approx(locked.cycles / 1e9 + locked.gpu.dispatch.kernel_ns / 1e9)
