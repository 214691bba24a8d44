"""Which family of kernels serves a scenario."""

from warpsim.kernels.gemm import Gemm, GemmKernel
from warpsim.kernels.universal.kernel import UniversalKernel
from warpsim.scenario.loading import gpu_of
from warpsim.scenario.schema import Scenario


def kernel_for(scenario: Scenario) -> GemmKernel:
    """The kernel that the scenario describes, or an error that says why it cannot launch."""
    gpu = gpu_of(scenario)
    return UniversalKernel(Gemm.of(scenario, gpu))
