"""The consumers' main loop. Each step's fragments are loaded while the step before it is being multiplied."""

from itertools import product
from typing import NamedTuple

import numpy as np

from warpsim.isa.atoms import CORE_ROWS, WARP_SIZE, Atom, OperandName
from warpsim.isa.formats import E2M1, U8, Format
from warpsim.kernels.fragment_loads import fragment_loads
from warpsim.kernels.sm120.config import WARPS_ABREAST, Sm120Config
from warpsim.kernels.warp_specialized.config import consumer_threads
from warpsim.kernels.warp_specialized.operand_tiles import swizzled
from warpsim.kernels.warp_specialized.pipeline import PipelineState
from warpsim.kernels.warp_specialized.shared_storage import SharedStorage
from warpsim.kernels.warp_specialized.side_tiles import CHUNK_SCALES, WORD, ChunkTile
from warpsim.program.builder import Builder, Operand, index_arithmetic
from warpsim.program.instructions import Instruction, Label, Register, SteadyLoop
from warpsim.program.modes import Repacking
from warpsim.program.opcodes import Op

PER_TRIP = 12  # integer instructions, as in Hopper's loop
FP4_SHIFT = 2
"""In a byte of its own, an fp4 lies in bits 5 to 2."""
OPERANDS: tuple[OperandName, ...] = ("a", "b")


class Fragments(NamedTuple):
    """One step's A or B, by the instruction's place along that side."""

    values: list[list[Register]]
    scales: list[Register]


class FragmentConsumer:
    def __init__(self, builder: Builder, config: Sm120Config, atom: Atom, storage: SharedStorage) -> None:
        self.builder, self.config, self.atom, self.storage = builder, config, atom, storage
        self.cursor = PipelineState(builder, "read", config.stages)
        self.left = builder.variable("k_tiles_left")
        self.stages = [builder.variable("stage") for _ in storage.staged]
        warp, self.lane = np.divmod(consumer_threads(config), WARP_SIZE)
        pitches = config.rows, WARPS_ABREAST * CORE_ROWS
        self.origins = [
            config.warp_corners[warp, side, None] + np.arange(0, config.threadblock[side], pitch)
            for side, pitch in enumerate(pitches)
        ]
        """[side][thread, instruction] -> its first row of A, or column of B."""
        self.counts = [origins.shape[1] for origins in self.origins]
        self.accumulators = builder.registers(self.counts[0] * self.counts[1] * atom.registers("c"))
        self.fragments = [
            [
                Fragments([builder.registers(atom.registers(name)) for _ in range(count)], builder.registers(count))
                for name, count in zip(OPERANDS, self.counts, strict=True)
            ]
            for _ in range(config.steps)
        ]

    def emit(self, k_tiles: Operand, most_k_tiles: int) -> None:
        """One output tile. A stage is released once its last fragments are in registers."""
        builder = self.builder
        at = self.cursor
        last = self.config.steps - 1
        zero = self.builder.constant(0)
        builder.extend(Instruction(Op.MOV, (register,), (zero,)) for register in self.accumulators)
        builder.emit(self.left.assign(Op.UMAD, 0, 0, k_tiles))
        self._open_stage()
        top, ended = builder.place(Label()), builder.variable("ended")
        builder.emit(self.left.advance(-1), ended.assign(Op.ULESS, self.left, 1))
        builder.extend(index_arithmetic(PER_TRIP, "stage arithmetic"))
        for step in range(last):
            self._load(step + 1)
            self._multiply(step)
        builder.emit(self.storage.operands.release(at.mbarrier), *at.advance())
        with builder.unless(ended):
            self._open_stage()
        self._multiply(last)
        builder.emit(builder.repeat(self.left, top, SteadyLoop(2 * at.stages, at.stages, most_k_tiles)))

    def finish(self) -> None:
        """Nothing is left in flight."""

    def _open_stage(self) -> None:
        for stage, tile in zip(self.stages, self.storage.staged, strict=True):
            self.builder.emit(stage.assign(Op.UMAD, self.cursor.stage, tile.stage_bytes, tile.start))
        self.builder.emit(self.storage.operands.wait_until_full(self.cursor))
        self._load(0)

    def _load(self, step: int) -> None:
        builder, atom = self.builder, self.atom
        for side, (name, tile) in enumerate(zip(OPERANDS, self.storage.tiles, strict=True)):
            rows, k = atom.coordinates(name)[self.lane, None, :: tile.compression].transpose(3, 0, 1, 2)
            offsets = tile.offset((step * atom.shape.k + k) // tile.compression, self.origins[side][..., None] + rows)
            registers = [register for fragment in self.fragments[step][side].values for register in fragment]
            for load in fragment_loads(builder, U8, swizzled(offsets, tile.width), registers, self.stages[side]):
                builder.emit(load, *self._widened(load.dst, atom.format(name)))
        for scales in self.storage.side_tiles:
            assert isinstance(scales, ChunkTile)
            self._load_scales(step, scales)

    def _widened(self, registers: tuple[Register, ...], element: Format) -> list[Instruction]:
        """ldmatrix gives each fp6 or unpacked fp4 a byte."""
        if element.bits >= self.atom.container_bits:
            return []
        return [Instruction(Op.REPACK, registers, registers, mode=Repacking.WIDENED, width=element.bits)]

    def _load_scales(self, step: int, tile: ChunkTile) -> None:
        """A word serves as many steps as it has scales for."""
        if self._scale_word(step)[0] != step:
            return
        rows = self.atom.coordinates("scale_b" if tile.side else "scale_a")[self.lane, 0, 0]
        for origin, word in zip(self.origins[tile.side].T, self.fragments[step][tile.side].scales, strict=True):
            offsets = tile.offsets(origin + rows, step * self.atom.shape.k)
            address = self.builder.shared_address(offsets, self.stages[2 + tile.side])
            self.builder.emit(Instruction(Op.LOAD, (word,), width=WORD, shared=address, note=tile.name))

    def _scale_word(self, step: int) -> tuple[int, int]:
        """The step that loads it, and this step's first byte in it. The next stage's come before the last step."""
        assert self.atom.scaling
        later = step % (CHUNK_SCALES // self.atom.scaling.per_row)
        return step if step == self.config.steps - 1 else step - later, later * self.atom.scaling.per_row

    def _multiply(self, step: int) -> None:
        builder = self.builder
        atom = self.atom
        a, b = self.fragments[step]
        size = self.atom.registers("c")
        for name, fragments in zip(OPERANDS, (a, b), strict=True):
            if atom.container_bits and atom.format(name) == E2M1:
                shift = builder.constant(FP4_SHIFT)
                builder.extend(Instruction(Op.SHL, (r,), (r, shift)) for values in fragments.values for r in values)
        for number, (m, n) in enumerate(product(*map(range, self.counts))):
            sums = tuple(self.accumulators[number * size :][:size])
            scales = (*self._scale(step, 0, m), *self._scale(step, 1, n)) if atom.scaling else ()
            builder.emit(Instruction(Op.MMA, sums, (*a.values[m], *b.values[n], *sums, *scales), atom=atom))

    def _scale(self, step: int, side: int, number: int) -> tuple[Register, ...]:
        """The register, and the selectors of its byte and its thread."""
        first, byte = self._scale_word(step)
        return self.fragments[first][side].scales[number], self.builder.constant(byte), self.builder.constant(0)
