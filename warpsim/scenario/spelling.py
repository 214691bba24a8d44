"""The ways in which people write sizes, shapes, types and layouts."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from warpsim.documents import as_word, unquoted, whole_number
from warpsim.errors import suggestion
from warpsim.files import as_path
from warpsim.isa.formats import FORMATS
from warpsim.layout.gemm import BatchedGemmCoord, GemmCoord

_TYPE_ALIASES = {
    "f16": "half fp16 float16 half_t",
    "bf16": "bfloat16 bfloat16_t",
    "tf32": "tfloat32 tfloat32_t",
    "f32": "float fp32 float32 single",
    "f64": "double fp64 float64",
    "e4m3": "fp8 float8 fp8_e4m3 fp8e4m3 float8_e4m3fn float_e4m3_t",
    "e5m2": "fp8 float8 fp8_e5m2 fp8e5m2 float8_e5m2 float_e5m2_t",
    "e3m2": "fp6 fp6_e3m2 float6_e3m2fn float_e3m2_t",
    "e2m3": "fp6 fp6_e2m3 float6_e2m3fn float_e2m3_t",
    "e2m1": "fp4 fp4_e2m1 float4_e2m1fn float4_e2m1fn_x2 float_e2m1_t",
    "s8": "int8 i8 int8_t",
    "u8": "uint8 uint8_t",
    "s4": "int4 int4b_t",
    "u4": "uint4 uint4b_t",
    "u16": "uint16 uint16_t",
    "s16": "int16 i16 int16_t",
    "s32": "int32 i32 int32_t int",
}
_LAYOUT_ALIASES = {"row": "row_major rowmajor t", "col": "column col_major column_major colmajor columnmajor n"}


def one_of(names: Iterable[str], aliases: Mapping[str, str] | None = None) -> BeforeValidator:
    """A validator that takes any letter case, and each name's space-separated aliases unless two share one."""
    choices = list(names)
    meanings = {name: [name] for name in choices}
    for name, others in (aliases or {}).items():
        for alias in others.split():
            meanings.setdefault(alias, []).append(name)

    def validate(value: Any) -> str:
        word = re.sub(r"^(torch\.|cutlass::(layout::)?)", "", as_word(str(getattr(value, "__name__", value))))
        if word not in meanings:
            raise ValueError(f"{value!r:.60} is not known here; {suggestion(word, choices)}")
        if len(meanings[word]) > 1:
            raise ValueError(f"{word} may be {' or '.join(meanings[word])}; say which")
        return meanings[word][0]

    return BeforeValidator(validate)


def short_for(key: str) -> Callable[[Any], Any]:
    """Writes out a section that is given as one word, or as a dtype: the value of `key`."""
    return lambda section: {key: section} if _is_word(section) else section


def _is_word(value: Any) -> bool:
    return isinstance(value, str | type) or type(value).__name__.lower().endswith("dtype")


def problem_keys(problem: Any) -> Any:
    """Three sizes alone are m, n and k."""
    if isinstance(problem, GemmCoord | BatchedGemmCoord):
        return asdict(problem)
    if isinstance(problem, str | list | tuple | np.ndarray):
        return dict(zip("mnk", sides(3, "4096x4096x4096")(problem), strict=True))
    return problem


def layout_keys(layouts: Any) -> Any:
    """BLAS's letters, such as tn, are the layouts of A, B and perhaps C."""
    is_letters = isinstance(layouts, str) and re.fullmatch("[tn]{2,3}", layouts.lower())
    return dict(zip("abc", layouts, strict=False)) if is_letters else layouts


def sides(count: int, example: str) -> Callable[[Any], Any]:
    """A validator for `count` sizes, as a list or as text such as 128x128x32 or m16n8k16."""

    def validate(value: Any) -> Any:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        value = asdict(value) if isinstance(value, GemmCoord) else value
        if isinstance(value, Mapping) and sorted(value) == sorted("mnk"[:count]):
            value = [value[side] for side in "mnk"[:count]]
        if isinstance(value, str) and (named := re.fullmatch(r"m(\d+)n(\d+)k(\d+)", value.lower())):
            value = named.groups()
        parts = (
            re.split(r"\s*[xX\N{MULTIPLICATION SIGN}*,]\s*|\s+", value.strip(" []()"))
            if isinstance(value, str)
            else value
        )
        if not isinstance(parts, list | tuple) or len(parts) != count:
            raise ValueError(f"should be {count} sizes, such as {example}, not {value!r:.60}")
        return tuple(parts)

    return validate


def never_as_zero(interval: Any) -> Any:
    return 0 if isinstance(interval, str) and as_word(interval) == "never" else interval


def _flat_cluster(cluster: Any) -> Any:
    """CUTLASS writes a third side, which is always 1."""
    with suppress(ValueError):
        *flat, depth = sides(3, "")(cluster)
        cluster = flat if str(depth) == "1" else cluster
    return sides(2, "2x1")(cluster)


def _file_name(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return value
    raise ValueError(f"should be the path of a file, not {value!r:.60}")


def _array_name(value: Any) -> Any:
    if isinstance(unquoted(value), str | os.PathLike):
        return value
    raise ValueError(
        f"should be the path of a .npy file, not {value!r:.60}: save the numbers with np.save, or pass them from Python"
    )


File = Annotated[Path, BeforeValidator(_file_name), AfterValidator(as_path)]
ArrayFile = Annotated[File, BeforeValidator(_array_name)]
Integer = Annotated[int, BeforeValidator(whole_number)]
Side = Annotated[Integer, Field(ge=1, le=1024)]
Tile = Annotated[tuple[Side, Side, Side], BeforeValidator(sides(3, "128x128x32"))]
Cluster = Annotated[tuple[Side, Side], BeforeValidator(_flat_cluster)]
TypeName = Annotated[str, one_of(FORMATS, _TYPE_ALIASES)]
LayoutName = Annotated[str, one_of(_LAYOUT_ALIASES, _LAYOUT_ALIASES)]
