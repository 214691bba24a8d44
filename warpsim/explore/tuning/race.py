"""The kernels that the tuner has timed. The nearer one is to the lead, the more closely it is timed."""

import itertools
import logging
import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from warpsim.api.modes import AnyTiming
from warpsim.api.sweep_file import ERROR, NOTES, Row, as_cell
from warpsim.errors import LaunchError, WarpsimError
from warpsim.explore.cutlass.source import cutlass_type
from warpsim.explore.jobs import Measurement, changes_of
from warpsim.explore.legality import keys_of, settled
from warpsim.explore.points import Point
from warpsim.explore.sweep import measure, plan
from warpsim.kernels.families import kernel_for
from warpsim.kernels.gemm import GemmKernel
from warpsim.scenario.loading import load_scenario
from warpsim.scenario.schema import Scenario

# What an effort of 1 buys.
FINALISTS, DETAILED_FINALISTS = 5, 3
DETAILED_WORK = 40_000_000
WORK_METRICS = ("smsp__inst_executed.sum", "memory_l1_wavefronts_shared")
"""What detailed timing spends its time on."""

REACH = 1.15
"""A kernel that takes this many times as long as the fastest is not worth varying."""

log = logging.getLogger("warpsim")


def point_of(scenario: Scenario) -> Point:
    return {f"kernel.{key}": value for key, value in keys_of(scenario).items()}


@dataclass
class Entrant:
    point: Point
    kernel: GemmKernel
    row: Row
    timing: AnyTiming


class Race:
    """The kernels that have been timed, fastest first."""

    def __init__(self, scenario: Scenario, workers: dict[str, Any]) -> None:
        self.scenario, self.workers = scenario, workers
        self.entrants: list[Entrant] = []

    @property
    def best(self) -> Row:
        return self.entrants[0].row

    def enter(self, points: list[Point], timing: AnyTiming) -> None:
        rows = self._time(points, timing)
        for point, row in zip(points, rows, strict=True):
            if pd.isna(row[ERROR]):
                kernel = kernel_for(settled(load_scenario(self.scenario, changes_of(point))))
                self.entrants.append(Entrant(point, kernel, row, timing))
            else:
                log.warning("Left out: %s", row[ERROR])
        if rows and not self.entrants:
            raise LaunchError(f"none of the kernels can run: {rows[0][ERROR]}")
        self.entrants.sort(key=lambda entrant: entrant.row["seconds"])

    def leaders(self) -> list[GemmKernel]:
        """The best kernel of each tile and schedule that is within reach of the fastest."""
        best: dict[tuple, GemmKernel] = {}
        reach = REACH * self.best["seconds"]
        for kernel in (entrant.kernel for entrant in self.entrants if entrant.row["seconds"] <= reach):
            keys = kernel.scenario.kernel
            best.setdefault((kernel.family, keys.threadblock, keys.schedule, keys.cta_group), kernel)
        return list(best.values())

    def confirm(self, effort: float, top: int) -> None:
        """Times the leaders well, in detail as far as the budget allows, and finds what bounds the `top` best."""
        leaders = self.entrants[: max(top, math.ceil(effort * FINALISTS))]
        work = effort * DETAILED_WORK
        self._time_again([entrant for entrant in leaders if entrant.timing == "rough"], "fast")
        costs = itertools.accumulate(sum(map(entrant.row.__getitem__, WORK_METRICS)) for entrant in self.entrants)
        finalists = self.entrants[: min(math.ceil(effort * DETAILED_FINALISTS), sum(cost <= work for cost in costs))]
        if finalists[1:]:  # one alone would have nothing to be compared with
            self._time_again(finalists, "detailed", explains=len(finalists) <= top)
        while unexplained := [entrant for entrant in self.entrants[:top] if pd.isna(entrant.row["bound"])]:
            self._time_again([e for e in unexplained if e.timing != "detailed"], "fast", explains=True)
            self._time_again([e for e in unexplained if e.timing == "detailed"], "detailed", explains=True)

    def rows(self) -> list[Row]:
        rows = [self._row(entrant) for entrant in self.entrants]
        rows[0]["reason"] += self._lead()
        return rows

    def _time_again(self, entrants: list[Entrant], timing: AnyTiming, explains: bool = False) -> None:
        """A rough time may be too short, so from now on the entrants that were only timed roughly come last."""
        for entrant, row in zip(entrants, self._time([e.point for e in entrants], timing, explains), strict=True):
            if not pd.isna(row[ERROR]):
                raise WarpsimError(row[ERROR])
            entrant.row, entrant.timing = row, timing
        self.entrants.sort(key=lambda entrant: (entrant.timing == "rough", entrant.row["seconds"]))

    def _time(self, points: list[Point], timing: AnyTiming, explains: bool = False) -> list[Row]:
        if not points:
            return []
        measurement = Measurement(timing, metrics=("verdict", *WORK_METRICS), explains=explains)
        frame = measure(plan(self.scenario, points), measurement, **self.workers)
        return [{str(key): value for key, value in row.items()} for row in frame.to_dict("records")]

    def _row(self, entrant: Entrant) -> Row:
        completed = entrant.kernel.scenario
        labels = {key: as_cell(key, value) for key, value in (entrant.point | point_of(completed)).items()}
        given = load_scenario(self.scenario, changes_of(entrant.point)).to_dict()
        chosen = completed.model_dump(mode="json", exclude_none=True, include={"problem", "types", "layouts", "kernel"})
        unchanged = Scenario(gpu=None).to_dict()
        scenario = {key: value for key, value in given.items() if value != unchanged.get(key)} | chosen
        figures = {key: entrant.row[key] for key in ("seconds", "tflops", "occupancy", "bound", NOTES)}
        return labels | figures | {
            "cycles": int(entrant.row["cycles"]),
            "timing": entrant.timing,
            "reason": entrant.row["verdict"],
            "scenario": scenario,
            "cutlass": cutlass_type(completed),
        }  # fmt: skip

    def _lead(self) -> str:
        """How far behind the best kernel with another tile is."""
        winner, *others = self.entrants
        tile = winner.kernel.scenario.kernel.threadblock
        for rival in (entrant for entrant in others if entrant.row["seconds"] >= winner.row["seconds"]):
            if (other := rival.kernel.scenario.kernel.threadblock) != tile:
                loss = rival.row["seconds"] / winner.row["seconds"] - 1
                return f" The best other tile, {as_cell('threadblock', other)}, takes {loss:.1%} longer."
        return ""
