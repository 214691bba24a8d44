"""`Result.numerics` and `Result.sum_steps`. Each has the fields of its analysis, and shows itself."""

from typing import Any

import numpy as np

from warpsim.analysis.numerics import Errors, measure_errors
from warpsim.analysis.reference import Operands
from warpsim.analysis.run_data import RunData
from warpsim.analysis.sum_steps import SumSteps, sum_steps
from warpsim.analysis.wording import element_name
from warpsim.api.display import Displayable
from warpsim.api.gemm_runs import checked_index, gemm_of, kernel_of
from warpsim.errors import WarpsimError
from warpsim.isa.formats import FORMATS
from warpsim.views.numerics import errors_page, steps_page
from warpsim.views.page import Page


class Numerics(Displayable, Errors):
    """D's error against a higher-precision product, in ULPs and relative."""

    @classmethod
    def of(cls, run: RunData) -> "Numerics":
        operands, output = _values_of(run)
        return cls(**vars(measure_errors(operands, output, FORMATS[str(run.scenario.types.c)])))

    def _title(self) -> str:
        return "The errors in D"

    def _page(self) -> Page:
        return errors_page(self)


class Sum(Displayable, SumSteps):
    """One element's sum, a rounding at a time."""

    @classmethod
    def of(cls, run: RunData, index: tuple[Any, ...]) -> "Sum":
        operands, output = _values_of(run)
        index = checked_index(run, index)
        sums = sum_steps(kernel_of(run), operands, index)
        if not np.array_equal(sums.value, float(output[index]), equal_nan=True):
            cause = "the operands, the GPU's model or warpsim have changed since the run"
            raise WarpsimError(f"{element_name(index)} now comes to {sums.value}, not {output[index]}: {cause}")
        return cls(**vars(sums))

    def _title(self) -> str:
        return element_name(self.index)

    def _page(self) -> Page:
        return steps_page(self, every_step=False)

    def _whole_page(self) -> Page:
        return steps_page(self, every_step=True)


def _values_of(run: RunData) -> tuple[Operands, np.ndarray]:
    gemm_of(run)  # refuses a PTX kernel
    if run.output is None or run._operands is None:
        raise WarpsimError("this needs a GEMM's operands and output: run it with values, or load its whole folder")
    return run._operands, run.output
