"""Where ptxas puts things in one trip of a two-stage loop.

CUTLASS's source loads the next tile in the first step and stores it in the last, but ptxas moves both. How much math
is left between them decides how much of memory's latency a warp can hide. Each family has its own plan, from the
machine code that nvcc 13.0 makes for sm_90; docs/internals/built-kernels.md has the evidence.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warpsim.program.instructions import Instruction


class Span(NamedTuple):
    """A stretch of the trip. 0 is before its first math instruction, and 1 is after its last."""

    first: float
    last: float

    def before(self, other: "Span") -> "Span":
        return Span(min(self.first, other.first), min(self.last, other.first))

    def spread(self, count: int) -> list[float]:
        """Even places, of which the last is at the end."""
        return np.linspace(self.last, self.first, count)[::-1].clip(*self).tolist()


END = Span(1, 1)


class Batch(NamedTuple):
    """Some of a thread's share of the next tile: when it is loaded, and when it is awaited and stored."""

    loads: Span
    stores: Span
    patches: Sequence[int] | None = None
    """By their numbers, with A's first. None takes all that are left."""


class LoopPlan(NamedTuple):
    batches: tuple[Batch, ...]
    fragments: Span
    """When a step's fragments are loaded, in steps from its own start."""
    barrier: float = 1
    """At the earliest."""
    instructions: int = 25
    """For the loop's count, masks and stages, beside those below."""
    instructions_per_vector: int = 2
    instructions_per_access: int = 4
    instructions_per_fragment: float = 0
    setup_instructions: int = 215
    """Before the loop, beside those for each load."""
    zeroes_on_tensor_pipe: bool = False
    """Whether HFMA2.MMA clears the register of every second load, in case its predicate is false."""


def merge(math: list[Instruction], parts: list[tuple[Span, list[Instruction]]]) -> list[Instruction]:
    """The math in order, with each part spread over its span. Parts that meet at one place keep their order."""
    placed = [(float(issued), instruction) for issued, instruction in enumerate(math, start=1)]
    for span, instructions in parts:
        places = (int(place * len(math)) + 0.5 for place in span.spread(len(instructions)))
        placed += zip(places, instructions, strict=True)
    return [instruction for _, instruction in sorted(placed, key=lambda pair: pair[0])]
