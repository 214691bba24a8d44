"""How a warp's accumulators leave its registers, a few rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.formats import Format
from warpsim.layout.gemm import GemmShape


class MatrixShape(NamedTuple):
    row: int
    column: int


@dataclass(frozen=True, repr=False)
class FragmentIterator(ABC):
    """Each iteration gathers a fragment from the accumulators, and stores it to a staging tile in shared memory.

    As in CUTLASS it points at one iteration: `+= 1` and `-= 1` move it, and `load` reads there. A `for` loop visits
    each iteration, and `reversed` does so backwards.
    """

    warp: GemmShape
    element: Format
    index: int = field(default=0, kw_only=True)

    permutes_columns = False
    """Whether the staging tile is swizzled for lanes that each read more than 16 bytes of it."""

    @property
    @abstractmethod
    def gather(self) -> np.ndarray:
        """[iteration, slot] -> the accumulator that fills that slot of the fragment, in every lane."""

    @property
    @abstractmethod
    def staging(self) -> np.ndarray:
        """[lane, value of the fragment] -> (row, column) in the warp's staging tile."""

    @property
    @abstractmethod
    def output_rows(self) -> np.ndarray:
        """[iteration, staging row] -> row of the warp's tile."""

    @property
    @abstractmethod
    def elements_per_access(self) -> int:
        """The most values in one store to the staging tile."""

    @property
    @abstractmethod
    def padding(self) -> int:
        """Elements after each row of the staging tile."""

    @property
    def values_per_slot(self) -> int:
        """1, but for WMMA, whose slots are whole fragments."""
        return 1

    @property
    def defect(self) -> str | None:
        """Why CUTLASS's iterator gives wrong results for this warp tile, if it does."""
        return None

    @property
    def rows(self) -> np.ndarray:
        """The rows of the warp's tile that this iteration stages, in the staging tile's order."""
        return self.output_rows[self._checked_index()]

    def load(self, accumulators: Any) -> np.ndarray:
        """This iteration's fragment. The first axis of `accumulators` is the one that `gather` indexes."""
        slots = self.gather[self._checked_index()]
        given = np.atleast_1d(accumulators)
        if len(given) != self.gather.size:
            raise WarpsimError(f"this warp tile has {self.gather.size} accumulators, not {len(given)}")
        return given[slots]

    def store(self, fragment: Any) -> np.ndarray:
        """The staging tile, without its padding, once the lanes have stored `fragment`. Its last axis is the lane."""
        rows, columns = self.staging.T
        values = np.asarray(fragment)
        if values.shape[-1:] != (WARP_SIZE,) or values.size != rows.size:
            wanted = f"{len(rows)} values in each of {WARP_SIZE} lanes, with the lane as its last axis"
            raise WarpsimError(f"the fragment should have {wanted}, not shape {values.shape}")
        tile = np.zeros((self.output_rows.shape[1], self.warp.n), values.dtype)
        tile[rows, columns] = values.reshape(rows.shape)
        return tile

    def _checked_index(self) -> int:
        if not 0 <= self.index < len(self):
            raise WarpsimError(f"the iterator is at {self.index}, and its iterations are 0 to {len(self) - 1}")
        return self.index

    def _at(self, index: int) -> Self:
        moved = copy(self)
        object.__setattr__(moved, "index", index)
        return moved

    def __repr__(self) -> str:
        tile = f"a {self.warp.m} x {self.warp.n} tile of {self.element}"
        return f"<{type(self).__name__} of {tile}, at iteration {self.index} of {len(self)}>"

    def __len__(self) -> int:
        return len(self.gather)

    def __add__(self, count: int) -> Self:
        return self._at(self.index + count)

    def __sub__(self, count: int) -> Self:
        return self + -count

    def __iter__(self) -> Iterator[Self]:
        return map(self._at, range(len(self)))

    def __reversed__(self) -> Iterator[Self]:
        return map(self._at, reversed(range(len(self))))
