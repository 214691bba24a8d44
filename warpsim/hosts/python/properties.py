"""What a program learns when it asks about its GPU."""

from typing import TYPE_CHECKING, NamedTuple

from warpsim.errors import WarpsimError

if TYPE_CHECKING:
    from warpsim.hardware.model import Gpu


class Properties(NamedTuple):
    """With the names that PyTorch gives them. Clocks are in kHz."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    L2_cache_size: int
    warp_size: int
    max_threads_per_block: int
    max_threads_per_multi_processor: int
    regs_per_multiprocessor: int
    shared_memory_per_block: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    clock_rate: int
    memory_clock_rate: int
    memory_bus_width: int
    gcnArchName: str
    is_integrated: int = 0
    is_multi_gpu_board: int = 0


def properties(gpu: "Gpu") -> Properties:
    from warpsim.hardware.occupancy import MAX_THREADS
    from warpsim.isa.atoms import WARP_SIZE
    from warpsim.ptx.kernel import MAX_STATIC_SHARED_BYTES

    return Properties(
        name=gpu.title,
        major=gpu.compute_capability // 10,
        minor=gpu.compute_capability % 10,
        total_memory=gpu.dram.bytes,
        multi_processor_count=gpu.sm.count,
        L2_cache_size=gpu.l2.bytes,
        warp_size=WARP_SIZE,
        max_threads_per_block=MAX_THREADS,
        max_threads_per_multi_processor=gpu.sm.max_warps * WARP_SIZE,
        regs_per_multiprocessor=gpu.sm.registers,
        shared_memory_per_block=MAX_STATIC_SHARED_BYTES,
        shared_memory_per_block_optin=gpu.sm.shared_bytes_per_block,
        shared_memory_per_multiprocessor=gpu.sm.shared_bytes,
        clock_rate=round(1e3 * gpu.clock.boost_mhz),
        memory_clock_rate=round(1e6 * gpu.dram.peak_gb_per_s / (2 * gpu.dram.bus_bits / 8)),
        memory_bus_width=gpu.dram.bus_bits,
        gcnArchName=gpu.title,
    )


def check_index(index: int | None) -> None:
    if index and index > 0:
        raise WarpsimError(f"invalid device ordinal: there is one simulated GPU, cuda:0, and no cuda:{index}")
