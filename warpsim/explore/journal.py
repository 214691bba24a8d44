"""The file of a sweep that is under way, which gets each row as it finishes and loses nothing that it held.

Columns that the user added stay with their rows. Before anything else would go, the file is copied as it is.
"""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import platformdirs

from warpsim.api.sweep_file import (
    ERROR,
    FINGERPRINT,
    VERSION,
    Cells,
    Row,
    Sheet,
    line,
    parsed,
    read_sheet,
    spelled,
)
from warpsim.api.versions import SWEEP_VERSION
from warpsim.errors import WarpsimError
from warpsim.explore.fingerprints import short_digest
from warpsim.explore.table import Table
from warpsim.files import check_unprotected, locked, revision, unused_name, writing, written_whole

CHECKSUM_DIGITS = 8
NOT_RUN = "the sweep has yet to run this point"
log = logging.getLogger("warpsim")


@contextmanager
def journal(table: Table, out: Path | None) -> Iterator["Journal"]:
    """Fills `table` with the file's rows that still hold. Without `out`, rows wait in the user's cache folder."""
    if out:
        with locked(out, wait=False):
            yield (kept := Journal(out, table))
            kept.rewrite()
        return
    with ExitStack() as stack:
        path = platformdirs.user_cache_path("warpsim") / "sweeps" / f"{short_digest(table.fingerprints)}.csv"
        try:
            stack.enter_context(locked(path, wait=False))
            scratch = Journal(path, table, is_scratch=True)
        except WarpsimError:  # the same sweep is running beside this one, or the cache is of no use
            scratch = Journal(Path(stack.enter_context(TemporaryDirectory()), path.name), table, is_scratch=True)
        yield scratch
        scratch.path.unlink(missing_ok=True)


class Journal:
    """The file stays as it is until there is a row to write, so a sweep that fails at once changes nothing."""

    def __init__(self, path: Path, table: Table, is_scratch: bool = False) -> None:
        self.path, self.table, self.is_scratch = path, table, is_scratch
        self.own_columns = self.columns = [*table.columns, FINGERPRINT, VERSION]
        self._written: tuple[int, ...] | None = None
        self._resume()

    def _resume(self) -> None:
        """An error's cause may lie outside the fingerprint, and be gone, so its point runs again."""
        table = self.table
        wanted = set(self.table.fingerprints)
        known = len(self.table.figures)
        for cells in self._read().rows:
            figures = self._figures(cells)
            if _fingerprint(cells) in wanted and self._is_unedited(cells) and not figures[ERROR]:
                table.figures[_fingerprint(cells)] = figures
        if len(table.figures) > known:
            done = sum(fingerprint in table.figures for fingerprint in table.fingerprints)
            log.info("Resuming: %d of %d points are done.", done, len(table.fingerprints))

    def append(self, row: Row) -> None:
        """The table has `row` already. A file that someone else has saved in the meantime is merged again."""
        with writing(self.path):
            if not self.path.exists() or revision(self.path) != self._written:
                self.rewrite()
                return
            with self.path.open("ab") as file:
                file.write(self._line(self._cells(row)))
            self._written = revision(self.path)

    def rewrite(self) -> None:
        """Writes the rows that are known, in the order of the points."""
        sheet = self._read()
        added = [name for name in sheet.columns if name not in self.own_columns]
        theirs, loses = self._added_cells(sheet, added)
        if loses:
            added = [name for name in added if any(name in cells for cells in theirs.values())]
        self.columns = [*self.own_columns, *added]
        with written_whole(self.path) as draft:
            with draft.open("wb") as file:
                file.write(line(map(spelled, self.columns)))
                file.writelines(map(self._line, self._rows(theirs)))
            if loses and not self.is_scratch:
                self._keep_a_copy()
        self._written = revision(self.path)

    def _added_cells(self, sheet: Sheet, added: list[str]) -> tuple[dict[str, Cells], bool]:
        """What the user added to each point's row, and whether the file holds anything that a rewrite would lose."""
        wanted = {self._identity(self._cells(row)) for row in self.table.rows()} if sheet.rows else set()
        theirs = dict[str, Cells]()
        loses = sheet.respelled or bool(sheet.stray_lines)
        for cells in sheet.rows:
            identity = self._identity(cells)
            filled = {name: cells[name] for name in added if cells[name]}
            loses |= identity not in wanted or not self._is_unedited(cells)
            if filled and identity in wanted:
                loses |= theirs.setdefault(identity, filled) != filled  # a point that is swept twice
        return theirs, loses

    def _rows(self, theirs: dict[str, Cells]) -> Iterator[Cells]:
        for row in self.table.rows():
            is_known = row[FINGERPRINT] in self.table.figures
            cells = self._cells(row if is_known else row | {ERROR: NOT_RUN})
            added = theirs.get(self._identity(cells), {}) if theirs else {}
            if is_known or added:
                yield cells | added

    def _keep_a_copy(self) -> None:
        previous = unused_name(self.path.with_suffix(f".previous{self.path.suffix}"))
        with written_whole(previous) as draft:
            shutil.copy(self.path, draft)
        log.warning("%s had other rows, or had been edited. It is kept as it was in %s.", self.path, previous)

    def _read(self) -> Sheet:
        with writing(self.path):
            if not self.path.exists():
                return Sheet()
            check_unprotected(self.path)
            return read_sheet(self.path) if self.path.stat().st_size else Sheet()

    def _cells(self, row: Row) -> Cells:
        cells = {name: spelled(row.get(name)) for name in self.table.columns}
        return cells | {
            FINGERPRINT: spelled(f"{row[FINGERPRINT]}_{self._checksum(cells)}"),
            VERSION: f"{SWEEP_VERSION}",
        }

    def _line(self, cells: Cells) -> bytes:
        return line(cells.get(name, "") for name in self.columns)

    def _figures(self, cells: Cells) -> Row:
        return {name: parsed(cells.get(name, "")) for name in self.table.measured}

    def _checksum(self, cells: Cells) -> str:
        """It shows a figure that was typed over, or that a spreadsheet rounded."""
        return short_digest(_values(cells, self.table.measured))[:CHECKSUM_DIGITS]

    def _is_unedited(self, cells: Cells) -> bool:
        return cells[FINGERPRINT].strip().endswith(f"_{self._checksum(cells)}")

    def _identity(self, cells: Cells) -> str:
        """Equal points share a fingerprint, and their keys tell them apart."""
        return repr([_fingerprint(cells), *_values(cells, self.table.keys)])


def _fingerprint(cells: Cells) -> str:
    return cells[FINGERPRINT].strip().partition("_")[0]


def _values(cells: Cells, names: list[str]) -> list[Any]:
    """However they are spelled: 1, 1.0 and 1E+00 are one value."""
    values = (parsed(cells.get(name, "")) for name in names)
    return [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
