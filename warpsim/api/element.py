"""`Result.follow`."""

from typing import Any

import numpy as np

from warpsim.analysis.element_path import ElementPath, follow, held_by
from warpsim.analysis.run_data import RunData
from warpsim.analysis.wording import element_name
from warpsim.api.display import Displayable
from warpsim.api.gemm_runs import checked_index, first_launch
from warpsim.errors import WarpsimError
from warpsim.views.fragments import element_page
from warpsim.views.page import Page


class Element(Displayable, ElementPath):
    """One element of D, from the lane that computes it to the lane that stores it."""

    @classmethod
    def at(cls, run: RunData, index: tuple[Any, ...]) -> "Element":
        return cls(**vars(follow(first_launch(run), checked_index(run, index))))

    @classmethod
    def held_by(cls, run: RunData, block: Any, turn: int, warp: int | None, lane: int, accumulator: int) -> "Element":
        sides = tuple(block) if isinstance(block, tuple | list) else (block,)
        if len(sides) > 3 or not all(
            isinstance(n, int | np.integer) for n in (*sides, turn, warp or 0, lane, accumulator)
        ):
            raise WarpsimError("block is (x, y, z), and it, turn, warp, lane and accumulator are whole numbers")
        kernel = first_launch(run)
        x, y, z, *_ = *sides, 0, 0, 0
        return cls(**vars(follow(kernel, held_by(kernel, (x, y, z), turn, warp, lane, accumulator))))

    def _title(self) -> str:
        return element_name(self.index)

    def _page(self) -> Page:
        return element_page(self)
