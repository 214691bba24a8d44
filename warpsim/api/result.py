"""What `warpsim.run` returns."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warpsim.analysis.run_data import RunData
from warpsim.api.storage import save
from warpsim.errors import WarpsimError
from warpsim.program.instructions import Program
from warpsim.views.terminal import as_text, report

if TYPE_CHECKING:
    from collections.abc import Callable

    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Result(RunData):
    """A run's output, time, metrics and trace. What the run was told to skip is None."""

    _build_program: "Callable[[], Program] | None" = field(default=None)

    @property
    def listing(self) -> str:
        """The warp program, as text."""
        if self._build_program is None:
            raise WarpsimError("a loaded result keeps its program in trace.listing")
        return str(self._build_program())

    def to_dict(self) -> dict[str, Any]:
        """What `warpsim run --json` prints."""
        return {
            "cycles": self.cycles,
            "seconds": self.seconds,
            "launch": asdict(self.launch),
            "metrics": self.metrics,
            "output_sha256": self.output_sha256,
            "scenario": self.scenario.to_dict(),
            "notes": list(self.notes),
        }

    def plot(self) -> "Figure":
        """The timeline."""
        from warpsim.views.timeline import plot_timeline

        if self.trace is None:
            raise WarpsimError("this run has no timing to plot: run it with timing='detailed'")
        return plot_timeline(self.trace, f"{self.gpu.title}: {self.cycles:,} cycles")

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Writes the report's figures, D, the trace and the timeline, and returns their paths."""
        return save(self, self.to_dict(), self.plot() if self.trace else None, Path(folder))

    def __repr__(self) -> str:
        return as_text(report(self))
