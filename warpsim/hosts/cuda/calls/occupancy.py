"""The occupancy calculator."""

import math

from warpsim.hardware.occupancy import MAX_THREADS, sms_by_gpc
from warpsim.hosts.cuda.abi import CUlaunchConfig, cudaLaunchConfig_t
from warpsim.hosts.cuda.calls.launches import checked_cluster, shape_of
from warpsim.hosts.cuda.modules import Function
from warpsim.hosts.cuda.operations import Shape
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import Int, IntPtr, Size, SizePtr, serves
from warpsim.hosts.cuda.status import require
from warpsim.isa.atoms import WARP_SIZE
from warpsim.program.scalars import MAX_CLUSTER

CLUSTERED_BLOCKS_PER_SM = 8
"""The most that an H100's calculator counts, for a launch in clusters."""


@serves("cudaOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
@serves("cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
def blocks_per_sm(thread: Thread, out: IntPtr, function: Function, threads: Int, shared_bytes: Size) -> None:
    require(threads > 0)
    out.set(function.blocks_per_sm(threads, shared_bytes))


@serves("cuOccupancyMaxPotentialBlockSize")
def best_block(thread: Thread, grid: IntPtr, block: IntPtr, function: Function, sizes: SizePtr, limit: Int) -> None:
    """The largest of those that keep the most threads resident. `client/driver.c` gives the shared memory for each."""
    require(limit >= 0)
    most = min(limit or MAX_THREADS, function.most_threads)
    choices = []
    for warps, shared_bytes in enumerate(sizes.get_all(math.ceil(most / WARP_SIZE)), 1):
        blocks = function.blocks_per_sm(threads := min(most, warps * WARP_SIZE), shared_bytes)
        choices.append((blocks * threads, threads, blocks))
    _, threads, blocks = max(choices)
    grid.set(blocks * thread.gpu.sm.count)
    block.set(threads if blocks else 0)


@serves("cudaOccupancyAvailableDynamicSMemPerBlock cuOccupancyAvailableDynamicSMemPerBlock")
def spare_shared_memory(thread: Thread, out: SizePtr, function: Function, blocks: Int, threads: Int) -> None:
    """As CUDA does, it overlooks what the system reserves for each block."""
    require(threads > 0 and 0 < blocks <= function.blocks_per_sm(threads, 0))
    sm = thread.gpu.sm
    share = (function.carve_out(0) if blocks > 1 else sm.shared_bytes) // blocks
    out.set(max(0, min(share - share % sm.shared_bytes_unit - function.static_bytes, function.most_dynamic_bytes)))


def _clusters(function: Function, shape: Shape) -> int:
    size, gpu = math.prod(checked_cluster(function, shape)), function.gpu
    each = min(CLUSTERED_BLOCKS_PER_SM, function.blocks_per_sm(math.prod(shape.block), shape.shared_bytes))
    lone, gpcs = sms_by_gpc(gpu)
    return sum(each * sms // size for sms in [*gpcs, lone if size <= gpu.gpc.sms_per_tpc else 0])


@serves("cudaOccupancyMaxActiveClusters")
def clusters(thread: Thread, out: IntPtr, function: Function, config: cudaLaunchConfig_t) -> None:
    out.set(_clusters(function, shape_of(thread, config)))


@serves("cuOccupancyMaxActiveClusters")
def driver_clusters(thread: Thread, out: IntPtr, function: Function, config: CUlaunchConfig) -> None:
    out.set(_clusters(function, shape_of(thread, config)))


@serves("cudaOccupancyMaxPotentialClusterSize cuOccupancyMaxPotentialClusterSize")
def largest_cluster(thread: Thread, out: IntPtr, function: Function) -> None:
    stated = function.required_cluster or function.required("maxclusterrank") or [MAX_CLUSTER]
    out.set(min(math.prod(stated), MAX_CLUSTER) if thread.gpu.cluster else 0)
