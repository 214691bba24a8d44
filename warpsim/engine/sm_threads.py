"""Shares the SMs out among the host's threads, a quantum at a time.

Within a quantum, SMs touch only their own state, the counts at each instruction and the list of notices. Each thread
has its own copy of those two. The counts of a whole run are multiples of COUNT_STEP, so they add up exactly in any
order. A sample's are weighted, and it stays on one thread.
"""

import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from warpsim.engine.machine import Machine
from warpsim.engine.sm.issue import advance_sms
from warpsim.jit import specialise, threads

MOST_THREADS = 8
"""More would gain little, since the memory system has one."""
HANDOVER_TURNS = 1000
"""Handing work to a thread takes about as long as so many warps' turns."""


class Sent(NamedTuple):
    """By all the SMs in a quantum."""

    requests: int
    notices: list[tuple[int, ...]]
    alive: bool
    """Whether any warp can go on."""


class SmThreads:
    def __init__(self, machine: Machine, pool: Executor) -> None:
        self.machine, self.pool = machine, pool
        self.most = min(threads.count(), MOST_THREADS, len(machine.sms)) if machine.sampling.is_whole else 1
        self.turns = 0
        self._advance = specialise(advance_sms, machine.chips, machine.sms, machine.tables, np.arange(1), 0)
        self._shares = functools.cache(partial(_shares, machine.sms))

    def advance(self, until: int) -> Sent:
        """On as many threads as the last quantum's work would have repaid."""
        count = max(1, min(math.isqrt(self.turns // HANDOVER_TURNS), self.most))
        copies = self.machine.copies_for(count)
        jobs = [
            partial(self._advance, chips, self.machine.sms, tables, share, until)
            for (chips, tables), share in zip(copies, self._shares(count), strict=True)
        ]
        turns, requests, notices, alive = zip(*self._run(jobs), strict=True)
        self.turns = sum(turns)
        noticed = (tables.notices[:length] for (_, tables), length in zip(copies, notices, strict=True) if length)
        return Sent(sum(requests), [notice for some in noticed for notice in some.tolist()], any(alive))

    def _run(self, jobs: Sequence[Callable[[], tuple[int, int, int, bool]]]) -> list[tuple[int, int, int, bool]]:
        """This thread takes the first, and then any that has found no free core."""
        handed = [(job, self.pool.submit(job)) for job in jobs[1:]]
        return [jobs[0](), *(job() if future.cancel() else future.result() for job, future in handed)]


def _shares(sms: np.ndarray, count: int) -> list[np.ndarray]:
    """The numbers of each thread's SMs. The traced ones write to one list of events, so the first has them all."""
    owners = np.where(sms["traced"], 0, np.arange(len(sms)) % count)
    return [np.flatnonzero(owners == thread) for thread in range(count)]
