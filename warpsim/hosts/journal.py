"""How a program's processes tell `warpsim profile` what they launch, as they go, so that a crash loses nothing.

The command makes a folder with its options, and names it in the environment. Each process appends lines of JSON to a
file of its own there.
"""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from warpsim.analysis.launches import Row
from warpsim.api import storage
from warpsim.api.loading import load_result
from warpsim.api.profile import Profile, row_from
from warpsim.api.result import Result
from warpsim.files import written_whole
from warpsim.hosts.options import SETTABLE, Options

VARIABLE = "WARPSIM_PROFILE"
_OPTIONS, _LOG = "options.json", "log.jsonl"

Wanted = Literal["slowest", "all"] | None
"""The results that the command needs beside the figures: that of each kernel's slowest launch, or all that are kept."""


def start(folder: Path, options: Options, wanted: Wanted) -> None:
    """Paths become absolute, since the program may change its folder."""
    keys = {key: value for key, value in options.scenario().to_dict().items() if key in SETTABLE}
    plain = vars(replace(options, gpu=keys.pop("gpu"), changes=keys))
    (folder / _OPTIONS).write_text(json.dumps({"options": plain, "wanted": wanted}), encoding="utf-8")


class Journal:
    """One process's part."""

    def __init__(self, folder: Path) -> None:
        asked = json.loads((folder / _OPTIONS).read_bytes())
        self.options, self.wanted = Options(**asked["options"]), asked["wanted"]
        self.folder = Path(tempfile.mkdtemp(prefix="process-", dir=folder))

    @classmethod
    def from_environment(cls) -> "Journal | None":
        return cls(Path(folder)) if (folder := os.environ.get(VARIABLE)) else None

    def write(self, kind: str, contents: Any) -> None:
        """`kind` is row, launch, bound, note or fault."""
        with (self.folder / _LOG).open("a", encoding="utf-8") as log:
            log.write(json.dumps([time.time_ns(), kind, contents]) + "\n")

    def keep(self, run: int, result: Result) -> None:
        with written_whole(self.folder / f"{run}{storage.suffix_alone(result)}") as draft:
            storage.write_alone(result, draft)

    def drop(self, run: int) -> None:
        for path in self.folder.glob(f"{run}.*"):
            path.unlink()


def read_into(profile: Profile, folder: Path) -> None:
    """The processes' launches go in the order in which they ended."""
    rows: dict[tuple[Path, int], Row] = {}
    entries = [entry for log in folder.glob(f"process-*/{_LOG}") for entry in _entries(log)]
    for _, process, kind, contents in sorted(entries, key=lambda entry: entry[0]):
        match kind:
            case "row":
                rows[process, contents["run"]] = row_from(contents | {"run": len(rows)})
            case "launch":
                profile.rows.append(rows[process, contents])
            case "bound":
                profile._bounds[rows[process, contents[0]].run] = contents[1]
            case "note" if contents not in profile.notes:
                profile.notes.append(contents)
            case "fault":
                profile.faults.append(contents)
    for path in folder.glob("process-*/[0-9]*"):
        profile._results[rows[path.parent, int(path.stem)].run] = load_result(path)


def _entries(log: Path) -> Iterator[tuple[int, Path, str, Any]]:
    """A process that was killed may have left half a line. The clock may have been set back."""
    latest = 0
    for line in log.read_bytes().split(b"\n")[:-1]:
        moment, kind, contents = json.loads(line)
        yield (latest := max(latest, moment)), log.parent, kind, contents
