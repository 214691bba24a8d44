"""Which family of kernels serves a scenario."""

from warpsim.errors import WarpsimError
from warpsim.hardware.catalogue import load_gpu
from warpsim.kernels.gemm import Gemm, GemmKernel
from warpsim.kernels.universal.kernel import UniversalKernel
from warpsim.scenario.schema import Scenario


def kernel_for(scenario: Scenario) -> GemmKernel:
    """The kernel that the scenario describes, or an error that says why it cannot launch."""
    try:
        gpu = load_gpu(scenario.gpu, scenario.folder)
    except WarpsimError as error:
        raise WarpsimError("\n".join(scenario.blame("gpu", line) for line in str(error).splitlines())) from None
    return UniversalKernel(Gemm.of(scenario, gpu))
