"""Loading a compiled kernel, which is where Triton learns its registers and spills."""

import re
import subprocess
import tempfile
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from triton import knobs
from triton.compiler.compiler import CompiledKernel

from warpsim.hosts.python.patches import Patches
from warpsim.hosts.python.session import current

REGISTER_BYTES = 4


class Loaded(NamedTuple):
    """In the order that Triton takes them."""

    module: int
    function: int
    n_regs: int
    n_spills: int
    """As the driver counts them: the words of a thread's local memory."""
    n_max_threads: int


def load_binary(name: str, cubin: bytes, shared: int, device: int) -> Loaded:
    """The figures are those that Triton's own ptxas wrote beside the machine code, which is not read."""
    from warpsim.hosts.cuda.properties import most_threads

    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        listing = subprocess.check_output([knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name], text=True)
    usage = {
        key: int(value) for key, value in re.findall(r"(\w+):(\d+)", listing.split(f" {name}:\n")[1].split("\n")[0])
    }
    threads = most_threads(current().profiler.gpu, usage["REG"])
    return Loaded(id(cubin), id(cubin), usage["REG"], (usage["STACK"] + usage["LOCAL"]) // REGISTER_BYTES, threads)


def install(patches: Patches) -> None:
    """A launcher is told its kernel. Afterwards each kernel is unloaded, so no real driver meets a handle of ours."""
    loaded = weakref.WeakSet[Any]()

    def load(original: Callable[[Any], None], kernel: Any) -> None:
        if kernel.module is None:
            loaded.add(kernel)
            original(kernel)
            kernel._run.loaded(kernel)

    def unload() -> None:
        for kernel in loaded:
            kernel.module = kernel.function = kernel._run = None

    patches.wrap(CompiledKernel, "_init_handles", load)
    patches.callback(unload)
