"""Writing a result to disk. docs/results.md describes the format."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from warpsim.analysis.run_data import RunData
from warpsim.api.exports import seal
from warpsim.api.result_folder import SUMMARY, EarlierResult, replacing, write_summary
from warpsim.api.trace_file import as_arrays
from warpsim.files import check_writable, writing
from warpsim.scenario.paths import paths_in
from warpsim.scenario.schema import Scenario

OUTPUT, OUTPUTS, OPERANDS, TRACE = "d.npy", "outputs.npz", "operands.npz", "trace.npz"
REPORT, LISTING, PERFETTO = "report.html", "listing.txt", "perfetto.json.gz"

Writer = Callable[[Path], object]


class Storable(RunData):
    """A subclass says what its summary is."""

    def _summary(self) -> str:
        raise NotImplementedError


def save(result: Storable, folder: Path, views: Mapping[str, Writer] | None = None) -> list[Path]:
    parts = (
        (OUTPUT, _write_output, result.output is not None),
        (OPERANDS, _write_operands, result._operands),
        (OUTPUTS, _write_outputs, result.outputs),
        (TRACE, write_trace, result.trace),
    )
    writers: dict[str, Writer] = {name: partial(write, result) for name, write, present in parts if present}
    return save_files(folder, json.loads(result._summary()), writers, views or {}, _inputs(result.scenario))


def save_files(
    folder: Path, summary: dict, data: Mapping[str, Writer], views: Mapping[str, Writer], inputs: Iterable[Path] = ()
) -> list[Path]:
    """`views` are the files for people. Each is sealed as an export is, so that an export may take its place."""
    with replacing(folder, inputs) as draft:
        for name, write in (*data.items(), *views.items()):
            with writing(folder / name):
                write(draft / name)
                if name in views:
                    seal(draft / name)
        write_summary(draft, summary)
    return [folder / name for name in (SUMMARY, *data, *views)]


def check_savable(folder: Path, scenario: Scenario, values: str | None, timing: str | None) -> None:
    names = [REPORT, LISTING]
    names += [OUTPUT, OPERANDS] if values and not scenario.ptx else []
    names += [TRACE, PERFETTO] if timing else []
    check_room(folder, names, _inputs(scenario))


def check_room(folder: Path, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Refuses before a long run what saving these files is sure to refuse after it."""
    check_writable(folder)
    with writing(folder):
        EarlierResult(folder).check_makes_way([SUMMARY, *names], inputs)


def _inputs(scenario: Scenario) -> list[Path]:
    return [scenario.folder / path for path in paths_in(scenario.model_dump())]


def write_trace(result: Storable, path: Path) -> None:
    """The file has its own copy of the summary, and so opens alone."""
    summary = np.frombuffer(result._summary().encode(), np.uint8)
    with path.open("wb") as file:
        np.savez_compressed(file, summary=summary, **as_arrays(result.timed))  # type: ignore[arg-type]


def suffix_alone(result: Storable) -> str:
    return ".npz" if result.trace else ".json"


def write_alone(result: Storable, path: Path) -> None:
    """As one file, without its arrays."""
    if result.trace:
        write_trace(result, path)
    else:
        path.write_text(json.dumps(json.loads(result._summary()) | {"files": {}}), encoding="utf-8")


def _write_output(result: Storable, path: Path) -> None:
    """Given a real file, NumPy writes through C's streams, and misses a disk that fills as they close."""
    assert result.output is not None
    with path.open("wb") as file:
        np.lib.format.write_array(SimpleNamespace(write=file.write), _storable(result.output))


def _write_outputs(result: Storable, path: Path) -> None:
    """Each is named args.NAME, since some names are keywords to NumPy."""
    np.savez(path, **{f"args.{name}": _storable(array) for name, array in result.outputs.items()})  # type: ignore[arg-type]


def _write_operands(result: Storable, path: Path) -> None:
    """Of a C that was never read, one element of each matrix is kept, which loading broadcasts again."""
    operands = result._operands
    assert operands
    c = operands.c if operands.beta else operands.c[:, :1, :1]
    arrays = {"a": operands.a, "b": operands.b, "c": c, **operands.broadcasts}
    np.savez(path, **{name: _storable(array) for name, array in arrays.items()})  # type: ignore[arg-type]


def _storable(array: np.ndarray) -> np.ndarray:
    """.npy has no name for bf16 and fp8, so they go as raw bytes."""
    return array if array.dtype.type.__module__ == "numpy" else array.view(f"V{array.itemsize}")
