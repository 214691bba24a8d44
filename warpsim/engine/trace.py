"""What happened when. Its size is bounded, however large the problem."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from warpsim.hardware.model import SCHEDULERS
from warpsim.program.address_trace import COLLISION
from warpsim.program.instructions import Phase
from warpsim.program.opcodes import Pipe

if TYPE_CHECKING:
    import pandas as pd


class Stall(IntEnum):
    """What a resident warp does in a cycle. It is always exactly one of these."""

    SELECTED = 0
    """It issues."""
    NOT_SELECTED = 1
    """It could issue, and another warp does."""
    WAIT = 2
    """A fixed latency that the compiler scheduled."""
    MATH_PIPE_THROTTLE = 3
    MIO_THROTTLE = 4
    """The queue to the load/store unit is full, and the instruction is for shared memory."""
    LG_THROTTLE = 5
    """The same, for global memory."""
    SHORT_SCOREBOARD = 6
    """A result from shared memory."""
    LONG_SCOREBOARD = 7
    """A result from global memory."""
    BARRIER = 8
    DRAIN = 9
    """Stores that must land before it goes on."""
    NO_INSTRUCTION = 10
    """The kernel's first instructions and constants, on their way from DRAM."""
    MEMBAR = 11
    """A fence, which makes stores visible to the whole GPU."""
    GMMA = 12
    """The rest of the warpgroup, before a wgmma. As in Nsight Compute, a wait for wgmma to finish is BARRIER."""


NOT_MODELLED = (
    "branch_resolving",
    "dispatch_stall",
    "imc_miss",
    "misc",
    "sleeping",
    "tex_throttle",
)
"""Nsight Compute's other stall reasons."""

BLOCK_ROW = np.dtype([(name, np.int64) for name in ("block", "sm", "slot", "start", "end")])
STEP_ROW = np.dtype(
    [("pipe", np.uint8), ("phase", np.uint8), ("op", np.int16), ("local", np.bool_), ("stalls", np.float64, len(Stall))]
    + [(name, np.float64) for name in ("pipe_wavefronts", "wavefronts", "ideal_wavefronts", "sectors", "ideal_sectors")]
    + [("row_wavefronts", np.float64)]  # that a copy adds for rows shorter than a line, whatever their banks
)
STALL_NAMES = [stall.name.lower() for stall in Stall]
PHASE_NAMES = [phase.name.lower() for phase in Phase]
PIPE_NAMES = [pipe.name.lower() for pipe in Pipe]


@dataclass(frozen=True)
class Trace:
    """The fields are plain numbers and arrays. The properties present them as DataFrames."""

    cycles: int
    clock_mhz: float
    sm_count: int
    max_warps: int
    """That one SM holds."""
    active_cycles: float
    """Of each SM, from the start until its last block ends, summed."""
    block_rows: np.ndarray
    samples: np.ndarray
    """Running totals for the whole GPU, at even intervals and at the end."""
    steps: np.ndarray
    """For each instruction: its pipe, its phase, and what was counted at it on all SMs."""
    texts: np.ndarray
    """Each instruction as the listing prints it."""
    notes: np.ndarray
    """What each instruction is for, or where in the source it came from."""
    events: np.ndarray
    """Every issue on the traced SMs."""
    events_complete: bool
    """Whether `events` ends with the run or its window, and not at the limit on their number."""
    launches: int = 1
    """Parallel split-K has two, one after the other."""
    drain_cycles: int = 0
    """After `cycles`, in which L2 is still working through atomics."""
    sampled: bool = False
    """Whether part of the run stood for the rest."""
    rough: bool = False
    """Whether that was the least part that fast timing ever takes."""
    collisions: np.ndarray = field(default_factory=lambda: np.zeros(0, COLLISION))
    """In a PTX kernel, the worst access of each instruction that has bank conflicts."""

    @cached_property
    def blocks(self) -> "pd.DataFrame":
        """Where and when each block ran."""
        return _frame(self.block_rows).sort_values("block", ignore_index=True)

    @cached_property
    def timeline(self) -> "pd.DataFrame":
        """The whole GPU, interval by interval.

        `occupancy` and each `pipe_*` are fractions of the most there could be, each `stall_*` is in warps per SM, and
        the `*_bytes` are totals for the interval.
        """
        samples = self.samples
        sm_cycles = np.diff(samples["cycle"])[:, None] * self.sm_count
        stalls = np.diff(samples["stalls"], axis=0) / sm_cycles
        pipes = np.diff(samples["pipes"], axis=0) / sm_cycles / [1 if pipe == Pipe.LSU else SCHEDULERS for pipe in Pipe]
        return _frame(
            {
                "start": samples["cycle"][:-1],
                "end": samples["cycle"][1:],
                "occupancy": stalls.sum(axis=1) / self.max_warps,
            }
            | {f"pipe_{name}": column for name, column in zip(PIPE_NAMES, pipes.T, strict=True)}
            | {f"stall_{name}": column for name, column in zip(STALL_NAMES, stalls.T, strict=True)}
            | {name: np.diff(samples[name]) for name in samples.dtype.names or () if name.endswith("_bytes")}
        )

    @cached_property
    def listing(self) -> "pd.DataFrame":
        """Each instruction of the program: its executions, its warp cycles by stall, its wavefronts and sectors."""
        steps = self.steps
        return _frame(
            {
                "instruction": self.texts,
                "note": self.notes,
                "phase": np.take(PHASE_NAMES, steps["phase"]),
                "pipe": np.take(PIPE_NAMES, steps["pipe"]),
            }
            | {"executions": steps["stalls"][:, Stall.SELECTED]}
            | {f"stall_{name}": column for name, column in zip(STALL_NAMES, steps["stalls"].T, strict=True)}
            | {name: steps[name] for name in ("wavefronts", "ideal_wavefronts", "sectors", "ideal_sectors")}
        ).rename_axis("pc")

    @cached_property
    def instructions(self) -> "pd.DataFrame":
        """Each issue on the traced SMs, and the wait before it.

        From `stalled_since` the warp was in a fixed `wait` until `wait_until`, waiting for `reason` until `ready_at`,
        throttled by its pipe until `pipe_free_at`, and not selected until `cycle`.
        """
        events = self.events
        times = np.stack([events[name] for name in ("stalled_since", "wait_until", "ready_at", "pipe_free_at")])
        _, wait_until, ready_at, pipe_free_at = np.maximum.accumulate(times)
        frame = _frame(events).assign(wait_until=wait_until, ready_at=ready_at, pipe_free_at=pipe_free_at)
        reasons = np.where(ready_at > wait_until, np.take(STALL_NAMES, events["reason"]), "")
        frame = frame.assign(reason=reasons, pipe=np.take(PIPE_NAMES, self.steps["pipe"][events["pc"]]))
        return frame.assign(instruction=self.texts.astype(object)[events["pc"]]).sort_values(
            ["cycle", "sm"], ignore_index=True
        )

    @property
    def stalls(self) -> dict[str, float]:
        """Warp cycles by what the warp was doing. Together they are all the cycles for which warps were resident."""
        return dict(zip(STALL_NAMES, self.steps["stalls"].sum(axis=0).tolist(), strict=True))


def _frame(data: object) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(data)  # type: ignore[call-overload]
