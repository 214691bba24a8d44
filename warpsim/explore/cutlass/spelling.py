"""How CUTLASS spells a scenario's types, and the pieces of C++ that its printed kernels are made of."""

from typing import Any

ELEMENTS = {
    "f16": "cutlass::half_t",
    "bf16": "cutlass::bfloat16_t",
    "tf32": "cutlass::tfloat32_t",
    "f32": "float",
    "f64": "double",
    "e4m3": "cutlass::float_e4m3_t",
    "e5m2": "cutlass::float_e5m2_t",
    "e3m2": "cutlass::float_e3m2_t",
    "e2m3": "cutlass::float_e2m3_t",
    "e2m1": "cutlass::float_e2m1_t",
    "s4": "cutlass::int4b_t",
    "u4": "cutlass::uint4b_t",
    "s8": "int8_t",
    "u8": "uint8_t",
    "s16": "int16_t",
    "s32": "int32_t",
}
LAYOUTS = {"row": "cutlass::layout::RowMajor", "col": "cutlass::layout::ColumnMajor"}

Keys = dict[str, Any]
"""A scenario with every choice filled in."""


def element_of(keys: Keys, matrix: str) -> str:
    """f32 operands that are to be cut, and not rounded, are passed as tf32."""
    return ELEMENTS["tf32" if keys["kernel"].get("tf32_rounding") == "truncate" else keys["types"][matrix]]


def layout_of(keys: Keys, matrix: str, transposed: bool = False) -> str:
    return LAYOUTS["row" if (keys["layouts"].get(matrix, "row") == "row") != transposed else "col"]


def activation_of(keys: Keys) -> str:
    return keys.get("epilogue", {}).get("activation", "identity")


def accumulates_fast(keys: Keys) -> bool:
    return keys["types"]["a"] in ("e4m3", "e5m2") and not keys["kernel"].get("promote_every")


def includes(*headers: str) -> list[str]:
    return [f"#include <cutlass/{header}>" for header in headers]


def alias(name: str, template: str, arguments: list[str], member: str = "") -> list[str]:
    *others, last = arguments
    return [f"using {name} = {template}<", *(f"    {line}," for line in others), f"    {last}>{member};"]
