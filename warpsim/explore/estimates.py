"""A kernel's time by a count of its work, which decides whether it is worth simulating."""

import math

from warpsim.hardware.model import SCHEDULERS
from warpsim.hardware.tensor_cores import tensor_pipe
from warpsim.isa.atoms import WARP_SIZE
from warpsim.kernels.gemm import GemmKernel, tile_of
from warpsim.layout.gemm import ceil_div
from warpsim.layout.units import LINE_BYTES

MOST_SERIAL_SLICES = 4  # past this, waiting in turn costs more than a second launch
HIDDEN_SHARE = 0.75
"""Of the work on the less busy resources, what a rough estimate takes to overlap that on the busiest."""


def rough_cycles(kernel: GemmKernel) -> float:
    """The busiest SM's multiplying and loading."""
    gemm, slices, busy = kernel.gemm, kernel.scenario.kernel.split_k or 1, _busy_cycles(kernel)
    tile_bytes = min(slices, MOST_SERIAL_SLICES) * tile_of(kernel).mn * gemm.c.bytes
    epilogues = math.ceil(_blocks_per_sm(kernel)) * tile_bytes / gemm.gpu.lsu.write_bytes_per_cycle
    return sum(busy) - HIDDEN_SHARE * (sum(busy) - max(busy)) + epilogues


def least_cycles(kernel: GemmKernel) -> float:
    """For which the busiest SM's math pipe or shared memory is busy."""
    multiplying, reading_fragments, _ = _busy_cycles(kernel)
    return max(multiplying, reading_fragments if kernel.atom.threads > 1 else 0)  # a broadcast serves many threads


def _blocks_per_sm(kernel: GemmKernel) -> float:
    gemm, keys = kernel.gemm, kernel.scenario.kernel
    blocks = gemm.tiles(tile_of(kernel)).mn * gemm.batch * (keys.split_k or 1) / gemm.gpu.sm.count
    return blocks if keys.split_k_mode == "stream_k" else math.ceil(blocks)


def _busy_cycles(kernel: GemmKernel) -> list[float]:
    """Of the busiest SM's math pipe, its shared memory and its port to L2."""
    gemm, keys, tile, atom = kernel.gemm, kernel.scenario.kernel, tile_of(kernel), kernel.atom
    gpu, (a, b) = gemm.gpu, ((x.narrow or x.format).bits / 8 for x in (gemm.a, gemm.b))
    macs_per_cycle = SCHEDULERS * atom.shape.mnk * WARP_SIZE / atom.threads / tensor_pipe(gpu, atom).interval_cycles
    rows, columns, _ = keys.warp or atom.shape
    per_k_tile = (
        tile.mnk / macs_per_cycle,
        tile.mnk * (b / rows + a / columns) / LINE_BYTES,
        (tile.mk * a + tile.kn * b) / gpu.lsu.read_bytes_per_cycle,
    )
    k_tiles = _blocks_per_sm(kernel) * ceil_div(gemm.shape.tiles(tile).k, keys.split_k or 1)
    return [k_tiles * cycles for cycles in per_k_tile]
