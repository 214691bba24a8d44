"""A grouped GEMM, as torch._grouped_mm has it: A's rows come in groups, and each group has a B of its own."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from warpsim.documents import unquoted, whole_number
from warpsim.errors import WarpsimError
from warpsim.layout.gemm import GemmShape, ceil_div

MAX_GROUPS = 1024


def _whole(value: Any) -> Any:
    number = unquoted(whole_number(value))
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _count_or_rows(groups: Any) -> Any:
    groups = groups.tolist() if hasattr(groups, "tolist") else groups
    groups = re.split(r"\s*,\s*", groups.strip(" []()")) if isinstance(groups, str) and "," in groups else groups
    is_list = isinstance(groups, list | tuple)
    numbers = [_whole(number) for number in (groups if is_list else [groups])]
    if not all(isinstance(number, int) and number >= 0 for number in numbers):
        raise ValueError("should be a number of equal groups, or a list of each group's rows, such as [96, 0, 160]")
    if not 1 <= (count := len(numbers) if is_list else numbers[0]) <= MAX_GROUPS:
        raise ValueError(f"there may be from 1 to {MAX_GROUPS} groups, not {count}")
    return tuple(numbers) if is_list else count


CountOrRows = Annotated[int | tuple[int, ...], BeforeValidator(_count_or_rows)]


def rows_from_offsets(offs: np.ndarray) -> list[int]:
    if (
        offs.ndim != 1
        or offs.dtype.kind not in "iu"
        or (rows := np.diff(offs.astype(int), prepend=0)).min(initial=0) < 0
    ):
        raise WarpsimError("offs should be whole numbers that never fall: the row at which each group ends")
    return rows.tolist()


class Groups:
    """A kernel takes them as a batch whose matrices differ in height, from the tallest on, without the empty ones."""

    def __init__(self, rows: Sequence[int]) -> None:
        self.rows = tuple(rows)
        self.slices = [slice(end - count, end) for count, end in zip(rows, accumulate(rows), strict=True)]
        self.order = sorted((group for group, count in enumerate(rows) if count), key=lambda group: -rows[group])
        self.heights = [rows[group] for group in self.order]

    @classmethod
    def even(cls, count: int, m: int) -> "Groups":
        return cls([m // count + (group < m % count) for group in range(count)])

    def tiles(self, shape: GemmShape, tile: GemmShape, transposed: bool) -> GemmShape:
        """How many tiles lie along m, n and k of the problem as the kernel sees it. No tile spans two groups."""
        m, n, k = shape.tiles(tile)
        height = tile.n if transposed else tile.m
        count = sum(ceil_div(rows, height) for rows in self.rows)
        return GemmShape(m, count, k) if transposed else GemmShape(count, n, k)

    def stacked(self, matrix: np.ndarray) -> np.ndarray:
        """From (1, m, any) to that batch, in which each matrix has room for the tallest."""
        batch = np.zeros((len(self.order), self.heights[0], matrix.shape[2]), matrix.dtype)
        for part, group in zip(batch, self.order, strict=True):
            part[: self.rows[group]] = matrix[0, self.slices[group]]
        return batch

    def joined(self, batch: np.ndarray) -> np.ndarray:
        """The inverse of `stacked`."""
        parts = dict(zip(self.order, batch, strict=True))
        return np.concatenate([parts[group][: self.rows[group]] for group in sorted(parts)])[None]
