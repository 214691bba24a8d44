"""A kernel's time by a count of its work, which decides whether it is worth simulating."""

import math

from warpsim.hardware.model import SCHEDULERS, Gpu
from warpsim.hardware.tensor_cores import tensor_pipe
from warpsim.isa.atoms import WARP_SIZE
from warpsim.kernels.gemm import GemmKernel, tile_of
from warpsim.kernels.sm120.kernel import Sm120Kernel
from warpsim.layout.gemm import ceil_div
from warpsim.layout.units import LINE_BYTES

MOST_SERIAL_SLICES = 4  # past this, waiting in turn costs more than a second launch
REDUCTION_TRIPS = 10
"""A second launch takes about as long as so many trips to DRAM."""
HIDDEN_SHARE = 0.75
"""The share of the other resources' work that is assumed to overlap with that of the busiest resource."""


def rough_cycles(kernel: GemmKernel) -> float:
    """The busiest SM's multiplying, loading and waiting for memory, its epilogues, and any second launch."""
    gemm = kernel.gemm
    keys = kernel.scenario.kernel
    busy = _busy_cycles(kernel) + _memory_cycles(kernel)
    tile_bytes = min(keys.split_k or 1, MOST_SERIAL_SLICES) * tile_of(kernel).mn * gemm.c.bytes
    epilogues = math.ceil(_blocks_per_sm(kernel)) * tile_bytes / gemm.gpu.lsu.write_bytes_per_cycle
    reduction = REDUCTION_TRIPS * _latency_cycles(gemm.gpu) if keys.split_k_mode == "parallel" else 0
    return sum(busy) - HIDDEN_SHARE * (sum(busy) - max(busy)) + epilogues + reduction


def least_cycles(kernel: GemmKernel) -> float:
    """A lower bound: the cycles for which the busiest SM's math pipe or shared memory is busy."""
    multiplying, reading_fragments, _ = _busy_cycles(kernel)
    return max(multiplying, reading_fragments if kernel.atom.threads > 1 else 0)  # a broadcast serves many threads


def _blocks_per_sm(kernel: GemmKernel) -> float:
    gemm, keys = kernel.gemm, kernel.scenario.kernel
    blocks = gemm.tiles(tile_of(kernel)).mn * gemm.batch * (keys.split_k or 1) / gemm.gpu.sm.count
    return blocks if keys.split_k_mode == "stream_k" else math.ceil(blocks)


def _busy_cycles(kernel: GemmKernel) -> list[float]:
    """The cycles of work for the busiest SM's math pipe, its shared memory and its port to L2."""
    gemm = kernel.gemm
    keys = kernel.scenario.kernel
    tile = tile_of(kernel)
    atom = kernel.atom
    gpu = gemm.gpu
    a, b = ((x.narrow or x.format).bits / 8 for x in (gemm.a, gemm.b))
    macs_per_cycle = SCHEDULERS * atom.shape.mnk * WARP_SIZE / atom.threads / tensor_pipe(gpu, atom).interval_cycles
    rows, columns, _ = kernel.config.warp if isinstance(kernel, Sm120Kernel) else keys.warp or atom.shape
    per_k_tile = (
        tile.mnk / macs_per_cycle,
        tile.mnk * (b / rows + a / columns) / LINE_BYTES,
        (tile.mk * a + tile.kn * b / (keys.cta_group or 1)) / gpu.lsu.read_bytes_per_cycle,
    )
    return [_k_tiles_per_sm(kernel) * cycles for cycles in per_k_tile]


def _memory_cycles(kernel: GemmKernel) -> list[float]:
    """The cycles for DRAM to deliver A and B once, and those for the busiest SM's stages to wait for it."""
    gemm, gpu = kernel.gemm, kernel.gemm.gpu
    streaming = gemm.batch * (gemm.a.bytes + gemm.b.bytes) / gpu.dram.sustained_gb_per_s * gpu.clock.boost_mhz / 1e3
    blocks = min(kernel.launch.blocks_per_sm, math.ceil(_blocks_per_sm(kernel)))
    return [streaming, _k_tiles_per_sm(kernel) * _latency_cycles(gpu) / (blocks * (kernel.scenario.kernel.stages or 1))]


def _k_tiles_per_sm(kernel: GemmKernel) -> float:
    k_tiles = kernel.gemm.shape.tiles(tile_of(kernel)).k
    return _blocks_per_sm(kernel) * ceil_div(k_tiles, kernel.scenario.kernel.split_k or 1)


def _latency_cycles(gpu: Gpu) -> float:
    return (gpu.l2.latency_ns + gpu.l2.far_latency_ns + gpu.dram.latency_ns) * gpu.clock.boost_mhz / 1e3
