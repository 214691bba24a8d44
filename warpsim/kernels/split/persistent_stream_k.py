"""Stream-K for wgmma: the cooperative kernel, with CUTLASS's StreamKScheduler in its deterministic mode."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from warpsim.kernels.gemm import Gemm
from warpsim.kernels.split.persistent_plan import PersistentPlan
from warpsim.kernels.split.workspace import Workspace
from warpsim.kernels.warp_specialized.config import Config, consumer_threads
from warpsim.kernels.warp_specialized.kernel import WarpSpecializedKernel
from warpsim.kernels.warp_specialized.tile_scheduler import Tile, TileScheduler
from warpsim.program.builder import Builder, Operand, Value, index_arithmetic
from warpsim.program.instructions import Instruction, Label, Register
from warpsim.program.opcodes import Op
from warpsim.program.program import Program
from warpsim.program.recipe import Recipe, SharedRegion, SplitSums, k_tiles
from warpsim.program.scalars import WARPGROUP

NAMED_BARRIER = 2
# Integer instructions in nvcc 13.0's code, beyond those of the plain scheduler and the uniform ones here.
FIRST_UNIT = 150
PER_PART = 100
BEFORE_FIXUP = 80
OTHER_PATHS = 2700
"""Each role has three copies of the scheduler, and the fixup has modes that the host never chooses."""


class WholeTileScheduler(TileScheduler):
    """Stream-K's, where its estimate says that sharing tiles would not pay."""

    instructions = TileScheduler.instructions + PER_PART
    unused_code = OTHER_PATHS


