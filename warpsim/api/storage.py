"""Writing a result to disk. docs/results.md describes the format."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from warpsim.api.trace_file import as_arrays
from warpsim.files import written_whole
from warpsim.hardware.model import Gpu

if TYPE_CHECKING:
    from warpsim.api.result import Result

FORMAT_VERSION = 1
SUMMARY, OUTPUT, OUTPUTS, OPERANDS, TRACE = "result.json", "d.npy", "outputs.npz", "operands.npz", "trace.npz"


def save(result: "Result", folder: Path) -> list[Path]:
    """The summary goes last and has the other files' digests, so that an earlier run's leftovers play no part."""
    digests = {}
    for name, write, present in (
        (OUTPUT, _write_output, result.output is not None),
        (OPERANDS, _write_operands, result._operands),
        (OUTPUTS, _write_outputs, result.outputs),
        (TRACE, write_trace, result.trace),
    ):
        if present:
            with written_whole(folder / name) as draft:
                write(result, draft)
                digests[name] = digest(draft)
    with written_whole(folder / SUMMARY) as draft:
        draft.write_text(_summary(result, files=digests), encoding="utf-8")
    return [folder / name for name in (SUMMARY, *digests)]


def write_trace(result: "Result", path: Path) -> None:
    """The file has its own copy of the summary, and so opens alone."""
    summary = np.frombuffer(_summary(result).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez_compressed(file, summary=summary, **as_arrays(result.timed))  # type: ignore[arg-type]


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _summary(result: "Result", **more: Any) -> str:
    summary = {
        "format_version": FORMAT_VERSION,
        **result.to_dict(),
        "suggestions": [asdict(suggestion) for suggestion in result.suggestions],
        "output_error": result.output_error._asdict() if result.output_error else None,
        "outputs": {name: array.dtype.name for name, array in result.outputs.items()},
        "family": result.family,
        "values": result.values,
        "timing": result.timing,
        "timing_accuracy": result.timing_accuracy,
        "listing": None if result.trace else result.listing,
        "gpu": result.gpu.model_dump(mode="json") if isinstance(result.gpu, Gpu) else result.gpu,
    }
    return json.dumps(summary | more, indent=1, default=vars)  # a loaded result's GPU is a namespace


def _write_output(result: "Result", path: Path) -> None:
    assert result.output is not None
    np.save(path, _storable(result.output))


def _write_outputs(result: "Result", path: Path) -> None:
    """Each is named args.NAME, since some names are keywords to NumPy."""
    np.savez(path, **{f"args.{name}": _storable(array) for name, array in result.outputs.items()})  # type: ignore[arg-type]


def _write_operands(result: "Result", path: Path) -> None:
    """A C that was never read is left out."""
    assert result._operands
    a, b, c, _, beta, _ = result._operands
    np.savez(path, a=_storable(a), b=_storable(b), c=_storable(c if beta else c[:, :1, :1]))


def _storable(array: np.ndarray) -> np.ndarray:
    """.npy has no name for bf16 and fp8, so they go as raw bytes."""
    return array if array.dtype.type.__module__ == "numpy" else array.view(f"V{array.itemsize}")
