"""A's and B's stages in shared memory: how TMA fills them, and how wgmma finds its way in them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from warpsim.isa.atoms import CORE_ROWS, WARP_SIZE, Atom
from warpsim.isa.formats import F32, TF32, U8, U64, Format
from warpsim.isa.kinds import DEPTH_BITS
from warpsim.kernels.gemm import Gemm, Multiplicand
from warpsim.kernels.warp_specialized.config import SLAB, Config
from warpsim.layout.gemm import Operand
from warpsim.layout.swizzle import Swizzle
from warpsim.program.tensor_map import GRANULE, MAX_BOX, WIDE_ATOMS_FIELD, DataType, TensorMap, matrix_descriptor

WIDEST_SWIZZLE = 128
PADDINGS = {4: DataType.B4X16_P64, 6: DataType.B6X16_P32}


def swizzled(offsets: np.ndarray, width: int) -> np.ndarray:
    """Where TMA's swizzle puts each byte, in rows of `width` bytes."""
    return np.asarray(Swizzle((width // GRANULE).bit_length() - 1, 4, 3)(offsets))


class OperandTile:
    """A stage is cut across its contiguous side into bands of one swizzle's width, which lie one after another.

    The `sharers` blocks of a cluster that need the same tile each load an equal share of its rows, for them all.
    """

    def __init__(self, matrix: Multiplicand, config: Config, sharers: int, start: int, compression: int = 1) -> None:
        """One element in memory stands for `compression` along k."""
        self.matrix, self.sharers, self.start = matrix, sharers, start
        self.rounds = matrix.format == F32 and config.tf32_rounding == "nearest"
        tile, self.element_bytes = config.share, matrix.format.bytes
        self.compression = compression
        self.interleave = config.abreast if matrix.name == Operand.B else 1
        self.depth = tile.k // self.compression
        contiguous, self.rows = matrix.pitch_linear(matrix.side(tile), self.depth)
        self.width = self._band_width(config)
        """The bytes across one band."""
        self.swizzle = self.width if GRANULE < self.width <= WIDEST_SWIZZLE else 0
        self.bands = contiguous * self.element_bytes // self.width
        self.stage_bytes = self.bands * self.rows * self.width
        self.loaded_bytes = self.stage_bytes // self.element_bytes * matrix.format.bits // 8
        """What TMA reads for a stage. It leaves out the padding that gives an fp6 or an fp4 a byte."""
        self.wide_atoms = self.element_bytes == TF32.bytes and not matrix.k_major
        """Whether the swizzle moves 32 bytes together, as tcgen05 needs to transpose tf32."""
        self.end = start + config.stages * self.stage_bytes
        self.share = self.rows // sharers
        step = math.gcd(self.share, CORE_ROWS)
        self.box_rows = max(rows for rows in range(step, MAX_BOX + 1, step) if self.share % rows == 0)

    def _band_width(self, config: Config) -> int:
        reach = self.depth if self.matrix.k_major else min(map(self.matrix.side, (config.instruction, config.share)))
        return math.gcd(WIDEST_SWIZZLE, reach * self.element_bytes)

    def offset(self, contiguous: Any, row: Any) -> Any:
        """An element's byte in a stage, before the swizzle."""
        band, within = divmod(contiguous * self.element_bytes, self.width)
        return (band * self.rows + row) * self.width + within

    def boxes(self) -> list[tuple[int, int]]:
        """The (contiguous, row) at which each box of the first block's share starts."""
        across = self.width // self.element_bytes
        return [(band * across, row) for band in range(self.bands) for row in range(0, self.share, self.box_rows)]

    def tensor_map(self, batch: int) -> TensorMap:
        matrix = self.matrix
        sizes = (*matrix.pitch_linear(matrix.extent, matrix.k), batch)
        strides = matrix.contiguous * matrix.format.bits // 8, matrix.bytes
        box = self.width // self.element_bytes, self.box_rows, 1
        tensor = TensorMap(matrix.format, 0, sizes, strides, box, self.swizzle, self.rounds)
        return replace(tensor, packing=PADDINGS.get(matrix.format.bits), swizzle_atom=GRANULE << self.wide_atoms)

    def descriptor(self, x: int, k: int) -> int:
        """For the instruction whose corner is (x, k) in stage 0, with x along m or n."""
        leading = self.rows * self.width
        stride = self.interleave * CORE_ROWS * self.width
        if self.matrix.k_major:
            leading = GRANULE  # unused
        elif not self.swizzle:
            leading, stride = stride, leading
        start = self.start + self.offset(*self.matrix.pitch_linear(x, k // self.compression))
        if self.wide_atoms:
            return matrix_descriptor(start, leading, stride // 2, 0) | (1 << WIDE_ATOMS_FIELD)
        return matrix_descriptor(start, leading, stride, self.swizzle)


class WeightTile(OperandTile):
    """Narrow weights, reordered so that a thread loads its part of an instruction's A at once.

    To TMA they are a matrix of 64-bit words with m contiguous, in which a warp's 16x16 take 16 words of a row or two.
    """

    SIDE = 16

    def __init__(self, matrix: Multiplicand, element: Format, config: Config, sharers: int, start: int) -> None:
        self.element, packing = element, U64.bits // element.bits
        words = Multiplicand(matrix.name, U64, matrix.extent, matrix.k // packing, k_major=False)
        super().__init__(words, config, sharers, start, packing)
        self.thread_bytes = self.SIDE**2 // WARP_SIZE * element.bits // 8

    def _band_width(self, config: Config) -> int:
        m = config.threadblock.m
        return (m if m <= MAX_BOX else math.gcd(m, MAX_BOX)) * U64.bytes

    def offsets(self, slabs: np.ndarray, threads: np.ndarray, step: int) -> np.ndarray:
        """The byte in a stage of a warpgroup's thread's weights."""
        warp, lane = np.divmod(threads, WARP_SIZE)
        word, byte = np.divmod(lane * self.thread_bytes, U64.bytes)
        row = step * self.SIDE // self.compression + word // self.SIDE
        m = SLAB * slabs + self.SIDE * warp
        return self.offset(m + word % self.SIDE, row) + byte

    def in_memory(self, weights: np.ndarray, atom: Atom) -> np.ndarray:
        """From (batch, m, k). The two values of a register are half a word apart."""
        batch, m, k = weights.shape
        side = self.SIDE
        bits = self.element.bits
        squares = weights.view(np.uint8).reshape(batch, m // side, side, k // side, side).transpose(0, 3, 1, 2, 4)
        pairs = atom.coordinates("a")[:WARP_SIZE].reshape(-1, self.element.per_register // 2, 2, 2)
        rows, columns = pairs.swapaxes(1, 2).reshape(-1, 2).T
        values = squares[..., rows, columns]
        packed = (values[..., ::2] & 0xF) | (values[..., 1::2] << 4) if bits == 4 else values
        return packed.reshape(batch, k // side, m // side, -1, side * U64.bytes).swapaxes(2, 3)


def operand_tile(gemm: Gemm, matrix: Multiplicand, config: Config, sharers: int, start: int) -> OperandTile:
    if matrix.narrow:
        return WeightTile(matrix, matrix.narrow, config, sharers, start)
    if matrix.format.bits == 4 and 4 * config.instruction.k == DEPTH_BITS:  # fp4 stays two to a byte
        matrix = matrix._replace(format=U8, k=matrix.k // 2)
    return OperandTile(matrix, config, sharers, start, gemm.shape.k // matrix.k)


def operand_formats(gemm: Gemm) -> tuple[Format, Format]:
    """The types in which A and B are multiplied. TMA rounds f32 to tf32."""
    a, b = (TF32 if matrix.format == F32 else matrix.format for matrix in (gemm.a, gemm.b))
    return a, b
