"""The block dispatcher."""

from collections.abc import Generator, Iterator
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import simpy

from warpsim.engine.machine import Machine
from warpsim.engine.sampling.extrapolation import SkippedTime
from warpsim.engine.sampling.followers import find_idle_blocks
from warpsim.engine.sampling.plan import Waves, last_round_is_sparse
from warpsim.engine.sm.control import start_block
from warpsim.engine.state import Notice
from warpsim.engine.waits import Waiter, Waits
from warpsim.jit import specialise
from warpsim.layout.gemm import ceil_div
from warpsim.program.clusters import blocks_of
from warpsim.program.instructions import MAX_UNIFORMS
from warpsim.program.opcodes import Op, Unit

MAX_TRACED_BLOCKS = 1 << 18


class Resident(NamedTuple):
    """A simulated block."""

    blocks: list[int]
    """Its own number, and then its followers'."""
    start: int
    skipped_blocks: float
    """Of the skipped waves, how many it stands for."""


class Dispatcher:
    """Deals blocks out in launch order: round the SMs at first, and then to whichever slot frees first."""

    def __init__(self, env: simpy.Environment, machine: Machine) -> None:
        self.machine = machine
        self.inbox = simpy.Store(env)
        self.waits = Waits(machine)
        self.waiting = self._launch_order()
        self.running: dict[tuple[int, int], Resident] = {}
        self.finished: list[tuple[int, int, int, int, int]] = []
        """(block, SM, slot, start, end) of the first MAX_TRACED_BLOCKS."""
        self.finished_count = 0
        self.last_end = [0] * len(machine.sms)
        self.skipped = SkippedTime(machine)
        self.free_at = 0.0
        self.turns_left = self._turns()
        self.keeps_to_shares = machine.sampling.deals_evenly or self._is_usually_even
        state = machine.chips, machine.sms, machine.tables
        self._start_block = partial(specialise(start_block, *state, 0, 0, np.zeros(1, np.int64), 0.0, 0, 0), *state)

    @property
    def active_cycles(self) -> np.ndarray:
        """Of each simulated SM, with what was skipped."""
        return self.skipped.cycles + self.last_end

    @property
    def resident_blocks(self) -> int:
        return sum(len(resident.blocks) for resident in self.running.values())

    def run(self) -> Generator[simpy.Event, Any, None]:
        for slot in range(self.machine.launch.blocks_per_sm):
            for sm in range(0, len(self.machine.sms), self.machine.cluster_size):
                self._fill(sm, slot, 0)
                self.free_at = 0.0  # the first wave is dealt before the SMs start
        while self.running:
            notices = yield self.inbox.get()
            for notice in sorted(notices, key=itemgetter(0, 1)):  # by cycle, and then by SM
                self._act_on(*notice)

    def _act_on(self, cycle: int, sm: int, kind: int, slot: int, lock: int, value: int) -> None:
        machine, waits = self.machine, self.waits
        match kind:
            case Notice.BLOCK_DONE:
                self._retire(sm, slot, cycle)
                self._fill(sm - sm % machine.cluster_size, slot, cycle + machine.gpu.dispatch.block_cycles)
            case Notice.ACQUIRE:
                waits.acquire(lock, value, Waiter(sm, slot), cycle)
            case Notice.RELEASE:
                waits.release(lock, value, cycle)
            case Notice.LOCK:
                waits.lock(lock, Waiter(sm, slot), cycle)
            case Notice.UNLOCK:
                waits.unlock(lock, cycle)
            case Notice.ARRIVE:
                waits.arrived.append(Waiter(sm, slot))
        if waits.arrived:  # a grid that doesn't fit at once can have no barrier
            clusters = len(self.running) // machine.cluster_size
            waits.open_barrier(clusters if machine.launch.blocks <= self._wave else 0, cycle)

    def _launch_order(self) -> Iterator[tuple[int, float]]:
        """Each block or cluster that runs, with the waves that it stands for."""
        machine, wave = self.machine, self._wave
        if not machine.sampling.kept_waves:
            clusters = machine.settings.only or range(machine.launch.blocks // machine.cluster_size)
            return ((n, 1) for n in clusters if not (machine.traces and machine.traces.is_cancelled(n)))
        blocks = self._busy_blocks()
        waves = Waves.keeping(machine.sampling.kept_waves, len(blocks) // wave)
        kept = chain(blocks[: waves.last * wave], blocks[(waves.last + waves.skipped) * wave :])
        return ((int(block), waves.weight(index // wave)) for index, block in enumerate(kept))

    def _turns(self) -> list[int]:
        """Each SM's share of the blocks."""
        machine = self.machine
        blocks = len(machine.settings.only) * machine.cluster_size or machine.launch.blocks
        return [ceil_div(blocks, sum(machine.sampling.groups))] * len(machine.sms)

    @property
    def _is_usually_even(self) -> bool:
        """Which SM gets a last block can turn on a few cycles. This gives the usual outcome, in place of one draw."""
        machine = self.machine
        is_sparse = last_round_is_sparse(machine.launch, sum(machine.sampling.groups))
        return is_sparse and machine.program.blocks_alike and len(self._busy_blocks()) == machine.launch.blocks

    def _has_had_its_share(self, sm: int) -> bool:
        """Traced blocks are known to be alike only as far as they have been traced."""
        traces = self.machine.traces
        are_alike = self.machine.sampling.deals_evenly or not traces or traces.are_alike
        return self.turns_left[sm] <= 0 and self.keeps_to_shares and are_alike

    def _busy_blocks(self) -> np.ndarray | range:
        """A block that its uniform registers send straight to an exit is no part of a wave."""
        machine, code = self.machine, self.machine.tables.instructions
        exits = np.flatnonzero(code["op"][: np.argmax(code["unit"] == Unit.MEMORY)] == Op.EXIT)
        if not len(exits) or Op.UBRANCH not in code["op"]:
            return range(machine.launch.blocks)
        idle = np.empty(machine.launch.blocks, bool)
        find_idle_blocks(machine.chips, machine.tables, np.zeros(MAX_UNIFORMS, np.int64), int(exits[-1]), idle)
        return np.flatnonzero(~idle)

    @property
    def _wave(self) -> int:
        return sum(self.machine.sampling.groups) * self.machine.launch.blocks_per_sm

    def _fill(self, first_sm: int, slot: int, cycle: int) -> None:
        """A cluster starts on neighbouring SMs, once the slot is free on all of them."""
        machine = self.machine
        sms = range(first_sm, first_sm + machine.cluster_size)
        if self._has_had_its_share(first_sm) or any((sm, slot) in self.running for sm in sms):
            return
        if taken := list(islice(self.waiting, machine.sampling.groups[first_sm])):
            self.turns_left[first_sm] -= 1
            taken = self._with_a_whole_tile_first(taken)
            clusters = [cluster for cluster, _ in taken]
            weight = sum(waves for _, waves in taken)
            cycle = max(cycle, int(self.free_at))
            interval = machine.cycles(machine.gpu.dispatch.interval_ns)
            self.free_at = max(self.free_at, cycle) + len(clusters) * len(sms) * interval
            for rank, sm in enumerate(sms):
                blocks = blocks_of(clusters, rank, machine.launch.grid, machine.program.cluster)
                self._start(sm, slot, blocks, float(weight), cycle)

    def _start(self, sm: int, slot: int, blocks: list[int], weight: float, cycle: int) -> None:
        traces = self.machine.traces
        self.running[sm, slot] = Resident(blocks, cycle, weight - len(blocks))
        self.skipped.start(sm, slot)
        self._start_block(
            sm, slot, np.array(blocks, np.int64), weight, cycle, traces.record(blocks[0]) if traces else 0
        )

    def _with_a_whole_tile_first(self, taken: list[tuple[int, float]]) -> list[tuple[int, float]]:
        """A follower can do no more than its leader, so the block furthest from the grid's far edges leads."""
        across, down, _ = self.machine.launch.grid
        machine = self.machine
        if len(taken) == 1 or machine.program.persistent_tiles:
            return taken
        edges = [max(_way_along(block, across), _way_along(block // across, down)) for block, _ in taken]
        lead = edges.index(min(edges))
        return taken[lead:] + taken[:lead]

    def _retire(self, sm: int, slot: int, cycle: int) -> None:
        machine, resident = self.machine, self.running.pop((sm, slot))
        if machine.traces:
            machine.traces.release(resident.blocks[0])
        self.finished_count += len(resident.blocks)
        self.last_end[sm] = cycle
        held = cycle - resident.start + machine.gpu.dispatch.block_cycles
        self.skipped.retire(sm, slot, held, resident.skipped_blocks / self._wave)
        if len(self.finished) < MAX_TRACED_BLOCKS:
            first = int(machine.sms["first_sm"][sm])
            self.finished += [
                (block, first + n * machine.cluster_size, slot, resident.start, cycle)
                for n, block in enumerate(resident.blocks)
            ]


def _way_along(index: int, side: int) -> float:
    """How near a block is to the far end of one side of the grid, which is at 1."""
    return (index % side + 1) / side if side > 1 else 0
