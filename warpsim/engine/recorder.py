"""Samples the whole GPU's counters over time, in bounded memory."""

from collections.abc import Generator
from functools import partial
from typing import Any

import numpy as np
import simpy

from warpsim.engine.machine import Machine
from warpsim.engine.sm.scheduler import count_stalls
from warpsim.engine.trace import Stall
from warpsim.hardware.model import SCHEDULERS
from warpsim.jit import Record, inline, record, scalar_entry, specialise
from warpsim.layout.units import SECTOR_BYTES
from warpsim.program.opcodes import Pipe

MAX_SAMPLES = 256
SAMPLE = record(
    cycle=np.int64,
    stalls=(np.float64, len(Stall)),
    pipes=(np.float64, len(Pipe)),
    l2_read_bytes=np.float64,
    l2_write_bytes=np.float64,
    l2_missed_bytes=np.float64,
    l2_link_bytes=np.float64,
    dram_read_bytes=np.float64,
    dram_write_bytes=np.float64,
)
"""Totals since the start: warp cycles by stall, busy cycles by pipe, and bytes."""


class Recorder:
    """When it has MAX_SAMPLES, it drops every other one and halves its rate."""

    def __init__(self, env: simpy.Environment, machine: Machine) -> None:
        self.env, self.machine = env, machine
        self.samples, self.count = np.zeros(MAX_SAMPLES + 1, SAMPLE), 0
        state = machine.sms, machine.tables.decoded, machine.memories, self.samples
        self._start_sample = partial(specialise(_start_sample, *state, 0, 0), *state)
        self._add_counts = specialise(_add_counts, machine.tables.decoded, self.samples, 0)

    def run(self) -> Generator[simpy.Event, Any, None]:
        period = self.machine.quantum
        while True:
            self.totals(int(self.env.now))
            self.count += 1
            if self.count > MAX_SAMPLES:
                self.count, period = MAX_SAMPLES // 2 + 1, 2 * period
                self.samples[: self.count] = self.samples[::2]
            yield self.env.timeout(period)

    def totals(self, cycle: int) -> np.void:
        """A SAMPLE, which holds until the next is taken."""
        self._start_sample(self.count, cycle)
        for _, tables in self.machine.copies:
            self._add_counts(tables.decoded, self.samples, self.count)
        return self.samples[self.count]

    def finish(self, cycle: int) -> np.ndarray:
        self.count = int(np.searchsorted(self.samples["cycle"][: self.count], cycle))
        self.totals(cycle)
        return self.samples[: self.count + 1].copy()


@scalar_entry
def _start_sample(
    sms: np.ndarray, decoded: np.ndarray, memories: np.ndarray, samples: np.ndarray, row: int, now: int
) -> None:
    sample, memory, lsu_cycles = samples[row], memories[0], 0.0
    for number in range(len(sms)):
        _count_open_stalls(sms[number], decoded, now)
        lsu_cycles += sms[number].lsu_cycles
    for stall in range(len(sample.stalls)):
        sample.stalls[stall] = 0
    for pipe in range(len(sample.pipes)):
        sample.pipes[pipe] = 0
    sample.cycle, sample.pipes[Pipe.LSU.value] = now, lsu_cycles
    sample.l2_read_bytes = memory.read_sectors * SECTOR_BYTES
    sample.l2_write_bytes = memory.write_sectors * SECTOR_BYTES
    sample.l2_link_bytes = memory.crossed_sectors * SECTOR_BYTES
    sample.l2_missed_bytes = memory.missed_sectors * SECTOR_BYTES
    sample.dram_read_bytes = memory.dram_read_sectors * SECTOR_BYTES
    sample.dram_write_bytes = memory.dram_write_sectors * SECTOR_BYTES


@inline
def _count_open_stalls(sm: Record, decoded: np.ndarray, now: int) -> None:
    """Brings the counts up to date, for the warps that are in the middle of a stall."""
    for number in range(SCHEDULERS):
        scheduler = sm.schedulers[number]
        for place in range(scheduler.warps):
            warp = sm.warps[place * SCHEDULERS + number]
            count_stalls(warp, decoded[warp.pc], scheduler.pipe_free_at[scheduler.pipe[place]], now)


@scalar_entry
def _add_counts(decoded: np.ndarray, samples: np.ndarray, row: int) -> None:
    """The LSU's time is counted by the SMs."""
    sample = samples[row]
    for pc in range(len(decoded)):
        counted = decoded[pc]
        if counted.pipe != Pipe.LSU:
            sample.pipes[counted.pipe] += counted.stalls[Stall.SELECTED.value] * counted.interval
        sample.pipes[Pipe.TENSOR.value] += counted.tensor_cycles
        for stall in range(len(sample.stalls)):
            sample.stalls[stall] += counted.stalls[stall]
