"""The words in global memory at which blocks wait for one another.

A poll is a round trip to L2. A new value reaches L2 half of one after it is sent, and the next poll finds it.
"""

from collections import defaultdict, deque
from typing import NamedTuple

from warpsim.engine.machine import Machine
from warpsim.engine.sm.control import release_warp


class Waiter(NamedTuple):
    sm: int
    slot: int
    """The warp's."""


class Waits:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.values: dict[int, tuple[int, int]] = {}
        self.pollers: dict[tuple[int, int], list[Waiter]] = defaultdict(list)
        self.queues: dict[int, deque[Waiter]] = defaultdict(deque)
        """For each lock. The first holds it."""
        self.arrived: list[Waiter] = []
        far_cycles = round(machine.cycles(machine.gpu.l2.far_latency_ns))
        self.handover_cycles = machine.l2_latency + 2 * far_cycles
        """Beside the poll that wins, half a trip for the unlock and half for the poll before. Half of all go far."""

    def acquire(self, semaphore: int, value: int, waiter: Waiter, cycle: int) -> None:
        held, since = self.values.get(semaphore, (0, 0))
        if held == value or self.machine.settings.only:
            self._admit(waiter, max(cycle, since))
        else:
            self.pollers[semaphore, value].append(waiter)

    def release(self, semaphore: int, step: int, cycle: int) -> None:
        held, since = self.values.get(semaphore, (0, 0))
        value = held + step
        visible = max(since, cycle + self.machine.fence_cycles + self.machine.l2_latency // 2)
        self.values[semaphore] = value, visible
        for waiter in self.pollers.pop((semaphore, value), ()):
            self._admit(waiter, visible)

    def lock(self, address: int, waiter: Waiter, cycle: int) -> None:
        self.queues[address].append(waiter)
        if len(self.queues[address]) == 1:
            self._admit(waiter, cycle)

    def unlock(self, address: int, cycle: int) -> None:
        self.queues[address].popleft()
        if self.queues[address]:
            self._admit(self.queues[address][0], cycle + self.handover_cycles)
        else:
            del self.queues[address]

    def open_barrier(self, blocks: int, cycle: int) -> None:
        """Once so many have arrived. One that waits for a lock counts, in case its holder is at the barrier."""
        if len(self.arrived) + sum(len(queue) - 1 for queue in self.queues.values()) >= blocks:
            for waiter in self.arrived:
                self._admit(waiter, cycle + self.handover_cycles)
            self.arrived = []

    def _admit(self, waiter: Waiter, cycle: int) -> None:
        release_warp(self.machine.sms, self.machine.tables, *waiter, cycle + self.machine.l2_latency)
