"""A sweep's rows as they fill in."""

from collections.abc import Iterator

from warpsim.api.sweep_file import FINGERPRINT, Row, as_cell
from warpsim.errors import WarpsimError
from warpsim.explore.fingerprints import short_digest
from warpsim.explore.jobs import Job, Planner, failed
from warpsim.explore.points import Point, Points
from warpsim.progress import progress


class Table:
    """Figures are kept by fingerprint, so equal points share one run."""

    def __init__(self, points: Points, planner: Planner) -> None:
        self.points, self.planner = points, planner
        self.keys, self.measured = points.keys, planner.measurement.columns
        self.columns = [*self.keys, *self.measured]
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
            fingerprint = short_digest(str(error))
            self.figures[fingerprint] = failed(error, self.planner.base)
            return fingerprint

    def missing_jobs(self) -> Iterator[tuple[Job, str]]:
        for point, fingerprint in zip(self.points, self.fingerprints, strict=True):
            if fingerprint not in self.figures and fingerprint not in self._running:
                self._running[fingerprint] = point
                yield self.planner.job(point), fingerprint

    def add(self, fingerprint: str, figures: Row) -> Row:
        self.figures[fingerprint] = figures
        return self._row(self._running.pop(fingerprint), fingerprint)

    def rows(self) -> Iterator[Row]:
        """One for each point, in order. A point that has yet to run has only its keys and its fingerprint."""
        return map(self._row, self.points, self.fingerprints)

    def _row(self, point: Point, fingerprint: str) -> Row:
        labels = {key: as_cell(key, value) for key, value in point.items()}
        return labels | self.figures.get(fingerprint, {}) | {FINGERPRINT: fingerprint}
