"""Runs what tells fast timing whether a traced kernel's blocks are alike."""

import math

from warpsim.engine.sampling.survey import LEAST_SKIPPING_WAVES, Tally, instructions_if_alike
from warpsim.errors import LaunchError
from warpsim.hardware.model import Gpu
from warpsim.runtime.address_traces import Tracing
from warpsim.runtime.recording import Recording
from warpsim.runtime.tally import tallying

MAX_GRID_WARPS = 1 << 26
"""The most warps in a grid whose every block is executed or timed."""
MAX_TALLIED_WARPS = 1 << 23
"""Of a larger grid, only a sample of the blocks is looked at."""


def like_instructions(recording: Recording, gpu: Gpu) -> float | None:
    """The instructions that each block issues, if the blocks are alike enough for a sample. Otherwise None."""
    launch, kernel = recording.call.launch, recording.call.kernel
    wave = gpu.sm.count * launch.blocks_per_sm
    warps = launch.blocks * launch.warps
    tracer, found = recording.tracer, None
    assert tracer
    if (
        launch.blocks >= LEAST_SKIPPING_WAVES * wave
        and math.prod(kernel.program.cluster) == 1
        and not tracer.program.blocks_cooperate
    ):
        found = instructions_if_alike(Tracing(recording), kernel.machine_code(gpu), launch.blocks, wave)
    if found and warps <= MAX_TALLIED_WARPS and not _tally(recording).are_alike(wave):
        return None
    if not found and warps > MAX_GRID_WARPS:
        raise LaunchError(f"the grid has {warps} warps, and the limit is {MAX_GRID_WARPS} unless its blocks are alike")
    return found


def _tally(recording: Recording) -> Tally:
    execution, tally = tallying(recording.call, recording.invocation, recording.memory())
    execution.run()
    return tally
