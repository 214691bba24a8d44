"""Narrow weights: a B of 4 or 8 bits beside a 16-bit A, with a scale and perhaps a zero for each group of k."""

from typing import Annotated

from pydantic import Field

from warpsim.documents import Section
from warpsim.scenario.spelling import Integer

WIDE_TYPES, NARROW_TYPES = ("f16", "bf16"), ("s4", "u4", "s8", "u8", "e4m3", "e5m2")
WEIGHT_VECTORS = ("scale_b", "zero_b")


class Quantization(Section):
    """Each weight is b * scale + zero, in A's type."""

    group_size: Annotated[Integer, Field(ge=1, le=1 << 24)] = 128
    zeros: bool = False

    @property
    def vectors(self) -> tuple[str, ...]:
        return WEIGHT_VECTORS[: 1 + self.zeros]


def are_narrow(a: str | None, b: str | None) -> bool:
    """Whether these types of A and B make B narrow weights."""
    return a in WIDE_TYPES and b in NARROW_TYPES
