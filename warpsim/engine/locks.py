"""Locks in global memory, on which blocks take turns."""

from collections import defaultdict

from warpsim.engine.control import release_warp
from warpsim.engine.machine import Machine


class Locks:
    """A poll is a round trip to L2. A new value reaches L2 half of one after its fence, and the next poll finds it."""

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

    def release(self, lock: int, step: int, cycle: int) -> None:
        held, since = self.values.get(lock, (0, 0))
        value, visible = held + step, max(since, cycle + self.machine.fence_cycles + self.machine.l2_latency // 2)
        self.values[lock] = value, visible
        for sm, slot in self.pollers.pop((lock, value), ()):
            self._admit(sm, slot, visible)

    def _admit(self, sm: int, slot: int, cycle: int) -> None:
        release_warp(self.machine.sms, self.machine.tables, sm, slot, cycle + self.machine.l2_latency)
