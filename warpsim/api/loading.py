"""Opening what was stored. Every figure is served as it was written, and none is worked out again."""

import json
import os
import zipfile
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from warpsim.analysis.reference import Operands, OutputError
from warpsim.analysis.suggestions import Suggestion
from warpsim.analysis.verdict import Verdict
from warpsim.api.profile import Profile, from_dict
from warpsim.api.result import GemmResult, Result
from warpsim.api.result_folder import MAX_SUMMARY_BYTES, SUMMARY, located
from warpsim.api.storage import OPERANDS, OUTPUT, OUTPUTS, TRACE
from warpsim.api.sweep_file import read_sweep
from warpsim.api.trace_file import from_arrays
from warpsim.api.versions import RESULT_VERSION, check_version, migrated
from warpsim.errors import WarpsimError
from warpsim.files import as_path, digest
from warpsim.hardware.catalogue import SUFFIXES
from warpsim.hardware.occupancy import Launch
from warpsim.isa.formats import FORMATS
from warpsim.scenario.scales import Scales
from warpsim.scenario.schema import Scenario

if TYPE_CHECKING:
    import pandas as pd

MAX_ARCHIVE_BYTES = {TRACE: 1 << 31, OPERANDS: 1 << 34, OUTPUTS: 1 << 34}
"""Once unpacked."""
_NOT_STORED = {".npy": "an array, which np.load reads"} | dict.fromkeys(SUFFIXES, "a scenario or a model")
_NOT_STORED |= dict.fromkeys((".html", ".png", ".svg", ".pdf", ".gz"), "an export, which is only for viewing")

Record = TypeVar("Record", Launch, Verdict, Suggestion)


def load(path: str | os.PathLike[str]) -> "Result | Profile | pd.DataFrame":
    """A result or a profile from the folder that `save` wrote, a trace.npz alone, or a sweep from its CSV file."""
    path = as_path(path)
    if path.is_dir() or path.suffix.lower() in (".json", ".npz"):
        return load_stored(path)
    if other := _NOT_STORED.get(path.suffix.lower()):
        raise WarpsimError(f"{path} is {other}, and load takes a result's folder, a trace's .npz or a sweep's .csv")
    return read_sweep(path)


def holds_result(path: Path) -> bool:
    """A scenario may be JSON too. What cannot be read counts as a result, whose loading says why."""
    if path.suffix.lower() == ".json" and path.name != SUMMARY and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return b'"format_version"' in file.read(MAX_SUMMARY_BYTES)
    return path.is_dir() or path.suffix.lower() in (".json", ".npz")


def holds_array(path: Path) -> bool:
    """A .npy file, or a .npz file that is no trace."""
    if path.suffix.lower() == ".npz" and zipfile.is_zipfile(path):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return "summary.npy" not in archive.namelist()
    return path.suffix.lower() == ".npy"


def load_result(path: Path) -> Result:
    return one_run(load_stored(path), path)


def one_run(stored: Result | Profile, path: Path) -> Result:
    if isinstance(stored, Profile):
        raise WarpsimError(f"{path} is a whole program's profile: give one kernel's .npz file, from its folder")
    return stored


def load_stored(path: Path) -> Result | Profile:
    if path.is_dir() and not located(path, SUMMARY).exists():
        raise WarpsimError(f"{path} is a folder with no stored result: it has no {SUMMARY}")
    if holds_array(path):
        raise WarpsimError(f"{path} holds arrays, and no trace: give the folder that the run was saved in")
    path = path / SUMMARY if path.is_dir() else path
    try:
        return _from_trace(path) if path.suffix.lower() == ".npz" else _from_folder(path)
    except WarpsimError:
        raise
    except OSError as error:
        raise WarpsimError(f"cannot read {error.filename or path}: {error.strerror or error}") from None
    except Exception as error:  # JSON, zip and NumPy report a damaged file in many ways
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise WarpsimError(f"{path} is not a result that this warpsim can read: {cause}") from None


def _from_trace(path: Path) -> Result:
    arrays = _archive(path, TRACE)
    return _result(_parsed(arrays["summary"].tobytes(), path), trace=from_arrays(arrays))


