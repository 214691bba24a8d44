"""Samples the whole GPU's counters over time, in bounded memory."""

from collections.abc import Generator
from typing import Any

import numpy as np
import simpy

from warpsim.engine.machine import Machine
from warpsim.engine.sm import count_stalls_until
from warpsim.engine.vocabulary import Pipe, Stall
from warpsim.jit import entry, specialise
from warpsim.layout.units import SECTOR_BYTES

MAX_SAMPLES = 256
MEMORY_COUNTERS = {
    "l2_read_bytes": "read_sectors",
    "l2_write_bytes": "write_sectors",
    "l2_missed_bytes": "missed_sectors",
    "dram_read_bytes": "dram_read_sectors",
    "dram_write_bytes": "dram_write_sectors",
}
SAMPLE = np.dtype(
    [("cycle", np.int64), ("stalls", np.float64, len(Stall)), ("pipes", np.float64, len(Pipe))]
    + [(name, np.float64) for name in MEMORY_COUNTERS]
)
"""Totals since the start: warp cycles by stall, busy cycles by pipe, and bytes."""


class Recorder:
    """When it has MAX_SAMPLES, it drops every other one and halves its rate."""

    def __init__(self, env: simpy.Environment, machine: Machine) -> None:
        self.env, self.machine = env, machine
        self.samples: list[tuple] = []
        self._count_stalls = specialise(count_stalls_until, machine.sms, machine.tables.steps, 0)
        self._add_up = specialise(_add_up, machine.sms, machine.tables.steps, np.zeros(1), np.zeros(1))
        self._traffic = [machine.memories[field] for field in MEMORY_COUNTERS.values()]

    def run(self) -> Generator[simpy.Event, Any, None]:
        period = self.machine.quantum
        while True:
            self.samples.append(self.totals(int(self.env.now)))
            if len(self.samples) > MAX_SAMPLES:
                self.samples, period = self.samples[::2], 2 * period
            yield self.env.timeout(period)

    def totals(self, cycle: int) -> tuple:
        """A SAMPLE."""
        sms, steps, stalls, pipes = (
            self.machine.sms,
            self.machine.tables.steps,
            np.zeros(len(Stall)),
            np.zeros(len(Pipe)),
        )
        self._count_stalls(sms, steps, cycle)
        self._add_up(sms, steps, stalls, pipes)
        return (cycle, stalls, pipes, *(counter[0] * SECTOR_BYTES for counter in self._traffic))

    def finish(self, cycle: int) -> np.ndarray:
        return np.array([*(sample for sample in self.samples if sample[0] < cycle), self.totals(cycle)], SAMPLE)


@entry
def _add_up(sms: np.ndarray, steps: np.ndarray, stalls: np.ndarray, pipes: np.ndarray) -> None:
    for pc in range(len(steps)):
        step = steps[pc]
        pipes[step.pipe] += step.stalls[Stall.SELECTED.value] * step.interval
        for stall in range(len(stalls)):
            stalls[stall] += step.stalls[stall]
    pipes[Pipe.LSU.value] = 0
    for number in range(len(sms)):
        pipes[Pipe.LSU.value] += sms[number].lsu_cycles


def stretch_time(samples: np.ndarray, blocks: np.ndarray, cycles: int) -> None:
    """Puts the time that fast timing skipped back, in the intervals whose counts were weighted to stand for it."""
    simulated = samples["cycle"].copy()
    resident = np.diff(_cycles_since(blocks["start"], simulated) - _cycles_since(blocks["end"], simulated))
    weights = np.diff(samples["stalls"].sum(axis=1)) / np.maximum(resident, 1)
    least = weights[weights > 0].min()
    extra = np.cumsum([0, *(np.diff(simulated) * np.maximum(weights - least, least * 1e-6))])
    samples["cycle"] = np.round(simulated + extra * (cycles - simulated[-1]) / extra[-1])
    for edge in "start", "end":
        blocks[edge] = np.interp(blocks[edge], simulated, samples["cycle"])


def _cycles_since(events: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """For each cycle, the ages of all the events before it, summed."""
    events = np.sort(events)
    past = np.searchsorted(events, cycles)
    return past * cycles - np.append(0, events.cumsum())[past]
