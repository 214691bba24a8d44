"""A cycle-approximate GPU warp simulator: a matrix kernel's exact bits, its time, and why.

The names in `__all__` are the public interface. Each is imported on first use, which keeps `import warpsim` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from warpsim.errors import WarpsimError

if TYPE_CHECKING:
    from warpsim.api.comparison import compare
    from warpsim.api.fragment_iterators import fragment_iterator
    from warpsim.api.instructions import atom, mma
    from warpsim.api.launching import launch
    from warpsim.api.layouts import show
    from warpsim.api.loading import load
    from warpsim.api.result import Result
    from warpsim.api.running import matmul, run
    from warpsim.explore.check import check
    from warpsim.explore.identify.identify import identify
    from warpsim.explore.sweep import sweep
    from warpsim.explore.tune import tune
    from warpsim.hosts.python.context import profile
    from warpsim.kernels.universal.cores.volta import VoltaTensorOpPolicy
    from warpsim.kernels.universal.cores.wmma_fragments import FragmentIteratorWmmaTensorOp, WmmaAccumulator
    from warpsim.layout.gemm import BatchedGemmCoord, GemmCoord, GemmShape, Operand
    from warpsim.runtime.tensor_maps import TensorMap
    from warpsim.scenario.schema import Scenario
    from warpsim.views.sweep_plot import plot_sweep

__all__ = [
    "BatchedGemmCoord",
    "FragmentIteratorWmmaTensorOp",
    "GemmCoord",
    "GemmShape",
    "Operand",
    "Result",
    "Scenario",
    "TensorMap",
    "VoltaTensorOpPolicy",
    "WarpsimError",
    "WmmaAccumulator",
    "atom",
    "check",
    "compare",
    "fragment_iterator",
    "identify",
    "launch",
    "load",
    "matmul",
    "mma",
    "plot_sweep",
    "profile",
    "run",
    "show",
    "sweep",
    "tune",
]

_HOMES = {
    "BatchedGemmCoord": "layout.gemm",
    "FragmentIteratorWmmaTensorOp": "kernels.universal.cores.wmma_fragments",
    "GemmCoord": "layout.gemm",
    "GemmShape": "layout.gemm",
    "Operand": "layout.gemm",
    "Result": "api.result",
    "Scenario": "scenario.schema",
    "TensorMap": "runtime.tensor_maps",
    "VoltaTensorOpPolicy": "kernels.universal.cores.volta",
    "WmmaAccumulator": "kernels.universal.cores.wmma_fragments",
    "atom": "api.instructions",
    "check": "explore.check",
    "compare": "api.comparison",
    "fragment_iterator": "api.fragment_iterators",
    "identify": "explore.identify.identify",
    "launch": "api.launching",
    "load": "api.loading",
    "matmul": "api.running",
    "mma": "api.instructions",
    "plot_sweep": "views.sweep_plot",
    "profile": "hosts.python.context",
    "run": "api.running",
    "show": "api.layouts",
    "sweep": "explore.sweep",
    "tune": "explore.tune",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("warpsim")
    if name not in _HOMES:
        raise AttributeError(f"module 'warpsim' has no attribute {name!r}")
    return getattr(import_module(f"warpsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
