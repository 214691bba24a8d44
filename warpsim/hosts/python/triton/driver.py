"""What Triton asks of a GPU's driver."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.backends.nvidia.driver import ty_to_cpp

from warpsim.hosts.python.properties import check_index, properties
from warpsim.hosts.python.session import current
from warpsim.hosts.python.triton import benchmarks, loading
from warpsim.hosts.python.triton.launcher import Launcher

if TYPE_CHECKING:
    from warpsim.hardware.model import Gpu


class DeviceIndex(int):
    """It is 0. Triton keeps kernels and limits by device, so as a key it differs for each model and from a real GPU."""

    def __new__(cls, gpu: "Gpu") -> Self:
        return super().__new__(cls, 0)

    def __hash__(self) -> int:
        return id(self)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return int, (0,)


_index_of = functools.cache(DeviceIndex)


class Utils:
    load_binary = staticmethod(loading.load_binary)

    def unload_module(self, module: object) -> None:
        pass

    def set_printf_fifo_size(self, size: int) -> None:
        """A kernel prints as it runs, with no buffer."""

    def get_device_properties(self, device: int) -> dict[str, int]:
        check_index(device)
        found = properties(current().profiler.gpu)
        return {
            "max_shared_mem": found.shared_memory_per_block_optin,
            "max_num_regs": found.regs_per_multiprocessor,
            "multiprocessor_count": found.multi_processor_count,
            "warpSize": found.warp_size,
            "sm_clock_rate": found.clock_rate,
            "mem_clock_rate": found.memory_clock_rate,
            "mem_bus_width": found.memory_bus_width,
        }


class Driver(DriverBase):
    utils, launcher_cls = Utils(), Launcher
    set_current_device = staticmethod(check_index)
    map_python_to_cpp_type = staticmethod(ty_to_cpp)
    do_bench = staticmethod(benchmarks.do_bench)

    @classmethod
    def is_active(cls) -> bool:
        return True

    def get_current_device(self) -> int:
        return _index_of(current().profiler.gpu)

    def get_current_target(self) -> GPUTarget:
        gpu = current().profiler.gpu
        return GPUTarget("cuda", gpu.compute_capability, properties(gpu).warp_size)

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return divmod(current().profiler.gpu.compute_capability, 10)

    def get_current_stream(self, device: int | None = None) -> int:
        torch = sys.modules.get("torch")
        return torch.cuda.current_stream().cuda_stream if torch else 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", 0)

    def get_device_interface(self) -> ModuleType:
        import torch

        return torch.cuda

    def get_benchmarker(self) -> Callable[..., Any]:
        return benchmarks.do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        import torch

        return torch.empty(0, dtype=torch.int32, device="cuda")

    def clear_cache(self, cache: Any) -> None:
        """The profile's `l2` says whether a launch starts cold."""
