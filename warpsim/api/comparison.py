"""`warpsim.compare`."""

import itertools
import logging
import os
from typing import Any

import numpy as np

from warpsim.analysis.comparison import Differences, changed_keys, moved_metrics
from warpsim.analysis.output_difference import (
    OutputDifference,
    Parting,
    array_difference,
    arrays_of,
    output_difference,
    parting,
)
from warpsim.analysis.resources import Usage
from warpsim.analysis.time_difference import causes
from warpsim.api.display import Displayable
from warpsim.api.loading import holds_array, holds_result, load_stored
from warpsim.api.numerics import Sum
from warpsim.api.profile import Profile
from warpsim.api.profile_comparison import ProfileComparison
from warpsim.api.result import Result
from warpsim.api.running import run_with_notes
from warpsim.errors import WarpsimError
from warpsim.files import as_path
from warpsim.isa.formats import E4M3, E5M2
from warpsim.scenario.arrays import as_array, native_dtype, read_array
from warpsim.scenario.loading import ScenarioLike, load_scenario
from warpsim.views.comparison import comparison_page
from warpsim.views.page import Page

Side = Result | Profile | ScenarioLike | np.ndarray


class Comparison(Displayable, Differences):
    """Which metrics moved between two runs and why, and how their outputs differ."""

    def to_dict(self) -> dict[str, Any]:
        """What `warpsim compare --json` prints."""
        plain = {name: getattr(self, name) for name in ("changes", "speedup", "causes", "metrics")}
        return plain | {
            name: part and part._asdict() for name, part in [("outputs", self.outputs), ("parting", self.parting)]
        }

    def _title(self) -> str:
        return "Two runs"

    def _page(self) -> Page:
        return comparison_page(self, every_metric=False)

    def _whole_page(self) -> Page:
        return comparison_page(self, every_metric=True)


def compare(one: Side, other: Side, *, element: tuple[int, ...] | None = None) -> Comparison | ProfileComparison:
    """Each is a result, a path to a stored one, a scenario to run, or an output as an array or a .npy file. Or both
    are profiles.

    `element` is the index into D whose two sums are followed. By default it is the one that differs most.
    """
    one, other = map(_loaded, (one, other))
    if isinstance(one, Profile) or isinstance(other, Profile):
        if not (isinstance(one, Profile) and isinstance(other, Profile)) or element:
            raise WarpsimError(
                "a profile compares only with another: take one kernel's result from it, or its .npz file"
            )
        return ProfileComparison(one, other)
    if is_array(one) or is_array(other):
        if element:
            raise WarpsimError("an array has no sums to follow: leave out the element, or compare two runs")
        return _compare_outputs(one, other)
    return _compare_runs(_as_result(one), _as_result(other), element)


def _loaded(side: Side) -> Side:
    is_stored = isinstance(side, str | os.PathLike) and not is_array(side) and holds_result(as_path(side))
    return load_stored(as_path(side)) if is_stored else side  # type: ignore[arg-type]


def is_array(side: Side) -> bool:
    return holds_array(as_path(side)) if isinstance(side, str | os.PathLike) else hasattr(side, "__array__")


def _compare_outputs(*sides: Side) -> Comparison:
    """One side is an array, or both are."""
    run = next((_as_result(side, timing=None) for side in sides if not is_array(side)), None)
    one, other = (_array(side, run) if run is None or is_array(side) else run for side in sides)
    name, left, right = _outputs(one, other)
    return Comparison(one, other, {}, None, [], {}, array_difference(left, right)._replace(array=name), None)


def _array(side: Any, run: Result | None) -> np.ndarray:
    """A file doesn't say which 8-bit float it holds, so that is taken to be the run's."""
    if isinstance(side, str | os.PathLike):
        kinds = {array.dtype for array in arrays_of(run).values()} if run else set()
        side = read_array(as_path(side), "d", next((kind for kind in (E4M3, E5M2) if kind.dtype in kinds), None))
    array = np.atleast_1d(as_array(side, "the array"))
    return array.astype(native_dtype(array), copy=False)


def _outputs(one: Result | np.ndarray, other: Result | np.ndarray) -> tuple[str, np.ndarray, np.ndarray]:
    """The name of the output that the two have in one shape, axes of length 1 aside, and each one's array."""
    ours, theirs = (arrays_of(side) if isinstance(side, Result) else {"": side} for side in (one, other))
    if not (ours and theirs):
        raise WarpsimError("the run has no output to compare with an array: give one with values, or its whole folder")
    pairs = [
        (name or other_name or "D", *((a, b.reshape(a.shape)) if name else (a.reshape(b.shape), b)))
        for (name, a), (other_name, b) in itertools.product(ours.items(), theirs.items())
        if a.squeeze().shape == b.squeeze().shape
    ]
    if not pairs:
        shapes = (" or ".join(str(array.shape) for array in side.values()) for side in (ours, theirs))
        raise WarpsimError("the outputs cannot be compared: the first has shape {}, and the second {}".format(*shapes))
    if len(pairs) > 1:
        names = ", ".join(pair[0] for pair in pairs)
        raise WarpsimError(f"the kernel wrote several arrays of that shape, {names}: compare one of result.outputs")
    return pairs[0]  # type: ignore[return-value]


def _compare_runs(one: Result, other: Result, element: tuple[int, ...] | None) -> Comparison:
    speedup = one.seconds / other.seconds if one.seconds and other.seconds else None
    why = causes(*sorted((Usage(one), Usage(other)), key=lambda usage: -usage.seconds)) if speedup else []
    outputs = output_difference(one, other)
    parted = _parting(one, other, outputs, element)
    return Comparison(one, other, changed_keys(one, other), speedup, why, moved_metrics(one, other), outputs, parted)


def _as_result(source: Any, **options: Any) -> Result:
    """`options` are for `run`, if it comes to that."""
    if isinstance(source, Result):
        return source
    return run_with_notes(load_scenario(source), **options)


def _parting(
    one: Result, other: Result, outputs: OutputDifference | None, element: tuple[int, ...] | None
) -> Parting | None:
    """A stored run's kernel may be beyond rebuilding, for want of its model file. That spoils nothing else."""
    index = element or (outputs.worst if outputs and one.output is not None else None)
    try:
        return parting(Sum.of(one, tuple(index)), Sum.of(other, tuple(index))) if index else None
    except WarpsimError as error:
        if element:
            raise
        logging.getLogger("warpsim").warning("Cannot find where the sums part: %s", error)
        return None
