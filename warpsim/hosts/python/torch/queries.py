"""The functions of `torch.cuda` and `torch.accelerator` that ask about the GPU, or choose it."""

from collections import Counter
from contextlib import ContextDecorator
from types import SimpleNamespace
from typing import Any

import torch

from warpsim.hosts.python.patches import Patches
from warpsim.hosts.python.properties import Properties, properties
from warpsim.hosts.python.session import current
from warpsim.hosts.python.torch.placement import Allocation, names_the_gpu

CUDA_VERSION = "12.8"
"""For programs that ask a CPU build. It is that of the ptxas in the oldest Triton."""
AMPERE = 8


class OnDevice(ContextDecorator):
    def __init__(self, device: Any) -> None:
        _choose(device)
        self.idx = 0

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        pass


def _choose(device: Any = None) -> None:
    if not (device is None or (isinstance(device, int) and device < 0) or names_the_gpu(device)):
        raise ValueError(f"Expected a cuda device, but got: {device}")


def _properties(device: Any = None) -> Properties:
    _choose(device)
    return properties(current().profiler.gpu)


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


def _reset_peak(device: Any = None) -> None:
    Allocation.peak = Allocation.in_use


def _memory_stats(device: Any = None) -> dict[str, int]:
    """PyTorch's other functions for memory read these. Nothing is reserved beyond what is in use, and the rest is 0."""
    figures = {"current": Allocation.in_use, "peak": Allocation.peak}
    kinds = ("allocated", "reserved", "active", "requested")
    sizes = {f"{kind}_bytes.all.{figure}": size for kind in kinds for figure, size in figures.items()}
    return Counter(sizes | {"num_ooms": 0, "num_alloc_retries": 0})


def _free_and_total(device: Any = None) -> tuple[int, int]:
    total = _properties(device).total_memory
    return total - Allocation.in_use, total


def install(patches: Patches) -> None:
    _reset_peak()
    patches.set(torch.version, cuda=torch.version.cuda or CUDA_VERSION)
    for module in (torch.cuda, torch.accelerator):
        patches.set(module, is_available=lambda: True, device_count=lambda: 1)
    for module in (torch.cuda, torch.cuda.memory, torch.accelerator, torch.accelerator.memory):
        patches.set(module, memory_stats=_memory_stats, reset_peak_memory_stats=_reset_peak)
        patches.set(module, empty_cache=_nothing, reset_accumulated_memory_stats=_nothing)
    patches.set(
        torch.cuda,
        current_device=lambda: 0,
        set_device=_choose,
        device=OnDevice,
        device_of=lambda tensor: OnDevice(None),
        _DeviceGuard=OnDevice,
        get_device_properties=_properties,
        get_arch_list=lambda: [f"sm_{current().profiler.gpu.compute_capability}"],
        is_bf16_supported=lambda including_emulation=True: including_emulation or _properties().major >= AMPERE,
        mem_get_info=_free_and_total,
        clock_rate=lambda device=None: _properties(device).clock_rate // 1000,
        init=_nothing,
        ipc_collect=_nothing,
        set_sync_debug_mode=_nothing,
        set_per_process_memory_fraction=_nothing,
        _sleep=_nothing,
    )
    patches.set(
        torch.accelerator,
        current_accelerator=lambda check_available=False: torch.device("cuda"),
        current_device_index=lambda: 0,
        set_device_index=_choose,
        device_index=OnDevice,
    )
    patches.wrap(torch, "get_device_module", lambda original, device=None: original(device or "cuda"))
    patches.set(torch.cuda.nvtx, range_push=_nothing, range_pop=_nothing, mark=_nothing)
    patches.set(torch.cuda.nvtx, range_start=_nothing, range_end=_nothing)
    patches.set(torch.cuda.profiler, start=_nothing, stop=_nothing)
    patches.set(torch.cuda, cudart=lambda: SimpleNamespace(cudaProfilerStart=lambda: 0, cudaProfilerStop=lambda: 0))
    patches.set(torch.autograd.profiler.emit_nvtx, __enter__=_nothing, __exit__=_nothing)
