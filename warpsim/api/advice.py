"""Simulating changes to a kernel, to find those that help."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from warpsim.analysis.resources import Usage
from warpsim.analysis.run_data import RunData
from warpsim.analysis.suggestions import Changes, Suggestion, candidates
from warpsim.errors import WarpsimError
from warpsim.kernels.families import kernel_for
from warpsim.kernels.gemm import GemmKernel
from warpsim.program.recipe import Recipe
from warpsim.scenario.loading import load_scenario
from warpsim.scenario.schema import Scenario

MOST_TRIALS = 6
MOST_SUGGESTIONS = 3
LEAST_SPEEDUP = 1.03


def suggest(run: RunData, bound: str) -> list[Suggestion]:
    """The best change of each remedy. Both sides of a speed-up are timed in the same way, with fast timing."""
    if not (run.trace and run.scenario.problem):
        return []
    kernel = kernel_for(run.scenario)
    seconds = run.seconds if run.timing == "fast" else _fast_seconds(kernel.scenario)
    best: dict[str, Suggestion] = {}
    for remedy, other in islice(_trials(run, bound), MOST_TRIALS):
        speedup = (seconds or 0) / _fast_seconds(other.scenario)
        if speedup >= (best[remedy].speedup if remedy in best else LEAST_SPEEDUP):
            changes = changed_keys(kernel.scenario, other.scenario)
            best[remedy] = Suggestion(changes, speedup, _same_sums(kernel.recipe, other.recipe))
    return sorted(best.values(), key=lambda suggestion: -suggestion.speedup)[:MOST_SUGGESTIONS]


def changed_kernel(scenario: Scenario, changes: Changes) -> GemmKernel | None:
    """None if it cannot launch."""
    try:
        return kernel_for(load_scenario(scenario, {f"kernel.{key}": value for key, value in changes.items()}))
    except WarpsimError:
        return None


def changed_keys(before: Scenario, after: Scenario) -> dict[str, Any]:
    old, new = (scenario.kernel.model_dump(mode="json") for scenario in (before, after))
    return {f"kernel.{key}": value for key, value in new.items() if value != old[key]}


def _trials(run: RunData, bound: str) -> Iterator[tuple[str, GemmKernel]]:
    seen = [run.scenario.kernel.model_dump(exclude={"registers"})]
    for remedy, changes in candidates(Usage(run), bound):
        kernel = changed_kernel(run.scenario, changes)
        if kernel and (settings := kernel.scenario.kernel.model_dump(exclude={"registers"})) not in seen:
            seen.append(settings)
            yield remedy, kernel


def _fast_seconds(scenario: Scenario) -> float:
    from warpsim.api.gemm import run

    sizes_only = load_scenario(scenario, {"data.a": None, "data.b": None, "data.c": None, "trace.max_instructions": 0})
    return run(sizes_only, values=None, timing="fast").seconds or np.inf


def _same_sums(one: Recipe, other: Recipe) -> bool:
    def plain(recipe: Recipe) -> dict[str, Any]:
        passes = [(part.k.tobytes(), part.epilogue) for part in recipe.passes]
        split = recipe.split and [(*region[:2], [k.tobytes() for k in region.parts]) for region in recipe.split.regions]
        return vars(recipe) | {"passes": passes, "split": split}

    return plain(one) == plain(other)
