"""`warpsim.tune`: list the legal kernels, prune them, rank the rest by a small sample, and time the best well."""

import itertools
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from numbers import Integral, Real
from typing import Any

import pandas as pd

from warpsim.api.sweep_file import ERROR, NOTES, Row, as_frame
from warpsim.errors import LaunchError, WarpsimError
from warpsim.explore.legality import settled
from warpsim.explore.points import Over, Point, Points
from warpsim.explore.problems import Problem, problems_of
from warpsim.explore.tuning.candidates import Candidates
from warpsim.explore.tuning.estimates import least_cycles
from warpsim.explore.tuning.race import Race, point_of
from warpsim.kernels.gemm import GemmKernel
from warpsim.scenario.loading import ScenarioLike
from warpsim.scenario.schema import Kernel, Scenario

# What an effort of 1 buys. These count work and not seconds, so the answer is the same on every machine.
STARTING_POINTS = 24
ROUNDS, VARIATIONS_PER_ROUND = 3, 10
MAX_EFFORT = 100
FIRST_HEAT = 6
"""This many kernels are timed first, to decide which of the other starting points could still win."""
LEAST_PROGRESS = 1.01
"""The speed-up that a round of variations must bring for there to be another."""
EXPLAINED = 3
COLUMNS = ("cycles", "seconds", "tflops", "occupancy", "bound", "timing", "reason", "scenario", "cutlass", NOTES, ERROR)
"""The table's columns, which follow those of the kernel's keys."""

log = logging.getLogger("warpsim")


def tune(
    scenario: ScenarioLike | Sequence[ScenarioLike],
    over: Over | None = None,
    *,
    among: Iterable[Mapping[str, Any]] | None = None,
    effort: float = 1.0,
    top: int = EXPLAINED,
    jobs: int | None = None,
    client: Any = None,
) -> pd.DataFrame:
    """Searches for the fastest kernel for the scenario's GPU, sizes and types. Returns those it timed, the best first.

    Given many problems, by `over`, a `sweep` block or a list of scenarios, it returns the best kernel for each.
    The `kernel` keys that the scenario gives stay as they are. `among` replaces the search with a list of whole points,
    as a sweep takes them. `effort` scales the number of simulations. `jobs` and `client` are as for `sweep`.
    Each row has a `scenario` for `warpsim.run` and a `cutlass` type. The `top` best have a `bound` and a `reason`.
    """
    return Tuner(among, effort, top, jobs, client).table(problems_of(scenario, over, among is None))


class Tuner:
    def __init__(
        self, among: Iterable[Mapping[str, Any]] | None, effort: float, top: int, jobs: int | None, client: Any
    ) -> None:
        if not isinstance(effort, Real) or not 0 < effort <= MAX_EFFORT:
            raise WarpsimError(f"effort is a number above 0 and up to {MAX_EFFORT}, not {effort!r}")
        if not isinstance(top, Integral) or top < 1:
            raise WarpsimError(f"top is a number of kernels, 1 or more, not {top!r}")
        self.top: int = top
        self.among: list[Point] | None = None if among is None else _kernels_among(among)
        self.effort: float = effort
        self.workers: dict[str, Any] = {"jobs": jobs, "client": client}
        self._rankings: dict[str, list[Row]] = {}

    def table(self, problems: list[Problem]) -> pd.DataFrame:
        """A problem that has no kernel is a row with its error, unless none has."""
        rows, errors = list[Row](), list[WarpsimError]()
        for number, (labels, scenario) in enumerate(problems, start=1):
            if labels:
                log.info(
                    "Problem %d of %d: %s", number, len(problems), ", ".join(f"{k} {v}" for k, v in labels.items())
                )
            top = 1 if labels else self.top
            ranking = self._ranking(scenario, top) if isinstance(scenario, Scenario) else scenario
            if isinstance(ranking, WarpsimError):
                errors.append(ranking)
                rows.append(labels | {ERROR: "; ".join(str(ranking).splitlines())})
            else:
                rows += [deepcopy(ranking[0]) | labels] if labels else ranking
        if len(errors) == len(problems):
            raise errors[0]
        given = [key for problem in problems for key in problem.labels]
        others = [key for row in rows for key in row if key not in COLUMNS and not key.startswith("kernel.")]
        chosen = [key for name in Kernel.model_fields if any((key := f"kernel.{name}") in row for row in rows)]
        return as_frame([*dict.fromkeys([*given, *others, *chosen]), *COLUMNS], rows)

    def _ranking(self, scenario: Scenario, top: int) -> list[Row] | LaunchError:
        """Equal problems, as a network's layers often are, share one search."""
        if (key := repr(scenario.to_dict())) not in self._rankings:
            race = Race(scenario, self.workers)
            try:
                if self.among is None:
                    _search(race, self.effort)
                else:
                    race.enter(self.among, "fast")
            except LaunchError as error:
                return error
            race.confirm(self.effort, top)
            self._rankings[key] = race.rows()
        return self._rankings[key]


def _kernels_among(among: Iterable[Mapping[str, Any]]) -> list[Point]:
    try:
        return list(Points.of({"points": among}))
    except WarpsimError as error:
        example = "[{'kernel.threadblock': '128x128x32'}, {'kernel': NAME}]"
        raise WarpsimError(f"among lists the keys of each kernel, as in {example}: {error}") from None


def _search(race: Race, effort: float) -> None:
    """Times the promising shapes, and then, round by round, variations of whichever kernels lead."""
    candidates = Candidates(settled(race.scenario))
    legal = candidates.starting_points()
    if pinned := candidates.pinned:
        log.info("Keeping the scenario's %s.", ", ".join(f"kernel.{key}" for key in pinned))
    chosen = legal[: math.ceil(effort * STARTING_POINTS)]
    log.info("Kernels that launch: %d. Timing %d of them, and then variations of the best.", len(legal), len(chosen))
    _enter(race, chosen[:FIRST_HEAT])
    _enter(race, chosen[FIRST_HEAT:])
    for round_ in range(1, 1 + ROUNDS):
        before = race.best["seconds"]
        _enter(race, _variations(candidates, race.leaders(), math.ceil(effort * VARIATIONS_PER_ROUND), round_))
        if round_ > effort and before < LEAST_PROGRESS * race.best["seconds"]:
            return


def _enter(race: Race, kernels: list[GemmKernel]) -> None:
    """Times those that could win. Stream-K gets fast timing, since a rough sample would misalign its blocks."""
    hopeful = [k.scenario for k in kernels if not race.entrants or least_cycles(k) < race.best["cycles"]]
    race.enter([point_of(scenario) for scenario in hopeful if scenario.kernel.split_k_mode != "stream_k"], "rough")
    race.enter([point_of(scenario) for scenario in hopeful if scenario.kernel.split_k_mode == "stream_k"], "fast")


def _variations(candidates: Candidates, leaders: list[GemmKernel], count: int, round_: int) -> list[GemmKernel]:
    """The first round is shared among several leaders, and each later one among fewer."""
    share = math.ceil(count / (ROUNDS + 2 - round_))
    offers = (itertools.islice(candidates.variations(leader), share) for leader in leaders)
    return list(itertools.islice(itertools.chain.from_iterable(offers), count))
