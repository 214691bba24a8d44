"""What `warpsim.run` returns."""

import json
import os
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warpsim.analysis.experiments import Experiments, Replay
from warpsim.analysis.resources import Usage
from warpsim.analysis.source_lines import SourceLine, source_lines
from warpsim.analysis.suggestions import Suggestion
from warpsim.analysis.verdict import Verdict, diagnose
from warpsim.analysis.workload import GemmWorkload
from warpsim.api import storage
from warpsim.api.advice import suggest
from warpsim.api.display import Displayable
from warpsim.api.versions import RESULT_VERSION
from warpsim.errors import WarpsimError
from warpsim.files import as_path
from warpsim.hardware.model import Gpu
from warpsim.scenario.schema import Scenario
from warpsim.views import gallery
from warpsim.views.html import as_document
from warpsim.views.listing import listing_page
from warpsim.views.page import Heading, Page, Picture
from warpsim.views.perfetto import run_events, write_events
from warpsim.views.report import details, report, title
from warpsim.views.terminal import as_text

if TYPE_CHECKING:
    from collections.abc import Callable

    import pandas as pd
    from matplotlib.figure import Figure

    from warpsim.api.conflicts import BankConflicts
    from warpsim.api.element import Element

    # These are slow to import, and most runs need none of them.
    from warpsim.api.numerics import Numerics, Sum


