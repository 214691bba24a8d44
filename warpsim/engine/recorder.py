"""Samples the whole GPU's counters over time, in bounded memory."""

from collections.abc import Generator
from typing import Any

import numpy as np
import simpy

from warpsim.engine.machine import Machine
from warpsim.engine.sm import count_stalls_until
from warpsim.engine.state import SECTOR_BYTES
from warpsim.engine.vocabulary import Pipe, Stall
from warpsim.jit import specialise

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

    def run(self) -> Generator[simpy.Event, Any, None]:
        period = self.machine.quantum
        while True:
            self.samples.append(self.totals(int(self.env.now)))
            if len(self.samples) > MAX_SAMPLES:
                self.samples, period = self.samples[::2], 2 * period
            yield self.env.timeout(period)

    def totals(self, cycle: int) -> tuple:
        """A SAMPLE."""
        machine, steps = self.machine, self.machine.tables.steps
        self._count_stalls(machine.sms, steps, cycle)
        pipes = np.bincount(steps["pipe"], steps["stalls"][:, Stall.SELECTED] * steps["interval"], len(Pipe))
        pipes[Pipe.LSU] = machine.sms["lsu_cycles"].sum()
        traffic = (machine.memories[0][field] * SECTOR_BYTES for field in MEMORY_COUNTERS.values())
        return (cycle, steps["stalls"].sum(axis=0), pipes, *traffic)

    def finish(self, cycle: int) -> np.ndarray:
        return np.array([*(sample for sample in self.samples if sample[0] < cycle), self.totals(cycle)], SAMPLE)


def stretch_time(samples: np.ndarray, blocks: np.ndarray, cycles: int) -> None:
    """Puts the time that fast timing skipped back, in the intervals whose counts were weighted to stand for it."""
    simulated = samples["cycle"].copy()
    resident = np.diff(
        [(np.clip(cycle, blocks["start"], blocks["end"]) - blocks["start"]).sum() for cycle in simulated]
    )
    weights = np.diff(samples["stalls"].sum(axis=1)) / np.maximum(resident, 1)
    least = weights[weights > 0].min()
    extra = np.cumsum([0, *(np.diff(simulated) * np.maximum(weights - least, least * 1e-6))])
    samples["cycle"] = np.round(simulated + extra * (cycles - simulated[-1]) / extra[-1])
    for edge in "start", "end":
        blocks[edge] = np.interp(blocks[edge], simulated, samples["cycle"])
