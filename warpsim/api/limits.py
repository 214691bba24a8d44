"""Limits on a job's size, checked before anything large is allocated."""

import math

from warpsim.errors import WarpsimError
from warpsim.kernels.gemm import GemmKernel

MAX_OPERAND_BYTES = 1 << 33
MAX_MACS = {"matrix": 1 << 44, "lanes": 1 << 38}
MAX_DETAILED_MACS = 1 << 45


def check_limits(kernel: GemmKernel, values: str | None, timing: str | None) -> None:
    gemm = kernel.gemm
    macs = math.prod(gemm.shape) * gemm.batch
    size = gemm.batch * (gemm.a.bytes + gemm.b.bytes + 2 * gemm.shape.mn * gemm.c.bytes)
    if values and size > MAX_OPERAND_BYTES:
        raise WarpsimError(f"the matrices take {size} bytes, and the limit is {MAX_OPERAND_BYTES}: use --values none")
    past = f"{macs:.3g} multiply-adds are past the limit of"
    if values and macs > MAX_MACS[values]:
        cure = "matrix" if macs <= MAX_MACS["matrix"] else "none"
        raise WarpsimError(f"{past} {MAX_MACS[values]:.3g} for {values} values: use --values {cure}")
    if timing == "detailed" and macs > MAX_DETAILED_MACS:
        raise WarpsimError(f"{past} {MAX_DETAILED_MACS:.3g} for detailed timing: use --timing fast")
