"""The sizes and arrays that a PTX scenario describes."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.isa.formats import FORMATS
from warpsim.scenario.arrays import read_array
from warpsim.scenario.operands import drawn
from warpsim.scenario.ptx_keys import Array, Number, evaluate
from warpsim.scenario.schema import Scenario

MAX_ARRAY_BYTES = 1 << 33


def sizes_in(scenario: Scenario, key: str, sizes: Iterable[int | str], least: int = 1) -> tuple[int, ...]:
    numbers = {name: arg for name, arg in (scenario.args or {}).items() if isinstance(arg, int)}
    try:
        found = tuple(evaluate(size, numbers) for size in sizes)
        if min(found) < least:
            raise ValueError(f"should be {least} or more, not {min(found)}")
    except ValueError as error:
        raise WarpsimError(scenario.blame(key, str(error))) from None
    return found


def arguments_of(scenario: Scenario) -> dict[str, Any]:
    """Nothing is allocated if the arrays together are past the limit."""
    args = scenario.args or {}
    shapes = {
        name: sizes_in(scenario, f"args.{name}.shape", arg.shape)
        for name, arg in args.items()
        if isinstance(arg, Array) and arg.shape
    }
    size = sum(math.prod(shape) * FORMATS[args[name].type or "u8"].bytes for name, shape in shapes.items())
    if size > MAX_ARRAY_BYTES:
        raise WarpsimError(scenario.blame("args", f"the arrays take {size} bytes, and the limit is {MAX_ARRAY_BYTES}"))
    return {
        name: _array(scenario, name, number, shapes.get(name)) if isinstance(arg, Array) else _scalar(scenario, name)
        for number, (name, arg) in enumerate(args.items())
    }


def _scalar(scenario: Scenario, name: str) -> Any:
    arg = (scenario.args or {})[name]
    if isinstance(arg, Number):
        with np.errstate(all="ignore"):
            scalar = np.array(arg.value).astype(FORMATS[arg.type].dtype)[()]
        if not FORMATS[arg.type].is_float and scalar != arg.value:
            raise WarpsimError(scenario.blame(f"args.{name}", f"{arg.type} can't hold {arg.value:g}"))
        return scalar
    return sizes_in(scenario, f"args.{name}", [arg], least=-1 << 63)[0] if isinstance(arg, str) else arg


def _array(scenario: Scenario, name: str, number: int, shape: tuple[int, ...] | None) -> np.ndarray:
    arg: Array = (scenario.args or {})[name]
    element = FORMATS.get(arg.type or "")
    try:
        if arg.file:
            array = np.array(read_array(scenario.folder / arg.file, name, element), order="C")
            if (element and array.dtype != element.dtype) or (shape and array.shape != shape) or arg.fill:
                raise WarpsimError(f"the file has {array.dtype} of shape {array.shape}: leave out type, shape and fill")
            return array
        if not (element and shape):
            raise WarpsimError("an array needs a type and a shape, or a file")
    except WarpsimError as error:
        raise WarpsimError(scenario.blame(f"args.{name}", str(error))) from None
    if arg.fill == "zeros":
        return np.zeros(shape, element.dtype)
    return drawn(
        np.random.default_rng([scenario.data.seed, number]), arg.fill or scenario.data.distribution, shape, element
    )
