"""The number formats, by their PTX names."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from importlib import import_module
from typing import Literal

import numpy as np


class Type(IntEnum):
    """A format, as compiled code names it. Floats come first."""

    F64 = 0
    F32 = 1
    TF32 = 2
    F16 = 3
    BF16 = 4
    E4M3 = 5
    E5M2 = 6
    E3M2 = 7
    E2M3 = 8
    E2M1 = 9
    UE4M3 = 10
    UE8M0 = 11
    S8 = 12
    U8 = 13
    S16 = 14
    U16 = 15
    S32 = 16
    U32 = 17
    S64 = 18
    U64 = 19
    S4 = 20
    U4 = 21
    B1 = 22

    @property
    def format(self) -> "Format":
        return FORMATS[self.name.lower()]


def dtype_named(name: str) -> np.dtype:
    """ml_dtypes is slow to import, so only a run with such values pays for it."""
    return np.dtype(getattr(np if hasattr(np, name) else import_module("ml_dtypes"), name))


@dataclass(frozen=True)
class Format:
    type: Type
    bits: int
    dtype_name: str
    """How NumPy holds a value. tf32 travels as float32, and values under 8 bits come one to a byte."""
    exponent_bits: int = 0
    fraction_bits: int = 0

    @property
    def name(self) -> str:
        return self.type.name.lower()

    @cached_property
    def dtype(self) -> np.dtype:
        return dtype_named(self.dtype_name)

    @property
    def bytes(self) -> int:
        return max(1, self.bits // 8)

    @property
    def is_float(self) -> bool:
        return self.exponent_bits > 0

    @property
    def slot_bits(self) -> int:
        """What it takes of a register: fp6 has a byte."""
        return 1 << (self.bits - 1).bit_length()

    @property
    def per_register(self) -> int:
        return max(1, 32 // self.slot_bits)

    def to_bits(self, values: np.ndarray) -> np.ndarray:
        return values.view(f"u{self.bytes}")

    def __str__(self) -> str:
        return self.name


F64 = Format(Type.F64, 64, "float64", 11, 52)
F32 = Format(Type.F32, 32, "float32", 8, 23)
TF32 = Format(Type.TF32, 32, "float32", 8, 10)
F16 = Format(Type.F16, 16, "float16", 5, 10)
BF16 = Format(Type.BF16, 16, "bfloat16", 8, 7)
E4M3 = Format(Type.E4M3, 8, "float8_e4m3fn", 4, 3)
E5M2 = Format(Type.E5M2, 8, "float8_e5m2", 5, 2)
E3M2 = Format(Type.E3M2, 6, "float6_e3m2fn", 3, 2)
E2M3 = Format(Type.E2M3, 6, "float6_e2m3fn", 2, 3)
E2M1 = Format(Type.E2M1, 4, "float4_e2m1fn", 2, 1)
UE4M3 = Format(Type.UE4M3, 8, "float8_e4m3fn", 4, 3)
UE8M0 = Format(Type.UE8M0, 8, "float8_e8m0fnu", 8, 0)
S8 = Format(Type.S8, 8, "int8")
U8 = Format(Type.U8, 8, "uint8")
S16 = Format(Type.S16, 16, "int16")
U16 = Format(Type.U16, 16, "uint16")
S32 = Format(Type.S32, 32, "int32")
U32 = Format(Type.U32, 32, "uint32")
S64 = Format(Type.S64, 64, "int64")
U64 = Format(Type.U64, 64, "uint64")
S4 = Format(Type.S4, 4, "int8")
U4 = Format(Type.U4, 4, "uint8")
B1 = Format(Type.B1, 1, "uint8")

NARROW_FLOATS = (E4M3, E5M2, E3M2, E2M3, E2M1)
SCALES = (UE4M3, UE8M0)
"""Of blocks. They have no sign: ue4m3 ignores its top bit, and ue8m0 is a power of two."""
_INTEGERS = (S8, U8, S16, U16, S32, U32, S64, U64, S4, U4, B1)
FORMATS = {f.name: f for f in (F64, F32, TF32, F16, BF16, *NARROW_FLOATS, *SCALES, *_INTEGERS)}
"""In the order of `Type`."""

TF32_UNUSED_BITS = F32.fraction_bits - TF32.fraction_bits
TF32_HALF_ULP = 1 << (TF32_UNUSED_BITS - 1)


Tf32Rounding = Literal["truncate", "half_ulp", "nearest_even"]


def to_tf32(bits: np.ndarray, rounding: Tf32Rounding) -> np.ndarray:
    """From and to the bits of float32 values. `half_ulp` is added to finite ones, so ties go away from zero."""
    values = bits.view(np.float32)
    if rounding == "half_ulp":
        bits = np.where(np.isfinite(values), bits + TF32_HALF_ULP, bits)
    elif rounding == "nearest_even":
        odd = (bits >> TF32_UNUSED_BITS) & 1
        bits = np.where(np.isnan(values), np.float32("nan").view(np.uint32), bits + (TF32_HALF_ULP - 1) + odd)
    return (bits >> TF32_UNUSED_BITS) << TF32_UNUSED_BITS
