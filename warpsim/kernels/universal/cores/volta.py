"""Volta's m8n8k4: four quad pairs to an instruction, on interleaved 32x32x4 tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from warpsim.codegen.loop_plan import Batch, LoopPlan, Span
from warpsim.errors import WarpsimError
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.formats import F16, F32, Format
from warpsim.isa.fragments import Step, fragment
from warpsim.kernels.gemm import Multiplicand
from warpsim.kernels.universal.arguments import accumulating, as_format, as_warp_tile
from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.cores.core import MmaCore
from warpsim.kernels.universal.fragment_iterator import FragmentIterator, MatrixShape
from warpsim.kernels.universal.thread_maps import ThreadMap, WarpRakedThreadMap
from warpsim.kernels.universal.warp_mma import Cell, WarpMma
from warpsim.layout.cute import Layout
from warpsim.layout.gemm import GemmCoord, GemmShape, Operand
from warpsim.layout.swizzle import TileLayout, volta_congruous, volta_crosswise
from warpsim.layout.units import VECTOR_BYTES

INTERLEAVED_TILE = GemmShape(32, 32, 4)
CONGRUOUS_WIDTH = 64
ITERATOR_REACH = 64  # the rows, and with f32 the columns, after which CUTLASS's iterators wrap round

_SPREAD = Layout((4, 2), (1, 16))
"""A quad pair's eight rows or columns -> those of the interleaved tile."""
_CONSTANTS = (
    *("interleaved_tile_shape", "instruction_shape", "mma_iterations", "tile_iterations", "elements_per_mma"),
    *("accumulator_elements", "iterations", "rows_per_iteration", "fragment_elements"),
    *("rows_per_mma_tile", "elements_per_access", "accesses_per_interleaved_tile"),
)


@dataclass(frozen=True, init=False, repr=False)
class VoltaTensorOpPolicy:
    """volta_tensor_op_policy.h: the constants of Volta's epilogue, for a `warp` tile of accumulators.

    Their type, `element`, is f16 for the header's half policy, and f32 for its float policy.
    """

    warp: GemmShape
    element: Format

    interleaved_tile_shape = INTERLEAVED_TILE
    instruction_shape = GemmShape(16, 16, 4)
    """What the four quad pairs compute together."""
    elements_per_mma = 8
    rows_per_iteration = 16

    def __init__(self, warp: Any, element: Any = "f32") -> None:
        object.__setattr__(self, "warp", as_warp_tile(warp, INTERLEAVED_TILE))
        object.__setattr__(self, "element", as_format(element, "element"))
        if self.element not in (F16, F32):
            raise WarpsimError(f"element: Volta accumulates in f16 or f32, not {self.element}")

    def __repr__(self) -> str:
        return f"VoltaTensorOpPolicy(warp='{self.warp}', element='{self.element}')"

    @property
    def mma_iterations(self) -> MatrixShape:
        """Instructions in an interleaved tile."""
        return MatrixShape(*self.interleaved_tile_shape.tiles(self.instruction_shape)[:2])

    @property
    def tile_iterations(self) -> MatrixShape:
        """Interleaved tiles in the warp's tile."""
        return MatrixShape(*self.warp.tiles(self.interleaved_tile_shape)[:2])

    @property
    def elements_per_access(self) -> int:
        return 4 if self.element == F16 else 2

    @property
    def accesses_per_interleaved_tile(self) -> int:
        return 4 if self.element == F16 else 8

    @property
    def rows_per_mma_tile(self) -> int:
        """The rows that a lane holds of one instruction."""
        return 1 if self.element == F16 else 2

    @property
    def iterations(self) -> int:
        return self.tile_iterations.row * self.mma_iterations.row

    @property
    def fragment_elements(self) -> int:
        return self.elements_per_access * self.accesses_per_interleaved_tile * self.tile_iterations.column

    @property
    def elements_per_interleaved_tile(self) -> int:
        return self.mma_iterations.row * self.mma_iterations.column * self.elements_per_mma

    @property
    def accumulator_elements(self) -> int:
        return self.tile_iterations.row * self.tile_iterations.column * self.elements_per_interleaved_tile

    def to_dict(self) -> dict[str, Any]:
        """The constants, by name."""
        return {name: getattr(self, name) for name in _CONSTANTS}

    def distribute(self, tile: Any) -> np.ndarray:
        """[accumulator, lane]: a matrix of the warp's shape, as Volta's instructions leave it in the registers."""
        return MmaVoltaTensorOp(accumulating("volta", self.element), self.warp).distribute(tile)

    def fragment_iterator(self) -> "FragmentIteratorVoltaTensorOp":
        """The iterator that takes those accumulators through the epilogue."""
        return FragmentIteratorVoltaTensorOp(self.warp, self.element)


