"""A 3.x kernel's template arguments."""

from dataclasses import asdict, dataclass, fields
from itertools import product
from typing import ClassVar

import numpy as np

from warpsim.isa.atoms import CORE_ROWS, Atom
from warpsim.kernels.gemm import Gemm
from warpsim.layout.gemm import GemmShape
from warpsim.scenario.schema import Kernel

SLAB = 64
"""The rows of one wgmma."""
WARPGROUP_THREADS = 128
MAX_ACCUMULATORS = 216  # registers a thread, beside which the epilogue still fits in 240


@dataclass(frozen=True)
class Config:
    op: str
    instruction: GemmShape
    threadblock: GemmShape
    stages: int
    alignment: int
    raster: int
    schedule: str | None
    cluster: tuple[int, int]
    promote_every: int | None
    tf32_rounding: str | None
    swap_ab: bool | None
    void_c: bool | None
    registers: ClassVar[int] = 168
    """The registers of each thread at a persistent kernel's launch, before setmaxnreg deals them out anew."""

    @classmethod
    def keys(cls) -> set[str]:
        return {field.name for field in fields(cls)}

    @property
    def threads(self) -> int:
        return (3 if self.persistent else 2) * WARPGROUP_THREADS

    @property
    def blocks(self) -> int:
        """How many blocks share each instruction: two for a tcgen05 pair, and else one."""
        return 1

    @property
    def share(self) -> GemmShape:
        """The part of the tile whose operands one block holds. The blocks of a pair each have half of B."""
        m, n, k = self.threadblock
        return GemmShape(m, n // self.blocks, k)

    @property
    def releases(self) -> int:
        """The arrivals that free a stage."""
        return (sum(self.cluster) - 1) * self.warpgroups

    @property
    def pingpong(self) -> bool:
        return self.schedule == "pingpong"

    @property
    def persistent(self) -> bool:
        return self.schedule != "nonpersistent"

    @property
    def warpgroups(self) -> int:
        return consumers_of(self.schedule)

    @property
    def abreast(self) -> int:
        """How many consumers stand side by side on each slab."""
        return consumers_abreast(self.schedule, self.threadblock.m)

    @property
    def rows(self) -> int:
        """The rows that a tile's consumers cover with one slab each."""
        return SLAB * self.warpgroups // self.abreast

    @property
    def slabs(self) -> int:
        """How many slabs of a tile each consumer takes."""
        return self.threadblock.m // self.rows

    @property
    def steps(self) -> int:
        """Instructions along one k-tile."""
        return self.threadblock.k // self.instruction.k

    @property
    def corners(self) -> list[tuple[int, int]]:
        """The (row, column) in the tile at which each of the first consumer's instructions in a step starts."""
        m, n, _ = self.threadblock
        width = self.instruction.n * self.abreast
        return list(product(range(0, m, self.rows), range(0, n, width)))

    def places(self, atom: Atom) -> np.ndarray:
        """[thread of those that work on a tile, accumulator of its first instruction] -> (row, column)."""
        fragment = atom.coordinates("c")
        if self.abreast == 1:
            return np.concatenate([fragment + np.array([SLAB * n, 0]) for n in range(self.warpgroups)])
        spread = fragment + fragment // CORE_ROWS * np.array([0, CORE_ROWS])
        return np.concatenate([spread, spread + np.array([0, CORE_ROWS])])

    def as_scenario(self, given: Kernel) -> Kernel:
        return Kernel(**given.model_dump() | asdict(self))


def consumers_of(schedule: str | None) -> int:
    """How many consumer warpgroups work on one tile."""
    return 2 if schedule == "cooperative" else 1


def consumers_abreast(schedule: str | None, rows: int) -> int:
    """Cooperative consumers take alternate slabs or, if a tile has an odd number, alternate groups of 8 columns."""
    return 2 if schedule == "cooperative" and rows % (2 * SLAB) else 1


def accumulator_registers(gemm: Gemm, tile: GemmShape, warpgroups: int) -> int:
    """The registers that one set of accumulators takes in each thread."""
    return tile.mn // (warpgroups * WARPGROUP_THREADS * gemm.accumulator.per_register)


def consumer_threads(config: Config) -> np.ndarray:
    """[thread of the block] -> its number among those that work on a tile."""
    return (np.arange(config.threads) - WARPGROUP_THREADS) % (WARPGROUP_THREADS * config.warpgroups)


def accumulator_places(config: Config, atom: Atom) -> np.ndarray:
    """[row or column, thread of the block, accumulator] -> its place in the tile."""
    fragment = config.places(atom)[consumer_threads(config)]
    return np.concatenate([fragment + corner for corner in config.corners], axis=1).transpose(2, 0, 1)
