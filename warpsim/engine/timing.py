"""Times one launch, on as much of its work as the settings call for."""

from dataclasses import replace
from typing import NamedTuple

from warpsim.engine.machine import Machine, Settings
from warpsim.engine.memory.l2 import L2Contents
from warpsim.engine.sampling.extrapolation import dram_cycles
from warpsim.engine.sampling.plan import (
    MORE_EFFORT,
    Planner,
    Sampling,
    keeping_like_waves,
    last_wave_matters,
    lines_touched,
)
from warpsim.engine.simulation import Simulation
from warpsim.engine.sm.addresses import AddressTraces
from warpsim.engine.sm.decode import decode
from warpsim.engine.trace import Trace
from warpsim.hardware.model import Gpu
from warpsim.program.invocation import Invocation
from warpsim.program.machine_code import MachineCode
from warpsim.progress import progress

BUSY_DRAM = 0.4  # of the run
WORTH_TWO_RUNS = 12_000_000  # instructions; of fewer, two samples would take as long as the whole


class Traced(NamedTuple):
    """What comes with code that reads an address trace."""

    traces: AddressTraces
    like_instructions: float | None = None
    """What each block issues, if they have been found alike."""


class Timing:
    """`l2` is what the launch starts with, and after `run` what it has left."""

    def __init__(
        self,
        code: MachineCode,
        invocation: Invocation,
        gpu: Gpu,
        settings: Settings,
        traced: Traced | None,
        l2: L2Contents | None,
    ) -> None:
        self.code, self.invocation, self.gpu, self.settings, self.traced = code, invocation, gpu, settings, traced
        self.l2 = self._first_l2 = l2
        self.is_a_draw = last_wave_matters(invocation.launch, gpu.sm.count)

    def run(self) -> Trace:
        launch, traced = self.invocation.launch, self.traced
        whole = Sampling.everything(self.code.program, launch, self.gpu)
        if self.settings.fast and not traced:
            return self._planned()
        alike = traced.like_instructions if traced else None
        return self._simulate(keeping_like_waves(whole, launch, alike) if alike else whole)

    def _planned(self) -> Trace:
        """How busy DRAM is turns on what L2 holds over a long time, so a busy one calls for a longer sample."""
        program = self.code.program
        decoding = decode(self.code)
        rough = self.settings.rough
        lines = lines_touched(program, self.invocation, decoding.decoded, decoding.footprints)
        planner = Planner(program, self.invocation.launch, self.gpu, lines)
        least = planner.plan(1, rough=True)
        can_repeat = planner.instructions > WORTH_TWO_RUNS and not planner.overhangs
        if rough:
            return self._simulate(least)
        looks_busy = not can_repeat and self._compulsory_cycles > 2 * BUSY_DRAM * planner.least_cycles(decoding.decoded)
        trace = self._simulate(plan := planner.plan(MORE_EFFORT if looks_busy else 1))
        is_busy = dram_cycles(trace.samples[-1], self.gpu, trace.clock_mhz) > BUSY_DRAM * trace.cycles
        if can_repeat and is_busy and planner.plan(MORE_EFFORT) != plan:
            trace = self._simulate(plan := planner.plan(MORE_EFFORT))
        return replace(trace, rough=plan == least and not self.is_a_draw)

    @property
    def _compulsory_cycles(self) -> float:
        """For DRAM to move each buffer once."""
        size = sum(buffer.bytes for buffer in self.invocation.buffers)
        return size / self.gpu.dram.sustained_gb_per_s * self.gpu.clock.boost_mhz / 1e3

    def _simulate(self, sampling: Sampling) -> Trace:
        settings = self.settings
        traces = self.traced.traces if self.traced else None
        sampling = replace(sampling, deals_evenly=settings.rough and (self.is_a_draw or bool(settings.only)))
        machine = Machine(self.code, self.invocation, self.gpu, settings, sampling, traces, self._first_l2)
        with progress("Timing") as report:
            trace = Simulation(machine, report).run()
        self.l2 = machine.l2
        return trace
