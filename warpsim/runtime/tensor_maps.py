"""`warpsim.TensorMap`, and the tensor map that it becomes once its array has an address."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from warpsim.errors import LaunchError
from warpsim.isa.formats import FORMATS
from warpsim.program import tensor_map
from warpsim.runtime.host_arrays import HostArray, in_place


@dataclass(frozen=True, eq=False)
class TensorMap:
    """A tensor map of an array, to pass to a kernel by value or by pointer.

    `box` and `element_strides` are in the order of the array's axes, so their last is the contiguous one. `swizzle` is
    0, 32, 64 or 128 bytes. With `nan_fill`, what lies outside the array is NaN and not 0. With `tf32`, loads round.
    `corners` makes it an im2col map: they are the lower and the upper, and `box` is then (pixels, channels).
    """

    array: np.ndarray
    box: Sequence[int]
    swizzle: int = 0
    _: KW_ONLY
    element_strides: Sequence[int] | None = None
    nan_fill: bool = False
    tf32: bool = False
    corners: Sequence[Sequence[int]] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "array", in_place(self.array, "a tensor map's array"))
        if not isinstance(self.array, np.ndarray):
            raise LaunchError(f"a tensor map needs an array, not {type(self.array).__name__}")
        if self.corners is not None and not (
            isinstance(self.corners, Sequence | np.ndarray) and len(self.corners) == 2
        ):
            raise LaunchError(f"a tensor map's corners are two, such as ((-1, -1), (-1, -1)), not {self.corners!r}")
        lists = [("box", self.box), *(("corner", corner) for corner in (() if self.corners is None else self.corners))]
        if self.element_strides is not None:
            lists.append(("element_strides", self.element_strides))
        for name, sides in lists:
            if not (isinstance(sides, Sequence | np.ndarray) and all(isinstance(x, int | np.integer) for x in sides)):
                raise LaunchError(
                    f"a tensor map's {name} is a whole number for each axis, such as (8, 8), not {sides!r}"
                )


def host_array_of(arg: TensorMap) -> HostArray:
    """TMA moves whole granules, so it may touch the bytes that round a row up to one."""
    array = arg.array
    return HostArray(array, -array.shape[-1] * array.itemsize % tensor_map.GRANULE if array.ndim else 0)


def described(arg: TensorMap, address: int) -> tensor_map.TensorMap:
    """Elements of a type that TMA doesn't know are copied as bits."""

    def backwards(sides: Sequence[int]) -> tuple[int, ...]:
        return tuple(int(side) for side in reversed(sides))

    array, bits = arg.array, FORMATS.get(f"u{8 * arg.array.itemsize}")
    element = next((f for f in FORMATS.values() if f.dtype_name == array.dtype.name), bits)
    if element is None or array.strides[-1:] != (array.itemsize,):
        raise LaunchError("a tensor map needs an array of numbers whose last axis is contiguous")
    return tensor_map.TensorMap(
        element,
        address,
        backwards(array.shape),
        backwards(array.strides[:-1]),
        backwards(arg.box),
        arg.swizzle,
        bool(arg.tf32),
        None if arg.element_strides is None else backwards(arg.element_strides),
        bool(arg.nan_fill),
        corners=None if arg.corners is None else tuple(map(backwards, arg.corners)),
    )