class StreamKScheduler(WholeTileScheduler):
    """A unit's tiles go from the last to the first, so that the part which a neighbour waits for comes early."""

    def __init__(self, gemm: Gemm, config: Config, plan: PersistentPlan) -> None:
        super().__init__(gemm, config)
        self.plan, self.size = plan, config.cluster[0] * config.cluster[1]

    @property
    def clusters(self) -> int:
        return self.room

    def start(self, builder: Builder) -> None:
        super().start(builder)
        plan = self.plan
        self.group, self.begin, self.end = self.first % plan.groups, builder.variable("begin"), builder.variable("end")
        for following, edge in enumerate((self.begin, self.end)):
            with builder.scratch():
                builder.emit(edge.assign(Op.UMAD, 0, 0, plan.edge(self.group, self.first // plan.groups + following)))
        self.next_whole = (self.first + (plan.shared_tiles - plan.units + self.room)).named("next_whole_tile")
        self.rank = builder.dot(self.place[0], (self.place[1], self.cluster[0]))
        self.first_k_tile, self.count, self.lock = map(builder.variable, ("first_k_tile", "k_tiles", "lock"))
        self.corner = self.corner._replace(first_k_tile=self.first_k_tile, k_tiles=self.count)
        builder.extend(index_arithmetic(FIRST_UNIT, "the block's unit", chain_every=2))

    def dismiss_idle(self, builder: Builder) -> None:
        with builder.unless((self.first < self.plan.units) * (self.begin < self.end)):
            builder.emit(Instruction(Op.EXIT))

    @contextmanager
    def tiles(self, builder: Builder, period: int, first_wave: Operand = 0, step: int = 1) -> Iterator[Tile]:
        top, more, found = builder.place(Label()), self.more, Label()
        builder.emit(more.assign(Op.ULESS, self.begin, self.end))
        with builder.unless(more):
            builder.emit(*self._take_whole_tile(), builder.branch(1, found))
        builder.extend(self._take_part())
        builder.place(found)
        builder.emit(self.lock.assign(Op.UMAD, self.number, self.size, self.rank))
        self.locate(builder)
        yield self.corner
        builder.emit(
            more.assign(Op.ULESS, self.begin, self.end), self.spare.assign(Op.ULESS, self.next_whole, self.total)
        )
        builder.emit(more.advance(self.spare), self.wave.advance(1), builder.next_wave(more, top, self.wave, period))

    def _take_whole_tile(self) -> Iterator[Instruction]:
        yield from (self.number.assign(Op.UMAD, 0, 0, self.next_whole), self.next_whole.advance(self.room))
        yield from (self.first_k_tile.assign(Op.UMAD, 0, 0, 0), self.count.assign(Op.UMAD, 0, 0, self.k_tiles))

    def _take_part(self) -> Iterator[Instruction]:
        tile, first, count, end = self.number, self.first_k_tile, self.count, self.end
        yield from (count.assign(Op.UMAD, 0, 0, end), end.advance(-1), tile.assign(Op.UDIV, end, self.k_tiles))
        yield from (end.assign(Op.UMAD, tile, self.k_tiles, 0), first.assign(Op.UMIN, self.begin, end))
        yield from (first.assign(Op.UMAD, first, -1, self.begin), count.assign(Op.UMAD, end, -1, count))
        yield from (count.assign(Op.UMAD, first, -1, count), tile.assign(Op.UMAD, tile, self.plan.groups, self.group))

    @contextmanager
    def finishing(self, builder: Builder, accumulators: list[Register] | None = None) -> Iterator[None]:
        goes_on = (self.first_k_tile + self.count < self.k_tiles).named("goes_on")
        if accumulators:
            with builder.unless(self.count > self.k_tiles - 1):
                self._fix_up(builder, accumulators, goes_on)
        with builder.unless(goes_on):
            yield

    def _fix_up(self, builder: Builder, accumulators: list[Register], goes_on: Value) -> None:
        """A tile's first part is stored and the next ones are added to it in turn. The last takes the sum in.

        The tile's lock counts the k-tiles that are in the workspace.
        """
        slots = self.plan.shared_tiles * self.size
        threads = consumer_threads(self.config)
        workspace = Workspace(builder, self.gemm.accumulator, len(accumulators), slots, 1, threads)
        builder.extend(index_arithmetic(BEFORE_FIXUP, "the tile's number", chain_every=2))
        slot = workspace.slot(self.lock)
        bystander = builder.warp - WARPGROUP
        passed = Label()
        done = Label()
        with builder.unless(self.first_k_tile):
            workspace.store(slot, accumulators)
            builder.emit(builder.branch(1, passed))
        with builder.unless(bystander):
            builder.emit(Instruction(Op.ACQUIRE, uniform_src=(self.lock.register, self.first_k_tile.register)))
        builder.emit(self._barrier())
        with builder.unless(goes_on):
            workspace.load_and_add(slot, accumulators)
            builder.emit(builder.branch(1, done))
        workspace.add_atomically(slot, accumulators)
        builder.place(passed)
        builder.emit(self._barrier())
        with builder.unless(bystander):
            builder.emit(Instruction(Op.RELEASE, uniform_src=(self.lock.register, self.count.register)))
        builder.place(done)

    def _barrier(self) -> Instruction:
        return Instruction(Op.BARRIER, index=NAMED_BARRIER, count=WARPGROUP * self.config.warpgroups)

    def describe(self, program: Program) -> Program:
        return replace(super().describe(program), uneven_trips=self.total * self.size * self.k_tiles)


class WgmmaStreamKKernel(WarpSpecializedKernel):
    def make_scheduler(self) -> TileScheduler:
        gemm, plain = self.gemm, WholeTileScheduler(self.gemm, self.config)
        message = "CUTLASS has stream-K only for the cooperative schedule, whose tiles have 128 rows or more"
        gemm.require(
            not self.config.pingpong,
            "kernel.schedule" if gemm.scenario.kernel.schedule else "kernel.threadblock",
            message,
        )
        split_k = gemm.scenario.kernel.split_k or 1
        plan = PersistentPlan(plain.total, plain.k_tiles, plain.room, plain.extent[plain.major], split_k)
        message = (
            f"{plain.total} tiles or clusters in {split_k} parts are more than the {plain.room} that run at once: "
            "leave it out, or set split_k_mode to parallel"
        )
        gemm.require(plan.units <= plain.room, "kernel.split_k", message)
        return StreamKScheduler(gemm, self.config, plan) if plan.units else plain

    @property
    def shares_tiles(self) -> bool:
        return isinstance(self.scheduler, StreamKScheduler)

    @cached_property
    def recipe(self) -> Recipe:
        scheduler = self.scheduler
        m, n, depth = self.config.threadblock
        down, across = self.config.cluster
        k, regions = k_tiles(self.gemm.shape.k, depth), []
        if isinstance(scheduler, StreamKScheduler):
            for tile, parts in scheduler.plan.parts():
                row, column = scheduler.cluster_at(tile)
                rows, columns = (slice(x * side, (x + 1) * side) for x, side in ((row, down * m), (column, across * n)))
                if rows.start < self.gemm.shape.m and columns.start < self.gemm.shape.n:
                    regions.append(SharedRegion(rows, columns, [k[part].ravel() for part in parts]))
        return self.recipe_of([k.ravel()], SplitSums(regions, self.gemm.accumulator, atomic=True))
