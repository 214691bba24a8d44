"""The main loop: a producer warp that keeps the stages full, and consumer warpgroups that multiply them."""

from typing import NamedTuple

from warpsim.isa.atoms import CORE_ROWS, Atom
from warpsim.kernels.elementwise import accumulate, chunks
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.config import SLAB, Config
from warpsim.kernels.warp_specialized.pipeline import PipelineState, elected, scalar
from warpsim.kernels.warp_specialized.shared_storage import SharedStorage
from warpsim.kernels.warp_specialized.side_tiles import SideTile
from warpsim.kernels.warp_specialized.tile_scheduler import Tile
from warpsim.program.builder import Builder, Operand, Value, commit, index_arithmetic, slow_reads, wait
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction, Label, Register, Scalar, SteadyLoop
from warpsim.program.opcodes import Op, Queue
from warpsim.program.scalars import RANK_SHIFT, WARPGROUP
from warpsim.program.tensor_map import GRANULE

# Integer instructions in nvcc 13.0's code, beyond the uniform ones here.
PRODUCER_TRIP = 16
PER_COPY = 3
CONSUMER_TRIP = 12
PROMOTION_TRIP = 15
PER_WGMMA = 4


class Producer:
    """`place` is the block's (m, n) in its cluster."""

    flags = Flag.NONE

    def __init__(self, builder: Builder, config: Config, storage: SharedStorage, place: list[Value]) -> None:
        self.builder, self.config, self.pipeline = builder, config, storage.operands
        self.tiles, self.side_tiles = storage.tiles, storage.side_tiles
        self.cursor = PipelineState(builder, "write", config.stages)
        down, across = config.cluster
        row = (
            power_of_two(builder, place[0], down, 1) * sum(1 << (down * n) for n in range(across)) if across > 1 else 0
        )
        column, share = self.sharers_of_b(place)
        self.masks: list[Operand] = [row, column]
        self.first_rows = [share * tile.share for tile, share in zip(self.tiles, (place[1], share), strict=True)]
        self.starts = [rows * tile.width for tile, rows in zip(self.tiles, self.first_rows, strict=True)]

    def sharers_of_b(self, place: list[Value]) -> tuple[Operand, Value]:
        """The multicast mask of the blocks that share B, or 0 if no other does, and this block's number among them."""
        down, across = self.config.cluster
        return power_of_two(self.builder, place[1], across, down) * ((1 << down) - 1) if down > 1 else 0, place[0]

    def corners(self, work: Tile) -> tuple[Value, Value]:
        """The first row of A that the block needs, and its first column of B."""
        return work.row, work.column

    def expect(self) -> Instruction:
        return self.pipeline.expect(self.cursor)

    def full_barrier(self) -> Scalar:
        return self.pipeline.full_barrier(self.cursor)

    def emit(self, work: Tile, handles: list[Scalar], most_k_tiles: int) -> None:
        """One output tile's k-tiles. `handles` are the maps of A, B and side tiles."""
        builder = self.builder
        at = self.cursor
        top = Label()
        stages = self.config.stages
        left = builder.compute(Op.UMAD, 0, 0, work.k_tiles).named("k_tiles_left")
        corners, steps, copies = self.corners(work), [], []
        for n, tile in enumerate(self.tiles):
            contiguous, row = tile.matrix.pitch_linear(corners[n], work.first_k_tile * tile.depth)
            place = builder.dot(contiguous, (0, 0)), self.first_rows[n] + row
            k = tile.matrix.pitch_linear(*place)[1].named("k")
            shared = builder.variable("destination")
            steps.append(k.advance(tile.depth))
            copies.append(shared.assign(Op.UMAD, at.stage, tile.stage_bytes, self.starts[n]))
            for box in tile.boxes():
                target = self.full_barrier(), scalar(shared, tile.start + tile.offset(*box))
                source = handles[n], self.masks[n], *map(scalar, place, box), work.batch
                copies += (
                    *index_arithmetic(PER_COPY, "TMA operands"),
                    elected(Op.TENSOR_LOAD, *target, *source, flags=self.flags, note="AB"[n]),
                )
        for side_tile, handle in zip(self.side_tiles, handles[2:], strict=True):
            k_tile = builder.compute(Op.UMAD, 0, 0, work.first_k_tile).named("k_tile")
            steps.append(k_tile.advance(1))
            copies += self._side_copy(side_tile, handle, work, k_tile)
        builder.place(top)
        builder.emit(self.pipeline.wait_until_empty(at), *index_arithmetic(PRODUCER_TRIP, "to uniform registers", 4))
        builder.emit(self.expect(), *copies, left.advance(-1), *steps, *at.advance())
        # Where trips vary, fast timing must see the same number left as in the consumers, which peel one off.
        depth = stages + isinstance(work.k_tiles, Value)
        builder.emit(builder.repeat(left, top, SteadyLoop(2 * stages, depth, most_k_tiles)))

    def _side_copy(self, tile: SideTile, handle: Scalar, corner: Tile, k_tile: Value) -> list[Instruction]:
        row = corner[tile.side] // tile.tile[tile.side] * tile.box_rows
        shared = self.builder.variable("destination")
        target = self.full_barrier(), shared
        group = self.builder.variable("group") if tile.period > 1 else k_tile
        return [
            shared.assign(Op.UMAD, self.cursor.stage, tile.stage_bytes, tile.start),
            *([group.assign(Op.UDIV, k_tile, tile.period)] if tile.period > 1 else []),
            *index_arithmetic(PER_COPY, "TMA operands"),
            elected(Op.TENSOR_LOAD, *target, handle, 0, 0, row, group, corner.batch, flags=self.flags, note=tile.name),
        ]


