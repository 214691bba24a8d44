"""What profiling a program gives."""

import json
import operator
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warpsim.analysis.launches import KernelTotal, ProfileData, Row
from warpsim.api import storage
from warpsim.api.display import Displayable
from warpsim.api.result import Result
from warpsim.api.versions import RESULT_VERSION
from warpsim.errors import WarpsimError, suggestion
from warpsim.files import as_path
from warpsim.progress import progress, quiet
from warpsim.views import profile as views
from warpsim.views.html import as_document
from warpsim.views.listing import listing_page
from warpsim.views.page import Heading, Page, Picture
from warpsim.views.perfetto import launch_events, write_events

if TYPE_CHECKING:
    import pandas as pd

WHOLE_REPORTS = 8
"""In the HTML page, of the longest kernels. The others have no pictures."""


@dataclass(repr=False, eq=False)
class Profile(ProfileData, Displayable):
    """A program's launches. `profile[3]` is a launch's `Result`, and `profile["name"]` that of a kernel's slowest."""

    _results: dict[int, Result | Callable[[], Result]] = field(default_factory=dict)
    """The results that are kept, by `Row.run`. A function stands for one that is simulated again on first use."""
    _bounds: dict[int, str] = field(default_factory=dict)
    """Verdicts that are known without their results."""
    _suffixes = (*Displayable._suffixes, ".json", ".gz")

    @property
    def launches(self) -> "pd.DataFrame":
        """A row for each, in order."""
        import pandas as pd

        return pd.DataFrame(self.rows, columns=Row._fields).drop(columns=["code", "run"]).rename_axis("launch")

    @property
    def kernels(self) -> "pd.DataFrame":
        """A row for each, the longest first. Its verdict, registers and spills are those of its slowest launch."""
        import pandas as pd

        columns = ["kernel", "calls", "seconds", "share", "bound", "registers", "spill_bytes"]
        return pd.DataFrame(self._kernel_rows(), columns=columns).set_index("kernel")

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: int | str) -> Result:
        row = self._total_named(which).slowest if isinstance(which, str) else self.rows[operator.index(which)]
        if result := self._result(row.run):
            return result
        raise WarpsimError(
            f"this profile has kept only the figures of that launch of {row.kernel}: "
            "save a profile to a folder, and pick out the launch by its kernel or by skipping those before it"
        )

    def to_dict(self) -> dict[str, Any]:
        """What `warpsim profile --json` writes."""
        plain = {name: getattr(self, name) for name in ("gpu", "timing", "seconds", "basis", "accuracy")}
        plain |= {"notes": self.notes, "faults": self.faults, "kernels": self._kernel_rows()}
        return {"format_version": RESULT_VERSION, **plain, "launches": [row._asdict() for row in self.rows]}

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Writes all that `warpsim.load` needs, with the HTML report, the timeline and a Perfetto trace."""
        rows = {row.run: row for row in self.rows}
        files = {}
        data = dict[str, storage.Writer]()
        for run, result in self._with_verdicts(sorted(self._results)).items():
            stem = f"{run:03}-{re.sub(r'[^A-Za-z0-9_]+', '_', rows[run].kernel.partition('<')[0])[:60]}"
            files[run] = name = stem + storage.suffix_alone(result)
            data[name] = partial(storage.write_alone, result)
        page = self._whole_page()
        pages = {storage.REPORT: as_document(self._title(), page)}
        pages |= (
            {"timeline.png": next(block.png for block in page if isinstance(block, Picture))} if self.seconds else {}
        )
        writers: dict[str, storage.Writer] = {name: partial(Path.write_bytes, data=raw) for name, raw in pages.items()}
        writers |= {storage.PERFETTO: partial(self._write, suffix=".gz")} if self.seconds else {}
        return storage.save_files(as_path(folder), self.to_dict() | {"results": files}, data, writers)

    def _result(self, run: int) -> Result | None:
        if callable(kept := self._results.get(run)):
            self._results[run] = kept = kept()
        return kept

    def _with_verdicts(self, runs: list[int]) -> dict[int, Result]:
        """The results of those of `runs` that are kept. Their verdicts are found now, under one progress bar."""
        results: dict[int, Result] = {}
        with progress("Finding what bounds each kernel") as report:
            for number, run in enumerate(runs):
                report(number / len(runs))
                with quiet():
                    if (result := self._result(run)) and (verdict := result.verdict):
                        self._bounds[run] = verdict.bound
                results |= {run: result} if result else {}
        return results

    def _total_named(self, name: str) -> KernelTotal:
        """By its whole name, or by a part that only one has."""
        totals = self.totals
        found = [total for total in totals if total.name == name] or [total for total in totals if name in total.name]
        if len(found) != 1:
            cure = suggestion(name, (total.name for total in found or totals)) if totals else "there were no launches"
            raise WarpsimError(f"{'more than one' if found else 'no'} kernel is called {name!r}; {cure}")
        return found[0]

    def _kernel_rows(self) -> list[dict[str, Any]]:
        totals, seconds = self.totals, self.seconds
        self._with_verdicts([total.slowest.run for total in totals if total.slowest.run not in self._bounds])
        return [
            {"kernel": name, "calls": calls, "seconds": own, "share": own and seconds and own / seconds}
            | {"bound": self._bounds.get(row.run), "registers": row.registers, "spill_bytes": row.spill_bytes}
            for name, calls, own, row in totals
        ]

    def _title(self) -> str:
        return views.title(self)

    def _page(self) -> Page:
        return views.summary(self, {row["kernel"]: row["bound"] for row in self._kernel_rows()})

    def _whole_page(self) -> Page:
        page = [*self._page(), views.launch_table(self)]
        for number, (heading, result) in enumerate(self._reports()):
            if number < WHOLE_REPORTS:
                page += [heading, *views.kernel_section(result._whole_page(), self)]
            else:
                section = views.kernel_section(result._page(), self)
                page += [heading, *(block for block in section if not isinstance(block, Picture))]
                page += listing_page(result.trace)[:1] if result.trace else []
        return page

    def _reports(self) -> list[tuple[Heading, Result]]:
        """Of each kernel's slowest launch."""
        return [
            (Heading(total.name + (f": the slowest of {total.calls:,} launches" if total.calls > 1 else "")), result)
            for total in self.totals
            if (result := self._result(total.slowest.run))
        ]

    def _write(self, path: Path, suffix: str) -> None:
        if suffix in (".json", ".gz"):
            write_events(launch_events(self), path, suffix)
        else:
            super()._write(path, suffix)


def from_dict(stored: dict[str, Any]) -> Profile:
    """A profile from what `to_dict` gave. It has every launch's figures, but no kernel's result."""
    profile = Profile(**{name: stored[name] for name in ("gpu", "timing", "basis", "accuracy", "notes", "faults")})
    rows = {launch["run"]: launch for launch in stored["launches"]}
    shared = {run: row_from(launch) for run, launch in rows.items()}
    profile.rows = [shared[launch["run"]] for launch in stored["launches"]]
    bounds = {kernel["kernel"]: kernel["bound"] for kernel in stored["kernels"]}
    profile._bounds = {total.slowest.run: bounds[total.name] for total in profile.totals if bounds[total.name]}
    return profile


def row_from(stored: dict[str, Any]) -> Row:
    known: dict[str, Any] = {name: stored[name] for name in Row._fields if name in stored}
    return Row(**known)._replace(grid=tuple(stored["grid"]), block=tuple(stored["block"]))


def write_json(profile: Profile, path: Path) -> None:
    path.write_text(json.dumps(profile.to_dict()), encoding="utf-8")
