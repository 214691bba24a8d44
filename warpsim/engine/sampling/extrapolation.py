"""The time that fast timing's skipped trips and waves would have taken."""

import math

import numpy as np

from warpsim.engine.machine import Machine
from warpsim.engine.trace import Stall
from warpsim.hardware.model import SCHEDULERS, Gpu
from warpsim.program.opcodes import Pipe

LEAST_STEADY_TRIPS = 4


class SkippedTime:
    """Summed as simulated blocks retire. In detailed timing it stays 0."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.in_loops = np.zeros(len(machine.sms))
        self.in_waves = 0.0
        self.paces_at_start: dict[tuple[int, int], np.ndarray] = {}

    @property
    def cycles(self) -> np.ndarray:
        """Of each simulated SM."""
        return (self._in_common() if self.machine.program.persistent_tiles else self.in_loops) + self.in_waves

    def start(self, sm: int, slot: int) -> None:
        self.paces_at_start[sm, slot] = self._paces(sm)

    def retire(self, sm: int, slot: int, cycles: int, skipped_waves: float) -> None:
        """The block held its slot for `cycles`, and stands for that share of a skipped wave's blocks."""
        skipped = self._in_loop(sm, slot) if self.machine.sampling.window_trips else 0.0
        self.in_loops[sm] += skipped
        self.in_waves += (cycles + skipped * self.machine.launch.blocks_per_sm) * skipped_waves

    def _in_loop(self, sm: int, slot: int) -> float:
        """What a block's skipped trips cost its SM. The pace is from when no block was starting or ending, if any."""
        steady, mixed = self._paces(sm) - self.paces_at_start[sm, slot]
        cycles, trips = steady
        if trips < LEAST_STEADY_TRIPS:
            cycles, trips = steady + mixed
        block = self.machine.sms["blocks"][sm, slot]
        return block["skipped_trips"] * cycles / max(trips, 1) + block["skipped_cycles"]

    def _in_common(self) -> np.ndarray:
        """Persistent blocks drift apart and catch up again, so over the long run all keep the average pace."""
        sms, groups = self.machine.sms, self.machine.sampling.groups
        cycles, trips = groups @ np.array([self._paces(sm).sum(axis=0) for sm in range(len(sms))])
        blocks = sms["blocks"][:, 0]
        return blocks["skipped_trips"] * cycles / max(trips, 1) + np.average(blocks["skipped_cycles"], weights=groups)

    def _paces(self, sm: int) -> np.ndarray:
        """The steady pace and the mixed one, each as (cycles, trips)."""
        return np.array([self.machine.sms[kind][sm].tolist() for kind in ("steady", "mixed")])


def within_peaks(machine: Machine, totals: np.void, cycles: int, active_cycles: float) -> tuple[int, float]:
    """The run's cycles, and those of all SMs together, raised to what its busiest resource needs for the counts.

    A sample may run ahead on what its pipelines had in store, which the whole run cannot.
    """
    gpu, pipes = machine.gpu, totals["pipes"].copy()
    pipes[np.arange(len(pipes)) != Pipe.LSU] /= SCHEDULERS
    issue = totals["stalls"][Stall.SELECTED] / (SCHEDULERS * gpu.sm.issue_width)
    active_cycles = max(active_cycles, issue, totals["stalls"].sum() / gpu.sm.max_warps, *pipes)
    cycles = max(cycles, math.ceil(active_cycles / sum(machine.sampling.groups)))
    mhz = machine.clock.mhz(pipes[Pipe.TENSOR] / (gpu.sm.count * cycles))
    l2 = (totals["l2_read_bytes"] + totals["l2_write_bytes"]) / gpu.l2.gb_per_s * mhz / 1e3
    return max(cycles, math.ceil(l2), math.ceil(dram_cycles(totals, gpu, mhz))), active_cycles


def dram_cycles(totals: np.void, gpu: Gpu, mhz: float) -> float:
    return (totals["dram_read_bytes"] + totals["dram_write_bytes"]) / gpu.dram.sustained_gb_per_s * mhz / 1e3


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
