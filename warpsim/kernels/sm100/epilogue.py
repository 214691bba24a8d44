"""The epilogue's way out of tensor memory, piece by piece, and the direct epilogue, which needs no shared memory."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.tcgen05 import LANES
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.linear_combination import emit_linear_combination
from warpsim.kernels.sm100.config import Sm100Config
from warpsim.kernels.sm100.tensor_memory import MOST_OVERLAP, TensorMemory
from warpsim.kernels.warp_specialized.config import consumer_threads
from warpsim.kernels.warp_specialized.epilogue import PER_PIECE, PER_TILE
from warpsim.kernels.warp_specialized.epilogue_layout import EpilogueLayout, Piece
from warpsim.kernels.warp_specialized.pipeline import PipelineState, elected, scalar
from warpsim.kernels.warp_specialized.tile_scheduler import Tile
from warpsim.program.builder import Builder, Value, index_arithmetic
from warpsim.program.flags import Flag
from warpsim.program.instructions import Address, Instruction, Phase, Register
from warpsim.program.opcodes import Op
from warpsim.program.recipe import LinearCombination
from warpsim.program.scalars import RANK_SHIFT, WARPGROUP
from warpsim.program.tensor_memory import ACCESS_MODES, LANE_SHIFT, REGISTER_OFFSETS, THREAD_OFFSETS

PIECE_ELEMENTS = 4096
HALF_QUARTER = WARP_SIZE // 2


class TensorMemoryLayout(EpilogueLayout):
    """A piece is some columns of tensor memory, of which warp w reads the lanes from 32 w on.

    A thread takes one lane, unless only half of the lanes are in use or D goes by stmatrix or in pairs of bytes. It
    then holds what it would after an mma.sync.
    """

    config: Sm100Config

    def __init__(self, gemm: Gemm, config: Sm100Config, atom: Atom, memory: TensorMemory, is_direct: bool) -> None:
        self.memory, self.is_direct = memory, is_direct
        self.lanes = config.threadblock.m * config.folds // WARPGROUP
        """The lanes that are in use in each quarter of tensor memory."""
        suits_lanes = is_direct or gemm.c.bytes == 4 or (gemm.c.bytes == 2 and gemm.row_major)
        self.by_lane = self.lanes == WARP_SIZE and suits_lanes
        self.is_packed = gemm.accumulator.per_register > 1
        self.shape = "32x32b" if self.by_lane else "16x128b" if self.is_packed else "16x256b"
        self.first_lanes = range(0, self.lanes, WARP_SIZE if self.by_lane else HALF_QUARTER)
        """The lane of its quarter at which each tcgen05.ld of a piece starts."""
        super().__init__(gemm, config, atom)

    def cut(self) -> None:
        config = self.config
        usual = PIECE_ELEMENTS // (WARPGROUP * self.lanes)
        widest = usual if self.memory.overlap <= usual else MOST_OVERLAP
        self.rows = config.threadblock.m
        self.columns = math.gcd(widest, config.columns)
        self.folds = config.folds
        self.values = self.columns * self.lanes // WARP_SIZE
        self.pieces = [Piece(0, n * self.columns, n * self.values) for n in range(config.columns // self.columns)]

    def count_stages(self) -> int:
        return 0 if self.is_direct else super().count_stages() if self.gemm.scenario.epilogue.beta else self.outputs

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """[thread, value] -> its lane of tensor memory, and its column in the piece."""
        shape, each = ACCESS_MODES[self.shape], 1 + self.is_packed
        offsets = (
            THREAD_OFFSETS[shape][:, None] + REGISTER_OFFSETS[shape, : self.values // len(self.first_lanes) // each]
        )
        down, across = np.divmod(offsets.repeat(each, axis=1), 1 << LANE_SHIFT)
        lanes = np.hstack([first + down for first in self.first_lanes])
        columns = np.tile(each * across + np.arange(across.shape[1]) % each, (WARPGROUP, len(self.first_lanes)))
        return np.vstack([first + lanes for first in range(0, LANES, WARP_SIZE)]), columns

    @cached_property
    def coordinates(self) -> np.ndarray:
        lanes, columns = self.cells
        fold, rows = np.divmod(lanes // WARP_SIZE * self.lanes + lanes % WARP_SIZE, self.rows)
        return np.stack([rows, fold * self.config.columns + columns], axis=-1)


class TensorMemoryReader:
    """Brings each piece into `accumulators`. It frees a buffer at the `leader`, the rank of the block that fills it."""

    def __init__(self, builder: Builder, layout: TensorMemoryLayout, leader: Value) -> None:
        self.builder, self.layout, self.memory = builder, layout, layout.memory
        self.slot = PipelineState(builder, "sums", self.memory.pipeline.stages)
        self.size = layout.values >> layout.is_packed
        self.accumulators = builder.registers(len(layout.pieces) * self.size)
        self.quarter = builder.warp % WARPGROUP * (WARP_SIZE << LANE_SHIFT)
        self.window = builder.dot(1 << RANK_SHIFT, (leader, 1 << RANK_SHIFT))

    def fetch(self, number: int) -> None:
        """Where buffers overlap, the first one's last piece is the second one's first, and goes before all others."""
        builder, last = self.builder, len(self.layout.pieces) - 1
        if number == 0:
            self.buffer = (self.slot.count % self.memory.buffers).named("buffer")
            builder.phase = Phase.MAIN_LOOP  # which is what the warp waits for, at the instruction after its wait
            builder.emit(self.memory.pipeline.wait_until_full(self.slot))
            self.address = builder.dot(self.quarter, (self.buffer, self.memory.pitch)).named("cells")
            builder.phase = Phase.EPILOGUE
        if not self.memory.overlap:
            self._load(number)
            if number == last:
                self._release()
        elif number == last:
            with builder.unless(self.buffer < 1):
                self._load(last)
        elif number:
            self._load(number)
        else:
            with builder.unless(self.buffer):
                self._load(last)
            self._load(0)
            self._release()

    def finish(self) -> None:
        """Tells the block, and any peer, that this warp needs tensor memory no more."""
        self.builder.emit(Instruction(Op.TMEM_WAIT))
        for side in range(self.layout.config.blocks):
            mbarrier = scalar(self.window, self.memory.finished + (side << RANK_SHIFT))
            self.builder.emit(elected(Op.MBARRIER_ARRIVE, mbarrier, 1, note="finished"))

    def _load(self, number: int) -> None:
        layout, count = self.layout, self.size // len(self.layout.first_lanes)
        shape = ACCESS_MODES[layout.shape]
        flags = Flag.PACKED if layout.is_packed else Flag.NONE
        for part, lane in enumerate(layout.first_lanes):
            registers = tuple(self.accumulators[number * self.size + part * count :][:count])
            cell = scalar(self.address, (lane << LANE_SHIFT) + layout.pieces[number].column)
            load = Instruction(Op.TMEM_LOAD, registers, flags=flags, scalars=(cell,), mode=shape, note=layout.shape)
            self.builder.emit(load)

    def _release(self) -> None:
        release = self.memory.pipeline.release(self.window + self.slot.mbarrier)
        self.builder.emit(Instruction(Op.TMEM_WAIT), release, *self.slot.advance())


def suits_direct_epilogue(gemm: Gemm) -> bool:
    """CUTLASS's direct epilogue has only the plain linear combination."""
    return not (gemm.broadcasts or gemm.has_bias or gemm.activation) and gemm.accumulator.per_register == 1


