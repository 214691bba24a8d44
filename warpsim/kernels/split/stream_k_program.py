"""A stream-K block's program: finding its iterations, and handing on or gathering partial sums."""

from warpsim.kernels.split.stream_k_plan import StreamKPlan
from warpsim.kernels.split.workspace import Workspace
from warpsim.kernels.universal.kernel import UniversalKernel
from warpsim.kernels.universal.tiling import BlockWork
from warpsim.program.builder import Builder, Value, acquire, barrier, index_arithmetic, release
from warpsim.program.instructions import Instruction, Label, Phase, Register, Uniform
from warpsim.program.opcodes import Op

SCHEDULING_INSTRUCTIONS = 100  # beside the uniform ones, by Nsight Compute's counts


class BlockProgram:
    """A block's work is the iterations from `begin` to `end`. It takes their tiles from the last to the first, so
    that the part which a neighbour waits for is ready early.
    """

    def __init__(self, kernel: UniversalKernel, plan: StreamKPlan, builder: Builder) -> None:
        self.kernel, self.plan, self.builder = kernel, plan, builder
        self.block = builder.block[0]
        self.length = plan.tiles.k
        """The iterations of a tile."""
        self.begin = builder.variable("first_iteration")
        self.end = builder.variable("end_iteration")
        self.extra_tiles = builder.variable("extra_tiles")
        self.rank = builder.variable("rank")
        """A streaming block's place in the order of the iterations."""

    def emit(self) -> None:
        builder, plan, reduce = self.builder, self.plan, Label()
        builder.extend(index_arithmetic(SCHEDULING_INSTRUCTIONS, "parameters and divisions", chain_every=2))
        if plan.reducing_blocks:
            builder.emit(builder.branch(self.block > plan.first_reducing_block - 1, reduce))
        self._find_iterations()
        top = builder.place(Label())
        tile = ((self.end - 1) // self.length).named("tile")
        start = tile * self.length
        work = self._tile_work(tile, start)
        accumulators = self._main_loop(work)
        if not plan.shared_tiles:
            self.kernel.emit_output(builder, work, accumulators)
            return
        fragments = self._fragments(accumulators)
        workspace, done = self._workspace(accumulators, fragments), Label()
        with builder.unless(tile > plan.shared_tiles - 1):
            if plan.reducing_blocks:
                self._leave_for_reducers(workspace, tile, fragments, done)
            else:
                self._pass_along(workspace, tile, start, accumulators, done)
        self.kernel.emit_output(builder, work, accumulators)
        builder.place(done)
        self._next_tile(start, top)
        if plan.reducing_blocks:
            builder.place(reduce)
            self._reduce(workspace, accumulators, fragments)

    def _main_loop(self, work: BlockWork) -> list[Register]:
        """Afterwards, the counters that the loop moved on from their first values are set back for the next tile."""
        builder, first = self.builder, len(self.builder.instructions)
        accumulators = self.kernel.emit_main_loop(builder, work)
        for counter in _counters(builder.instructions[first:]):
            builder.emit(Value(builder, counter).assign(Op.UMAD, 0, 0, builder.uniforms[counter]))
        return accumulators

    def _exit_unless(self, condition: Value) -> None:
        with self.builder.unless(condition):
            self.builder.emit(Instruction(Op.EXIT))

    def _find_iterations(self) -> None:
        builder, found = self.builder, Label()
        if self.plan.shared_tiles:
            with builder.unless(self.block > self.plan.first_parallel_block - 1):
                self._find_share()
                builder.emit(builder.branch(1, found))
        self._find_whole_tile()
        builder.place(found)

    def _find_share(self) -> None:
        """For a streaming block. Neighbouring blocks are in different regions."""
        builder, plan, block = self.builder, self.plan, self.block
        self._exit_unless(block < plan.streaming_blocks)
        each, longer = plan.share
        region = block % plan.regions
        within = block // plan.regions
        first = builder.dot(builder.compute(Op.UMIN, within, longer), (region, plan.region_iterations))
        builder.emit(self.begin.assign(Op.UMAD, within, each, first))
        builder.emit(self.end.assign(Op.UMAD, self.begin + each, 1, within < longer))
        builder.emit(self.rank.assign(Op.UMAD, region, plan.region_blocks, within))

    def _find_whole_tile(self) -> None:
        """For a data-parallel block."""
        builder, plan = self.builder, self.plan
        number = self.block - plan.first_parallel_block
        self._exit_unless(number < plan.parallel_blocks)
        if plan.in_cohorts:
            self._exit_unless(number > plan.shared_tiles - 1)
        tile = number if plan.in_cohorts else number + plan.shared_tiles
        if plan.extra_tiles:
            builder.emit(self.extra_tiles.assign(Op.UMAD, number < plan.sms, plan.extra_tiles, 0))
            tile = builder.dot(tile, (plan.extra_tiles - self.extra_tiles, plan.sms))
        builder.emit(self.begin.assign(Op.UMAD, tile, self.length, 0))
        builder.emit(self.end.assign(Op.UMAD, self.begin, 1, self.length))

    def _corner(self, tile: Value) -> tuple[Value, Value]:
        """A tile in a cohort's overhang has no work."""
        row, column = self.plan.place(tile)
        m, n, _ = self.kernel.config.threadblock
        shape = self.plan.tiles
        if self.plan.in_cohorts:
            self._exit_unless((row < shape.m) * (column < shape.n))
        return (row * m).named("row"), (column * n).named("column")

    def _tile_work(self, tile: Value, start: Value) -> BlockWork:
        builder, depth = self.builder, self.kernel.config.threadblock.k
        first_k = ((self.begin - builder.compute(Op.UMIN, self.begin, start)) * depth).named("first_k")
        last_k = builder.compute(Op.UMIN, (self.end - start) * depth, self.kernel.gemm.shape.k)
        return BlockWork(
            *self._corner(tile),
            batch=0,
            slice=0,
            first_k=first_k,
            depth=(last_k - first_k).named("depth"),
            most_depth=self.kernel.gemm.shape.k,
        )

    def _next_tile(self, start: Value, top: Label) -> None:
        """That is the tile before this one, or else an extra tile a wave further on."""
        builder = self.builder
        builder.emit(self.end.assign(Op.UMAD, start, 1, 0))
        with builder.unless(self.begin < start):
            self._exit_unless(self.extra_tiles)
            builder.emit(self.extra_tiles.advance(-1), self.begin.advance(self.plan.sms * self.length))
            builder.emit(self.end.assign(Op.UMAD, self.begin, 1, self.length))
        builder.phase = Phase.PROLOGUE
        builder.emit(barrier(), builder.branch(1, top))
        builder.phase = Phase.EPILOGUE

    def _owner(self, iteration: Value) -> Value:
        """The rank of the streaming block that takes an iteration."""
        plan = self.plan
        each, longer = self.plan.share
        region = iteration // plan.region_iterations
        within = iteration % plan.region_iterations
        if_longer = within // (each + 1)
        block = self.builder.compute(Op.USELECT, if_longer < longer, if_longer, (within - longer) // each)
        return self.builder.dot(block, (region, plan.region_blocks))

    def _fragments(self, accumulators: list[Register]) -> list[list[Register]]:
        """The registers that each of the epilogue's iterations takes."""
        epilogue = self.kernel.epilogue
        packing = self.kernel.gemm.accumulator.per_register
        numbers = (dict.fromkeys(epilogue.fragment(iteration) // packing) for iteration in epilogue.iterator)
        return [[accumulators[number] for number in fragment] for fragment in numbers]

    def _workspace(self, accumulators: list[Register], fragments: list[list[Register]]) -> Workspace:
        plan, element = self.plan, self.kernel.gemm.accumulator
        if not plan.reducing_blocks:
            return Workspace(self.builder, element, len(accumulators), plan.shared_tiles, vector=1)
        slots = plan.shared_tiles + plan.streaming_blocks
        vector = Workspace.widest_vector(element, len(fragments[0]))
        return Workspace(self.builder, element, sum(map(len, fragments)), slots, vector)

    def _pass_along(
        self, workspace: Workspace, tile: Value, start: Value, accumulators: list[Register], done: Label
    ) -> None:
        """A tile's first part is stored and the next ones are added to it in turn. The last takes the sum in."""
        builder = self.builder
        slot = workspace.slot(tile)
        turn = self.rank - self._owner(start)
        first, last = turn < 1, self.end - start > self.length - 1
        with builder.unless(first):
            acquire(builder, tile, turn)
        with builder.unless(last):
            with builder.unless(turn):
                workspace.store(slot, accumulators)
            with builder.unless(first):
                workspace.add_atomically(slot, accumulators)
            release(builder, tile)
            builder.emit(builder.branch(1, done))
        with builder.unless(first):
            workspace.load_and_add(slot, accumulators)

    def _leave_for_reducers(
        self, workspace: Workspace, tile: Value, fragments: list[list[Register]], done: Label
    ) -> None:
        """No two parts have the same sum of rank and tile, and those of one tile are neighbours."""
        workspace.store(workspace.slot(self.rank + tile), [register for part in fragments for register in part])
        release(self.builder, tile)
        self.builder.emit(self.builder.branch(1, done))

    def _reduce(self, workspace: Workspace, accumulators: list[Register], fragments: list[list[Register]]) -> None:
        """Adds up one fragment of all of a tile's parts, and runs that iteration of the epilogue."""
        builder, plan = self.builder, self.plan
        number = self.block - plan.first_reducing_block
        self._exit_unless(number < plan.reducing_blocks)
        tile = number // plan.fragments
        fragment = (number % plan.fragments).named("fragment")
        first = self._owner(tile * self.length)
        parts = (self._owner(builder.dot(self.length - 1, (tile, self.length))) - first + 1).named("parts")
        acquire(builder, tile, parts)
        start = builder.dot(workspace.slot(first + tile), (fragment, workspace.bytes_of(len(fragments[0]))))
        totals = builder.registers(len(fragments[0]))
        workspace.sum_slots(start, parts, totals)
        stand_ins = {register: total for part in fragments for register, total in zip(part, totals, strict=True)}
        work = BlockWork(*self._corner(tile), batch=0, slice=0, first_k=0, depth=parts, most_depth=0)
        self.kernel.emit_output(builder, work, [stand_ins[register] for register in accumulators], only=fragment)


def _counters(code: list[Instruction]) -> list[Uniform]:
    """The uniform registers whose first write reads them too."""
    first_writes: dict[Uniform, Instruction] = {}
    for instruction in code:
        if instruction.uniform_dst is not None:
            first_writes.setdefault(instruction.uniform_dst, instruction)
    return [register for register, write in first_writes.items() if register in write.uniform_src]
