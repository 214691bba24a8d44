"""Putting a result in the place of an earlier one: as a whole or not at all, and at no cost to anyone else's files.

The new files are written in a hidden folder, and the save has happened once that folder is renamed. Only then do the
earlier result's files go, and the new ones move in. If the process is killed in between, `located` finds them, and the
next save completes the move.
"""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from warpsim.api.exports import is_sealed
from warpsim.api.versions import RESULT_VERSION, is_readable
from warpsim.errors import WarpsimError
from warpsim.files import check_no_input, check_unprotected, digest, locked, unused_name, writing

MAX_SUMMARY_BYTES = 1 << 26
SUMMARY = "result.json"
DRAFT, READY = ".warpsim-draft", ".warpsim-ready"
_OWN_DIGEST = "sha256"
_WITHOUT_DIGESTS = (
    *(f"{plot}.png" for plot in ("timeline", "errors", "stalls", "roofline", "warps", "instructions", "pipes")),
    *("report.html", "listing.txt", "perfetto.json.gz", SUMMARY),
)
"""What format 1 has no digest of, so that nothing tells whether its owner has edited it."""


@contextmanager
def replacing(folder: Path, inputs: Iterable[Path]) -> Iterator[Path]:
    """Yields an empty folder for the files of a result, which was made from `inputs`."""
    with writing(folder), locked(folder / SUMMARY, wait=True):
        draft = folder / DRAFT
        _move_in(folder)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
            earlier = EarlierResult(folder)
            earlier.check_makes_way(_names_in(draft), inputs)
            earlier.pass_on_permissions(draft)
            draft.rename(folder / READY)
            _move_in(folder, earlier)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            _move_in(folder)  # which Ctrl-C may have cut short


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    """Adds the digests of the folder's other files, and one of the summary itself."""
    summary = summary | {"files": {name: digest(folder / name) for name in _names_in(folder)}}
    text = json.dumps(summary | {_OWN_DIGEST: _digest_of(summary)}, indent=None if "launches" in summary else 1)
    (folder / SUMMARY).write_text(text, encoding="utf-8")


def located(folder: Path, name: str) -> Path:
    """Where one of the result's files is."""
    waiting = folder / READY / name
    return waiting if waiting.exists() else folder / name


class EarlierResult:
    """The files in a folder that its summary accounts for."""

    def __init__(self, folder: Path) -> None:
        self.folder, summary = folder, _summary_in(folder)
        plain = {name for name in _names_in(folder) if (folder / name).is_file() and not (folder / name).is_symlink()}
        listed = {name: known for name, known in summary.get("files", {}).items() if name in plain}
        self.unchanged = {
            name for name, known in listed.items() if digest(folder / name) == known or is_sealed(folder / name)
        }
        self.uncertain = plain.intersection(_WITHOUT_DIGESTS) if summary and _OWN_DIGEST not in summary else set()
        if summary.pop(_OWN_DIGEST, None) == _digest_of(summary) and SUMMARY in plain:
            self.unchanged.add(SUMMARY)

    def check_makes_way(self, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
        """Refuses unless files of these names can take its place."""
        own, inputs = self.unchanged | self.uncertain, list(inputs)
        taken = {name for name in names if os.path.lexists(self.folder / name)}
        for name in sorted(own | taken):
            check_no_input(self.folder / name, inputs)
        paths = (self.folder / name for name in sorted(taken - own))
        if foreign := [path.name for path in paths if path.is_symlink() or not is_sealed(path)]:
            raise WarpsimError(
                f"saving in {self.folder} would replace what warpsim didn't write, or what has been changed since: "
                f"{', '.join(foreign)}. Choose another folder, or move that away"
            )
        for name in own | taken:
            check_unprotected(self.folder / name)

    def pass_on_permissions(self, draft: Path) -> None:
        for name in (self.unchanged | self.uncertain).intersection(_names_in(draft)):
            shutil.copymode(self.folder / name, draft / name)

    def remove(self) -> None:
        """What may have been edited is kept. The summary goes last, since it accounts for the rest."""
        for name in _summary_last(self.unchanged):
            (self.folder / name).unlink()
        if self.uncertain:
            kept = unused_name(self.folder / "previous")
            kept.mkdir()
            for name in _summary_last(self.uncertain):
                (self.folder / name).rename(kept / name)
            logging.getLogger("warpsim").warning("The report that an earlier release saved is kept in %s.", kept)


def _move_in(folder: Path, earlier: EarlierResult | None = None) -> None:
    """Completes a save that has happened, from wherever it stopped. `earlier` has been checked already."""
    if not (ready := folder / READY).is_dir():
        return
    if names := _summary_last(_names_in(ready)):
        if not earlier:
            earlier = EarlierResult(folder)
            earlier.check_makes_way(names)
        earlier.remove()
    for name in names:
        (ready / name).replace(folder / name)
    ready.rmdir()


def _summary_in(folder: Path) -> dict[str, Any]:
    """Empty if there is none, or if the file of that name is something else."""
    if (folder / SUMMARY).is_file():
        with (folder / SUMMARY).open("rb") as file, suppress(ValueError, RecursionError):
            match summary := json.loads(file.read(MAX_SUMMARY_BYTES)):
                case {"format_version": version, "files": {}} if summary.keys() & {"launch", "launches"}:
                    return summary if is_readable(version, RESULT_VERSION) else {}
    return {}


def _digest_of(summary: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(summary).encode()).hexdigest()


def _names_in(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir()) if folder.is_dir() else []


def _summary_last(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: name == SUMMARY)
