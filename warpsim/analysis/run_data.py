"""Everything that one run produced. The views read this, and `warpsim.Result` adds methods to it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from warpsim.analysis.accuracy import measured_error
from warpsim.analysis.metrics import Metrics, kernel_seconds, launch_metrics, trace_metrics
from warpsim.analysis.reference import Operands, OutputError, measure_error
from warpsim.analysis.workload import Workload
from warpsim.engine.trace import Trace
from warpsim.errors import WarpsimError
from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import Launch
from warpsim.isa.formats import FORMATS
from warpsim.scenario.schema import Scenario


@dataclass(frozen=True, repr=False, eq=False)
class RunData:
    scenario: Scenario
    """With every default filled in."""
    gpu: Gpu
    family: str
    launch: Launch
    values: str | None
    timing: str | None
    output: np.ndarray | None = None
    """D, in the type and shape of C."""
    trace: Trace | None = None
    notes: tuple[str, ...] = ()
    """What the user should know about this run, such as that an operand was rounded."""
    _operands: Operands | None = field(default=None)
    outputs: dict[str, np.ndarray] = field(default_factory=dict, kw_only=True)
    """The arrays that a PTX kernel changed, by their names or numbers among its arguments."""

    @property
    def workload(self) -> Workload:
        return Workload(self.scenario, self.launch)

    @property
    def timed(self) -> Trace:
        """The trace, for what cannot do without one."""
        if self.trace is None:
            raise WarpsimError("this run was not timed: run it again with detailed or fast timing")
        return self.trace

    @property
    def cycles(self) -> int | None:
        """SM cycles from the first instruction to the last."""
        return self.trace.cycles if self.trace else None

    @cached_property
    def seconds(self) -> float | None:
        """What a profiler would show, launch overhead included."""
        return kernel_seconds(self.trace, self.gpu) if self.trace else None

    @cached_property
    def timing_accuracy(self) -> str | None:
        """A sentence on the error that was measured on kernels like this one, which had no part in fitting."""
        return (
            measured_error(self.gpu, self.workload.split or self.family, self.timing, self.scenario)
            if self.timing
            else None
        )

    @property
    def tflops(self) -> float | None:
        """2mnk operations for each product, in trillions a second."""
        operations, seconds = self.workload.operations, self.seconds
        return 1e-12 * operations / seconds if operations and seconds else None

    @cached_property
    def metrics(self) -> Metrics:
        metrics = launch_metrics(self.launch, self.gpu)
        if self.trace:
            metrics |= trace_metrics(self.trace, self.gpu)
        return metrics | ({"tflops": self.tflops} if self.tflops else {})

    @cached_property
    def output_sha256(self) -> str | None:
        """The digest of D's bytes, in row-major order, or of a PTX kernel's `outputs` one after another."""
        arrays = list(self.outputs.values()) if self.output is None else [self.output]
        digest = hashlib.sha256()
        for array in arrays:
            digest.update(np.ascontiguousarray(array).view(np.uint8).data)
        return digest.hexdigest() if arrays else None

    @cached_property
    def output_error(self) -> OutputError | None:
        """D against a higher-precision product of the same operands. It is worked out on first use."""
        if self.output is None or self._operands is None or self.scenario.types.a is None:
            return None
        return measure_error(
            self._operands, self.output.reshape(self._operands.c.shape), FORMATS[self.scenario.types.a]
        )
