"""`warpsim.sweep`: a row for each point, each on disk as soon as it is known."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from warpsim.api.modes import Timing, Values, check_choice
from warpsim.api.sweep_file import as_frame
from warpsim.documents import Document
from warpsim.errors import WarpsimError
from warpsim.explore.jobs import Measurement, Planner, changes_of
from warpsim.explore.journal import journal
from warpsim.explore.points import Over, Points, is_range
from warpsim.explore.table import Table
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
    bound: bool = True,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    client: Any = None,
) -> pd.DataFrame:
    """Runs the scenario at every point, and returns a row for each: the swept keys, the figures, `notes` and `error`.

    `over` gives each dotted key its values, as in {"kernel.stages": [3, 4]}, or is a list of whole points. Without it,
    the scenario's `sweep` block does. `metrics` names more columns. `out` is a CSV file that gets each row as it
    finishes; with or without one, the same call resumes an interrupted sweep. Points run on `jobs` processes, one for
    each core by default, or through `client`: a Dask client, or the address of its scheduler.
    `bound=False` leaves that column empty, which saves the simulations that find it.
    """
    check_choice("values", values, Values)
    check_choice("timing", timing, Timing)
    if out is not None:
        checked_suffix(out := as_path(out), (".csv",))
    names = (metrics,) if isinstance(metrics, str) else tuple(metrics)
    measurement = Measurement(timing, values, names, explains=bool(bound) or "verdict" in names)
    return measure(plan(scenario, over), measurement, jobs, client, out)


def measure(
    planned: "Plan", measurement: Measurement, jobs: int | None, client: Any, out: Path | None = None
) -> pd.DataFrame:
    processes = worker_count(jobs)
    table = Table(planned.points, Planner(planned.base, measurement, planned.folder))
    with journal(table, out) as file:
        missing = len(set(table.fingerprints) - table.figures.keys())
        with workers(min(processes, missing), client) as run_jobs, progress("Sweeping") as report:
            for done, (fingerprint, figures) in enumerate(run_jobs(table.missing_jobs()), start=1):
                file.append(table.add(fingerprint, figures))
                report(done / missing)
    return as_frame(table.columns, table.rows())


class Plan(NamedTuple):
    base: Document
    """The scenario without its sweep block."""
    points: Points
    folder: Path | None
    """Where the points' paths start, if that is not the scenario's folder."""


def plan(scenario: ScenarioLike, over: Over | None, required: bool = True) -> Plan:
    """Unless points are `required`, a scenario with none is one point."""
    document = scenario_document(scenario)
    base = replace(document, data={key: value for key, value in document.data.items() if key != "sweep"})
    planned = Plan(base, _points(document, over, required), None if over is None else Path())
    _proofread(*planned)
    return planned


def _ranges(document: Document) -> dict[str, str]:
    """A size that is written as a range is an axis too."""
    sizes = document.data.get("problem")
    return {name: size for name, size in sizes.items() if is_range(size)} if isinstance(sizes, Mapping) else {}


def _points(document: Document, over: Over | None, required: bool) -> Points:
    """A key that a flag sets is no longer swept by the file."""
    block = document.data.get("sweep")
    if over is not None:
        if block:
            log.info("The points that you gave take the place of the scenario's sweep block.")
        return Points.of(over, _ranges(document))
    try:
        return Points.of(block or {}, _ranges(document), pinned=document.overridden, required=required)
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
