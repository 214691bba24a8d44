"""One point of a sweep as a job that any process can run, and the fingerprint of all that its row depends on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from warpsim.analysis.metrics import TRAFFIC_COUNTS
from warpsim.analysis.verdict import main_finding
from warpsim.api.gemm import run_gemm
from warpsim.api.modes import AnyTiming, Values
from warpsim.api.result import Result
from warpsim.api.running import run
from warpsim.api.sweep_file import ERROR, NOTES, Row
from warpsim.documents import Document
from warpsim.errors import WarpsimError, suggestion
from warpsim.explore.fingerprints import compiled_digest, file_digest, ptxas_version, short_digest, source_digest
from warpsim.explore.points import LABEL, Point
from warpsim.hardware.model import Gpu
from warpsim.progress import quiet
from warpsim.ptx.sources import read_ptx
from warpsim.scenario.loading import gpu_of, load_scenario
from warpsim.scenario.paths import TEXT, anchored, paths_in
from warpsim.scenario.schema import Scenario

KEPT_MODELS = 256


@dataclass(frozen=True)
class Measurement:
    """How each point is run, and what its row holds."""

    timing: AnyTiming | None = "fast"
    values: Values | None = None
    metrics: tuple[str, ...] = ()
    explains: bool = True
    """Whether the verdict's experiments are run. They take longer than the point itself."""

    def result(self, scenario: Scenario) -> Result:
        if self.timing == "rough":
            return run_gemm(scenario, (None, None, None), self.values, self.timing)
        return run(scenario, values=self.values, timing=self.timing)

    @property
    def columns(self) -> list[str]:
        bits = ["output_sha256"] if self.values else []
        figures = ["cycles", "seconds", "tflops", "occupancy", "bound", *bits, *self.metrics]
        return list(dict.fromkeys([*figures, NOTES, ERROR]))

    def row(self, result: Result) -> Row:
        verdict = main_finding(result._experiments) if self.timing and self.explains else None
        error = result.output_error if "relative_error" in self.metrics else None
        left_out = [
            name for name in self.metrics if name not in result.metrics and name in TRAFFIC_COUNTS and result.trace
        ]
        notes = list(result.notes)
        if left_out:
            notes.append("Fast timing leaves out the traffic counts of a run that it samples")
        figures = result.metrics | {
            "cycles": result.cycles,
            "seconds": result.seconds,
            "tflops": result.tflops,
            "occupancy": result.launch.occupancy,
            "bound": verdict and verdict.bound,
            "verdict": verdict and verdict.headline,
            "output_sha256": result.output_sha256,
            "relative_error": error and error.relative,
            NOTES: "; ".join(note.rstrip(".") for note in notes) or None,
            ERROR: None,
        }
        if unknown := next((name for name in self.metrics if name not in figures and name not in left_out), None):
            raise WarpsimError(f"there is no metric {unknown!r}; {suggestion(unknown, result.metrics)}")
        return {name: figures.get(name) for name in self.columns}


@dataclass(frozen=True)
class Job:
    scenario: Scenario
    """With its GPU's model in full, and an absolute folder."""
    measurement: Measurement
    compiled: str | None = None
    """The PTX that nvcc made of the scenario's .cu file, which the scenario then no longer names."""

    @property
    def fingerprint(self) -> str:
        """A digest of the scenario, its GPU's model and files, the measurement, and the code that runs it."""
        scenario, keys = self.scenario, self.scenario.model_dump()
        files = [file_digest(scenario.folder / path) for path in paths_in(keys)]
        kernel = [self.compiled and compiled_digest(self.compiled), ptxas_version()] if scenario.ptx else None
        draws = np.__version__ if scenario.ptx or self.measurement.values else None  # its generators may change
        return short_digest([keys, scenario.notes, files, kernel, draws, repr(self.measurement), source_digest()])


def run_job(job: Job, fingerprint: str) -> Row:
    """The job's figures, or else its error. `fingerprint` is the one that its sender worked out."""
    _check_unchanged(job, fingerprint)
    try:
        with quiet(), _runnable(job) as scenario:
            result = job.measurement.result(scenario)
    except WarpsimError as error:
        return failed(error, job.scenario._origin)
    _check_unchanged(job, fingerprint)
    return job.measurement.row(result)


def _check_unchanged(job: Job, fingerprint: str) -> None:
    if job.fingerprint != fingerprint:
        raise WarpsimError(
            "a file that the scenario names changed during the sweep, or a worker sees another version of it, or of "
            "warpsim, NumPy or ptxas: install the same everywhere, keep the files at one path, and run again"
        )


@contextmanager
def _runnable(job: Job) -> Iterator[Scenario]:
    if job.compiled is None:
        yield job.scenario
        return
    with TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.ptx")).write_text(job.compiled, encoding="utf-8")
        yield job.scenario.model_copy(update={"ptx": path})


def failed(error: WarpsimError, document: Document) -> Row:
    """The reason on one line. It leaves out the file's name, which would be the same in every row."""
    return {ERROR: "; ".join(str(error).replace(f"{document.path}: ", "").splitlines())}


class Planner:
    """Makes each point's job. It reads a GPU's model and compiles a .cu file once, so all of a sweep sees the same."""

    def __init__(self, base: Document, measurement: Measurement, folder: Path | None = None) -> None:
        """`folder` is where the points' paths start, if that is not the scenario's."""
        self.base = replace(base, path=(base.path or Path("scenario")).absolute(), lines={})
        self.measurement, self.folder = measurement, folder
        self._models: dict[str, Gpu] = {}
        self._builds: dict[tuple[Path, int], str | WarpsimError] = {}

    def job(self, point: Point) -> Job:
        scenario = load_scenario(self.base, changes_of(point, self.folder))
        tracing = scenario.trace.model_copy(update={"max_instructions": 0})
        gpu = self._model(scenario)
        settled = scenario.model_copy(update={"gpu": gpu, "trace": tracing})
        if scenario.ptx and scenario.ptx.suffix.lower() == ".cu":
            compiled = self._compiled(scenario.folder / scenario.ptx, gpu)
            return Job(settled.model_copy(update={"ptx": TEXT}), self.measurement, compiled)
        return Job(settled, self.measurement)

    def _compiled(self, source: Path, gpu: Gpu) -> str:
        if (key := (source, gpu.compute_capability)) not in self._builds:
            try:
                self._builds[key] = read_ptx(source, gpu)
            except WarpsimError as error:
                self._builds[key] = error
        if isinstance(build := self._builds[key], WarpsimError):
            raise WarpsimError(f"ptx: {build}")
        return build

    def _model(self, scenario: Scenario) -> Gpu:
        key = repr(scenario.gpu)
        if key not in self._models:
            if len(self._models) == KEPT_MODELS:
                self._models.popitem()
            self._models[key] = gpu_of(scenario)
        return self._models[key]


def changes_of(point: Point, folder: Path | None = Path()) -> Point:
    """Sections go before their keys. Paths start from `folder`, or with None from the scenario's."""
    changes = {key: point[key] for key in sorted(point, key=lambda key: key.count(".")) if key != LABEL}
    return anchored(changes, folder) if folder else changes
