"""Which family of kernels serves a scenario."""

from warpsim.hardware.occupancy import Launch
from warpsim.kernels.gemm import Gemm, GemmKernel
from warpsim.kernels.hopper.config import suits_wgmma
from warpsim.kernels.hopper.kernel import HopperKernel
from warpsim.kernels.split.parallel import ParallelSplitKernel
from warpsim.kernels.split.stream_k import StreamKKernel
from warpsim.kernels.universal.kernel import UniversalKernel
from warpsim.program.instructions import Program
from warpsim.scenario.loading import gpu_of
from warpsim.scenario.schema import Scenario

WGMMA_KEYS = ("schedule", "cluster", "promote_every")


def kernel_for(scenario: Scenario) -> GemmKernel:
    """The kernel that the scenario describes, or an error that says why it cannot launch."""
    gemm, op = Gemm.of(scenario, gpu_of(scenario)), scenario.kernel.op
    own_keys = [key for key in WGMMA_KEYS if getattr(scenario.kernel, key) is not None]
    if op == "wgmma" or (op is None and (own_keys or suits_wgmma(gemm))):
        return HopperKernel(gemm)
    for key in own_keys:
        gemm.require(False, f"kernel.{key}", f"it applies only to wgmma kernels, and op is {op}")
    return _universal(gemm)


def _universal(gemm: Gemm) -> GemmKernel:
    given = gemm.scenario.kernel
    if given.split_k_mode in (None, "serial"):
        gemm.require(not given.workspace, "kernel.workspace", "it applies only to split_k_mode parallel")
        return UniversalKernel(gemm)
    gemm.require(gemm.batch == 1, "kernel.split_k_mode", "a batch cannot be split: leave split_k_mode out")
    return ParallelSplitKernel(gemm) if given.split_k_mode == "parallel" else StreamKKernel(gemm)


def launches_of(kernel: GemmKernel) -> list[tuple[Program, Launch]]:
    """In order. The D of one is the workspace of the next."""
    later = [(kernel.reduction, kernel.reduction_launch)] if isinstance(kernel, ParallelSplitKernel) else []
    return [(kernel.program, kernel.launch), *later]
