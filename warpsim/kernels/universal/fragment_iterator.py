"""How a warp's accumulators leave its registers, a few rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.isa.formats import Format
from warpsim.layout.gemm import GemmShape


class MatrixShape(NamedTuple):
    row: int
    column: int


@dataclass(frozen=True)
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

    def load(self, accumulators: Any) -> np.ndarray:
        """This iteration's fragment. The first axis of `accumulators` is the one that `gather` indexes."""
        if not 0 <= self.index < len(self):
            raise WarpsimError(f"the iterator is at {self.index}, and its iterations are 0 to {len(self) - 1}")
        if len(accumulators) != self.gather.size:
            raise WarpsimError(f"this warp tile has {self.gather.size} accumulators, not {len(accumulators)}")
        return np.asarray(accumulators)[self.gather[self.index]]

    def __len__(self) -> int:
        return len(self.gather)

    def __add__(self, count: int) -> Self:
        return replace(self, index=self.index + count)

    def __sub__(self, count: int) -> Self:
        return self + -count

    def __iter__(self) -> Iterator[Self]:
        return (replace(self, index=index) for index in range(len(self)))

    def __reversed__(self) -> Iterator[Self]:
        return (replace(self, index=index) for index in reversed(range(len(self))))
