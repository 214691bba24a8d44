"""The TMA epilogue: D goes out piece by piece through a ring in shared memory, and C comes in through the same."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from warpsim.isa.atoms import CORE_ROWS, WARP_SIZE, Atom
from warpsim.kernels.bias import Bias
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.linear_combination import emit_linear_combination
from warpsim.kernels.warp_specialized.broadcasts import Broadcasts, consumer_threads
from warpsim.kernels.warp_specialized.config import SLAB, Config
from warpsim.kernels.warp_specialized.pipeline import Cursor, Pipeline, elected, scalar
from warpsim.kernels.warp_specialized.tile_scheduler import Tile
from warpsim.layout.swizzle import Swizzle
from warpsim.program.builder import Builder, Operand, commit, index_arithmetic, slow_reads
from warpsim.program.flags import Flag
from warpsim.program.instructions import Address, Instruction, Register, Scalar
from warpsim.program.opcodes import Op, Queue
from warpsim.program.recipe import LinearCombination
from warpsim.program.scalars import WARPGROUP
from warpsim.program.tensor_map import GRANULE, TensorMap

PIECE_COLUMNS = 32
NAMED_BARRIER = 1
# Integer instructions in nvcc 13.0's code, beyond the uniform ones here.
PER_TILE = 66
READS_PER_TILE = 7
PER_PIECE = 12
PER_SOURCE = 16
PER_STORE = 6


class Piece(NamedTuple):
    row: int
    column: int
    first_value: int
    """Of each thread's accumulators."""


