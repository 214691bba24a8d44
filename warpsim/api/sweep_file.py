"""A sweep's CSV file, as warpsim wrote it or a spreadsheet saved it again. See docs/internals/formats.md."""

import codecs
import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warpsim.analysis.wording import setting
from warpsim.api.versions import SWEEP_VERSION, check_version
from warpsim.errors import WarpsimError

if TYPE_CHECKING:
    import pandas as pd

NOTES, ERROR, FINGERPRINT, VERSION = "notes", "error", "fingerprint", "format_version"
TEXT_MARK = "'"
"""Goes before text that a spreadsheet would take for a formula, a number or a date."""

_SEPARATORS = ",;\t|"
_HEADER_BYTES = 1 << 16
_FIGURES = ("cycles", "seconds", "tflops", "occupancy")
_FRACTIONS = ("seconds", "occupancy")
"""Never in the thousands, so a comma in one of them is the decimal mark."""
_FIRST_DEFAULTS = {"kernel.promote_every": "0", "kernel.tf32_rounding": "truncate for tf32 operands"}
"""The defaults that have changed since format 1."""
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)|nan", re.IGNORECASE)
_COMMA_NUMBER = re.compile(r"\s*-?\d+,\d+(e[-+]?\d+)?\s*", re.IGNORECASE)
_DOTTED_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2}(\.\d{3})+\s*")
_NEEDS_MARK = re.compile(r"[\s=+\-@']|[\d\s.,:/%e+-]*$|(inf|nan|true|false)\s*$", re.IGNORECASE)

Row = dict[str, Any]
Cells = dict[str, str]
"""A row as it is spelled in the file."""


@dataclass
class Sheet:
    """What a sweep's file holds."""

    columns: list[str] = field(default_factory=list)
    rows: list[Cells] = field(default_factory=list)
    stray_lines: list[int] = field(default_factory=list)
    """The numbers of those that are no row of a sweep: a title, a total, or a row that a kill cut short."""
    respelled: bool = False
    """Whether the file has another separator or decimal mark than `rows` have."""


def as_cell(key: str, value: Any) -> Any:
    """A number, text or None."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list | tuple):
        return setting(key, value)
    return str(getattr(value, "__name__", value))


def as_frame(columns: Sequence[str], rows: Iterable[Row]) -> "pd.DataFrame":
    """What a row lacks is NaN."""
    import pandas as pd

    cells = [[float("nan") if row.get(name) is None else row[name] for name in columns] for row in rows]
    texts = {name: object for name in (NOTES, ERROR) if name in columns}
    return pd.DataFrame(cells, columns=list(columns)).astype(texts)


def as_csv(frame: "pd.DataFrame") -> bytes:
    """The frame alone, without what a file needs for resuming."""
    cells = frame.convert_dtypes().astype(object).where(frame.notna(), None)
    return b"".join(line(map(spelled, row)) for row in [list(frame.columns), *cells.to_numpy().tolist()])


def line(cells: Iterable[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode(errors="replace")


def spelled(value: Any) -> str:
    if isinstance(value, str):
        return TEXT_MARK + value if _NEEDS_MARK.match(value) else value
    return "" if value is None else str(value)


def parsed(cell: str) -> Any:
    if cell.startswith(TEXT_MARK):
        return cell.removeprefix(TEXT_MARK)
    if _NUMBER.fullmatch(word := cell.strip()):
        return int(word) if word.lstrip("-+").isdigit() else float(word)
    return {"": None, "true": True, "false": False}.get(word.lower(), cell)


def read_sweep(path: Path) -> "pd.DataFrame":
    sheet = read_sheet(path)
    if strays := sheet.stray_lines:
        more = f", and {len(strays) - 1} more like it" if len(strays) > 1 else ""
        logging.getLogger("warpsim").warning("Left out line %d of %s, which is no whole row%s.", strays[0], path, more)
    _warn_of_changed_defaults(sheet, path)
    columns = [name for name in sheet.columns if name not in (FINGERPRINT, VERSION)]
    return as_frame(columns, ({name: parsed(cell) for name, cell in cells.items()} for cells in sheet.rows))


def _warn_of_changed_defaults(sheet: Sheet, path: Path) -> None:
    """The cells stay empty, since an empty one may also be that of a point which kept its scenario's value."""
    for key, meaning in _FIRST_DEFAULTS.items():
        if any(cells.get(key) == "" and parsed(cells[VERSION]) == 1 for cells in sheet.rows):
            logging.getLogger("warpsim").warning("When %s was written, the default of %s was %s.", path, key, meaning)


