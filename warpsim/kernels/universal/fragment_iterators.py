"""How a warp's accumulators leave its registers, a few rows at a time: CUTLASS's epilogue policies and iterators."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.formats import Format
from warpsim.isa.fragments import core_matrices
from warpsim.layout.cute import Layout
from warpsim.layout.gemm import GemmShape


class FragmentIterator(Protocol):
    """Each iteration gathers a fragment from the accumulators, and stores it to a staging tile in shared memory."""

    @property
    def gather(self) -> np.ndarray:
        """[iteration, slot] -> the accumulator that fills that slot of the fragment, in every lane."""

    @property
    def staging(self) -> np.ndarray:
        """[lane, slot] -> (row, column) in the warp's staging tile."""

    @property
    def output_rows(self) -> np.ndarray:
        """[iteration, staging row] -> row of the warp's tile."""

    @property
    def elements_per_access(self) -> int: ...

    @property
    def padding(self) -> int:
        """Elements after each row of the staging tile."""


@dataclass(frozen=True)
class FragmentIteratorTensorOp:
    """For mma.sync: eight rows an iteration, and two neighbours from each instruction along them."""

    warp: GemmShape
    instruction: GemmShape
    element: Format

    ROWS_PER_ITERATION = 8

    @property
    def elements_per_access(self) -> int:
        return 2

    @property
    def padding(self) -> int:
        return 32 // self.element.bytes

    @property
    def iterations(self) -> int:
        return self.warp.m // self.ROWS_PER_ITERATION

    @property
    def gather(self) -> np.ndarray:
        pair, columns = self.elements_per_access, self.warp.n // self.instruction.n
        return Layout((self.iterations, (pair, columns)), (pair, (1, pair * self.iterations))).table()

    @property
    def staging(self) -> np.ndarray:
        index = core_matrices(self.ROWS_PER_ITERATION, self.warp.n, self.elements_per_access).table()
        return np.stack(np.divmod(index, self.ROWS_PER_ITERATION)[::-1], axis=-1).reshape(WARP_SIZE, -1, 2)

    @property
    def output_rows(self) -> np.ndarray:
        return np.arange(self.warp.m).reshape(self.iterations, -1)
