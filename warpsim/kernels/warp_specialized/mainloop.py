"""The main loop: a producer warp that keeps the stages full, and consumer warpgroups that multiply them."""

from itertools import product
from typing import NamedTuple

from warpsim.isa.atoms import Atom
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.linear_combination import promotion
from warpsim.kernels.warp_specialized.config import SLAB, Config
from warpsim.kernels.warp_specialized.pipeline import Cursor, elected, scalar
from warpsim.kernels.warp_specialized.shared_storage import SharedStorage
from warpsim.kernels.warp_specialized.side_tiles import SideTile
from warpsim.kernels.warp_specialized.tile_scheduler import Tile
from warpsim.program.builder import Builder, Operand, Value, commit, index_arithmetic, wait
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

    def __init__(self, builder: Builder, config: Config, storage: SharedStorage, place: list[Value]) -> None:
        self.builder, self.config, self.pipeline = builder, config, storage.operands
        self.tiles, self.side_tiles = storage.tiles, storage.side_tiles
        self.cursor = Cursor(builder, "write", config.stages)
        down, across = config.cluster
        self.masks: list[Operand] = [
            _power_of_two(builder, place[0], down, 1) * sum(1 << down * n for n in range(across)) if across > 1 else 0,
            _power_of_two(builder, place[1], across, down) * ((1 << down) - 1) if down > 1 else 0,
        ]
        self.first_rows = [share * tile.share for tile, share in zip(self.tiles, reversed(place), strict=True)]
        self.starts = [rows * tile.width for tile, rows in zip(self.tiles, self.first_rows, strict=True)]

    def emit(self, corner: Tile, handles: list[Scalar], k_tiles: int, is_split: bool) -> None:
        """One output tile's k-tiles. `handles` are the maps of A, B and side tiles. A split's batch is its slice."""
        builder, at, top = self.builder, self.cursor, Label()
        left = builder.compute(Op.UMAD, 0, 0, k_tiles).named("k_tiles_left")
        steps, copies = [], []
        batch, first_k = (0, corner.batch * (k_tiles * self.config.threadblock.k)) if is_split else (corner.batch, 0)
        for n, tile in enumerate(self.tiles):
            contiguous, row = tile.matrix.pitch_linear(corner[n], first_k)
            place = builder.dot(contiguous, (0, 0)), self.first_rows[n] + row
            k, shared = tile.matrix.pitch_linear(*place)[1].named("k"), builder.variable("destination")
            steps.append(k.advance(tile.depth))
            copies.append(shared.assign(Op.UMAD, at.stage, tile.stage_bytes, self.starts[n]))
            for box in tile.boxes():
                target = self.pipeline.full_barrier(at), scalar(shared, tile.start + tile.offset(*box))
                source = handles[n], self.masks[n], *map(scalar, place, box), batch
                copies += (
                    *index_arithmetic(PER_COPY, "TMA operands"),
                    elected(Op.TENSOR_LOAD, *target, *source, note="AB"[n]),
                )
        for side_tile, handle in zip(self.side_tiles, handles[2:], strict=True):
            k_tile = builder.compute(Op.UMAD, 0, 0, 0).named("k_tile")
            steps.append(k_tile.advance(1))
            copies += self._side_copy(side_tile, handle, corner, k_tile)
        builder.place(top)
        builder.emit(self.pipeline.wait_until_empty(at), *index_arithmetic(PRODUCER_TRIP, "to uniform registers", 4))
        builder.emit(self.pipeline.expect(at), *copies, left.advance(-1), *steps, *at.advance())
        builder.emit(builder.repeat(left, top, SteadyLoop(2 * self.config.stages, self.config.stages, k_tiles)))

    def _side_copy(self, tile: SideTile, handle: Scalar, corner: Tile, k_tile: Value) -> list[Instruction]:
        row, shared = corner[tile.side] // tile.tile[tile.side] * tile.box_rows, self.builder.variable("destination")
        target = self.pipeline.full_barrier(self.cursor), shared
        return [
            shared.assign(Op.UMAD, self.cursor.stage, tile.stage_bytes, tile.start),
            *index_arithmetic(PER_COPY, "TMA operands"),
            elected(Op.TENSOR_LOAD, *target, handle, 0, 0, row, k_tile, corner.batch, note=tile.name),
        ]


def _power_of_two(builder: Builder, exponent: Value, limit: int, scale: int) -> Value:
    """2 ** (scale * exponent), for an exponent below `limit`."""
    power = builder.dot(1, (0, 0))
    for n in range(1, limit):
        builder.emit(power.assign(Op.USELECT, exponent < n, power, 1 << scale * n))
    return power


class Peer(NamedTuple):
    """A block to which a warp releases stages."""

    window: Value
    """Into its shared memory."""
    arrivals: Value
    """0 for a warp that has no such block."""
    mbarrier: Value


