"""All that is changed in Triton."""

from triton.runtime import driver

from warpsim.hosts.python.patches import Patches
from warpsim.hosts.python.triton import autotune, benchmarks, companions, loading, sources
from warpsim.hosts.python.triton.driver import Driver


def install(patches: Patches) -> None:
    simulated = Driver()
    patches.set(driver, _default=simulated, _active=simulated)
    for part in (loading, sources, autotune, benchmarks, companions):
        part.install(patches)
