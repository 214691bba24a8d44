"""Simulating changes to a kernel, to find those that help."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

from warpsim.analysis.metrics import kernel_seconds
from warpsim.analysis.resources import Usage
from warpsim.analysis.run_data import RunData
from warpsim.analysis.suggestions import Changes, Suggestion, candidates
from warpsim.analysis.workload import GemmWorkload
from warpsim.engine.machine import Settings
from warpsim.errors import WarpsimError
from warpsim.kernels.families import kernel_for, launches_of
from warpsim.kernels.gemm import GemmKernel
from warpsim.kernels.precision import is_as_accurate
from warpsim.program.recipe import Recipe
from warpsim.progress import quiet
from warpsim.runtime.device import Device
from warpsim.runtime.kernel import with_own_arrays
from warpsim.scenario.loading import load_scenario
from warpsim.scenario.schema import Scenario

MOST_TRIALS = 6
MOST_SUGGESTIONS = 3
LEAST_SPEEDUP = 1.03


def suggest(run: RunData, bound: str, asked: Scenario) -> list[Suggestion]:
    """The best change of each remedy, as keys to set in the scenario that the user `asked` for.

    A speedup compares like with like: the kernel is timed with fast timing both before and after the change.
    """
    kernel = changed_kernel(run.scenario, {})
    if not (kernel and run.seconds):
        return []
    seconds = run.seconds if run.timing == "fast" else _fast_seconds(kernel)
    best = dict[str, Suggestion]()
    for remedy, other in islice(_trials(run, kernel, bound), MOST_TRIALS):
        speedup = seconds / _fast_seconds(other)
        if speedup >= (best[remedy].speedup if remedy in best else LEAST_SPEEDUP):
            changes = _pinned(kernel_changes(kernel.scenario, other.scenario), asked, other.scenario)
            best[remedy] = Suggestion(changes, speedup, _same_sums(kernel.recipe, other.recipe))
    return sorted(best.values(), key=lambda suggestion: -suggestion.speedup)[:MOST_SUGGESTIONS]


def changed_kernel(scenario: Scenario, changes: Changes) -> GemmKernel | None:
    """None if it cannot launch."""
    try:
        return kernel_for(load_scenario(scenario, {f"kernel.{key}": value for key, value in changes.items()}))
    except WarpsimError:
        return None


def kernel_changes(before: Scenario, after: Scenario) -> dict[str, Any]:
    """The dotted keys of `kernel` that differ, with their values in `after`."""
    old, new = (scenario.kernel.model_dump(mode="json") for scenario in (before, after))
    return {f"kernel.{key}": value for key, value in new.items() if value != old[key]}


def _pinned(changes: dict[str, Any], asked: Scenario, wanted: Scenario) -> dict[str, Any]:
    """`changes`, and whatever else must be set for them to turn `asked` into `wanted`.

    A key that the user left to its default may get another default once the changes are made.
    """
    everything = {f"kernel.{key}": value for key, value in wanted.kernel.model_dump(mode="json").items()}
    while kernel := changed_kernel(asked, {key.removeprefix("kernel."): value for key, value in changes.items()}):
        moved = kernel_changes(kernel.scenario, wanted)
        if moved.keys() <= changes.keys():
            return changes
        changes = changes | moved
    return changes | {key: value for key, value in everything.items() if value is not None}


def _trials(run: RunData, original: GemmKernel, bound: str) -> Iterator[tuple[str, GemmKernel]]:
    """A kernel with notes, such as that it would spill, may be slower than its timing says."""
    seen = [run.scenario.kernel.model_dump(exclude={"registers"})]
    for remedy, changes in candidates(Usage(run), GemmWorkload(run.scenario, run.launch), bound):
        kernel = changed_kernel(run.scenario, changes)
        if kernel and set(kernel.notes) <= set(run.notes) and is_as_accurate(kernel, original):
            settings = kernel.scenario.kernel.model_dump(exclude={"registers"})
            if settings not in seen:
                seen.append(settings)
                yield remedy, kernel


def _fast_seconds(kernel: GemmKernel) -> float:
    """NaN if the engine refuses it, since a trial must not cost the user the report."""
    scenario, gpu = kernel.scenario, kernel.gemm.gpu
    settings = Settings(fast=True, clock_mhz=scenario.clock_mhz, warm_l2=scenario.l2 == "warm")
    device = Device(gpu, settings)
    try:
        with quiet():
            replay = device.run(with_own_arrays(launches_of(kernel), gpu, device.memory)[0], values=False)
        return kernel_seconds(replay.trace, gpu) if replay else math.nan
    except WarpsimError:
        return math.nan


def _same_sums(one: Recipe, other: Recipe) -> bool:
    def plain(recipe: Recipe) -> dict[str, Any]:
        passes = [(part.k.tobytes(), part.epilogue) for part in recipe.passes]
        split = recipe.split and [(*region[:2], [k.tobytes() for k in region.parts]) for region in recipe.split.regions]
        return vars(recipe) | {"passes": passes, "split": split}

    return plain(one) == plain(other)
