"""Fast timing's way through a persistent loop, whose trips are the waves of another kernel's blocks.

A window of waves stands for the skipped ones too. All of a block's warps skip the same waves, so its mbarriers and
pipelines go on as if those had never been.
"""

from warpsim.engine.state import Tables
from warpsim.jit import Record, routine


@routine
def end_wave(chip: Record, sm: Record, warp: Record, tables: Tables, now: int) -> None:
    """The warp is at the loop's branch, with the number of its next wave. The block's last warp keeps the time."""
    register, block = tables.instructions[warp.pc].b, sm.blocks[warp.block]
    first, last = chip.wave_window[0], chip.wave_window[1]
    inside, keeps_time = first <= warp.uniforms[register] < last, warp.number == chip.warps_per_block - 1
    if inside and warp.waves == 1:
        warp.waves = 1 + chip.skipped_waves / (last - first)
        block.window_opened = now if keeps_time else block.window_opened
    elif not inside and warp.waves > 1:
        block.skipped_cycles += (now - block.window_opened) * (warp.waves - 1) * keeps_time
        warp.waves = 1.0
        warp.uniforms[register] += chip.skipped_waves
        for follower in range(warp.followers):
            tables.followers[sm.number, warp.slot, follower, register] += chip.skipped_waves
    block.wave += warp.number == 0
    warp.weight = block.weight * warp.waves
