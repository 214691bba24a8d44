"""What a program learns when it asks about its GPU."""

from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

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
    uuid: UUID
    is_integrated: int = 0
    is_multi_gpu_board: int = 0


_IN_CUDA = {
    "major": "major",
    "minor": "minor",
    "multi_processor_count": "multiProcessorCount",
    "L2_cache_size": "l2CacheSize",
    "warp_size": "warpSize",
    "max_threads_per_block": "maxThreadsPerBlock",
    "max_threads_per_multi_processor": "maxThreadsPerMultiProcessor",
    "regs_per_multiprocessor": "regsPerMultiprocessor",
    "shared_memory_per_block": "sharedMemPerBlock",
    "shared_memory_per_block_optin": "sharedMemPerBlockOptin",
    "shared_memory_per_multiprocessor": "sharedMemPerMultiprocessor",
    "clock_rate": "clockRate",
    "memory_clock_rate": "memoryClockRate",
    "memory_bus_width": "memoryBusWidth",
}


def properties(gpu: "Gpu") -> Properties:
    """A CUDA program gets the same ones."""
    from warpsim.hosts.cuda.properties import properties_of, uuid_of

    in_cuda = properties_of(gpu)
    shared: dict[str, Any] = {name: in_cuda[field].value for name, field in _IN_CUDA.items()}
    return Properties(
        gpu.title, total_memory=gpu.dram.bytes, gcnArchName=gpu.title, uuid=UUID(bytes=uuid_of(gpu)), **shared
    )


def check_index(index: int | None) -> None:
    if index and index > 0:
        raise WarpsimError(f"invalid device ordinal: there is one simulated GPU, cuda:0, and no cuda:{index}")
