"""A built kernel's one launch, for tests that look inside the engine and the executor."""

from warpsim.engine.machine import Settings
from warpsim.execute.execution import Execution
from warpsim.kernels.families import kernel_for
from warpsim.runtime.device import Device
from warpsim.runtime.kernel import with_own_arrays
from warpsim.scenario.loading import load_scenario


def built(scenario):
    kernel = kernel_for(load_scenario(scenario))
    return kernel.program, kernel.launch, kernel.gemm.gpu


def simulate(program, launch, gpu, **settings):
    device = Device(gpu, Settings(**settings))
    return device.run(with_own_arrays([(program, launch)], gpu, device.memory)[0], values=False).trace


def execute(program, launch, gpu, **options):
    """On arrays of zeros."""
    device = Device(gpu)
    (call,), _ = with_own_arrays([(program, launch)], gpu, device.memory)
    with device.invoke(call) as invocation:
        return Execution(
            call.kernel.executable, invocation, device.memory.contents(invocation.buffers), **options
        ).run()
