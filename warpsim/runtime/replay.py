"""Launches as they were made, to be timed again on a GPU with some figure changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod

from warpsim.engine.machine import Settings
from warpsim.engine.sampling.miniature import Miniature
from warpsim.engine.trace import Trace
from warpsim.hardware.model import Gpu
from warpsim.isa.atoms import Atom
from warpsim.jit import threads
from warpsim.program.program import Program
from warpsim.progress import quiet
from warpsim.runtime.kernel import Kernel
from warpsim.runtime.recording import Recording
from warpsim.runtime.timer import Timer

Edit = Callable[[Program], Program]


@dataclass(frozen=True, eq=False)
class Replay:
    """Each further run is cheap whatever the size: it takes fast timing's least sample, or else a miniature GPU."""

    recordings: Sequence[Recording]
    gpu: Gpu
    settings: Settings
    trace: Trace
    """The trace of the launches as they were made."""

    @property
    def atoms(self) -> list[Atom]:
        return [atom for recording in self.recordings for atom in recording.call.kernel.program.atoms]

    def shares_of_time(self, variants: Sequence[tuple[Gpu, Edit | None]]) -> list[float]:
        """How long the kernels take on each GPU, as a share of what they took. An edit is for an untraced program.

        The runs go side by side, unless each has a tracer and so its own copy of memory.
        """
        runs: list[Callable[[], float]] = [lambda: self._baseline]
        runs += [partial(self._seconds_on, gpu, edit, self._miniature) for gpu, edit in variants]
        in_turn = any(recording.tracer for recording in self.recordings)
        with threads.pool() as pool:
            results = runs if in_turn else [pool.submit(run).result for run in runs]
            baseline, *times = (result() for result in results)
        return [time / baseline for time in times]

    def _seconds_on(self, gpu: Gpu, edit: Edit | None, miniature: Miniature | None) -> float:
        recordings = [_edited(recording, edit, gpu) if edit else recording for recording in self.recordings]
        return _seconds(self._run(gpu, recordings, miniature))

    @cached_property
    def _baseline(self) -> float:
        is_same = not self._miniature and self.trace.rough
        return _seconds(self.trace if is_same else self._run(self.gpu, self.recordings, self._miniature))

    @cached_property
    def _miniature(self) -> Miniature | None:
        """A smaller GPU that stands for the whole, where fast timing would have to simulate every SM."""
        first, *others = self.recordings
        program, tracer = first.call.kernel.program, first.tracer
        if others or (tracer.program.blocks_cooperate if tracer else program.blocks_alike):
            return None
        miniature = Miniature.of(self.trace, first.call.launch, prod(program.cluster), self.gpu)
        return miniature and miniature.matched(self._run(self.gpu, self.recordings, miniature), self.trace)

    def _run(self, gpu: Gpu, recordings: Sequence[Recording], miniature: Miniature | None) -> Trace:
        settings = replace(self.settings, fast=True, rough=True, traced_sms=(), max_events=0)
        if miniature:
            gpu = miniature.model(gpu)
            settings = replace(settings, only=miniature.clusters)
        with quiet():
            return Timer(gpu, settings).run(recordings)


def _edited(recording: Recording, edit: Edit, gpu: Gpu) -> Recording:
    return replace(recording, call=recording.call._replace(kernel=Kernel(edit(recording.call.kernel.program), gpu)))


def _seconds(trace: Trace) -> float:
    return (trace.cycles + trace.drain_cycles) / trace.clock_mhz / 1e6
