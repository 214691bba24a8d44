"""CuTe's layouts: functions from coordinates to offsets, written shape:stride, and their algebra."""

import ast
import math
from collections.abc import Iterable, Iterator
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
    def parse(cls, text: str) -> "Layout":
        """From CuTe's notation, such as `(_4,_8):(_8,_1)`."""
        shape, stride = text.replace("_", "").replace(")", ",)").split(":")
        return cls(ast.literal_eval(shape), ast.literal_eval(stride))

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


def _from_leaves(leaves: Iterable[tuple[int, int]]) -> Layout:
    kept = [Layout(extent, stride) for extent, stride in leaves if extent != 1] or [Layout(1, 0)]
    return kept[0] if len(kept) == 1 else Layout.of(*kept)


def _merge(leaves: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for extent, stride in leaves:
        if merged and stride == math.prod(merged[-1]):
            merged[-1] = (merged[-1][0] * extent, merged[-1][1])
        else:
            merged.append((extent, stride))
    return merged


def coalesce(layout: Layout) -> Layout:
    """The same function of an index, with the fewest modes."""
    return _from_leaves(_merge(leaf for leaf in layout.leaves() if leaf[0] != 1))


def composition(outer: Layout, inner: Layout) -> Layout:
    """The layout of `outer(inner(coordinate))`, shaped like `inner`."""
    if isinstance(inner.shape, tuple):
        return Layout.of(*(composition(outer, mode) for mode in inner.modes))
    ((count, step),) = inner.leaves()
    if step == 0:
        return inner
    *leading, last = outer.leaves()
    *bounded, (_, last_stride) = _merge([*(leaf for leaf in leading if leaf[0] != 1), last])
    sign, step = (-1, -step) if step < 0 else (1, step)
    leaves = []
    for extent, stride in bounded:
        taken = min(-(-extent // step), count)
        if count % taken or (step > extent and step % extent):
            raise ValueError(f"{inner} does not divide {outer}")
        leaves.append((taken, sign * step * stride))
        count, step = count // taken, -(-step // extent)
    return _from_leaves([*leaves, (count, sign * step * last_stride)])


def complement(layout: Layout, size: int | None = None) -> Layout:
    """The offsets at which to repeat `layout` so that it covers `size` without overlap."""
    gaps, span = [], 1
    for stride, extent in sorted((stride, extent) for extent, stride in layout.leaves() if stride and extent > 1):
        if stride < span:
            raise ValueError(f"{layout} overlaps itself")
        gaps.append((stride // span, span))
        span = stride * extent
    return coalesce(_from_leaves([*gaps, (-(-(size or layout.cosize) // span), span)]))


def logical_divide(layout: Layout, tile: Layout) -> Layout:
    """(index in a tile, which tile) -> offset."""
    return composition(layout, Layout.of(tile, complement(tile, layout.size)))


def logical_product(tile: Layout, arrangement: Layout) -> Layout:
    """(index in a tile, which copy) -> offset, for copies of `tile` placed as `arrangement` says."""
    return Layout.of(tile, composition(complement(tile, tile.size * arrangement.cosize), arrangement))