@dataclass(frozen=True, repr=False, eq=False)
class Result(storage.Storable, Displayable):
    """A run's output, time, metrics and trace. What the run was told to skip is None. Printing it gives the report."""

    _list_program: "Callable[[], str] | None" = field(default=None)
    _replay: Replay | None = field(default=None, kw_only=True)
    _asked: Scenario | None = field(default=None, kw_only=True)
    """The scenario before its defaults were chosen."""
    _suffixes = (*Displayable._suffixes, ".json", ".gz", ".npz")

    @cached_property
    def verdict(self) -> Verdict | None:
        """What bounds the kernel, and the evidence. Its experiments are simulated on first use."""
        return diagnose(self._experiments) if self._replay else None

    @cached_property
    def _experiments(self) -> Experiments:
        assert self._replay
        return Experiments(Usage(self), self._replay)

    def __getstate__(self) -> dict[str, Any]:
        """A copy cannot launch again, so it takes the verdict along."""
        return {key: value for key, value in vars(self).items() if key != "_experiments"} | {
            "_replay": None,
            "verdict": self.verdict,
        }

    @cached_property
    def suggestions(self) -> list[Suggestion]:
        """Up to three changes that make a GEMM's kernel faster, best first. They are simulated on first use."""
        return []

    @cached_property
    def listing(self) -> str:
        """The warp program, with what was counted at each instruction if the run was timed."""
        if self.trace:
            return as_text(listing_page(self.trace)).plain
        return self._list_program() if self._list_program else ""

    @cached_property
    def source_lines(self) -> "pd.DataFrame":
        """A PTX kernel's instructions, time, main stall, wavefronts and sectors, by line of its source."""
        import pandas as pd

        return pd.DataFrame(source_lines(self.timed), columns=SourceLine._fields).set_index("line")

    def plot(self, kind: str = "timeline", *, sm: int | None = None, window: tuple[int, int] | None = None) -> "Figure":
        """`timeline`, `blocks`, `occupancy`, `stalls` or `roofline`; or one SM's `warps`, `instructions` or `pipes`.

        For the last three, `sm` is a traced SM and `window` is the cycles of the close-up.
        """
        return gallery.plot(self, kind, sm, window)

    def follow(
        self,
        *index: int,
        block: tuple[int, ...] | None = None,
        warp: int | None = None,
        lane: int | None = None,
        accumulator: int | None = None,
        turn: int | None = None,
    ) -> "Element":
        """D[index]'s block, warp, lane, register, epilogue iteration, slot and bank, and the lane that stores it.

        With no index, the same for the element that one lane's accumulator holds. What is left out is the first.
        """
        from warpsim.api.element import Element

        if not index:
            return Element.held_by(self, block or 0, turn or 0, warp, lane or 0, accumulator or 0)
        if any(part is not None for part in (block, warp, lane, accumulator, turn)):
            raise WarpsimError("follow either an element of D or a lane's accumulator, not both")
        return Element.at(self, index)

    def bank_conflicts(self) -> "BankConflicts":
        """Which lanes collide in which instruction, and a padding or swizzle that was checked to remove it."""
        from warpsim.api.conflicts import BankConflicts

        return BankConflicts.traced(self)

    def numerics(self) -> "Numerics":
        """D's error against a higher-precision product, with a histogram and a map."""
        from warpsim.api.numerics import Numerics

        return Numerics.of(self)

    def sum_steps(self, *index: int) -> "Sum":
        """D[index], a rounding at a time, with what each dropped."""
        from warpsim.api.numerics import Sum

        return Sum.of(self, index)

    def to_dict(self) -> dict[str, Any]:
        """What `warpsim run --json` prints."""
        return {
            "cycles": self.cycles,
            "seconds": self.seconds,
            "launch": asdict(self.launch),
            "metrics": self.metrics,
            "verdict": asdict(self.verdict) if self.verdict else None,
            "output_sha256": self.output_sha256,
            "scenario": self.scenario.to_dict(),
            "notes": list(self.notes),
        }

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Writes all that `warpsim.load` needs, with the HTML report, the plots and a Perfetto trace."""
        page = self._whole_page()
        files = {
            storage.REPORT: as_document(self._title(), page),
            storage.LISTING: self.listing.encode(errors="replace"),
        }
        files |= {f"{block.name}.png": block.png for block in page if isinstance(block, Picture)}
        views: dict[str, storage.Writer] = {name: partial(Path.write_bytes, data=data) for name, data in files.items()}
        views |= {storage.PERFETTO: partial(self._write, suffix=".gz")} if self.trace else {}
        return storage.save(self, as_path(folder), views)

    def _summary(self) -> str:
        summary = {
            "format_version": RESULT_VERSION,
            **self.to_dict(),
            "suggestions": [asdict(suggestion) for suggestion in self.suggestions],
            "output_error": self.output_error._asdict() if self.output_error else None,
            "outputs": {name: array.dtype.name for name, array in self.outputs.items()},
            "family": self.family,
            "values": self.values,
            "timing": self.timing,
            "timing_accuracy": self.timing_accuracy,
            "listing": None if self.trace else self.listing,
            "gpu": self.gpu.model_dump(mode="json") if isinstance(self.gpu, Gpu) else self.gpu,
        }
        return json.dumps(summary, indent=1, default=vars)  # a loaded result's GPU is a namespace

    def _title(self) -> str:
        return title(self)

    def _page(self) -> Page:
        return report(self, self.verdict, self.suggestions)

    def _whole_page(self) -> Page:
        has_values = self.output is not None and self._operands is not None
        numerics = [Heading("Numerics"), *self.numerics()._page()] if has_values else []
        return [*self._page(), *numerics, *details(self)]

    def _write(self, path: Path, suffix: str) -> None:
        if suffix == ".npz":
            storage.write_trace(self, path)
        elif suffix in (".json", ".gz"):
            write_events(run_events(self), path, suffix)
        else:
            super()._write(path, suffix)


class GemmResult(Result):
    """A launch's result, with what only a GEMM has."""

    @property
    def workload(self) -> GemmWorkload:
        return GemmWorkload(self.scenario, self.launch)

    @cached_property
    def suggestions(self) -> list[Suggestion]:
        return suggest(self, self.verdict.bound, self._asked or self.scenario) if self.verdict else []

    def bank_conflicts(self) -> "BankConflicts":
        from warpsim.api.conflicts import BankConflicts

        return BankConflicts.of(self)
