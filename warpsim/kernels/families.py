"""Which family of kernels serves a scenario."""

from warpsim.kernels.gemm import Gemm, GemmKernel
from warpsim.kernels.hopper.kernel import HopperKernel
from warpsim.kernels.universal.kernel import UniversalKernel
from warpsim.scenario.loading import gpu_of
from warpsim.scenario.schema import Scenario

WGMMA_KEYS = ("schedule", "cluster", "promote_every")


def kernel_for(scenario: Scenario) -> GemmKernel:
    """The kernel that the scenario describes, or an error that says why it cannot launch."""
    gemm, op = Gemm.of(scenario, gpu_of(scenario)), scenario.kernel.op
    own_keys = [key for key in WGMMA_KEYS if getattr(scenario.kernel, key) is not None]
    if op == "wgmma" or (own_keys and op is None):
        return HopperKernel(gemm)
    for key in own_keys:
        gemm.require(False, f"kernel.{key}", f"it applies only to wgmma kernels, and op is {op}")
    return UniversalKernel(gemm)
