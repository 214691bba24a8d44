"""Which thread moves which piece of a tile of A or B: CUTLASS's pitch-linear thread maps."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.kernels.gemm import Multiplicand
from warpsim.kernels.universal.config import Config
from warpsim.layout.cute import Layout
from warpsim.layout.gemm import ceil_div


class Access(NamedTuple):
    """One instruction's worth of a tile: each thread's first element, and whether the thread takes part."""

    contiguous: np.ndarray
    strided: np.ndarray
    active: np.ndarray


@dataclass(frozen=True)
class ThreadMap(ABC):
    matrix: Multiplicand
    config: Config
    vector: int
    """Neighbouring elements that go to one thread. A low alignment takes them in several accesses."""
    rows: int = field(default=1, kw_only=True)
    """How many vectors, one below the other, make a thread's patch."""

    @property
    def extent(self) -> tuple[int, int]:
        """The tile's (contiguous, strided)."""
        return self.matrix.pitch_linear(*self.config.threadblock.to_coord().of(self.matrix.name))

    @abstractmethod
    def starts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each vector's (contiguous, strided) in every thread. Threads past the tile's end sit it out."""

    @cached_property
    def vectors(self) -> list[Access]:
        height = self.extent[1]
        return [Access(contiguous, strided % height, strided < height) for contiguous, strided in self.starts()]

    def accesses(self, vector: Access) -> Iterator[Access]:
        for first in range(0, self.vector, self.config.alignment):
            yield vector._replace(contiguous=vector.contiguous + first)


@dataclass(frozen=True)
class WarpRakedThreadMap(ThreadMap):
    """A warp's access is a patch up to `lanes_across` vectors wide, and each warp takes its own band of patches."""

    lanes_across: int

    def starts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        width, height = self.extent
        across = math.gcd(width // self.vector, self.lanes_across)
        down, patch_width = WARP_SIZE // across, across * self.vector
        elements = Layout(  # (lane, patch) -> element
            ((across, down), (width // patch_width, ceil_div(height, down))),
            ((self.vector, width), (patch_width, down * width)),
        )
        each = ceil_div(elements.modes[1].size, self.config.warps.mn)
        warp, lane = np.divmod(np.arange(self.config.threads), WARP_SIZE)
        for patch in range(each):
            strided, contiguous = np.divmod(elements(lane, warp * each + patch), width)
            yield contiguous, strided


@dataclass(frozen=True)
class StripminedThreadMap(ThreadMap):
    """Threads take patches in memory order, and then again further down the tile."""

    def starts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        width, height = self.extent
        threads = self.config.threads
        across = width // self.vector
        for first in range(0, across * height // self.rows, threads):
            row, column = np.divmod(first + np.arange(threads), across)
            yield from ((column * self.vector, row * self.rows + below) for below in range(self.rows))
