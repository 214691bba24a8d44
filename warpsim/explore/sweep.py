"""`warpsim.sweep`: a row for each point, each on disk as soon as it is known."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import platformdirs

from warpsim.api.gemm import Timing, Values, check_choice
from warpsim.api.sweep_file import ERROR, FINGERPRINT, Row, append_row, as_cell, as_frame, read_rows, write_rows
from warpsim.documents import Document
from warpsim.errors import WarpsimError
from warpsim.explore.jobs import Job, Measurement, Planner, changes_of, failed
from warpsim.explore.points import Over, Point, Points, is_range
from warpsim.explore.workers import worker_count, workers
from warpsim.files import as_path, checked_suffix
from warpsim.progress import progress
from warpsim.scenario.loading import ScenarioLike, gpu_of, load_scenario, scenario_document

PROOFREAD_POINTS = 100
log = logging.getLogger("warpsim")


def sweep(
    scenario: ScenarioLike,
    over: Over | None = None,
    *,
    timing: Timing | None = "fast",
    values: Values | None = None,
    metrics: Iterable[str] = (),
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    client: Any = None,
) -> pd.DataFrame:
    """Runs the scenario at every point, and returns a row for each: the swept keys, the figures and `error`.

    `over` gives each dotted key its values, as in {"kernel.stages": [3, 4]}, or is a list of whole points. Without it,
    the scenario's `sweep` block does. `metrics` names more columns. `out` is a CSV file that gets each row as it
    finishes; with or without one, the same call resumes an interrupted sweep. Points run on `jobs` processes, one for
    each core by default, or through `client`: a Dask client, or the address of its scheduler.
    """
    check_choice("values", values, Values)
    check_choice("timing", timing, Timing)
    processes = worker_count(jobs)
    if out is not None:
        checked_suffix(out := as_path(out), (".csv",))
    document = scenario_document(scenario)
    base = replace(document, data={key: value for key, value in document.data.items() if key != "sweep"})
    points = _points(document, over)
    folder = None if over is None else Path()
    _proofread(base, points, folder)
    measurement = Measurement(timing, values, (metrics,) if isinstance(metrics, str) else tuple(metrics))
    table = Table(points, Planner(base, measurement, folder))
    path = table.scratch_path() if out is None else out
    table.resume(path)
    missing = len(set(table.fingerprints) - table.figures.keys())
    with workers(min(processes, missing), client) as run_jobs, progress("Sweeping") as report:
        for done, (fingerprint, figures) in enumerate(run_jobs(table.missing_jobs()), start=1):
            append_row(path, table.columns, table.add(fingerprint, figures))
            report(done / missing)
    if out is None:
        path.unlink(missing_ok=True)
    else:
        write_rows(path, table.columns, table.rows())
    return as_frame(table.columns, table.rows())


def _points(document: Document, over: Over | None) -> Points:
    """A size that is written as a range is an axis too. A key that a flag sets is no longer swept by the file."""
    sizes = document.data.get("problem")
    ranges = {name: size for name, size in sizes.items() if is_range(size)} if isinstance(sizes, Mapping) else {}
    if over is not None:
        return Points.of(over, ranges)
    try:
        return Points.of(document.data.get("sweep") or {}, ranges, pinned=document.overridden)
    except WarpsimError as error:
        raise WarpsimError(document.blame(("sweep",), str(error))) from None


def _proofread(base: Document, points: Points, folder: Path | None) -> None:
    """A mistake that spoils every point, such as a misspelt key, is an error and not a table full of them."""
    mistakes = []
    for point in points.sample(min(PROOFREAD_POINTS, len(points) ** 2)):
        try:
            gpu_of(load_scenario(base, changes_of(point, folder)))
            return
        except WarpsimError as error:
            mistakes.append(error)
    raise mistakes[0]


class Table:
    """A sweep's rows as they fill in. Figures are kept by fingerprint, so equal points share one run."""

    def __init__(self, points: Points, planner: Planner) -> None:
        self.points, self.planner = points, planner
        self.columns = [*points.keys, *planner.measurement.columns]
        self.figures: dict[str, Row] = {}
        self.fingerprints: list[str] = []
        self._running: dict[str, Point] = {}
        with progress("Planning") as report:
            for number, point in enumerate(points):
                self.fingerprints.append(self._plan(point))
                report(number / len(points))

    def _plan(self, point: Point) -> str:
        try:
            return self.planner.job(point).fingerprint
        except WarpsimError as error:
            fingerprint = f"invalid{len(self.figures)}"
            self.figures[fingerprint] = failed(error, self.planner.base)
            return fingerprint

    def scratch_path(self) -> Path:
        """Where this sweep's rows wait, when the user names no file."""
        folder = platformdirs.user_cache_path("warpsim") / "sweeps"
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        digest = hashlib.sha256(repr([self.columns, self.fingerprints]).encode()).hexdigest()[:16]
        return (folder if os.access(folder, os.W_OK) else Path(tempfile.gettempdir())) / f"warpsim-{digest}.csv"

    def resume(self, path: Path) -> None:
        """Takes the file's rows that still hold. If there are others, the file as it was is kept beside it."""
        columns, stored = read_rows(path) if path.exists() and path.stat().st_size else ([], [])
        wanted, measured = set(self.fingerprints), self.planner.measurement.columns
        fresh = {row[FINGERPRINT]: row for row in stored if row[FINGERPRINT] in wanted}
        if stale := sum(row[FINGERPRINT] not in wanted for row in stored):
            previous = path.with_suffix(f".previous{path.suffix}")
            write_rows(previous, columns, stored)
            log.warning("%d rows of %s are of other scenarios or models. They are kept in %s.", stale, path, previous)
        if reused := fresh.keys() - self.figures.keys():
            self.figures |= {key: {name: fresh[key].get(name) for name in measured} for key in reused}
            log.info("Resuming: %d of %d points are done.", sum(map(self.figures.__contains__, wanted)), len(wanted))
        write_rows(path, self.columns, self.rows())

    def missing_jobs(self) -> Iterator[tuple[Job, str]]:
        for point, fingerprint in zip(self.points, self.fingerprints, strict=True):
            if fingerprint not in self.figures and fingerprint not in self._running:
                self._running[fingerprint] = point
                yield self.planner.job(point), fingerprint

    def add(self, fingerprint: str, figures: Row) -> Row:
        self.figures[fingerprint] = figures
        return self._row(self._running.pop(fingerprint), fingerprint)

    def rows(self) -> Iterator[Row]:
        """Those that are known, in the order of the points."""
        pairs = zip(self.points, self.fingerprints, strict=True)
        return (self._row(point, fingerprint) for point, fingerprint in pairs if fingerprint in self.figures)

    def _row(self, point: Point, fingerprint: str) -> Row:
        labels = {key: as_cell(value) for key, value in point.items()}
        return labels | {ERROR: None} | self.figures[fingerprint] | {FINGERPRINT: fingerprint}
