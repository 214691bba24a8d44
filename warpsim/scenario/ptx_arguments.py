"""The sizes and arrays that a PTX scenario describes."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.isa.formats import FORMATS
from warpsim.scenario.arrays import native_dtype, read_array
from warpsim.scenario.ptx_keys import Array, Number, Struct, evaluate
from warpsim.scenario.random_data import drawn
from warpsim.scenario.schema import Scenario

MAX_ARRAY_BYTES = 1 << 33
ANY_NUMBER = -1 << 63


def sizes_in(scenario: Scenario, key: str, sizes: Iterable[int | str], least: int = 1) -> tuple[int, ...]:
    """A formula may name a member of a struct, unless an argument has that name."""
    deepest_first = sorted(_leaves(scenario.args or {}), key=lambda leaf: -leaf[0].count("."))
    values = {key.rpartition(".")[2]: arg.value if isinstance(arg, Number) else arg for key, arg in deepest_first}
    numbers = {name: int(value) for name, value in values.items() if isinstance(value, int) and not name.isdecimal()}
    try:
        found = tuple(evaluate(size, numbers) for size in sizes)
        if min(found) < least:
            raise ValueError(f"should be {least} or more, not {min(found)}")
    except ValueError as error:
        raise WarpsimError(scenario.blame(key, str(error))) from None
    return found


def arguments_of(scenario: Scenario, tensor_map: Callable[..., Any] | None = None) -> dict[str, Any]:
    """A struct is a dict. An array with a box goes through `tensor_map`, if that is given.

    Nothing is allocated if the arrays together are past the limit.
    """
    leaves = dict(_leaves(scenario.args or {}))
    shapes = {
        key: sizes_in(scenario, f"{key}.shape", arg.shape)
        for key, arg in leaves.items()
        if isinstance(arg, Array) and arg.shape
    }
    size = sum(math.prod(shape) * FORMATS[leaves[key].type or "u8"].bytes for key, shape in shapes.items())
    if size > MAX_ARRAY_BYTES:
        raise WarpsimError(scenario.blame("args", f"the arrays take {size} bytes, and the limit is {MAX_ARRAY_BYTES}"))
    numbers = {key: number for number, key in enumerate(leaves)}

    def made(key: str, arg: Any) -> Any:
        if isinstance(arg, Struct):
            return {name: made(f"{key}.members.{name}", member) for name, member in arg.members.items()}
        if not isinstance(arg, Array):
            return _scalar(scenario, key, arg)
        array = _array(scenario, key, arg, numbers[key], shapes.get(key))
        options = _map_options(scenario, key, arg)
        return tensor_map(array, **options) if options and tensor_map else array

    return {name: made(f"args.{name}", arg) for name, arg in (scenario.args or {}).items()}


def _leaves(args: Mapping[str, Any], key: str = "args") -> Iterator[tuple[str, Any]]:
    for name, arg in args.items():
        yield from (
            _leaves(arg.members, f"{key}.{name}.members") if isinstance(arg, Struct) else [(f"{key}.{name}", arg)]
        )


def _map_options(scenario: Scenario, key: str, arg: Array) -> dict[str, Any]:
    options = arg.model_dump(exclude_none=True, exclude={"type", "shape", "fill", "file"})
    if options and not arg.box:
        raise WarpsimError(scenario.blame(key, f"{next(iter(options))} is for a tensor map, which needs a box"))
    for name in options.keys() & {"box", "element_strides"}:
        options[name] = sizes_in(scenario, f"{key}.{name}", options[name])
    if arg.corners:
        options["corners"] = [sizes_in(scenario, f"{key}.corners", corner, ANY_NUMBER) for corner in arg.corners]
    return options


def _scalar(scenario: Scenario, key: str, arg: Any) -> Any:
    if not isinstance(arg, Number):
        return sizes_in(scenario, key, [arg], ANY_NUMBER)[0] if isinstance(arg, str) else arg
    value = _scalar(scenario, key, arg.value)
    with np.errstate(all="ignore"):
        scalar = np.array(value if abs(value) < 1 << 64 else float(value)).astype(FORMATS[arg.type].dtype)[()]
    if not FORMATS[arg.type].is_float and scalar != value:
        raise WarpsimError(scenario.blame(key, f"{arg.type} can't hold {value:g}"))
    return scalar


def _array(scenario: Scenario, key: str, arg: Array, number: int, shape: tuple[int, ...] | None) -> np.ndarray:
    element = FORMATS.get(arg.type or "")
    try:
        if arg.file:
            stored = read_array(scenario.folder / arg.file, key.rpartition(".")[2], element)
            array = np.array(stored, native_dtype(stored), order="C")
            if (element and array.dtype != element.dtype) or (shape and array.shape != shape) or arg.fill:
                raise WarpsimError(f"the file has {array.dtype} of shape {array.shape}: leave out type, shape and fill")
            return array
        if not (element and shape):
            raise WarpsimError("an array needs a type and a shape, or a file")
    except WarpsimError as error:
        raise WarpsimError(scenario.blame(key, str(error))) from None
    if arg.fill == "zeros":
        return np.zeros(shape, element.dtype)
    draw = np.random.default_rng([scenario.data.seed, number])
    return drawn(draw, arg.fill or scenario.data.distribution, shape, element)
