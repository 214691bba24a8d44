"""The main loop: a pair's producers, and the warp whose one thread multiplies for its block or its pair."""

from collections.abc import Iterator

from warpsim.isa.atoms import CORE_ROWS, WARP_SIZE, Atom
from warpsim.isa.tcgen05 import LANES
from warpsim.kernels.sm100.config import Sm100Config
from warpsim.kernels.sm100.tensor_memory import CHUNK_COLUMNS, TensorMemory
from warpsim.kernels.warp_specialized.config import Config
from warpsim.kernels.warp_specialized.mainloop import Producer, power_of_two
from warpsim.kernels.warp_specialized.pipeline import PipelineState, elected, scalar
from warpsim.kernels.warp_specialized.shared_storage import SharedStorage
from warpsim.kernels.warp_specialized.side_tiles import CHUNK_BYTES, CHUNK_SCALES
from warpsim.kernels.warp_specialized.tile_scheduler import Tile
from warpsim.layout.gemm import ceil_div
from warpsim.program.builder import Builder, Operand, Value, index_arithmetic
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction, Label, Scalar, SteadyLoop
from warpsim.program.opcodes import Op
from warpsim.program.scalars import RANK_SHIFT
from warpsim.program.tensor_map import GRANULE, matrix_descriptor
from warpsim.program.tensor_memory import COPY_MODES, D_TYPES, KIND_MODES, OPERAND_TYPES, Field

# Integer instructions in nvcc 13.0's code, beyond the uniform ones here.
PER_TRIP = 8
PER_MMA = 4


def pairing(config: Config) -> Flag:
    return Flag.PAIRED if config.blocks > 1 else Flag.NONE


class PairProducer(Producer):
    """Each block loads its own rows of A and its half of B. All their bytes count at the leader's mbarrier."""

    flags = Flag.PAIRED

    def __init__(self, builder: Builder, config: Config, storage: SharedStorage, place: list[Value]) -> None:
        self.side = (place[0] % 2).named("side")
        self.leads = 1 - self.side
        self.expected = self.leads * (2 * storage.operands.stage_bytes)
        super().__init__(builder, config, storage, place)

    def sharers_of_b(self, place: list[Value]) -> tuple[Operand, Value]:
        down, across = self.config.cluster
        builder = self.builder
        column = power_of_two(builder, place[1], across, down) * sum(1 << x for x in range(0, down, 2))
        return column * (self.side + 1) if down > 2 else 0, place[0] // 2

    def corners(self, work: Tile) -> tuple[Value, Value]:
        return work.row, self.builder.dot(work.column, (self.side, self.config.share.n))

    def expect(self) -> Instruction:
        barrier = self.pipeline.full_barrier(self.cursor)
        return elected(Op.MBARRIER_ARRIVE, barrier, self.leads, self.expected, note="stage expected")

    def full_barrier(self) -> Scalar:
        """With the rank of an even block."""
        return scalar(self.cursor.mbarrier, self.pipeline.full + (1 << RANK_SHIFT))


