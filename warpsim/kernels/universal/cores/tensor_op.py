"""mma.sync from Turing on: ldmatrix, swizzled tiles, and an epilogue of eight rows at a time."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from warpsim.codegen.loop_plan import END, Batch, LoopPlan, Span
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.formats import F64
from warpsim.isa.fragments import core_matrices
from warpsim.kernels.gemm import Multiplicand
from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.cores.core import MmaCore
from warpsim.kernels.universal.fragment_iterator import FragmentIterator, MatrixShape
from warpsim.kernels.universal.thread_maps import ThreadMap, WarpRakedThreadMap
from warpsim.kernels.universal.warp_mma import Cell, WarpMma
from warpsim.layout.cute import Layout
from warpsim.layout.gemm import GemmShape
from warpsim.layout.swizzle import LINE_BITS, VECTOR_BITS, TileLayout, tensor_op_multiplicand
from warpsim.layout.units import LINE_BYTES, VECTOR_BYTES

SNAKES_DOWN_COLUMNS = (75, 89)  # compute capabilities


@dataclass(frozen=True)
class MmaTensorOpByRows(WarpMma):
    def order(self) -> list[Cell]:
        return [(m, n) for m in range(self.count.m) for n in range(self.count.n)[:: -1 if m % 2 else 1]]


@dataclass(frozen=True)
class TensorOpPolicy:
    warp: GemmShape
    instruction: GemmShape

    elements_per_access = 2
    rows_per_iteration = 8

    @property
    def operator_count(self) -> MatrixShape:
        return MatrixShape(*self.warp.tiles(self.instruction)[:2])

    @property
    def iterations(self) -> int:
        return self.warp.m // self.rows_per_iteration


@dataclass(frozen=True, repr=False)
class FragmentIteratorTensorOp(FragmentIterator):
    """Eight rows an iteration, and two neighbours from each instruction along them."""

    instruction: GemmShape

    permutes_columns = True

    @property
    def policy(self) -> TensorOpPolicy:
        return TensorOpPolicy(self.warp, self.instruction)

    @property
    def elements_per_access(self) -> int:
        return self.policy.elements_per_access

    @property
    def padding(self) -> int:
        return 32 // self.element.bytes

    @cached_property
    def gather(self) -> np.ndarray:
        pair = self.elements_per_access
        iterations = self.policy.iterations
        columns = self.policy.operator_count.column
        return Layout((iterations, (pair, columns)), (pair, (1, pair * iterations))).table()

    @property
    def staging(self) -> np.ndarray:
        rows = self.policy.rows_per_iteration
        column, row = np.divmod(core_matrices(rows, self.warp.n, self.elements_per_access).table(), rows)
        return np.stack([row, column], axis=-1)

    @property
    def output_rows(self) -> np.ndarray:
        return np.arange(self.warp.m).reshape(len(self), -1)


def tensor_op_layout(matrix: Multiplicand, config: Config, contiguous: int, strided: int) -> TileLayout:
    """Crosswise for a K-major operand, and Congruous for the other kind."""
    element = matrix.format
    crosswise = math.gcd(config.threadblock.k if matrix.k_major else contiguous, LINE_BITS // element.bits)
    # Without ldmatrix, the lanes of one access read four rows of 32 bytes instead of eight rows of 16.
    by_lane = element == F64 or (element.bits == 32 and not matrix.k_major)
    unit_bits = min(2 * VECTOR_BITS, crosswise * element.bits) if by_lane else VECTOR_BITS
    return tensor_op_multiplicand(element.bits, crosswise, contiguous, strided, unit_bits)


class TensorOpCore(MmaCore):
    @property
    def has_multistage(self) -> bool:
        return True

    @property
    def default_alignment(self) -> int:
        return 1 if self.atom.a == F64 else super().default_alignment

    def family(self, config: Config) -> str:
        return "mma_two_stage" if config.stages == 2 else "mma_multistage"

    def loop_plan(self, config: Config) -> LoopPlan:
        """In a wide and shallow tile, ptxas sinks the loads into the last step, which leaves their latency bare."""
        step, fragments = 1 / config.steps, Span(-1.5, -0.9)
        trip = config.steps * config.warp.tiles(config.instruction).mn
        if config.steps > 4 or trip < 64:
            stores = END if config.steps <= 4 else Span(0.77, 0.86)
            return LoopPlan((Batch(Span(step / 2, 1.25 * step), stores),), fragments, barrier=stores.last)
        if self.atom.c.bits < 32:  # half the accumulators leave registers to spare
            stores = Span(0.8, 1) if trip >= 128 else END
            return LoopPlan((Batch(Span(0.1, 0.36 if trip >= 128 or config.warps.mn > 4 else 0.7), stores),), fragments)
        a, b = self.gemm.a, self.gemm.b
        ahead = (0, len(self.thread_map(a, config).vectors)) if a.k_major and not b.k_major else (0,)
        first = Batch(Span(0.05, 0.09), Span(0.63, 0.63) if config.warp.m >= 64 else END, ahead)
        return LoopPlan((first, Batch(Span(0.78, 0.95), END)), fragments)

    def notes(self, config: Config) -> tuple[str, ...]:
        """In CUTLASS's epilogue, every thread takes a vector of the eight rows that the warps stage."""
        least = WARP_SIZE // TensorOpPolicy.rows_per_iteration * self.output_vector(config.alignment)
        note = f"CUTLASS would not compile this kernel: warps that stand side by side need {least} columns each."
        return (note,) if config.warps.n > 1 and config.warp.n < least else ()

    def swizzled(self, matrix: Multiplicand, config: Config, contiguous: int, strided: int) -> TileLayout:
        return tensor_op_layout(matrix, config, contiguous, strided)

    def thread_map(self, matrix: Multiplicand, config: Config) -> ThreadMap:
        vector = config.alignment if matrix.format == F64 else VECTOR_BYTES // matrix.format.bytes
        return WarpRakedThreadMap(matrix, config, vector, LINE_BYTES // (vector * matrix.format.bytes))

    def mma(self, warp: GemmShape) -> WarpMma:
        down_columns = self.gemm.gpu.compute_capability in SNAKES_DOWN_COLUMNS
        return WarpMma(self.atom, warp) if down_columns else MmaTensorOpByRows(self.atom, warp)

    def fragment_iterator(self, warp: GemmShape) -> FragmentIterator:
        return FragmentIteratorTensorOp(warp, self.atom.c, self.atom.shape)
