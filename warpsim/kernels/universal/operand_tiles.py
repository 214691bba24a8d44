"""A block's tiles of A and B: where they lie in shared memory, and which thread moves which piece there."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.formats import F64
from warpsim.kernels.gemm import Multiplicand
from warpsim.kernels.universal.config import VECTOR_BYTES, Config
from warpsim.kernels.universal.tiling import BlockWork
from warpsim.layout.cute import Layout
from warpsim.layout.gemm import ceil_div, round_up
from warpsim.layout.swizzle import (
    LINE_BITS,
    VECTOR_BITS,
    SwizzledLayout,
    TileLayout,
    pitch_linear,
    tensor_op_multiplicand,
)
from warpsim.program.builder import Builder, Operand, Value
from warpsim.program.instructions import Address, Instruction
from warpsim.program.opcodes import Op

LINE_BYTES = LINE_BITS // 8


@dataclass(frozen=True)
class SharedTile:
    """The ring of stages that holds one operand. Its k runs on from one stage into the next."""

    matrix: Multiplicand
    config: Config
    layout: TileLayout
    start: int

    def offsets(self, x: np.ndarray | int, k: np.ndarray | int) -> np.ndarray:
        """The byte of each element of stage 0."""
        return self.start + self.layout(*self.matrix.pitch_linear(x, k)) * self.matrix.format.bytes

    @property
    def stage_bytes(self) -> int:
        """From an element to its place in the next stage."""
        step = int(self.offsets(0, self.config.threadblock.k)) - self.start
        return step - step % LINE_BYTES if isinstance(self.layout, SwizzledLayout) else step

    @property
    def end(self) -> int:
        return self.start + round_up(self.layout.cosize * self.matrix.format.bytes, VECTOR_BYTES)

    def next_stage(self, stage: Value) -> Instruction:
        return stage.assign(Op.URING, stage, self.stage_bytes, self.config.stages * self.stage_bytes)


def tensor_op_layout(matrix: Multiplicand, config: Config) -> TileLayout:
    """Crosswise for a K-major operand and Congruous for the other kind, unless the scenario asks for no swizzle."""
    element, x, depth = matrix.format, matrix.side(config.threadblock), config.threadblock.k
    if config.shared_layout != "swizzled":
        padding = VECTOR_BITS // element.bits if config.shared_layout == "padded" else 0
        if not matrix.k_major:
            return pitch_linear(x, config.stages * depth, padding)
        return Layout(((depth, config.stages), x), ((1, x * (depth + padding)), depth + padding))
    crosswise = math.gcd(matrix.pitch_linear(x, depth)[0], LINE_BITS // element.bits)
    # Without ldmatrix, the lanes of one access read four rows of 32 bytes instead of eight rows of 16.
    by_lane = element == F64 or (element.bits == 32 and not matrix.k_major)
    unit_bits = min(2 * VECTOR_BITS, crosswise * element.bits) if by_lane else VECTOR_BITS
    return tensor_op_multiplicand(element.bits, crosswise, *matrix.pitch_linear(x, config.stages * depth), unit_bits)


class Access(NamedTuple):
    """One instruction's worth of a tile: each thread's first element, and whether the thread takes part."""

    contiguous: np.ndarray
    strided: np.ndarray
    active: np.ndarray


@dataclass(frozen=True)
class WarpRakedThreadMap:
    """A warp's access is a patch up to 128 bytes wide, and each warp takes its own band of patches."""

    matrix: Multiplicand
    config: Config

    @property
    def vector(self) -> int:
        """Neighbouring elements that go to one thread. A low alignment takes them in several accesses."""
        return self.config.alignment if self.matrix.format == F64 else VECTOR_BYTES // self.matrix.format.bytes

    @cached_property
    def vectors(self) -> list[Access]:
        tile = self.config.threadblock
        width, height = self.matrix.pitch_linear(self.matrix.side(tile), tile.k)
        across = math.gcd(width // self.vector, LINE_BYTES // (self.vector * self.matrix.format.bytes))
        down, patch_width = WARP_SIZE // across, across * self.vector
        elements = Layout(  # (lane, patch) -> element
            ((across, down), (width // patch_width, ceil_div(height, down))),
            ((self.vector, width), (patch_width, down * width)),
        )
        each = ceil_div(elements.modes[1].size, self.config.warps.mn)
        warp, lane = np.divmod(np.arange(self.config.threads), WARP_SIZE)
        places = (np.divmod(elements(lane, warp * each + patch), width) for patch in range(each))
        return [Access(contiguous, strided % height, strided < height) for strided, contiguous in places]

    def accesses(self, vector: Access) -> Iterator[Access]:
        for first in range(0, self.vector, self.config.alignment):
            yield vector._replace(contiguous=vector.contiguous + first)


class GlobalTile:
    """The k-tile of one operand that is to be fetched next, as CUTLASS's PredicatedTileAccessIterator."""

    def __init__(self, builder: Builder, matrix: Multiplicand, address: int, work: BlockWork, k_left: Value) -> None:
        size, first_x = matrix.format.bytes, work.row if matrix.name == "a" else work.column
        x_stride, self.k_stride = matrix.pitch_linear(size, matrix.contiguous * size)
        terms = (first_x, x_stride), (work.first_k, self.k_stride), (work.batch, matrix.bytes)
        self.pointer = builder.dot(address, *terms).named(f"{matrix.name}.pointer")
        x_left = (matrix.extent - first_x).named(f"{matrix.name}.left")
        columns, rows = matrix.pitch_linear(x_left.register, k_left.register)
        self.corner = Address(
            self.pointer.register, pitch=matrix.contiguous * size, unit=size, row_limit=rows, column_limit=columns
        )

    def advance(self, k: Operand) -> Instruction:
        return self.pointer.assign(Op.UMAD, k, self.k_stride, self.pointer)