class Consumer:
    """`slab` is the first slab of a tile that this warpgroup takes."""

    def __init__(
        self,
        builder: Builder,
        gemm: Gemm,
        config: Config,
        atom: Atom,
        storage: SharedStorage,
        place: list[Value],
        slab: Operand,
    ) -> None:
        self.builder, self.gemm, self.config, self.atom, self.pipeline = builder, gemm, config, atom, storage.operands
        self.tiles, self.side_tiles = storage.tiles, storage.side_tiles
        self.metadata: list[list[Register]] = []
        """[slab, step], for a sparse A."""
        self.cursor = Cursor(builder, "read", config.stages)
        self.peers = self._peers(place)
        a = self.tiles[0]
        self.first_slab = builder.dot(0, (slab, a.offset(*a.matrix.pitch_linear(SLAB, 0)) // GRANULE))
        self.descriptors = builder.variable("a_stage"), builder.variable("b_stage")
        self.used = builder.variable("used")
        self.run, self.left = builder.variable("run"), builder.variable("k_tiles_left")
        count = config.slabs * config.threadblock.n // atom.shape.n * atom.registers("c")
        self.accumulators = builder.registers(count)
        """By slab, and then along n."""
        self.partial = builder.registers(count) if config.promote_every else self.accumulators

    def _peers(self, place: list[Value]) -> list[Peer]:
        """A stage is released to each block of the cluster's row and column, by one warp of the four."""
        (down, across), builder, peers = self.config.cluster, self.builder, []
        for first in range(0, down + across - 1, WARPGROUP):
            peer = builder.warp % WARPGROUP + first
            in_row = builder.dot(place[0], ((place[1] + peer + (1 - down)) % across, down))
            rank = builder.compute(Op.USELECT, peer < down, builder.dot(peer, (place[1], down)), in_row)
            window = builder.dot(1 << RANK_SHIFT, (rank, 1 << RANK_SHIFT))
            peers.append(Peer(window, (peer < down + across - 1).named("releases"), builder.variable("peer")))
        return peers

    def emit(self, k_tiles: int) -> None:
        """Issues one output tile's wgmma. Each k-tile is released while the next one is being multiplied."""
        builder, stages, top = self.builder, self.config.stages, Label()
        if self.config.promote_every:
            zero = builder.constant(0)
            builder.extend(Instruction(Op.MOV, pair, (zero, zero)) for pair in _chunks(self.accumulators, 2))
            builder.emit(self.run.assign(Op.UMAD, 0, 0, 0))
        self.k_tile(is_first=True)
        if k_tiles > 1:
            builder.emit(self.left.assign(Op.UMAD, 0, 0, k_tiles - 1))
            builder.place(top)
            self.k_tile(is_first=False)
            builder.emit(builder.repeat(self.left, top, SteadyLoop(2 * stages, stages, k_tiles - 1)))
        if self.config.promote_every and k_tiles * self.config.steps % self.config.promote_every:
            self._promote()

    def finish(self) -> None:
        self.builder.emit(*self.aim_release(), wait(Queue.WGMMA, 0), *self.release())

    def k_tile(self, is_first: bool) -> None:
        builder, continues = self.builder, self.run if self.config.promote_every else int(not is_first)
        builder.emit(self.pipeline.wait_until_full(self.cursor))
        self.multiply(is_first, continues, meanwhile=[] if is_first else self.aim_release())
        builder.extend([] if is_first else [wait(Queue.WGMMA, 1)])
        self.promote_if_due()
        builder.extend([] if is_first else self.release())

    def multiply(self, is_first: bool, continues: Operand, meanwhile: list[Instruction]) -> None:
        """Issues and commits the wgmma of the stage at hand, which becomes the `used` one."""
        builder, at = self.builder, self.cursor
        starts: list[Operand] = [self.first_slab, 0]
        for descriptor, tile, start in zip(self.descriptors, self.tiles, starts, strict=True):
            builder.emit(descriptor.assign(Op.UMAD, at.stage, tile.stage_bytes // GRANULE, start))
        builder.emit(Instruction(Op.WGMMA_FENCE), *index_arithmetic(CONSUMER_TRIP, "stage arithmetic", 2))
        builder.extend(meanwhile)
        first, *others = self._wgmma(continues)
        builder.emit(first, self.used.assign(Op.UMAD, at.mbarrier, 1, 0), *at.advance())
        builder.extend([] if is_first else [self.left.advance(-1)])
        for instruction in others:
            builder.emit(*index_arithmetic(PER_WGMMA, "descriptors"), instruction)
        builder.emit(commit(Queue.WGMMA))

    def promote_if_due(self) -> None:
        builder = self.builder
        if every := self.config.promote_every:
            builder.emit(self.run.assign(Op.URING, self.run, self.config.steps, every))
            with builder.unless(self.run):
                self._promote()
            builder.extend(index_arithmetic(PROMOTION_TRIP, "promotion count", chain_every=1))

    def _wgmma(self, continues: Operand) -> list[Instruction]:
        """One k-tile's instructions. Unless it `continues`, the first ones start their sums from zero."""
        (a, b), tile, shape = self.tiles, self.config.threadblock, self.atom.shape
        flags = Flag.TRANSPOSE * (not a.matrix.k_major) | Flag.TRANSPOSE_B * (not b.matrix.k_major)
        corners = list(product(range(0, tile.m, SLAB * self.config.warpgroups), range(0, tile.n, shape.n)))
        instructions = []
        for k in range(0, tile.k, shape.k):
            for (m, n), sums in zip(corners, _chunks(self.partial, self.atom.registers("c")), strict=True):
                left, right = map(scalar, self.descriptors, (a.descriptor(m, k), b.descriptor(n, k)))
                scalars = left, right, scalar(1 if k else continues)
                metadata = (self.metadata[m // (SLAB * self.config.warpgroups)][k // shape.k],) if self.metadata else ()
                instructions.append(
                    Instruction(Op.WGMMA, sums, metadata + sums, flags=Flag(flags), atom=self.atom, scalars=scalars)
                )
        return instructions

    def _promote(self) -> None:
        self.builder.emit(wait(Queue.WGMMA, 0))
        self.builder.extend(promotion(self.accumulators, self.partial, self.atom.d))

    def aim_release(self) -> list[Instruction]:
        return [peer.mbarrier.assign(Op.UMAD, self.used, 1, peer.window) for peer in self.peers]

    def release(self) -> list[Instruction]:
        return [self.pipeline.release(peer.mbarrier, peer.arrivals) for peer in self.peers]


def _chunks(registers: list[Register], size: int) -> list[tuple[Register, ...]]:
    return [tuple(registers[first : first + size]) for first in range(0, len(registers), size)]
