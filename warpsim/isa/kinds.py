"""Blackwell's kinds of matrix instruction. A kind is a class of operand types, with the scales that they can have."""

from typing import NamedTuple

from warpsim.isa.atoms import Scaling
from warpsim.isa.formats import BF16, E2M1, F16, F32, NARROW_FLOATS, S8, S32, TF32, U8, UE4M3, UE8M0, Format

DEPTH_BITS = 256
"""An instruction takes so much of each row of A."""


class MmaKind(NamedTuple):
    name: str
    element_bits: int
    """With their padding."""
    operands: tuple[Format, ...]
    accumulators: tuple[Format, ...]
    scalings: tuple[Scaling | None, ...] = (None,)

    @property
    def depth(self) -> int:
        return DEPTH_BITS // self.element_bits

    def takes(self, a: Format, b: Format, d: Format) -> bool:
        """bf16 is not mixed with f16, even as a sum."""
        alike = self.element_bits < 16 or (a == b and (a, d) != (BF16, F16))
        return alike and a in self.operands and b in self.operands and d in self.accumulators


MMA_KINDS = {
    kind.name: kind
    for kind in (
        MmaKind("f16", 16, (F16, BF16), (F32, F16)),
        MmaKind("tf32", 32, (TF32,), (F32,)),
        MmaKind("i8", 8, (S8, U8), (S32,)),
        MmaKind("f8f6f4", 8, NARROW_FLOATS, (F32, F16)),
        MmaKind("mxf8f6f4", 8, NARROW_FLOATS, (F32,), (Scaling(UE8M0, 1),)),
        MmaKind("mxf4", 4, (E2M1,), (F32,), (Scaling(UE8M0, 2),)),
        MmaKind("mxf4nvf4", 4, (E2M1,), (F32,), (Scaling(UE8M0, 2), Scaling(UE8M0, 4), Scaling(UE4M3, 4))),
    )
}