class Multiplier:
    """`place` is the block's (m, n) in its cluster."""

    def __init__(
        self,
        builder: Builder,
        config: Sm100Config,
        atom: Atom,
        storage: SharedStorage,
        memory: TensorMemory,
        place: list[Value],
    ) -> None:
        self.builder, self.config, self.atom, self.storage, self.memory = builder, config, atom, storage, memory
        self.stage = PipelineState(builder, "read", config.stages)
        self.slot = PipelineState(builder, "sums", memory.pipeline.stages)
        self.descriptors = [builder.variable("descriptor") for _ in storage.staged]
        self.continues = builder.variable("continues")
        self.left = builder.variable("k_tiles_left")
        self.loaders, self.own = self._masks(place) if config.cluster != (1, 1) else (0, 0)

    def _masks(self, place: list[Value]) -> tuple[Operand, Operand]:
        """The blocks that fill this one's stages, which are those of its rows and its column, and it with its peer."""
        builder = self.builder
        down, across = self.config.cluster
        rows = power_of_two(builder, place[0], down, 1) * ((1 << self.config.blocks) - 1)
        first = power_of_two(builder, place[1], across, down)
        own = rows * first
        every_column = sum(1 << (down * n) for n in range(across))
        return builder.dot(0, (rows, every_column), (first, (1 << down) - 1), (own, -1)).named("loaders"), own

    def emit(self, k_tiles: int) -> None:
        """One output tile. A commit releases each stage once its MMAs are over, and a last one announces the sums."""
        builder = self.builder
        at = self.stage
        stages = self.storage.operands
        memory = self.memory
        sums = (self.slot.count % memory.buffers * memory.pitch).named("sums")
        builder.emit(memory.pipeline.wait_until_empty(self.slot))
        builder.emit(self.continues.assign(Op.UMAD, 0, 0, 0), self.left.assign(Op.UMAD, 0, 0, k_tiles))
        top = builder.place(Label())
        for descriptor, tile in zip(self.descriptors, self.storage.staged, strict=True):
            builder.emit(descriptor.assign(Op.UMAD, at.stage, tile.stage_bytes // GRANULE, 0))
        builder.emit(stages.wait_until_full(at), *index_arithmetic(PER_TRIP, "stage arithmetic"), *self._copies())
        for step in range(self.config.steps):
            builder.emit(*index_arithmetic(PER_MMA, "descriptors"), self._mma(step, sums))
        builder.emit(self._commit(scalar(at.mbarrier, stages.empty), self.loaders, "stage released"))
        builder.emit(self.left.advance(-1), self.continues.assign(Op.UMAD, 0, 0, 1), *at.advance())
        builder.emit(builder.repeat(self.left, top, SteadyLoop(2 * stages.stages, stages.stages, k_tiles)))
        builder.emit(self._commit(memory.pipeline.full_barrier(self.slot), self.own, "sums full"), *self.slot.advance())

    def _commit(self, mbarrier: Scalar, mask: Operand, note: str) -> Instruction:
        return elected(Op.TCGEN05_COMMIT, mbarrier, mask, flags=pairing(self.config), note=note)

    def _copies(self) -> Iterator[Instruction]:
        """Each chunk of scales goes to all four quarters of tensor memory."""
        shape = {"mode": COPY_MODES["warpx4"], "count": WARP_SIZE, "width": GRANULE}
        for tile, stage, first in zip(self.storage.side_tiles, self.descriptors[2:], self.memory.scales, strict=False):
            for chunk in range(tile.stage_bytes // CHUNK_BYTES):
                source = matrix_descriptor(tile.start + chunk * CHUNK_BYTES, GRANULE, CORE_ROWS * GRANULE, 0)
                operands = first + chunk * CHUNK_COLUMNS, scalar(stage, source)
                yield elected(Op.TCGEN05_COPY, *operands, flags=pairing(self.config), note=tile.name, **shape)

    def _mma(self, step: int, sums: Value) -> Instruction:
        atom = self.atom
        count = self.atom.scaling.per_row if self.atom.scaling else 0
        chunk, byte = divmod(step * count, CHUNK_SCALES)
        kind = KIND_MODES[atom.kind]
        a, b = (
            scalar(stage, tile.descriptor(0, step * atom.shape.k))
            for stage, tile in zip(self.descriptors, self.storage.tiles, strict=False)
        )
        scales = [
            first + chunk * CHUNK_COLUMNS * ceil_div(side, LANES)
            for first, side in zip(self.memory.scales, self.config.threadblock, strict=False)
            if count
        ]
        operands = self._instruction_descriptor(kind, byte), sums, a, b, 1 if step else self.continues, *scales
        note = f"m{atom.shape.m}n{atom.shape.n}k{atom.shape.k}, kind::{atom.kind}"
        return elected(Op.TCGEN05_MMA, *operands, flags=pairing(self.config), mode=kind, count=count, note=note)

    def _instruction_descriptor(self, kind: int, byte: int) -> int:
        atom = self.atom
        a, b = self.storage.tiles
        numbers = OPERAND_TYPES[kind].tolist()
        fields = {
            Field.A_TYPE: numbers.index(atom.a.type),
            Field.B_TYPE: numbers.index(atom.b.type),
            Field.TRANSPOSE_A: not a.matrix.k_major,
            Field.TRANSPOSE_B: not b.matrix.k_major,
            Field.M: atom.shape.m // 16,
            Field.N: atom.shape.n // 8,
            Field.D_TYPE: D_TYPES.index(atom.d.type),
        }
        if atom.scaling:
            is_ue8m0 = not atom.scaling.format.fraction_bits
            fields |= {Field.A_SCALE_BYTE: byte, Field.B_SCALE_BYTE: byte, Field.HAS_UE8M0: is_ue8m0}
        return sum(value << field for field, value in fields.items())