def power_of_two(builder: Builder, exponent: Value, limit: int, scale: int) -> Value:
    """2 ** (scale * exponent), for an exponent below `limit`."""
    power = builder.dot(1, (0, 0))
    for n in range(1, limit):
        builder.emit(power.assign(Op.USELECT, exponent < n, power, 1 << (scale * n)))
    return power


class Peer(NamedTuple):
    """A block to which a warp releases stages."""

    window: Value
    """Added to a shared address, it points into that block's shared memory."""
    arrivals: Value
    """0 for a warp that has no such block."""
    mbarrier: Value


class Consumer:
    """`number` is this warpgroup's among those that work on a tile."""

    def __init__(
        self,
        builder: Builder,
        gemm: Gemm,
        config: Config,
        atom: Atom,
        storage: SharedStorage,
        place: list[Value],
        number: Operand,
    ) -> None:
        self.builder, self.gemm, self.config, self.atom, self.pipeline = builder, gemm, config, atom, storage.operands
        self.tiles, self.side_tiles = storage.tiles, storage.side_tiles
        self.sources: list[list[list[Register]]] = []
        """[step, slab] -> what an instruction takes from registers besides its sums: A, or a sparse A's metadata."""
        self.cursor = PipelineState(builder, "read", config.stages)
        self.peers = self._peers(place)
        tile, side = (self.tiles[0], SLAB) if config.abreast == 1 else (self.tiles[1], CORE_ROWS)
        start = builder.dot(0, (number, tile.offset(*tile.matrix.pitch_linear(side, 0)) // GRANULE))
        self.starts: list[Operand] = [start if own is tile else 0 for own in self.tiles]
        self.descriptors = builder.variable("a_stage"), builder.variable("b_stage")
        self.used = builder.variable("used")
        self.run = builder.variable("run")
        self.left = builder.variable("k_tiles_left")
        count = len(config.corners) * atom.registers("c")
        self.accumulators = builder.registers(count)
        """By slab, and then along n."""
        self.partial = builder.registers(count) if config.promote_every else self.accumulators

    def _peers(self, place: list[Value]) -> list[Peer]:
        """A stage is released to each block of the cluster's row and column, by one warp of the four."""
        down, across = self.config.cluster
        builder = self.builder
        peers = []
        for first in range(0, down + across - 1, WARPGROUP):
            peer = builder.warp % WARPGROUP + first
            in_row = builder.dot(place[0], ((place[1] + peer + (1 - down)) % across, down))
            rank = builder.compute(Op.USELECT, peer < down, builder.dot(peer, (place[1], down)), in_row)
            window = builder.dot(1 << RANK_SHIFT, (rank, 1 << RANK_SHIFT))
            peers.append(Peer(window, (peer < down + across - 1).named("releases"), builder.variable("peer")))
        return peers

    def emit(self, k_tiles: Operand, most_k_tiles: int) -> None:
        """Issues one output tile's wgmma. Each k-tile is released while the next one is being multiplied."""
        builder, every = self.builder, self.config.promote_every
        if every:
            zero = builder.constant(0)
            builder.extend(Instruction(Op.MOV, pair, (zero, zero)) for pair in chunks(self.accumulators, 2))
            builder.emit(self.run.assign(Op.UMAD, 0, 0, 0))
        self.k_tile(is_first=True)
        if isinstance(k_tiles, Value):
            with builder.unless(k_tiles < 2):
                self._loop(k_tiles - 1, most_k_tiles - 1)
            if every and every > self.config.steps:
                with builder.unless(self.run < 1):
                    self._promote()
            return
        if k_tiles > 1:
            self._loop(k_tiles - 1, k_tiles - 1)
        if every and k_tiles * self.config.steps % every:
            self._promote()

    def _loop(self, trips: Operand, most_trips: int) -> None:
        builder, stages = self.builder, self.config.stages
        builder.emit(self.left.assign(Op.UMAD, 0, 0, trips))
        top = builder.place(Label())
        if isinstance(trips, Value):  # stream-K's scheduler leaves nvcc no uniform register for the stages' address
            builder.extend(slow_reads(1, "the block's rank"))
        self.k_tile(is_first=False)
        builder.emit(builder.repeat(self.left, top, SteadyLoop(2 * stages, stages, most_trips)))

    def finish(self) -> None:
        self.builder.emit(*self.aim_release(), wait(Queue.WGMMA, 0), *self.release())

    def k_tile(self, is_first: bool) -> None:
        builder = self.builder
        continues = self.run if self.config.promote_every else int(not is_first)
        builder.emit(self.pipeline.wait_until_full(self.cursor))
        self.multiply(is_first, continues, meanwhile=[] if is_first else self.aim_release())
        builder.extend([] if is_first else [wait(Queue.WGMMA, 1)])
        self.promote_if_due()
        builder.extend([] if is_first else self.release())

    def multiply(self, is_first: bool, continues: Operand, meanwhile: list[Instruction]) -> None:
        """Issues and commits the wgmma of the stage at hand, which becomes the `used` one."""
        builder = self.builder
        builder.emit(
            *self.aim_descriptors(),
            Instruction(Op.WGMMA_FENCE),
            *index_arithmetic(CONSUMER_TRIP, "stage arithmetic", 2),
        )
        builder.extend(meanwhile)
        first, *others = (i for step in range(self.config.steps) for i in self.wgmma(step, continues))
        builder.emit(first, *self.move_on(is_first))
        for instruction in others:
            builder.emit(*index_arithmetic(PER_WGMMA, "descriptors"), instruction)
        builder.emit(commit(Queue.WGMMA))

    def aim_descriptors(self) -> list[Instruction]:
        return [
            descriptor.assign(Op.UMAD, self.cursor.stage, tile.stage_bytes // GRANULE, start)
            for descriptor, tile, start in zip(self.descriptors, self.tiles, self.starts, strict=True)
        ]

    def move_on(self, is_first: bool) -> list[Instruction]:
        count_down = [] if is_first else [self.left.advance(-1)]
        return [self.used.assign(Op.UMAD, self.cursor.mbarrier, 1, 0), *self.cursor.advance(), *count_down]

    def promote_if_due(self) -> None:
        builder = self.builder
        if every := self.config.promote_every:
            builder.emit(self.run.assign(Op.URING, self.run, self.config.steps, every))
            with builder.unless(self.run):
                self._promote()
            builder.extend(index_arithmetic(PROMOTION_TRIP, "promotion count", chain_every=1))

    def wgmma(self, step: int, continues: Operand) -> list[Instruction]:
        """One step's instructions. Unless the k-tile `continues`, its first step starts the sums from zero."""
        a, b = self.tiles
        k = step * self.atom.shape.k
        in_registers = bool(self.gemm.weights)
        flags = Flag.NONE if a.matrix.k_major or in_registers else Flag.TRANSPOSE
        if not b.matrix.k_major:
            flags |= Flag.TRANSPOSE_B
        instructions = []
        for (m, n), sums in zip(self.config.corners, chunks(self.partial, self.atom.registers("c")), strict=True):
            left = scalar() if in_registers else scalar(self.descriptors[0], a.descriptor(m, k))
            scalars = left, scalar(self.descriptors[1], b.descriptor(n, k)), scalar(1 if step else continues)
            sources = *(self.sources[step][m // self.config.rows] if self.sources else ()), *sums
            instructions.append(Instruction(Op.WGMMA, sums, sources, flags=flags, atom=self.atom, scalars=scalars))
        return instructions

    def _promote(self) -> None:
        self.builder.emit(wait(Queue.WGMMA, 0))
        self.builder.extend(accumulate(self.accumulators, self.partial, self.atom.d))

    def aim_release(self) -> list[Instruction]:
        return [peer.mbarrier.assign(Op.UMAD, self.used, 1, peer.window) for peer in self.peers]

    def release(self) -> list[Instruction]:
        return [self.pipeline.release(peer.mbarrier, peer.arrivals) for peer in self.peers]
