"""Runs a launch's clusters on several threads, with the result that they would have in launch order, or not at all.

Each thread takes its clusters in order, and each cluster starts from a clean state. So a cluster can depend on another
only through global memory, where claims let no thread touch what another writes. If a claim is refused, or a cluster
faults, prints or waits, every write is undone, and the launch is left to one thread.
"""

import copy
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future

import numpy as np

from warpsim.execute.claim_table import ClaimTable
from warpsim.execute.lsu.claims import FIRST_THREAD, MOST_THREADS
from warpsim.execute.resident import INSTRUCTIONS_PER_CALL, Job, Resident
from warpsim.execute.sanitizer.shadow import SMALLEST_CELL
from warpsim.execute.scheduler import LEAST_PATIENCE
from warpsim.execute.state import Sharing
from warpsim.jit import threads
from warpsim.program.program import LOCAL_MEMORY

FEW_INSTRUCTIONS = 100_000
"""Of a whole launch that has no loops. It is spared the claims."""
WORTH_SHARING = 0.005
"""Seconds of work. Less is done before other threads could help with it."""
FIRST_STEP = 2048
"""Instructions, after which the first thread first looks at its pace."""
SHARES_PER_THREAD = 4
"""Into which the clusters that are left are divided. Shares shrink toward the end, so the threads end together."""


def run_as_team(job: Job, clusters: int, report: Callable[[float], None]) -> "Team | None":
    """Returns None, with memory as it was, if the launch is for one thread. So is a log, or an address trace."""
    executable, launch = job.executable, job.checks.invocation.launch
    if min(clusters, threads.count()) < 2 or len(job.memory.log) or executable.traced_pcs:
        return None
    is_small = launch.blocks * launch.warps * len(executable.program.instructions) < FEW_INSTRUCTIONS
    if (is_small and not executable.has_loops) or executable.needs_launch_order:
        return None
    team = Team(job, clusters, report)
    return team if team.run() else None


class Team:
    def __init__(self, job: Job, clusters: int, report: Callable[[float], None]) -> None:
        self.job, self.clusters, self.report = job, clusters, report
        self.size = min(threads.count(), clusters, MOST_THREADS)
        self.residents: list[Resident] = []
        self._grain = _grain(job, clusters // self.size)
        self._claims = ClaimTable(job.space, job.checks.writable)
        self._shadows = job.checks.new_shadows()
        self._lock = threading.Lock()
        self._dealt = 0
        self._ended = 0
        self._has_given_up = False

    def run(self) -> bool:
        """Returns whether the launch has run. If not, memory is as it was."""
        first = self._new_resident(0)
        with threads.pool() as pool:
            try:
                helpers = self._start_alone(first, pool)
                self._work(first)
                for helper in helpers:
                    helper.result()
            except BaseException:
                self._has_given_up = True
                raise
        touched = np.any([resident.space.table["touched"] for resident in self.residents], axis=0)
        if self._has_given_up:
            self._claims.undo(touched)
            self.job.memory.address_trace[:] = 0  # it may hold tallies
        else:
            self.job.space.table["touched"] = touched
        return not self._has_given_up

    def _start_alone(self, resident: Resident, pool: Executor) -> list[Future]:
        """Calls for help once the clusters that have not started would take long enough, at the pace so far."""
        start, step = time.perf_counter(), FIRST_STEP
        while resident.number < self.clusters and self._step(resident, self.clusters, step):
            self._dealt = self._end_of_share(resident.number + 1)
            step = min(2 * step, INSTRUCTIONS_PER_CALL)
            left = self.clusters - self._dealt
            if left > 0 and (time.perf_counter() - start) * left / self._dealt >= WORTH_SHARING:
                helpers = [pool.submit(self._help, number) for number in range(1, min(self.size, left + 1))]
                self._finish(resident, self._end_of_share(resident.number + 1))
                return helpers
        return []

    def _help(self, number: int) -> None:
        self._work(self._new_resident(number))

    def _work(self, resident: Resident) -> None:
        while not self._has_given_up and (share := self._next_share()):
            resident.start(share.start)
            self._finish(resident, share.stop)

    def _next_share(self) -> range:
        with self._lock:
            start = self._dealt
            length = max(1, (self.clusters - start) // (SHARES_PER_THREAD * self.size))
            self._dealt = self._end_of_share(start + length)
            return range(start, self._dealt)

    def _end_of_share(self, earliest: int) -> int:
        return min(earliest + -earliest % self._grain, self.clusters)

    def _finish(self, resident: Resident, stop: int) -> None:
        while resident.number < stop and self._step(resident, stop, INSTRUCTIONS_PER_CALL):
            if resident is self.residents[0]:
                self.report(self._ended / self.clusters)

    def _step(self, resident: Resident, stop: int, instructions: int) -> bool:
        """Returns whether the team goes on."""
        before = resident.number
        if not resident.step_unaided(stop, LEAST_PATIENCE, instructions):
            self._has_given_up = True
        with self._lock:
            self._ended += resident.number - before
        return not self._has_given_up

    def _new_resident(self, number: int) -> Resident:
        """A thread has its own local memory, its own excused loads, and its own count of releases."""
        job, checks = self.job, copy.copy(self.job.checks)
        space = job.space.with_own(checks.invocation.symbols.get(LOCAL_MEMORY, 0))
        checks.table = checks.table.copy()
        shadows = self._shadows._replace(releases=checks.new_releases())
        memory = job.memory._replace(buffers=space.table, claims=self._claims.words, **shadows._asdict())
        resident = Resident(job._replace(checks=checks, space=space, memory=memory))
        resident.claim_as(FIRST_THREAD + number, space.table["sharing"] == Sharing.CLAIMED)
        self.residents.append(resident)
        return resident


def _grain(job: Job, clusters_each: int) -> int:
    """So many clusters go to one thread together, unless that would leave a thread idle.

    Where each writes a row of bytes or halves, they then fill whole cells, however odd the rows' length.
    """
    narrowest = math.gcd(SMALLEST_CELL, *(uses.written_bytes for uses in job.checks.rules.uses.values()))
    return min(SMALLEST_CELL // narrowest, clusters_each)
