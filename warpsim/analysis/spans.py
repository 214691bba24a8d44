"""One SM's traced issues, as spans of time: what each warp was doing, and when each pipe was busy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpsim.analysis.wording import joined
from warpsim.engine.state import SECTORS_PER_LINE
from warpsim.engine.trace import PIPE_NAMES, Stall, Trace
from warpsim.errors import WarpsimError
from warpsim.hardware.model import SCHEDULERS
from warpsim.program.opcodes import Pipe

STEADY_TRIPS = 2
SHORTEST_WINDOW, LONGEST_WINDOW = 300, 4000


class Spans(NamedTuple):
    """In order, and none overlaps the next."""

    start: np.ndarray
    end: np.ndarray
    kind: np.ndarray


@dataclass(frozen=True)
class SmEvents:
    trace: Trace
    sm: int
    events: np.ndarray

    @classmethod
    def of(cls, trace: Trace, sm: int | None = None) -> "SmEvents":
        """`sm` is by default the first that was traced."""
        traced = np.unique(trace.events["sm"]).tolist()
        if not traced:
            raise WarpsimError("no instruction was traced: check trace.sms, trace.window and trace.max_instructions")
        if sm is not None and sm not in traced:
            raise WarpsimError(f"the trace has SM {joined(traced)}: for SM {sm}, run again with trace.sms set to {sm}")
        sm = traced[0] if sm is None else sm
        return cls(trace, sm, trace.events[trace.events["sm"] == sm])

    @property
    def slots(self) -> list[int]:
        """The SM's places for warps. Slot s belongs to scheduler s % 4."""
        return np.unique(self.events["slot"]).tolist()

    @property
    def extent(self) -> tuple[int, int]:
        return int(self.events["cycle"].min()), int(self.events["cycle"].max()) + 1

    def steady_window(self) -> tuple[int, int]:
        """A couple of trips through the busiest loop, from the middle of the first block's."""
        first, last = self.extent
        events = self.events[self.events["block"] == self.events["block"][0]]
        events = events[events["slot"] == np.bincount(events["slot"]).argmax()]
        cycles = events["cycle"][events["pc"] == np.bincount(events["pc"]).argmax()]
        if len(cycles) <= STEADY_TRIPS:
            return first, min(last, first + LONGEST_WINDOW)
        start = int(cycles[(len(cycles) - STEADY_TRIPS) // 2])
        length = np.clip(STEADY_TRIPS * np.median(np.diff(cycles)), SHORTEST_WINDOW, LONGEST_WINDOW)
        return start, min(last, start + int(length))

    def instructions(self, slot: int) -> Spans:
        """From the end of one issue to the end of the next. The kind is the pc."""
        events = self.events[self.events["slot"] == slot]
        return Spans(np.minimum(events["stalled_since"], events["cycle"]), events["cycle"] + 1, events["pc"])

    def states(self, slot: int) -> Spans:
        """Five for each issue, most of them empty. The kind is a `Stall`."""
        events = self.events[self.events["slot"] == slot]
        marks = [events[name] for name in ("stalled_since", "wait_until", "ready_at", "pipe_free_at", "cycle")]
        edges = np.vstack([np.minimum(np.maximum.accumulate(marks), events["cycle"]), events["cycle"] + 1]).T
        kinds = Stall.WAIT, events["reason"], self._throttles()[events["pc"]], Stall.NOT_SELECTED, Stall.SELECTED
        return Spans(edges[:, :-1].ravel(), edges[:, 1:].ravel(), np.stack(np.broadcast_arrays(*kinds), 1).ravel())

    def pipe(self, name: str) -> dict[int | None, Spans]:
        """By scheduler, or under None for the load/store unit. A pipe takes its instructions in order."""
        costs = self._costs(PIPE_NAMES.index(name))[self.events["pc"]]
        events, costs = self.events[costs > 0], costs[costs > 0]
        if name == "lsu":
            return {None: _queued(events["cycle"], costs)} if len(events) else {}
        owners = events["slot"] % SCHEDULERS
        return {int(n): _queued(events["cycle"][owners == n], costs[owners == n]) for n in np.unique(owners)}

    def _throttles(self) -> np.ndarray:
        """[pc] -> the state of a warp whose instruction finds its pipe full."""
        steps = self.trace.steps
        throttles = np.array([Stall.MATH_PIPE_THROTTLE, Stall.MIO_THROTTLE, Stall.LG_THROTTLE])
        return throttles[steps["stalls"][:, throttles].argmax(axis=1)]

    def _costs(self, pipe: int) -> np.ndarray:
        """[pc] -> cycles of the pipe for one execution: its busy cycles, shared out.

        The load/store unit's go by wavefronts or lines, which takes in wgmma's reads of shared memory.
        """
        steps = self.trace.steps
        executions = self.trace.steps["stalls"][:, Stall.SELECTED]
        work = np.where(steps["pipe"] == pipe, executions, 0)
        if pipe == Pipe.LSU:
            work = np.max([work, steps["wavefronts"], steps["sectors"] / SECTORS_PER_LINE], axis=0)
        share = np.divide(work, executions * work.sum(), out=np.zeros(len(work)), where=work * executions > 0)
        return self.trace.samples[-1]["pipes"][pipe] * share


def _queued(arrivals: np.ndarray, costs: np.ndarray) -> Spans:
    before = np.cumsum(costs) - costs
    starts = before + np.maximum.accumulate(arrivals - before)
    return Spans(starts, starts + costs, np.zeros(len(starts), int))
