"""CuTe's layouts: functions from coordinates to offsets, written shape:stride."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

IntTuple: TypeAlias = "int | tuple[IntTuple, ...]"


def flatten(nested: IntTuple) -> tuple[int, ...]:
    return tuple(leaf for part in nested for leaf in flatten(part)) if isinstance(nested, tuple) else (nested,)


@dataclass(frozen=True)
class Layout:
    """Maps an index, or one index for each mode, to an offset. The leftmost mode runs fastest."""

    shape: IntTuple
    stride: IntTuple

    @classmethod
    def of(cls, *modes: "Layout") -> "Layout":
        """The layout that has these as its modes."""
        return cls(tuple(mode.shape for mode in modes), tuple(mode.stride for mode in modes))

    @property
    def modes(self) -> tuple["Layout", ...]:
        if isinstance(self.shape, tuple) and isinstance(self.stride, tuple):
            return tuple(map(Layout, self.shape, self.stride))
        return (self,)

    @property
    def size(self) -> int:
        return math.prod(flatten(self.shape))

    @property
    def cosize(self) -> int:
        return 1 + sum((extent - 1) * abs(stride) for extent, stride in self.leaves())

    def leaves(self) -> Iterator[tuple[int, int]]:
        return zip(flatten(self.shape), flatten(self.stride), strict=True)

    def __call__(self, *coordinate: Any) -> Any:
        """The offset of a coordinate, whose parts are integers or arrays of them."""
        if len(coordinate) > 1:
            return sum(mode(index) for mode, index in zip(self.modes, coordinate, strict=True))
        index, offset = coordinate[0], 0
        *inner, (_, last_stride) = self.leaves()
        for extent, stride in inner:
            index, digit = divmod(index, extent)
            offset = offset + digit * stride
        return offset + index * last_stride

    def table(self) -> np.ndarray:
        """Every offset, with an axis for each mode."""
        return self(*np.ix_(*(np.arange(mode.size) for mode in self.modes)))

    def __str__(self) -> str:
        return f"{self.shape}:{self.stride}".replace(" ", "").replace(",)", ")")
