"""Times launches one after another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpsim.engine.machine import Settings
from warpsim.engine.memory.l2 import L2Contents
from warpsim.engine.timing import Timing, Traced
from warpsim.engine.trace import Trace
from warpsim.hardware.model import Gpu
from warpsim.jit.subnormals import keeping_subnormals
from warpsim.runtime.recording import Recording
from warpsim.runtime.timeline import one_after_another


@dataclass
class Timer:
    """It holds the clock and L2's contents from one launch to the next."""

    gpu: Gpu
    settings: Settings
    l2: L2Contents | None = None
    """Kept only where the settings call for a warm L2. Nsight Compute, too, empties it before each launch."""
    cycle: int = 0
    events: int = 0

    def run(self, recordings: Sequence[Recording]) -> Trace:
        """Gives one trace of them all. For a warm L2, they are all timed once beforehand."""
        if self.settings.warm_l2 and not self.l2:
            for recording in recordings:
                self.time(recording)
            self.cycle = self.events = 0
        return one_after_another([(self.time(recording), recording.call.launch.blocks) for recording in recordings])

    @keeping_subnormals()
    def time(self, recording: Recording) -> Trace:
        """The window and the limit of the instruction trace are for all launches together."""
        settings = replace(self.settings, max_events=self.settings.max_events - self.events)
        if window := settings.window:
            settings = replace(settings, window=(max(0, window[0] - self.cycle), max(0, window[1] - self.cycle)))
        traced = self._traced(recording)
        code = recording.call.kernel.machine_code(self.gpu)
        timing = Timing(code, recording.invocation, self.gpu, settings, traced, self.l2)
        trace = timing.run()
        self.l2 = timing.l2 if settings.warm_l2 else None
        self.cycle = self.cycle + trace.cycles
        self.events = self.events + len(trace.events)
        return replace(trace, collisions=traced.traces.collisions) if traced else trace

    def _traced(self, recording: Recording) -> Traced | None:
        if not recording.tracer:
            return None
        from warpsim.runtime.address_traces import Tracing  # slow to import
        from warpsim.runtime.survey import like_instructions

        may_skip = self.settings.fast and not self.settings.only
        alike = like_instructions(recording, self.gpu) if may_skip else None
        return Traced(Tracing(recording), alike)