@dataclass(frozen=True, repr=False)
class FragmentIteratorVoltaTensorOp(FragmentIterator):
    """One row of instructions an iteration. The maps are CUTLASS's, with its wrapping round."""

    @cached_property
    def policy(self) -> VoltaTensorOpPolicy:
        return VoltaTensorOpPolicy(self.warp, self.element)

    @property
    def elements_per_access(self) -> int:
        return self.policy.elements_per_access

    @property
    def padding(self) -> int:
        return self.elements_per_access

    @cached_property
    def gather(self) -> np.ndarray:
        policy = self.policy
        mma, tile, tiles = policy.elements_per_mma, policy.elements_per_interleaved_tile, policy.tile_iterations
        iterations = Layout((policy.mma_iterations.row, 2, 1), (mma, tile, 0))
        slots = Layout(
            (policy.elements_per_access, policy.mma_iterations.column, 2, tiles.column, policy.rows_per_mma_tile),
            (1, policy.mma_iterations.row * mma, mma // 2, tiles.row * tile, policy.elements_per_access),
        )
        return iterations(np.arange(policy.iterations))[:, None] + slots(np.arange(policy.fragment_elements))

    @property
    def staging(self) -> np.ndarray:
        policy = self.policy
        quad = [Step(4, down=1)] if self.element == F16 else [Step(2, down=1), Step(2, across=2)]
        lanes = [*quad, Step(2, down=4), Step(2, across=8), Step(2, down=8)]
        slots = [Step(policy.elements_per_access, across=1), Step(2, across=4), Step(2, across=16)]
        slots += [Step(policy.tile_iterations.column, across=INTERLEAVED_TILE.n), Step(policy.rows_per_mma_tile, 2)]
        column, row = np.divmod(fragment(policy.rows_per_iteration, lanes, slots).table(), policy.rows_per_iteration)
        return np.stack([row, column if self.element == F16 else column % ITERATOR_REACH], axis=-1)

    @property
    def output_rows(self) -> np.ndarray:
        return Layout(((2, self.policy.tile_iterations.row), (4, 4)), ((4, INTERLEAVED_TILE.m), (1, 8))).table()

    @property
    def defect(self) -> str | None:
        if self.warp.m > ITERATOR_REACH:
            return f"CUTLASS's Volta fragment iterator never reads a warp's rows from {ITERATOR_REACH} on"
        if self.warp.n > ITERATOR_REACH and self.element != F16:
            return f"with f32 accumulators, CUTLASS's Volta tile iterator wraps round at column {ITERATOR_REACH}"
        return None


@dataclass(frozen=True)
class MmaVoltaTensorOp(WarpMma):
    """Each interleaved tile takes 2 x 2 instructions, which lie four rows or columns apart."""

    def offsets(self, operand: Operand) -> Sequence[int]:
        side, _ = self.warp.to_coord().of(operand)
        return [tile + inner for tile in range(0, side, INTERLEAVED_TILE.m) for inner in (0, 4)]

    def fragment(self, operand: Operand) -> np.ndarray:
        inside = self.atom.coordinates(operand.value)[:, None]
        pair = np.arange(self.atom.copies)
        first, second = inside[..., 0], inside[..., 1]
        down, across = (GemmCoord(pair % 2, pair // 2, 0 * pair) * self.atom.shape).of(operand)
        second = _SPREAD(second) if operand == Operand.C else second
        places = np.empty((WARP_SIZE, inside.shape[2], 2), int)
        places[self.atom.lanes.table()] = np.stack([_SPREAD(first) + down[:, None], second + across[:, None]], axis=-1)
        return places

    def cells(self) -> list[Cell]:
        columns, rows = range(0, self.count.n, 2), range(0, self.count.m, 2)
        return [(m + i, n + j) for n, m, j, i in product(columns, rows, (0, 1), (0, 1))]


class VoltaCore(MmaCore):
    warp_unit_name = "the interleaved tile"

    @property
    def warp_unit(self) -> GemmShape:
        return INTERLEAVED_TILE

    def family(self, config: Config) -> str:
        return "mma_volta"

    def check(self, config: Config) -> None:
        for matrix in self.gemm.a, self.gemm.b:
            side = matrix.side(config.threadblock)
            message = f"Volta's Congruous layout needs a multiple of {CONGRUOUS_WIDTH} along m or n, not {side}"
            is_congruous = config.shared_layout == "swizzled" and not matrix.k_major
            self.gemm.require(side % CONGRUOUS_WIDTH == 0 or not is_congruous, "kernel.threadblock", message)

    def loop_plan(self, config: Config) -> LoopPlan:
        """In the order of CUTLASS's source: nvcc 13.0 no longer compiles for Volta."""
        step = 1 / config.steps
        batch = Batch(Span(0, step), Span(1 - 1.5 * step, 1 - step))
        return LoopPlan((batch,), Span(-1, -0.5), barrier=1 - step)

    def swizzled(self, matrix: Multiplicand, config: Config, contiguous: int, strided: int) -> TileLayout:
        if matrix.k_major:
            return volta_crosswise(contiguous, strided)
        return volta_congruous(contiguous, strided, for_b=matrix.name == Operand.B)

    def thread_map(self, matrix: Multiplicand, config: Config) -> ThreadMap:
        return WarpRakedThreadMap(matrix, config, VECTOR_BYTES // F16.bytes, 4 if matrix.k_major else 8)

    def mma(self, warp: GemmShape) -> WarpMma:
        return MmaVoltaTensorOp(self.atom, warp)

    def fragment_iterator(self, warp: GemmShape) -> FragmentIterator:
        return VoltaTensorOpPolicy(warp, self.atom.c).fragment_iterator()
