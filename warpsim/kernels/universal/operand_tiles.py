"""A block's tiles of A and B: where the next one lies in global memory, and where it goes in shared memory."""

from dataclasses import dataclass

import numpy as np

from warpsim.kernels.gemm import Multiplicand
from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.thread_maps import ThreadMap
from warpsim.kernels.universal.tiling import BlockWork
from warpsim.layout.gemm import round_up
from warpsim.layout.swizzle import TileLayout
from warpsim.layout.units import LINE_BYTES, VECTOR_BYTES
from warpsim.program.builder import Builder, Operand, Value
from warpsim.program.instructions import Address, Instruction
from warpsim.program.opcodes import Op


@dataclass(frozen=True)
class SharedTile:
    """The ring of stages that holds one operand. Its k runs on from one stage into the next."""

    matrix: Multiplicand
    config: Config
    layout: TileLayout
    thread_map: ThreadMap
    start: int

    def offsets(self, x: np.ndarray | int, k: np.ndarray | int) -> np.ndarray:
        """The byte of each element of stage 0."""
        return self.start + self.layout(*self.matrix.pitch_linear(x, k)) * self.matrix.format.bytes

    @property
    def stage_bytes(self) -> int:
        """From an element to its place in the next stage."""
        step = int(self.offsets(0, self.config.threadblock.k)) - self.start
        return step - step % LINE_BYTES if self.config.shared_layout == "swizzled" else step

    @property
    def end(self) -> int:
        return self.start + round_up(self.layout.cosize * self.matrix.format.bytes, VECTOR_BYTES)

    def next_stage(self, stage: Value) -> Instruction:
        return stage.assign(Op.URING, stage, self.stage_bytes, self.config.stages * self.stage_bytes)


class GlobalTile:
    """The k-tile of one operand that is to be fetched next, as CUTLASS's PredicatedTileAccessIterator."""

    def __init__(self, builder: Builder, matrix: Multiplicand, work: BlockWork, k_left: Value) -> None:
        size = matrix.format.bytes
        first_x = work.row if matrix.name == "a" else work.column
        x_stride, self.k_stride = matrix.pitch_linear(size, matrix.contiguous * size)
        terms = (first_x, x_stride), (work.first_k, self.k_stride), (work.batch, matrix.bytes)
        self.pointer = builder.dot(builder.pointers[matrix.name], *terms).named(f"{matrix.name}.pointer")
        x_left = (matrix.extent - first_x).named(f"{matrix.name}.left")
        columns, rows = matrix.pitch_linear(x_left.register, k_left.register)
        self.corner = Address(
            self.pointer.register, pitch=matrix.contiguous * size, unit=size, row_limit=rows, column_limit=columns
        )

    def advance(self, k: Operand) -> Instruction:
        return self.pointer.assign(Op.UMAD, k, self.k_stride, self.pointer)
