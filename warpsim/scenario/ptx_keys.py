"""The keys with which a scenario launches a kernel of the user's own."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from warpsim.documents import Section, unquoted, whole_number
from warpsim.errors import suggestion
from warpsim.layout.gemm import ceil_div
from warpsim.scenario.spelling import ArrayFile, File, Integer, TypeName, one_of

MAX_FORMULA = 200
MAX_NESTING = 16
"""Of structs."""
FILLS = ("zeros", "ones", "normal", "uniform", "integers")
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: ceil_div,
    ast.FloorDiv: operator.floordiv,
}


def _size(value: Any) -> int | str:
    number = whole_number(unquoted(value))
    if isinstance(number, float) and number.is_integer():  # as 1e3 is
        return int(number)
    is_formula = isinstance(number, str) and len(number) <= MAX_FORMULA
    if is_formula or (isinstance(number, int) and not isinstance(number, bool)):
        return number
    raise ValueError(f"should be a whole number or a formula such as m / 32, not {value!r:.60}")


def _sizes(value: Any) -> Any:
    """One size alone, a list, or text such as 32x8."""
    if isinstance(value, str) and value.replace("x", "").replace(" ", "").isdecimal():
        return value.split("x")
    return list(value) if isinstance(value, list | tuple | np.ndarray) else [value]


Size = Annotated[int | str, PlainValidator(_size)]
"""A whole number, or a formula of the arguments."""
Sizes = Annotated[tuple[Size, ...], BeforeValidator(_sizes), Field(min_length=1, max_length=8)]
Dimensions = Annotated[Sizes, Field(max_length=3)]


class Array(Section):
    """An array in global memory. With a `box`, the kernel gets a tensor map of it."""

    type: TypeName | None = None
    shape: Sizes | None = None
    fill: Annotated[str, one_of(FILLS)] | None = None
    file: ArrayFile | None = None
    box: Sizes | None = None
    swizzle: Integer | None = None
    element_strides: Sizes | None = None
    nan_fill: bool | None = None
    tf32: bool | None = None
    corners: tuple[Sizes, Sizes] | None = None


class Number(Section):
    """A scalar with the bits of a given type, as a half needs."""

    type: TypeName
    value: Annotated[int, Field(ge=-1 << 63, lt=1 << 64)] | float | Size


def _argument(value: Any) -> Any:
    value = unquoted(value)
    if isinstance(value, list | tuple):
        value = {"members": value}
    if isinstance(value, Mapping):
        return (Number if "value" in value else Struct if "members" in value else Array).model_validate(value)
    if value is None or isinstance(value, Array | Number | Struct | float | bool):
        return value
    return float(value) if isinstance(value, np.floating) else _size(value)


def _dumped(value: Any, info: Any) -> Any:
    return value.model_dump(mode=info.mode, exclude_none=True) if isinstance(value, Section) else value


def _lines(value: Any) -> bool | list[int | str] | None:
    """One line alone, or a list. A number is a line of the PTX."""
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return value.strip().lower() == "true"
    if value is None or isinstance(value, bool):
        return value
    lines = [whole_number(unquoted(line)) for line in (value if isinstance(value, list | tuple) else [value])]
    if not all(type(line) is int or (isinstance(line, str) and ":" in line) for line in lines):
        raise ValueError(
            f"should be true, or lines of the source or the PTX such as [scan.cu:12, 57], not {value!r:.60}"
        )
    return [line.strip() if isinstance(line, str) else line for line in lines]


def _by_name(args: Any) -> Any:
    return {str(number): arg for number, arg in enumerate(args)} if isinstance(args, list | tuple) else args


Argument = Annotated[Any, PlainValidator(_argument), PlainSerializer(_dumped)]


class Struct(Section):
    """A list is short for one whose members have no names."""

    members: Annotated[dict[str, Argument], BeforeValidator(_by_name)]


class PtxKeys(Section):
    ptx: File | None = None
    """A .ptx file, or a .cu file for nvcc."""
    entry: str | None = None
    grid: Dimensions | None = None
    block: Dimensions | None = None
    cluster: Dimensions | None = None
    shared_bytes: Size | None = None
    registers: Annotated[Integer, Field(ge=1, le=1024)] | None = None
    max_instructions: Annotated[Integer, Field(ge=1, le=1 << 60)] | None = None
    accept_races: Annotated[Any, PlainValidator(_lines)] = None
    """True, or the lines at which a run goes on past races."""
    args: Annotated[dict[str, Argument] | None, BeforeValidator(_by_name)] = None
    """In the order of the kernel's parameters."""


def evaluate(size: int | str, numbers: Mapping[str, int]) -> int:
    """A formula has + - * and //, and a / that rounds up."""

    def value(node: ast.AST) -> int:
        if isinstance(node, ast.Constant) and type(node.value) is int:
            return node.value
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](value(node.left), value(node.right))
        if isinstance(node, ast.Name) and node.id not in numbers:
            cure = suggestion(node.id, numbers) if numbers else "give it one in args"
            raise ValueError(f"{node.id} is no whole-number argument; {cure}")
        if isinstance(node, ast.Name):
            return numbers[node.id]
        raise SyntaxError

    try:
        return size if isinstance(size, int) else value(ast.parse(size.strip().lower(), mode="eval").body)
    except (SyntaxError, ZeroDivisionError, RecursionError):
        raise ValueError(f"{size!r:.60} is not a formula of whole numbers and arguments, with + - * / and //") from None
