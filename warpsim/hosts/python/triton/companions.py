"""What comes with Triton and would not use the simulated GPU: its interpreter, Proton, and its binding of cuBLAS."""

from typing import Any

from triton import knobs
from triton._C.libtriton import nvidia

from warpsim.hosts.python.patches import Patches
from warpsim.hosts.python.session import current

NO_PROTON = "Proton needs a real GPU, so it was turned off."


class CublasLt:
    """It multiplies as PyTorch does here. B is given transposed."""

    def __init__(self, workspace: Any) -> None:
        pass

    def matmul(self, a: Any, b: Any, c: Any) -> None:
        c.copy_(a @ b.T if a.itemsize > 1 else a.float() @ b.float().T)

    def gemm(self, a: Any, b: Any, c: Any, d: Any, alpha: float, beta: float) -> None:
        d.copy_(alpha * (a.float() @ b.float().T) + beta * c.float())


def _proton_is_disabled(knob: Any) -> bool:
    current().note(NO_PROTON)
    return True


def _ignore(knob: Any, value: Any) -> None:
    pass


def install(patches: Patches) -> None:
    """Projects often set TRITON_INTERPRET where there is no GPU, and nothing would then be simulated."""
    patches.set(type(knobs.runtime), interpret=property(lambda knob: False, _ignore))
    patches.set(type(knobs.proton), disable=property(_proton_is_disabled, _ignore))
    patches.set(nvidia.cublas, CublasLt=CublasLt)
