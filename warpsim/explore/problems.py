"""The problems that `tune` is given: one scenario, the points of a sweep, or a list of scenarios."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from warpsim.api.sweep_file import Row, as_cell
from warpsim.documents import flattened
from warpsim.errors import WarpsimError
from warpsim.explore.jobs import changes_of
from warpsim.explore.legality import settled
from warpsim.explore.points import LABEL, Over
from warpsim.explore.sweep import plan
from warpsim.scenario.loading import ScenarioLike, load_scenario
from warpsim.scenario.schema import Scenario

MAX_PROBLEMS = 10_000


class Problem(NamedTuple):
    labels: Row
    """What tells it from the others. A scenario by itself has none."""
    scenario: Scenario | WarpsimError
    """The scenario, or the reason why it cannot be tuned."""


def problems_of(
    given: ScenarioLike | Sequence[ScenarioLike], over: Over | None = None, needs_sizes: bool = True
) -> list[Problem]:
    """All are read before any is tuned. A list of kernels to choose among may bring the sizes itself."""
    if not isinstance(given, list | tuple):
        return _points_of(given, over, needs_sizes)  # type: ignore[arg-type]
    if not given:
        raise WarpsimError("there is nothing to tune: the list of scenarios is empty")
    problems = [
        Problem({LABEL: os.fspath(source) if isinstance(source, str | os.PathLike) else number} | labels, scenario)
        for number, source in enumerate(given)
        for labels, scenario in _points_of(source, over, needs_sizes)
    ]
    return _with_differences(problems)


def _points_of(source: ScenarioLike, over: Over | None, needs_sizes: bool) -> list[Problem]:
    base, points, folder = plan(source, over, required=False)
    if len(points) > MAX_PROBLEMS:
        raise WarpsimError(f"there are {len(points)} problems to tune, and the limit is {MAX_PROBLEMS}: split them")
    problems = []
    for point in points:
        labels = {key: as_cell(key, value) for key, value in point.items()}
        try:
            problems.append(Problem(labels, _checked(load_scenario(base, changes_of(point, folder)), needs_sizes)))
        except WarpsimError as error:
            problems.append(Problem(labels, error))
    return problems


def _checked(scenario: Scenario, needs_sizes: bool) -> Scenario:
    if scenario.ptx:
        raise WarpsimError(scenario.blame("ptx", "the tuner searches CUTLASS's kernels: sweep a PTX kernel's keys"))
    if needs_sizes:
        settled(scenario)
    return scenario


def _with_differences(problems: list[Problem]) -> list[Problem]:
    """Labels each with the keys that they don't all share."""
    keys = [flattened(scenario.to_dict()) if isinstance(scenario, Scenario) else {} for _, scenario in problems]
    read = [own for own in keys if own]
    names = dict.fromkeys(name for own in read for name in own)
    varied = [name for name in names if any(own.get(name) != read[0].get(name) for own in read)]
    return [
        Problem(labels | {name: as_cell(name, own[name]) for name in varied if name in own}, scenario)
        for (labels, scenario), own in zip(problems, keys, strict=True)
    ]
