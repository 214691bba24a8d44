"""The engine's pipes and stall reasons, under Nsight Compute's names."""

from enum import IntEnum


class Pipe(IntEnum):
    CONTROL = 0
    ALU = 1
    FMA = 2
    FP16 = 3
    FP64 = 4
    XU = 5
    UNIFORM = 6
    TENSOR = 7
    LSU = 8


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