def emit_direct_epilogue(
    builder: Builder,
    layout: TensorMemoryLayout,
    op: LinearCombination,
    accumulators: list[Register],
    tile: Tile,
    fetch: Callable[[int], None],
) -> None:
    """Each thread loads C and stores D for its own sums, in the widest vectors that they make."""
    gemm = layout.gemm
    threads = consumer_threads(layout.config)
    count = layout.run
    builder.extend(index_arithmetic(PER_TILE, "epilogue setup", chain_every=2))
    corner, width = _corner(builder, layout, tile), count * gemm.c.bytes
    for number, piece in enumerate(layout.pieces):
        fetch(number)
        builder.extend(index_arithmetic(PER_PIECE, "piece arithmetic", 2))
        for first in range(0, layout.values, count):
            rows, columns = layout.coordinates[threads, first].T
            place = builder.tile_address(corner, *layout.in_memory_order(rows, columns + piece.column)[::-1])
            c, d = (place._replace(array=builder.pointers[name].register) for name in "cd")
            source = builder.registers(max(1, width // 4) * op.reads_source)
            if op.reads_source:
                builder.emit(Instruction(Op.LOAD, tuple(source), width=width, global_=c, note="C"))
            sums = accumulators[piece.first_value + first :][:count]
            output = tuple(emit_linear_combination(builder, op, sums, source, count))
            builder.emit(Instruction(Op.STORE, src=output, width=width, global_=d, note="D"))


def _corner(builder: Builder, layout: TensorMemoryLayout, tile: Tile) -> Address:
    along, across = layout.in_memory_order(tile.row, tile.column)
    size = layout.gemm.c.bytes
    length, lines = layout.in_memory_order(*layout.gemm.shape[:2])
    start = builder.dot(0, (along, size), (across, length * size), (tile.batch, lines * length * size))
    limits = {"row_limit": (lines - across).register, "column_limit": (length - along).register}
    return Address(start.register, pitch=length * size, unit=size, **limits)
