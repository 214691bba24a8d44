"""CUTLASS's MmaMultistage: cp.async keeps a ring of shared-memory stages full, ahead of the math."""

from copy import copy
from dataclasses import replace

from warpsim.codegen.interleaving import Timeline, mingle
from warpsim.hardware.model import Gpu
from warpsim.isa.formats import Type
from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.main_loop import MainLoop
from warpsim.kernels.universal.operand_tiles import GlobalTile, SharedTile
from warpsim.kernels.universal.tiling import BlockWork
from warpsim.kernels.universal.warp_mma import WarpPipeline
from warpsim.layout.gemm import ceil_div
from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.builder import Builder, Value, barrier, commit, index_arithmetic, wait
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Op, Queue

# The integer instructions that nvcc 13.0 spends, counted in the machine code of the recorded kernels.
SETUP_INSTRUCTIONS = 200
SETUP_INSTRUCTIONS_PER_COPY = 4
SETUP_INSTRUCTIONS_FOR_NARROW_COPIES = 100
LOOP_INSTRUCTIONS = 22
INSTRUCTIONS_PER_VECTOR = 2
INSTRUCTIONS_PER_COPY = 3
# And the cycles that it leaves for each part of the loop.
WIDE_LOAD_CYCLES, LOAD_CYCLES = 8, 3
VECTOR_CYCLES = 24  # the chain from a mask to a predicate
BARRIER_CYCLES = 24


class Multistage(MainLoop):
    def __init__(self, builder: Builder, config: Config, warp: WarpPipeline, work: BlockWork, gpu: Gpu) -> None:
        super().__init__(builder, config, warp.tiles, work)
        self.warp, self.gpu = warp, gpu
        self.vectors = [self._vectors(*parts) for parts in zip(warp.tiles, self.sources, self.stages, strict=True)]

    def emit(self) -> None:
        super().emit()
        self.builder.emit(commit(Queue.CP_ASYNC), wait(Queue.CP_ASYNC, 0), barrier())

    def _prologue(self) -> None:
        """Fills all the stages but one, and loads the first fragments."""
        builder = self.builder
        copies = [instruction for vectors in self.vectors for vector in vectors for instruction in vector]
        setup = SETUP_INSTRUCTIONS + SETUP_INSTRUCTIONS_PER_COPY * sum(i.op == Op.CP_ASYNC for i in copies)
        if self.tiles[0].thread_map.vector > self.config.alignment:
            setup += SETUP_INSTRUCTIONS_FOR_NARROW_COPIES
        builder.extend(index_arithmetic(setup, "thread offsets and predicates", chain_every=3))
        for stage in range(self.config.stages - 1):
            builder.extend(map(copy, copies))
            builder.extend(self.next_tile(after_first=stage == 0))
            builder.emit(commit(Queue.CP_ASYNC))
        builder.extend(self.warp.clear())
        builder.emit(wait(Queue.CP_ASYNC, self.config.stages - 2), barrier(), *self.warp.load(0))

    def _k_tile(self, tiles_left: Value) -> list[Instruction]:
        """One trip of the loop. Its only barrier comes before the loads of the last step, which read the next stage."""
        steps = self.config.steps
        math = [instruction for step in range(steps) for instruction in self.warp.multiply(step)]
        each, plan = len(math) // steps, Timeline(math, self.gpu)
        for step in range(steps - 1):
            plan.skip_to(step * each)
            loads = self.warp.load(step + 1)
            counting = [tiles_left.advance(-1), *index_arithmetic(LOOP_INSTRUCTIONS, "stage offsets and masks")]
            plan.add(mingle(loads, counting if step == 0 else []), _cycles(loads), latest=(step + 1) * each)
            self._copy(plan, step)
        self._copy(plan, steps - 1)
        plan.skip_to((steps - 1) * each - 1)
        turn = [*self.warp.next_stage(), *self.next_tile(after_first=False), commit(Queue.CP_ASYNC)]
        plan.add([*turn, wait(Queue.CP_ASYNC, self.config.stages - 2), barrier()], BARRIER_CYCLES)
        plan.fit(spare=BARRIER_CYCLES)
        plan.add([], BARRIER_CYCLES)
        loads = self.warp.load(0)
        plan.add(loads, _cycles(loads), earliest=(steps - 1) * each)
        return plan.merged()

    def _copy(self, plan: Timeline, step: int) -> None:
        """The copies that go with one step."""
        for vectors in self.vectors:
            size = ceil_div(len(vectors), self.config.steps)
            for vector in vectors[step * size : (step + 1) * size]:
                plan.add(list(map(_predicated, vector)), max(VECTOR_CYCLES, 2 * len(vector)))

    def _vectors(self, tile: SharedTile, source: GlobalTile, stage: Value) -> list[list[Instruction]]:
        """For each of a thread's vectors, the instructions that copy it. Only a 16-byte copy can bypass L1."""
        matrix, threads = tile.matrix, tile.thread_map
        width = self.config.alignment * matrix.format.bytes
        flags = Flag.PREFETCH_LINE | (Flag.BYPASS_L1 if width == VECTOR_BYTES else Flag.NONE)
        vectors = []
        rows = sorted({int(vector.strided[0]) for vector in threads.vectors})
        multiplied = {row for number, row in enumerate(rows) if number.bit_count() > 1}  # where no shift will do
        for vector in threads.vectors:
            instructions = index_arithmetic(INSTRUCTIONS_PER_VECTOR, "pointer and predicate")
            if vector.strided[0] in multiplied:
                multiplied.remove(vector.strided[0])
                instructions[0].type = Type.U64
            for contiguous, strided, active in threads.accesses(vector):
                shared = self.builder.shared_address(
                    tile.offsets(*matrix.pitch_linear(contiguous, strided)), stage, active
                )
                global_ = self.builder.tile_address(source.corner, strided, contiguous, active)
                instructions += index_arithmetic(INSTRUCTIONS_PER_COPY, "pointer and predicate")
                instructions.append(
                    Instruction(
                        Op.CP_ASYNC, flags=flags, width=width, shared=shared, global_=global_, note=matrix.name.upper()
                    )
                )
            vectors.append(instructions)
        return vectors


def _predicated(instruction: Instruction) -> Instruction:
    """Only the prologue's copies fill with zeros."""
    return replace(instruction, flags=instruction.flags | Flag.PREDICATED if instruction.global_ else instruction.flags)


def _cycles(loads: list[Instruction]) -> int:
    return sum(WIDE_LOAD_CYCLES if len(load.dst) > 2 else LOAD_CYCLES for load in loads)
