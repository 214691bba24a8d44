"""Launches as they were made, to be timed again on a GPU with some figure changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

from warpsim.engine.machine import Settings
from warpsim.engine.sampling.miniature import Miniature
from warpsim.engine.trace import Trace
from warpsim.hardware.model import Gpu
from warpsim.isa.atoms import Atom
from warpsim.program.program import Program
from warpsim.progress import quiet
from warpsim.runtime.kernel import Kernel
from warpsim.runtime.recording import Recording
from warpsim.runtime.survey import cooperate
from warpsim.runtime.timer import Timer


@dataclass(frozen=True, eq=False)
class Replay:
    """Each further run is cheap whatever the size: it takes fast timing's least sample, or else a miniature GPU."""

    recordings: Sequence[Recording]
    gpu: Gpu
    settings: Settings
    trace: Trace
    """Of the launches as they were made."""

    @property
    def atoms(self) -> list[Atom]:
        return [atom for recording in self.recordings for atom in recording.call.kernel.program.atoms]

    def share_of_time(self, gpu: Gpu, edit: Callable[[Program], Program] | None = None) -> float:
        """How long the kernels take there, as a share of what they took. `edit` is for an untraced program."""
        recordings = [_edited(recording, edit, gpu) if edit else recording for recording in self.recordings]
        return _seconds(self._run(gpu, recordings, self._miniature)) / self._baseline

    @cached_property
    def _baseline(self) -> float:
        is_same = not self._miniature and self.trace.rough
        return _seconds(self.trace if is_same else self._run(self.gpu, self.recordings, self._miniature))

    @cached_property
    def _miniature(self) -> Miniature | None:
        """Where fast timing would have to simulate every SM."""
        first, *others = self.recordings
        program, tracer = first.call.kernel.program, first.tracer
        if others or (cooperate(tracer.program) if tracer else program.blocks_alike):
            return None
        miniature = Miniature.of(self.trace, first.call.launch, prod(program.cluster), self.gpu)
        return miniature and miniature.matched(self._run(self.gpu, self.recordings, miniature), self.trace)

    def _run(self, gpu: Gpu, recordings: Sequence[Recording], miniature: Miniature | None) -> Trace:
        settings = replace(self.settings, fast=True, rough=True, traced_sms=(), max_events=0)
        if miniature:
            gpu, settings = miniature.model(gpu), replace(settings, only=miniature.clusters)
        with quiet():
            return Timer(gpu, settings).run(recordings)


def _edited(recording: Recording, edit: Callable[[Program], Program], gpu: Gpu) -> Recording:
    return replace(recording, call=recording.call._replace(kernel=Kernel(edit(recording.call.kernel.program), gpu)))


def _seconds(trace: Trace) -> float:
    return (trace.cycles + trace.drain_cycles) / trace.clock_mhz / 1e6