class EpilogueLayout:
    """Where each value goes. Threads count from the first one that works on the tile."""

    def __init__(self, gemm: Gemm, config: Config, atom: Atom) -> None:
        self.gemm, self.config, tile = gemm, config, config.threadblock
        widest = 2 * PIECE_COLUMNS if config.pingpong and gemm.c.bytes == 1 else PIECE_COLUMNS
        self.rows, self.columns = SLAB * config.warpgroups, math.gcd(widest, atom.shape.n)
        self.values = self.columns // 2
        """Of a piece, in each thread."""
        self.pieces = [
            Piece(slab * self.rows, column, (slab * tile.n + column) // 2)
            for column, slab in product(range(0, tile.n, self.columns), range(config.slabs))
        ]
        self.pitch = self.columns * gemm.c.bytes
        self.piece_bytes = self.rows * self.pitch
        self.alignment = CORE_ROWS * self.pitch
        fragment = atom.coordinates("c")[:, : self.values]
        self.coordinates = np.concatenate([fragment + np.array([SLAB * n, 0]) for n in range(config.warpgroups)])
        """[thread, value] -> (row, column) in a piece."""
        self.offsets = Swizzle((self.pitch // GRANULE).bit_length() - 1, 4, 3)(
            self.coordinates @ (self.pitch, gemm.c.bytes)
        )
        """[thread, value] -> its byte in the piece's buffer."""
        count = len(self.pieces)
        self.in_flight = min(count, 2) - 1
        """The stores that may still be reading when the next piece starts."""
        sources, outputs = min(count, 4), self.in_flight + 1
        self.stages = sources + outputs if gemm.c.bytes == 1 else max(sources, outputs + 1)

    def tensor_map(self) -> TensorMap:
        (m, n, _), element = self.gemm.shape, self.gemm.c
        strides, box = (n * element.bytes, m * n * element.bytes), (self.columns, self.rows, 1)
        return TensorMap(element, 0, (n, m, self.gemm.batch), strides, box, self.pitch * (self.pitch > GRANULE))


class Access(NamedTuple):
    """One instruction's share of a piece."""

    address: Address
    registers: int
    width: int


class Epilogue:
    """The ring lies at shared address `start`, and `pipeline` guards it when C is read."""

    def __init__(
        self,
        builder: Builder,
        layout: EpilogueLayout,
        op: LinearCombination,
        start: int,
        pipeline: Pipeline,
        broadcasts: Broadcasts,
    ) -> None:
        self.broadcasts = broadcasts
        self.builder, self.layout, self.start, self.pipeline = builder, layout, start, pipeline
        self.op = op._replace(reads_source=False) if layout.gemm.has_bias else op  # a bias takes plain loads
        self.arithmetic = op if op.fuses_alpha else op._replace(reads_source=True)  # nvcc then works on zeros for C
        self.cursor = Cursor(builder, "piece", layout.stages)
        self.buffer, self.stored = builder.variable("buffer"), builder.variable("stored")
        self.by_matrix = layout.gemm.c.bytes == 2
        self.accesses = self._matrix_accesses() if self.by_matrix else self._pair_accesses()

    def emit_source_loads(self, corner: Tile, handle: Scalar) -> None:
        """For the producer warp that fetches C."""
        at, pipeline = self.cursor, self.pipeline
        for piece in self.layout.pieces:
            self.builder.emit(
                pipeline.wait_until_empty(at), self._find_buffer(), *index_arithmetic(PER_STORE, "TMA operands")
            )
            copy = self._copy(Op.TENSOR_LOAD, pipeline.full_barrier(at), handle, corner, piece, "C")
            self.builder.emit(pipeline.expect(at), copy, *at.advance())

    def emit(
        self, accumulators: list[Register], corner: Tile, handle: Scalar, bystander: Operand, fresh: Operand
    ) -> None:
        """One tile. A `bystander` is any warp but the one that stores. The ring is `fresh` if no piece is in flight."""
        builder, layout, at = self.builder, self.layout, self.cursor
        per_register = layout.gemm.accumulator.per_register
        builder.extend(index_arithmetic(PER_TILE, "epilogue setup", chain_every=2))
        builder.extend(slow_reads(READS_PER_TILE, "alpha and beta"))
        bias = Bias(builder, layout.gemm, corner.row, corner.column) if layout.gemm.has_bias else None
        self.broadcasts.begin(corner)
        if self.broadcasts.starts:
            builder.emit(self._barrier())
        for number, piece in enumerate(layout.pieces):
            builder.emit(self._find_buffer(), *index_arithmetic(PER_PIECE, "piece arithmetic", 2))
            sources = self._bias_of(piece, bias) if bias else self._sources()
            sums = accumulators[piece.first_value // per_register :][: layout.values // per_register]
            self._combine(
                sums, sources, self.broadcasts.of(slice(piece.first_value, piece.first_value + layout.values))
            )
            builder.emit(Instruction(Op.PROXY_FENCE), self._barrier())
            with builder.unless(bystander):
                builder.emit(
                    *index_arithmetic(PER_STORE, "TMA operands"),
                    self._copy(Op.TENSOR_STORE, 0, handle, corner, piece, "D"),
                )
                builder.emit(commit(Queue.BULK), self._await_stores(layout.in_flight))
            builder.emit(self._barrier())
            if self.op.reads_source and not layout.in_flight:
                builder.emit(self.pipeline.release(at.mbarrier))
            elif self.op.reads_source:
                with builder.unless(0 if number else fresh):
                    builder.emit(self.pipeline.release(self.stored))
                builder.emit(self.stored.assign(Op.UMAD, at.mbarrier, 1, 0))
            builder.extend(at.advance())

    def finish(self) -> None:
        """Waits until the ring is free."""
        self.builder.emit(self._await_stores(0))
        if self.op.reads_source and self.layout.in_flight:
            self.builder.emit(self.pipeline.release(self.stored))

    def _bias_of(self, piece: Piece, bias: Bias) -> list[list[Register]]:
        coordinates = self.layout.coordinates + (piece.row, piece.column)  # noqa: RUF005
        rows, columns = coordinates[consumer_threads(self.layout.config), ::2].T
        registers = [register for pair in zip(rows, columns, strict=True) for register in bias.load(*pair, 2)]
        size = self.accesses[0].registers
        return [registers[first : first + size] for first in range(0, len(registers), size)]

    def _sources(self) -> list[list[Register]]:
        builder, load = self.builder, Op.LDMATRIX if self.by_matrix else Op.LOAD
        sources = [[builder.constant(0)] * access.registers for access in self.accesses]
        if self.op.reads_source:
            builder.emit(self.pipeline.wait_until_full(self.cursor), *index_arithmetic(PER_SOURCE, "C's addresses", 2))
            sources = [builder.registers(access.registers) for access in self.accesses]
            for access, source in zip(self.accesses, sources, strict=True):
                builder.emit(Instruction(load, tuple(source), shared=access.address, width=access.width))
        return sources

    def _combine(
        self, accumulators: list[Register], sources: list[list[Register]], broadcasts: dict[str, list[Register]]
    ) -> None:
        builder, count, store = self.builder, len(self.accesses), Op.STMATRIX if self.by_matrix else Op.STORE
        op, share, values = self.arithmetic, len(accumulators) // count, self.layout.values
        if self.layout.gemm.c.bytes == 1:  # each pair has a register of its own
            outputs = [
                emit_linear_combination(builder, op, accumulators[n * share :][:share], sources[n], 2)[0]
                for n in range(count)
            ]
        else:
            outputs = emit_linear_combination(
                builder, op, accumulators, [r for part in sources for r in part], values, broadcasts
            )
        for n, access in enumerate(self.accesses):
            part = tuple(outputs[n * access.registers :][: access.registers])
            builder.emit(Instruction(store, src=part, shared=access.address, width=access.width))

    def _matrix_accesses(self) -> list[Access]:
        """Each register is an 8x8 matrix, whose row r starts at lane 4r. Lane 8j + r points at that of register j."""
        offsets, count = self.layout.offsets, min(4, self.layout.values // 2)
        thread = np.arange(len(offsets))
        matrix, row = np.divmod(thread % WARP_SIZE, CORE_ROWS)
        starts = thread // WARP_SIZE * WARP_SIZE + 4 * row
        return [
            Access(self._address(offsets[starts, first + 2 * (matrix % count)], matrix < count), count, GRANULE)
            for first in range(0, self.layout.values, 2 * count)
        ]

    def _pair_accesses(self) -> list[Access]:
        offsets, size = self.layout.offsets, self.layout.gemm.c.bytes
        everyone = np.ones(len(offsets), bool)
        return [Access(self._address(pair, everyone), max(1, size // 2), 2 * size) for pair in offsets.T[::2]]

    def _address(self, offsets: np.ndarray, active: np.ndarray) -> Address:
        consumer_thread = consumer_threads(self.layout.config)
        return self.builder.shared_address(offsets[consumer_thread], self.buffer, active[consumer_thread])

    def _find_buffer(self) -> Instruction:
        return self.buffer.assign(Op.UMAD, self.cursor.stage, self.layout.piece_bytes, self.start)

    def _copy(
        self, op: Op, mbarrier: Scalar | int, handle: Scalar, corner: Tile, piece: Piece, note: str
    ) -> Instruction:
        place = scalar(corner.column, piece.column), scalar(corner.row, piece.row), corner.batch
        return elected(op, mbarrier, self.buffer, handle, 0, *place, note=note)

    def _barrier(self) -> Instruction:
        return Instruction(Op.BARRIER, index=NAMED_BARRIER, count=WARPGROUP * self.layout.config.warpgroups)

    @staticmethod
    def _await_stores(pending: int) -> Instruction:
        return Instruction(Op.WAIT, flags=Flag.READ_ONLY, index=Queue.BULK, count=pending)
