"""How two runs' outputs differ, and the first step at which one element's sums part."""

from typing import NamedTuple

import numpy as np

from warpsim.analysis.numerics import Index, ulp
from warpsim.analysis.run_data import RunData
from warpsim.analysis.sum_steps import EPILOGUE, PROMOTION, REDUCTION, SumSteps
from warpsim.isa.formats import FORMATS, U64, Format

CHUNK_ELEMENTS = 1 << 20


class OutputDifference(NamedTuple):
    total: int
    differing: int
    """Elements whose bits differ, or whose values do if the types differ."""
    max_absolute: float
    max_ulps: float
    """In the coarser of the two types. Like `max_absolute`, it leaves out what is not finite."""
    worst: Index | None
    """The index of the largest difference."""
    array: str = "D"
    """The one that has it: D, or an argument of a PTX kernel."""


class Parting(NamedTuple):
    """Where two sums for one element first differ."""

    element: Index
    cause: str
    """One of operands, sum, order and epilogue."""
    agree_until: int | None
    """The last k after which the accumulators were equal."""
    k: int | None
    """The last k of the first step after which they differ."""
    values: tuple[float, float]
    """The accumulators after that step, or else the outputs."""


def output_difference(one: RunData, other: RunData) -> OutputDifference | None:
    """Over the arrays that both runs wrote, under one name and in one shape."""
    ours, theirs = arrays_of(one), arrays_of(other)
    names = [name for name in ours if name in theirs and ours[name].shape == theirs[name].shape]
    parts = [array_difference(ours[name], theirs[name])._replace(array=name) for name in names]
    if not parts:
        return None
    return max(parts, key=lambda part: (part.max_absolute, part.differing))._replace(
        total=sum(part.total for part in parts),
        differing=sum(part.differing for part in parts),
        max_ulps=max(part.max_ulps for part in parts),
    )


def arrays_of(run: RunData) -> dict[str, np.ndarray]:
    return run.outputs if run.output is None else {"D": run.output}


@np.errstate(all="ignore")
def array_difference(one: np.ndarray, other: np.ndarray) -> OutputDifference:
    formats = _format_of(one), _format_of(other)
    coarser = min(formats, key=lambda element: element.fraction_bits)
    differing, max_absolute, max_ulps, worst = 0, -1.0, 0.0, None
    left_flat, right_flat = one.reshape(-1), other.reshape(-1)
    for start in range(0, one.size, CHUNK_ELEMENTS):
        left = left_flat[start : start + CHUNK_ELEMENTS]
        right = right_flat[start : start + CHUNK_ELEMENTS]
        places = np.flatnonzero(_differ(left, right, formats))
        if len(places):
            left = left[places].astype(np.float64)
            right = right[places].astype(np.float64)
            distance = np.nan_to_num(abs(left - right), posinf=0)
            differing += len(places)
            max_ulps = max(max_ulps, float((distance / ulp(np.fmax(abs(left), abs(right)), coarser)).max()))
            if distance.max() > max_absolute:
                place = np.unravel_index(start + places[distance.argmax()], one.shape)
                max_absolute, worst = float(distance.max()), tuple(map(int, place))
    return OutputDifference(one.size, differing, max(max_absolute, 0.0), max_ulps, worst)


def _format_of(array: np.ndarray) -> Format:
    """What is of no known format counts as bytes or words."""
    known = (element for element in FORMATS.values() if element.dtype_name == array.dtype.name)
    return next(known, FORMATS.get(f"u{8 * array.itemsize}", U64))


def _differ(left: np.ndarray, right: np.ndarray, formats: tuple[Format, Format]) -> np.ndarray:
    if formats[0] == formats[1]:
        return formats[0].to_bits(left) != formats[0].to_bits(right)
    left, right = left.astype(np.float64), right.astype(np.float64)
    return (left != right) & ~(np.isnan(left) & np.isnan(right))


def parting(one: SumSteps, other: SumSteps) -> Parting:
    """The two may round after different numbers of products, so they are compared wherever both have rounded."""
    outputs = one.value, other.value
    if not np.array_equal(one._terms, other._terms, equal_nan=True):
        return Parting(one.index, "operands", None, None, outputs)
    ours, theirs, agreed = _checkpoints(one), _checkpoints(other), None
    for place, value in ours.items():
        if place in theirs and not np.array_equal(value, theirs[place], equal_nan=True):
            return Parting(one.index, "sum", agreed, place[1], (value, theirs[place]))
        agreed = place[1] if place in theirs else agreed
    same_slices = {first for first, _ in ours} == {first for first, _ in theirs}
    return Parting(one.index, "epilogue" if same_slices else "order", agreed, None, outputs)


def _checkpoints(sums: SumSteps) -> dict[tuple[int, int], float]:
    """(the slice's first k, the last k so far) -> all that has been accumulated between them."""
    checkpoints, first_k, promoted = {}, None, 0.0
    for step in sums.steps:
        if step.kind in (REDUCTION, EPILOGUE):
            first_k, promoted = None, 0.0
            continue
        first_k = step.first_k if first_k is None else first_k
        promoted = step.value if step.kind == PROMOTION else promoted
        checkpoints[first_k, step.last_k] = promoted + (0 if step.kind == PROMOTION else step.value)
    return checkpoints