def _from_folder(path: Path) -> Result | Profile:
    place = partial(located, path.parent)
    with place(path.name).open("rb") as file:
        summary = _parsed(file.read(MAX_SUMMARY_BYTES), path)
    results = {int(run): Path(name).name for run, name in summary.get("results", {}).items()}
    for name in OUTPUT, OUTPUTS, OPERANDS, TRACE, *results.values():
        if name in summary.get("files", ()) and digest(place(name)) != summary["files"][name]:
            raise WarpsimError(f"{place(name)} is not the file that was saved with {path}: run again")
    if "launches" in summary:
        return replace(from_dict(summary), _results={run: load_result(place(name)) for run, name in results.items()})
    files = summary["files"]
    scenario = summary["scenario"]
    parts = dict[str, Any]()
    if TRACE in files:
        parts["trace"] = from_arrays(_archive(place(TRACE), TRACE))
    if OUTPUT in files:
        parts["output"] = _typed(np.load(place(OUTPUT), allow_pickle=False), scenario["types"]["c"])
    if OUTPUTS in files:
        arrays = _archive(place(OUTPUTS), OUTPUTS)
        types = {f.dtype_name: f.name for f in FORMATS.values()}
        parts["outputs"] = {
            name: _typed(arrays[f"args.{name}"], types.get(kind)) for name, kind in summary["outputs"].items()
        }
    if OPERANDS in files:
        parts["_operands"] = _operands(_archive(place(OPERANDS), OPERANDS), scenario)
    return _result(summary, **parts)


def _operands(stored: dict[str, np.ndarray], scenario: dict[str, Any]) -> Operands:
    types = scenario["types"]
    if scales := scenario.get("scales"):
        types = types | dict.fromkeys(("scale_a", "scale_b"), Scales(**scales).format.name)
    arrays = {name: _typed(array, types.get(name, types["a"])) for name, array in stored.items()}
    a, b, c = map(arrays.pop, "abc")
    epilogue = scenario["epilogue"]
    c = np.broadcast_to(c, (*a.shape[:2], b.shape[2]))
    return Operands(a, b, c, epilogue["alpha"], epilogue["beta"], epilogue.get("activation", "identity"), arrays)


def _parsed(text: bytes, path: Path) -> dict[str, Any]:
    summary = json.loads(text)
    check_version(summary["format_version"], RESULT_VERSION, path)
    return migrated(summary)


def _archive(path: Path, kind: str) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES[kind]:
            raise WarpsimError(f"{path} unpacks to more than the limit of {MAX_ARCHIVE_BYTES[kind]} bytes")
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _typed(array: np.ndarray, type_name: str | None) -> np.ndarray:
    return array.view(FORMATS[type_name].dtype) if type_name and array.dtype.kind == "V" else array


def _result(summary: dict[str, Any], **parts: Any) -> Result:
    """The GPU stays plain data, with its keys as attributes, since a model's keys change between releases."""
    scenario = Scenario.model_validate(summary["scenario"])
    if operands := parts.get("_operands"):
        parts["_operands"] = operands.with_layout_of(scenario)
    result = (Result if summary["family"] == "ptx" else GemmResult)(
        scenario=scenario,
        gpu=json.loads(json.dumps(summary["gpu"]), object_hook=lambda keys: SimpleNamespace(**keys)),
        launch=_record(Launch, summary["launch"] | {"grid": tuple(summary["launch"]["grid"])}),
        notes=tuple(summary["notes"]),
        **{name: summary[name] for name in ("family", "values", "timing")},
        **parts,
    )
    vars(result).update(  # fills the cached properties
        {name: summary[name] for name in ("seconds", "timing_accuracy", "metrics", "output_sha256")},
        output_error=summary["output_error"] and OutputError(**summary["output_error"]),
        verdict=summary["verdict"] and _record(Verdict, summary["verdict"]),
        suggestions=[_record(Suggestion, suggestion) for suggestion in summary["suggestions"]],
        **({} if result.trace else {"listing": summary["listing"]}),
    )
    return result


def _record(kind: type[Record], stored: dict[str, Any]) -> Record:
    return kind(**{part.name: stored[part.name] for part in fields(kind) if part.name in stored})
