"""The TMA epilogue: D goes out piece by piece through a ring in shared memory, and C comes in through the same."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from warpsim.isa.atoms import CORE_ROWS, WARP_SIZE
from warpsim.kernels.bias import Bias
from warpsim.kernels.linear_combination import emit_linear_combination
from warpsim.kernels.warp_specialized.broadcasts import Broadcasts
from warpsim.kernels.warp_specialized.config import consumer_threads
from warpsim.kernels.warp_specialized.epilogue_layout import EpilogueLayout, Piece
from warpsim.kernels.warp_specialized.pipeline import Pipeline, PipelineState, elected, scalar
from warpsim.kernels.warp_specialized.tile_scheduler import Tile
from warpsim.program.builder import Builder, Operand, commit, index_arithmetic, slow_reads
from warpsim.program.flags import Flag
from warpsim.program.instructions import Address, Instruction, Register, Scalar
from warpsim.program.opcodes import Op, Queue
from warpsim.program.recipe import LinearCombination
from warpsim.program.scalars import WARPGROUP
from warpsim.program.tensor_map import GRANULE

NAMED_BARRIER = 1
# Integer instructions in nvcc 13.0's code, beyond the uniform ones here.
PER_TILE = 66
READS_PER_TILE = 7
PER_PIECE = 12
PER_SOURCE = 16
VOID_PER_TILE, VOID_READS_PER_TILE = 12, 3  # with no C to point at, and no beta
PER_STORE = 6


class Access(NamedTuple):
    """One instruction's share of a piece."""

    address: Address
    registers: int
    width: int

    @property
    def place(self) -> dict[str, Any]:
        return {"shared": self.address, "width": self.width}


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
        self.cursor = PipelineState(builder, "piece", layout.stages)
        self.buffer = builder.variable("buffer")
        self.stored = builder.variable("stored")
        self.by_matrix = layout.gemm.c.bytes == 2 and not layout.by_lane
        self.accesses = self._matrix_accesses() if self.by_matrix else self._plain_accesses()
        self.flags = Flag.TRANSPOSE if self.by_matrix and not layout.gemm.row_major else Flag.NONE

    def emit_source_loads(self, corner: Tile, handle: Scalar) -> None:
        """For the producer warp that fetches C."""
        at, pipeline = self.cursor, self.pipeline
        for piece in self.layout.pieces:
            self.builder.emit(
                pipeline.wait_until_empty(at), self._find_buffer(), *index_arithmetic(PER_STORE, "TMA operands")
            )
            copies = self._copies(Op.TENSOR_LOAD, pipeline.full_barrier(at), handle, corner, piece, "C")
            self.builder.emit(pipeline.expect(at), *copies, *at.advance())

    def emit(
        self,
        accumulators: list[Register],
        corner: Tile,
        handle: Scalar,
        bystander: Operand,
        fresh: Operand,
        fetch: Callable[[int], None] = lambda number: None,
    ) -> None:
        """One tile. A `bystander` is any warp but the one that stores. The ring is `fresh` if no piece is in flight.

        `fetch` emits what brings a piece into the accumulators, where it isn't there already. With a void C, a
        piece is sent only after the next one's arithmetic, which is CUTLASS's DelayTmaStore.
        """
        builder = self.builder
        layout = self.layout
        is_void = self.layout.config.void_c
        per_register = layout.gemm.accumulator.per_register
        builder.extend(index_arithmetic(VOID_PER_TILE if is_void else PER_TILE, "epilogue setup", chain_every=2))
        builder.extend(slow_reads(VOID_READS_PER_TILE if is_void else READS_PER_TILE, "alpha and beta"))
        bias = Bias(builder, layout.gemm, corner.row, corner.column) if layout.gemm.has_bias else None
        self.broadcasts.begin(corner)
        if self.broadcasts.starts:
            builder.emit(self._barrier())
        for number, piece in enumerate(layout.pieces):
            fetch(number)
            if not is_void:
                builder.emit(self._find_buffer(), *index_arithmetic(PER_PIECE, "piece arithmetic", 2))
            sources = self._bias_of(piece, bias) if bias else self._sources()
            sums = accumulators[piece.first_value // per_register :][: layout.values // per_register]
            outputs = self._combine(
                sums, sources, self.broadcasts.of(slice(piece.first_value, piece.first_value + layout.values))
            )
            if is_void:
                if number:
                    self._send(layout.pieces[number - 1], corner, handle, bystander)
                    builder.extend(self.cursor.advance())
                builder.emit(self._find_buffer())
            self._stage(outputs)
            if not is_void or piece is layout.pieces[-1]:
                self._send(piece, corner, handle, bystander)
                self._release_source(0 if number else fresh)
                builder.extend(self.cursor.advance())

    def _send(self, piece: Piece, corner: Tile, handle: Scalar, bystander: Operand) -> None:
        """From the buffer at hand to D. The next buffer is then free."""
        builder = self.builder
        builder.emit(Instruction(Op.PROXY_FENCE), self._barrier())
        with builder.unless(bystander):
            builder.emit(
                *index_arithmetic(PER_STORE, "TMA operands"),
                *self._copies(Op.TENSOR_STORE, 0, handle, corner, piece, "D"),
            )
            builder.emit(commit(Queue.BULK), self._await_stores(self.layout.in_flight))
        builder.emit(self._barrier())

    def _release_source(self, fresh: Operand) -> None:
        """C may come into the buffer that has just been read out."""
        builder, at = self.builder, self.cursor
        if self.op.reads_source and not self.layout.in_flight:
            builder.emit(self.pipeline.release(at.mbarrier))
        elif self.op.reads_source:
            with builder.unless(fresh):
                builder.emit(self.pipeline.release(self.stored))
            builder.emit(self.stored.assign(Op.UMAD, at.mbarrier, 1, 0))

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
        builder = self.builder
        load = Op.LDMATRIX if self.by_matrix else Op.LOAD
        sources = [[builder.constant(0)] * access.registers for access in self.accesses]
        if self.op.reads_source:
            builder.emit(self.pipeline.wait_until_full(self.cursor), *index_arithmetic(PER_SOURCE, "C's addresses", 2))
            sources = [builder.registers(access.registers) for access in self.accesses]
            for access, source in zip(self.accesses, sources, strict=True):
                builder.emit(Instruction(load, tuple(source), flags=self.flags, **access.place))
        return sources

    def _combine(
        self, accumulators: list[Register], sources: list[list[Register]], broadcasts: dict[str, list[Register]]
    ) -> list[Register]:
        builder, count = self.builder, len(self.accesses)
        op = self.arithmetic
        share = len(accumulators) // count
        values = self.layout.values
        if self.layout.gemm.c.bytes == 1:  # each pair has a register of its own
            return [
                emit_linear_combination(builder, op, accumulators[n * share :][:share], sources[n], 2)[0]
                for n in range(count)
            ]
        return emit_linear_combination(
            builder, op, accumulators, [r for part in sources for r in part], values, broadcasts
        )

    def _stage(self, outputs: list[Register]) -> None:
        store = Op.STMATRIX if self.by_matrix else Op.STORE
        for n, access in enumerate(self.accesses):
            part = tuple(outputs[n * access.registers :][: access.registers])
            self.builder.emit(Instruction(store, src=part, flags=self.flags, **access.place))

    def _matrix_accesses(self) -> list[Access]:
        """Each register is an 8x8 matrix, whose row r starts at lane 4r. Lane 8j + r points at that of register j.

        In a column-major D it points at column r instead, which starts in lane r / 2.
        """
        offsets, count = self.layout.offsets, math.gcd(4, self.layout.values // 2)
        thread = np.arange(len(offsets))
        matrix, row = np.divmod(thread % WARP_SIZE, CORE_ROWS)
        lane, in_pair = (4 * row, 0) if self.layout.gemm.row_major else np.divmod(row, 2)
        starts = thread // WARP_SIZE * WARP_SIZE + lane
        values = 2 * (matrix % count) + in_pair
        return [
            Access(self._address(offsets[starts, first + values], matrix < count), count, GRANULE)
            for first in range(0, self.layout.values, 2 * count)
        ]

    def _plain_accesses(self) -> list[Access]:
        """A thread's values are neighbours along a row."""
        offsets, count = self.layout.offsets, self.layout.run
        everyone = np.ones(len(offsets), bool)
        width = count * self.layout.gemm.c.bytes
        return [Access(self._address(first, everyone), max(1, width // 4), width) for first in offsets.T[::count]]

    def _address(self, offsets: np.ndarray, active: np.ndarray) -> Address:
        consumer_thread = consumer_threads(self.layout.config)
        return self.builder.shared_address(offsets[consumer_thread], self.buffer, active[consumer_thread])

    def _find_buffer(self) -> Instruction:
        return self.buffer.assign(Op.UMAD, self.cursor.stage, self.layout.piece_bytes, self.start)

    def _copies(
        self, op: Op, mbarrier: Scalar | int, handle: Scalar, corner: Tile, piece: Piece, note: str
    ) -> Iterator[Instruction]:
        along, across = self.layout.in_memory_order((corner.row, piece.row), (corner.column, piece.column))
        for byte, right, down in self.layout.boxes():
            place = scalar(along[0], along[1] + right), scalar(across[0], across[1] + down), corner.batch
            yield elected(op, mbarrier, scalar(self.buffer, byte), handle, 0, *place, note=note)

    def _barrier(self) -> Instruction:
        return Instruction(Op.BARRIER, index=NAMED_BARRIER, count=WARPGROUP * self.layout.config.warpgroups)

    @staticmethod
    def _await_stores(pending: int) -> Instruction:
        return Instruction(Op.WAIT, flags=Flag.READ_ONLY, index=Queue.BULK, count=pending)
