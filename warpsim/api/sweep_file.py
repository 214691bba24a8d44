"""A sweep on disk: a CSV file that grows by a row as each point finishes. docs/explore.md describes the format."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warpsim.errors import WarpsimError
from warpsim.files import written_whole

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
ERROR, FINGERPRINT, VERSION = "error", "fingerprint", "format_version"
TEXT_MARK = "'"
"""Goes before text that a spreadsheet would take for a formula, a number or a date."""

_LAST_COLUMNS = [ERROR, FINGERPRINT, VERSION]
_FIGURES = ("cycles", "seconds", "tflops", "occupancy")
_NUMBER = re.compile(r"-?(\d+\.?\d*(e[-+]?\d+)?|inf)|nan", re.IGNORECASE)
_NEEDS_MARK = re.compile(r"[\s=+\-@']|[\d\s.,:/%e+-]*$|(inf|nan|true|false)$", re.IGNORECASE)

Row = dict[str, Any]


def as_cell(value: Any) -> Any:
    """A number, text or None. A list of sizes becomes text such as 128x128x32."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list | tuple):
        sizes = len(value) > 1 and all(isinstance(item, int) for item in value)
        return "x".join(map(str, value)) if sizes else json.dumps(value, default=str)
    return str(getattr(value, "__name__", value))


def as_frame(columns: Sequence[str], rows: Iterable[Row]) -> "pd.DataFrame":
    """What a row lacks is NaN."""
    import pandas as pd

    cells = [[float("nan") if row.get(name) is None else row[name] for name in columns] for row in rows]
    return pd.DataFrame(cells, columns=list(columns)).astype({ERROR: object})


def as_csv(frame: "pd.DataFrame") -> bytes:
    """The frame alone, without what a file needs for resuming."""
    cells = frame.convert_dtypes().astype(object).where(frame.notna(), None)
    return b"".join(map(_line, [list(frame.columns), *cells.to_numpy().tolist()]))


def read_sweep(path: Path) -> "pd.DataFrame":
    return as_frame(*read_rows(path))


def read_rows(path: Path) -> tuple[list[str], list[Row]]:
    """The columns, and the whole rows with their fingerprints. A row that a kill cut short is left out."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            lines = csv.reader(file)
            header = [str(_parsed(cell)) for cell in next(lines, [])]
            if header[-3:] != _LAST_COLUMNS:
                ending = ",".join(_LAST_COLUMNS)
                raise WarpsimError(f"{path} is not a sweep as warpsim wrote it: its first line should end in {ending}")
            whole = (cells for cells in lines if len(cells) == len(header) and cells[-1])
            rows = [dict(zip(header, map(_parsed, cells), strict=True)) for cells in whole]
    except (OSError, csv.Error) as error:
        raise WarpsimError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if other := {row[VERSION] for row in rows} - {FORMAT_VERSION}:
        raise WarpsimError(f"{path} has format version {other.pop()}, and this warpsim reads {FORMAT_VERSION}: upgrade")
    for number, row in enumerate(rows, start=1):
        if name := next((name for name in _FIGURES if isinstance(row.get(name), str)), None):
            raise WarpsimError(f"{path}, row {number}: {name} should be a plain number, not {row[name]!r:.60}")
    return header[:-2], rows


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    with written_whole(path) as draft, draft.open("wb") as file:
        file.write(_line([*columns, FINGERPRINT, VERSION]))
        file.writelines(_row_line(columns, row) for row in rows)


def append_row(path: Path, columns: Sequence[str], row: Row) -> None:
    try:
        with path.open("ab") as file:
            file.write(_row_line(columns, row))
    except OSError as error:
        raise WarpsimError(f"cannot write {path}: {error.strerror}") from None


def _row_line(columns: Sequence[str], row: Row) -> bytes:
    return _line([*map(row.get, columns), row.get(FINGERPRINT), FORMAT_VERSION])


def _line(cells: list[Any]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(TEXT_MARK + c if isinstance(c, str) and _NEEDS_MARK.match(c) else c for c in cells)
    return line.getvalue().encode(errors="replace")


def _parsed(cell: str) -> Any:
    if cell.startswith(TEXT_MARK):
        return cell.removeprefix(TEXT_MARK)
    if _NUMBER.fullmatch(cell):
        return int(cell) if cell.lstrip("-").isdigit() else float(cell)
    return {"": None, "true": True, "false": False}.get(cell.lower(), cell)
