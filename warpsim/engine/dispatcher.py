"""The block dispatcher, and the locks on which blocks take turns."""

from collections import defaultdict
from collections.abc import Generator
from typing import Any

import simpy

from warpsim.engine.control import release_warp, start_block
from warpsim.engine.machine import Machine
from warpsim.engine.state import Notice
from warpsim.jit import specialise

MAX_TRACED_BLOCKS = 1 << 18


class Dispatcher:
    """Deals blocks out in launch order: round the SMs at first, and then to whichever slot frees first."""

    def __init__(self, env: simpy.Environment, machine: Machine, start: int = 0) -> None:
        self.machine, self.start = machine, start
        self.inbox = simpy.Store(env)
        self.locks = Locks(machine)
        self.waiting = iter(range(machine.launch.blocks))
        self.running: dict[tuple[int, int], tuple[int, int]] = {}
        self.finished: list[tuple[int, int, int, int, int]] = []
        """(block, SM, slot, start, end) of the first MAX_TRACED_BLOCKS."""
        self.finished_count = 0
        self.last_end = [start] * len(machine.sms)
        self._start_block = specialise(start_block, machine.chips, machine.sms, machine.tables, 0, 0, 0, 0)

    def run(self) -> Generator[simpy.Event, Any, None]:
        for slot in range(self.machine.launch.blocks_per_sm):
            for sm in range(len(self.machine.sms)):
                self._fill(sm, slot, self.start)
        while self.running:
            notices = yield self.inbox.get()
            for cycle, sm, kind, slot, lock, value in sorted(notices, key=lambda notice: notice[:2]):
                if kind == Notice.BLOCK_DONE:
                    self._retire(sm, slot, cycle)
                    self._fill(sm, slot, cycle + self.machine.gpu.dispatch.block_cycles)
                elif kind == Notice.ACQUIRE:
                    self.locks.acquire(lock, value, sm, slot, cycle)
                else:
                    self.locks.release(lock, value, cycle)

    def _fill(self, sm: int, slot: int, cycle: int) -> None:
        if (block := next(self.waiting, None)) is not None:
            self.running[sm, slot] = block, cycle
            self._start_block(self.machine.chips, self.machine.sms, self.machine.tables, sm, slot, block, cycle)

    def _retire(self, sm: int, slot: int, cycle: int) -> None:
        block, start = self.running.pop((sm, slot))
        self.finished_count += 1
        self.last_end[sm] = cycle
        if len(self.finished) < MAX_TRACED_BLOCKS:
            self.finished.append((block, sm, slot, start - self.start, cycle - self.start))


class Locks:
    """A poll is a round trip to L2. A new value reaches L2 in half of one, and the next poll finds it."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.values: dict[int, tuple[int, int]] = {}
        self.pollers: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)

    def acquire(self, lock: int, value: int, sm: int, slot: int, cycle: int) -> None:
        held, since = self.values.get(lock, (0, 0))
        if held == value:
            self._admit(sm, slot, max(cycle, since))
        else:
            self.pollers[lock, value].append((sm, slot))

    def release(self, lock: int, value: int, cycle: int) -> None:
        visible = cycle + self.machine.l2_latency // 2
        self.values[lock] = value, visible
        for sm, slot in self.pollers.pop((lock, value), ()):
            self._admit(sm, slot, visible)

    def _admit(self, sm: int, slot: int, cycle: int) -> None:
        release_warp(self.machine.sms, self.machine.tables, sm, slot, cycle + self.machine.l2_latency)
