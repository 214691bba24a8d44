"""Running a scenario, whichever kind of kernel it has."""

import logging
import math
from typing import Any

import numpy as np

from warpsim.api.gemm import run_gemm
from warpsim.api.modes import Timing, Values, check_choice
from warpsim.api.result import Result
from warpsim.errors import WarpsimError
from warpsim.hardware.catalogue import GpuSpec
from warpsim.scenario.arrays import as_array, leading_axes
from warpsim.scenario.groups import rows_from_offsets
from warpsim.scenario.loading import ScenarioLike, load_scenario
from warpsim.scenario.schema import Scenario


def run(
    scenario: ScenarioLike,
    a: Any = None,
    b: Any = None,
    c: Any = None,
    *,
    bias: Any = None,
    scale_a: Any = None,
    scale_b: Any = None,
    zero_b: Any = None,
    offs: Any = None,
    values: Values | None = "matrix",
    timing: Timing | None = "detailed",
) -> Result:
    """Runs the scenario's kernel: D = alpha * a @ b + beta * c.

    `a` is (m, k), `b` is (k, n) and `c` is (m, n), with a leading axis for a batch; with `epilogue.bias`, `c` is
    (n,). Those left out come from the scenario's `data`.
    `bias` is one beside C, of shape (n,) or (m, 1). `scale_a` and `scale_b` are as torch._scaled_mm takes them.
    Narrow weights have `scale_b` and perhaps `zero_b`, with a row for each group of k. `offs` makes a grouped GEMM as
    in torch._grouped_mm: it has the row of `a` at which each group ends, and `b` is (groups, k, n).
    `values="lanes"` executes the warp program, and `"matrix"` gives the same bits quickly.
    `timing="detailed"` issues every instruction, and `"fast"` skips steady state. None skips either part.
    """
    check_choice("values", values, Values)
    check_choice("timing", timing, Timing)
    loaded = load_scenario(scenario, None if offs is None else {"groups": rows_from_offsets(as_array(offs, "offs"))})
    matrices = a, b, c, bias, scale_a, scale_b, zero_b
    if not loaded.ptx:
        return run_gemm(loaded, matrices, values, timing)
    from warpsim.api.launching import run_ptx  # slow to import

    return run_ptx(loaded, matrices, values, timing)


def matmul(a: Any, b: Any, *, gpu: GpuSpec = "h100") -> np.ndarray:
    """a @ b as the GPU's default kernel for these sizes and types computes it, to the bit.

    As in NumPy, leading axes broadcast, and a vector is a row on the left and a column on the right.
    """
    a, b = as_array(a, "a"), as_array(b, "b")
    left = a[None] if a.ndim == 1 else a
    right = b[:, None] if b.ndim == 1 else b
    if min(a.ndim, b.ndim) == 0 or left.shape[-1] != right.shape[-2]:
        raise WarpsimError(f"a has shape {a.shape} and b has {b.shape}, which cannot be multiplied")
    leading = leading_axes(a=left, b=right)
    m, k = left.shape[-2:]
    n = right.shape[-1]
    scenario = load_scenario({"gpu": gpu, "problem": {"m": m, "n": n, "k": k, "batch": math.prod(leading)}})
    batches = (np.broadcast_to(x, (*leading, *x.shape[-2:])) for x in (left, right))
    output = run(scenario, *(x.reshape(-1, *x.shape[-2:]) for x in batches), timing=None).output
    assert output is not None
    sides = [side for side, operand in ((m, a), (n, b)) if operand.ndim > 1]  # a vector's is dropped
    return output.reshape(*leading, *sides) if sides else output[0, 0]


def run_with_notes(scenario: Scenario, **options: Any) -> Result:
    """For callers that print no report: the scenario's notes, such as that its sweep is left out, are logged."""
    for note in scenario.notes:
        logging.getLogger("warpsim").warning("%s", note)
    return run(scenario, **options)