def read_sheet(path: Path) -> Sheet:
    try:
        with path.open("rb") as file:
            separator = _separator(_decoded(file.read(_HEADER_BYTES)), path)
        sheet = _sheet(_decoded(path.read_bytes()), separator)
    except UnicodeDecodeError:
        raise WarpsimError(f"{path} is not UTF-8 text: if it is a sweep, save it again as 'CSV UTF-8'") from None
    except (OSError, csv.Error) as error:
        raise WarpsimError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if any(_COMMA_NUMBER.fullmatch(cells.get(name, "")) for cells in sheet.rows for name in _FRACTIONS):
        sheet.rows = [{name: _with_decimal_point(cell) for name, cell in cells.items()} for cells in sheet.rows]
        sheet.respelled = True
    for number, cells in enumerate(sheet.rows, start=1):
        _check_row(cells, path, number)
    return sheet


def _decoded(contents: bytes) -> str:
    """The last character may be cut short."""
    return codecs.getincrementaldecoder("utf-8-sig")().decode(contents)


def _lines(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _is_header(cells: list[str]) -> bool:
    return {FINGERPRINT, VERSION} <= {cell.strip().lower() for cell in cells}


def _separator(start: str, path: Path) -> str:
    """Spreadsheets write semicolons wherever the decimal mark is a comma."""
    for separator in _SEPARATORS:
        if any(map(_is_header, _lines(start, separator))):
            return separator
    raise WarpsimError(f"{path} is not a sweep as warpsim wrote it: no line names {FINGERPRINT} and {VERSION}")


def _sheet(text: str, separator: str) -> Sheet:
    reader, sheet = _lines(text, separator), Sheet(respelled=separator != ",")
    header: list[str] = []
    rows: list[list[str]] = []
    for cells in (cells for cells in reader if "".join(cells).strip()):
        if not header and _is_header(cells):
            header = [cell.strip().removeprefix(TEXT_MARK) for cell in cells]
            header = header if FINGERPRINT in header and VERSION in header else [name.lower() for name in header]
        elif header and _is_row(dict(zip(header, cells, strict=False))):
            rows.append(cells)
        else:
            sheet.stray_lines.append(reader.line_num)
    named = _named_columns(header, rows)
    sheet.columns = list(named)
    sheet.rows = [{name: cells[at] if at < len(cells) else "" for name, at in named.items()} for cells in rows]
    return sheet


def _is_row(cells: Cells) -> bool:
    """The version comes last of all that warpsim writes."""
    return bool(cells.get(FINGERPRINT)) and isinstance(parsed(cells.get(VERSION, "")), int | float)


def _named_columns(header: list[str], rows: list[list[str]]) -> dict[str, int]:
    """Each column's place, by a name of its own as pandas gives one. One with neither a name nor a cell is left out."""
    filled = {at for cells in (header, *rows) for at, cell in enumerate(cells) if cell.strip()}
    places, repeats = dict[str, int](), Counter[str]()
    for at in sorted(filled):
        name = given = header[at] if at < len(header) and header[at] else f"Unnamed: {at}"
        while name in places:
            repeats[given] += 1
            name = f"{given}.{repeats[given]}"
        places[name] = at
    return places


def _with_decimal_point(cell: str) -> str:
    """Beside decimal commas, 72.490 is no fraction. It stays text."""
    if _DOTTED_THOUSANDS.fullmatch(cell):
        return TEXT_MARK + cell
    return cell.replace(",", ".") if _COMMA_NUMBER.fullmatch(cell) else cell


def _check_row(cells: Cells, path: Path, number: int) -> None:
    check_version(parsed(cells[VERSION]), SWEEP_VERSION, path)
    for name in _FIGURES:
        if isinstance(figure := parsed(cells.get(name, "")), str):
            raise WarpsimError(f"{path}, row {number}: {name} should be a plain number, not {figure!r:.60}")
