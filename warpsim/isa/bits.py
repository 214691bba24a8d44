"""Masks and fields of bit patterns, for compiled code, which holds them as signed integers."""

TOP_BIT, LOW_WORD = -1 << 63, 0xFFFFFFFF
S32_MIN, S32_MAX = -1 << 31, (1 << 31) - 1

F32_FIELD, F32_BIAS = 23, 127
"""Where the exponent's field starts, and its bias."""
F32_SIGN, F32_MAGNITUDE = -1 << 31, 0x7FFFFFFF
F32_INFINITY, F32_LEAST_NORMAL = 0x7F800000, 0x00800000
F32_NAN = F32_MAGNITUDE
"""The only one that the GPU makes."""

F64_FIELD, F64_BIAS = 52, 1023
F64_EXPONENT = 0x7FF << F64_FIELD
F64_QUIET_BIT = 1 << 51
F64_INVALID = -F64_QUIET_BIT  # 0xfff8000000000000
