"""Which cluster runs next on one thread. A kernel without clusters has clusters of one block.

They run one at a time, in launch order. One that waits for another is set aside, and the next starts if the GPU has
room for it. Those that are set aside take turns.
"""

from collections.abc import Callable

from warpsim.execute.resident import Resident
from warpsim.execute.sanitizer.faults import endless_error, hang_error
from warpsim.execute.state import Outcome

LEAST_PATIENCE, MOST_DOUBLINGS = 2, 11
"""The rounds for which a cluster polls before it waits. They double while nothing happens."""
TRUSTED_SWEEPS = 2
"""Of those in which nothing happens. After them a hang is looked for."""
TRIP_INSTRUCTIONS = 8
"""What a futile trip counts for against `max_instructions`."""
TIME_SLICE = 1 << 20
"""Instructions. A cluster of a kernel that polls may be waiting in a way that doesn't show."""

Prepare = Callable[[int, Resident], None]


class Scheduler:
    def __init__(
        self, new_resident: Callable[[], Resident], clusters: int, room: int, digest: Callable[[], int]
    ) -> None:
        """`room` is how many may have started and not ended. `digest` gives one of global memory."""
        self.new_resident, self.clusters, self.room, self.digest = new_resident, clusters, room, digest
        self.residents = [new_resident()]
        self.waiting: dict[int, Resident] = {}
        """By their numbers, in order."""
        self.started = 0
        self.report: Callable[[float], None] = lambda share: None
        self._spare = list(self.residents)
        self._idle_sweeps, self._idle_trips, self._seen = 0, 0, set[tuple]()

    def finish(self, first: int, stop: int, prepare: Prepare | None = None) -> None:
        """Runs the clusters from `first` up to `stop` to their ends, and any later ones that they wait for.

        If they are asked for one by one, each goes to `prepare` with its number before it starts.
        """
        if first not in self.waiting:
            self.started = first
        while not self._is_over(stop):
            if self._resume_all(stop) | self._start_more(stop, prepare):
                self._idle_sweeps, self._seen = 0, set()
            else:
                self._look_for_a_hang()

    def _is_over(self, stop: int) -> bool:
        return next(iter(self.waiting), self.started) >= stop

    def _resume_all(self, stop: int) -> bool:
        """Returns whether any got somewhere."""
        moved = False
        for number, resident in list(self.waiting.items()):
            resident.resume()
            moved |= (outcome := self._run(resident, number + 1)) != Outcome.STILL_WAITS
            if outcome == Outcome.RAN:
                self._spare.append(self.waiting.pop(number))
                if self._is_over(stop):
                    break
        return moved

    def _start_more(self, stop: int, prepare: Prepare | None) -> bool:
        """Returns whether any started."""
        before = self.started
        for _ in range(self.room - len(self.waiting)):
            if self.started == self.clusters or self._is_over(stop):
                break
            if not self._spare:
                self.residents.append(self.new_resident())
                self._spare.append(self.residents[-1])
            resident = self._spare[-1]
            resident.start(self.started)
            if prepare:
                prepare(self.started, resident)
            if self._run(resident, max(stop, self.started + 1)) == Outcome.RAN:
                self.started = resident.number
            else:
                self.waiting[resident.number] = self._spare.pop()
                self.started = resident.number + 1
        return self.started > before

    def _run(self, resident: Resident, stop: int) -> int:
        """Until it has run the clusters up to `stop`, or one of them waits."""
        patience = LEAST_PATIENCE << min(self._idle_sweeps, MOST_DOUBLINGS)
        ran = resident.instructions
        while (outcome := resident.step(stop, patience)) == Outcome.RAN and resident.number < stop:
            self.report(next(iter(self.waiting), resident.number) / self.clusters)
            if self.room > 1 and min(resident.instructions - ran, resident.own_instructions) > TIME_SLICE:
                outcome = Outcome.WAITS
                break
        if outcome != Outcome.RAN:
            resident.set_aside()
        return outcome

    def _look_for_a_hang(self) -> None:
        """It is certain once all that decides the clusters' paths has been just so before. Memory is compared last."""
        self._idle_sweeps += 1
        if self._idle_sweeps < TRUSTED_SWEEPS:
            return
        residents = list(self.waiting.values())
        first = residents[0]
        trips = sum(resident.futile_trips for resident in residents)
        if self._idle_sweeps == TRUSTED_SWEEPS:
            self._idle_trips = trips
            return
        if (trips - self._idle_trips) * TRIP_INSTRUCTIONS > first.max_instructions:
            raise endless_error(first.program, first.blocks[0], first.max_instructions)
        state = tuple(resident.digest() for resident in residents)
        if state in self._seen:
            state += (self.digest(),)
            if state in self._seen:
                unstarted = self.clusters - self.started if first.program.waits_for_blocks else 0
                raise hang_error(first.program, first.blocks, first.cluster, len(residents), unstarted)
        self._seen.add(state)
