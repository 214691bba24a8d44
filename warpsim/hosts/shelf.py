"""Which results a profile keeps, so that its memory stays flat however long the program runs."""

from collections.abc import Callable

from warpsim.analysis.launches import Row
from warpsim.api.result import Result

RECENT_RESULTS, RECENT_BYTES = 64, 1 << 28


class Shelf:
    """It keeps the result of each kernel's slowest launch, and those of the latest launches."""

    def __init__(self, results: dict[int, Result | Callable[[], Result]]) -> None:
        self.results = results
        self._slowest: dict[tuple[str, str], Row] = {}
        self._recent: dict[int, int] = {}
        """Each run's bytes, the latest last."""

    def put(self, row: Row, result: Callable[[], Result], size: int) -> None:
        self.results.setdefault(row.run, result)
        self._recent[row.run] = self._recent.pop(row.run, size)
        while len(self._recent) > 1 and (
            len(self._recent) > RECENT_RESULTS or sum(self._recent.values()) > RECENT_BYTES
        ):
            del self._recent[oldest := next(iter(self._recent))]
            if oldest not in self.slowest_runs:
                del self.results[oldest]

    def promote(self, row: Row) -> Row | None:
        """If `row` is its kernel's slowest so far, returns the row that it displaces, or itself if it is the first."""
        earlier = self._slowest.get((row.kernel, row.code))
        if earlier and (row.seconds or 0) <= (earlier.seconds or 0):
            return None
        self._slowest[row.kernel, row.code] = row
        if earlier and earlier.run not in self._recent:
            del self.results[earlier.run]
        return earlier or row

    @property
    def slowest_runs(self) -> set[int]:
        return {row.run for row in self._slowest.values()}
