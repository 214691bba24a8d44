"""Orders each block's instructions. The longest path goes first, which starts loads as early as registers allow."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

from warpsim.codegen.dependences import Dependences
from warpsim.codegen.pipes import Cost
from warpsim.codegen.pressure import LiveRegisters, Pressure
from warpsim.program.flow import Block
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Pipe

LEAST_ROOM = 24
"""Above what is live at a block's start. To have it, ptxas computes again what we would hoist. It was fitted."""
LOOK_AHEAD = 16


def schedule(block: Block, costs: list[Cost], pressure: Pressure, budget: int, guard_cycles: int) -> list[Instruction]:
    """While the live values fill `budget` registers, the instructions go in the order in which they were written.

    A global load is then put off for as long as anything else will free a register.
    """
    code, live, order = block.code, LiveRegisters(block, pressure), list[Instruction]()
    budget = max(budget, live.count + LEAST_ROOM)
    latencies = [cost.latency for cost in costs]
    timetable, oldest = _Timetable(costs, Dependences(block, latencies, guard_cycles)), 0
    while len(order) < len(code):
        while timetable.issued[oldest]:
            oldest += 1
        room = max(0, budget - live.count)
        is_load = bool(code[oldest].global_ and code[oldest].dst)
        candidates = chain(timetable.candidates(), timetable.waiting() if is_load else ())
        chosen = next((n for n in candidates if live.growth(code[n]) <= room), oldest)
        timetable.issue(chosen)
        live.issue(code[chosen])
        order.append(code[chosen])
    return order


class _Timetable:
    """One warp, which issues an instruction a cycle. Instructions go by their places in their block."""

    def __init__(self, costs: list[Cost], graph: Dependences) -> None:
        self.costs, self.graph = costs, graph
        self.now, self.pipe_free_at = 0, dict.fromkeys(Pipe, 0)
        self.issued, self.ready_at = [False] * len(costs), [0] * len(costs)
        self.blockers = Counter(later for after in self.graph.after for later in after)
        self.pending = [(0, n) for n in range(len(costs)) if not self.blockers[n]]
        """A heap of those that wait only for time to pass, the earliest first."""
        self.ready: dict[Pipe, list[tuple[int, int]]] = defaultdict(list)
        """For each pipe, a heap of those that wait only for it, the highest first."""

    def candidates(self) -> list[int]:
        """Waits until any can issue. Returns the highest of each free pipe, the highest first."""
        while True:
            self._update_ready()
            heads = {pipe: heap[0] for pipe, heap in self.ready.items() if heap}
            if free := sorted(head for pipe, head in heads.items() if self.pipe_free_at[pipe] <= self.now):
                return [n for _, n in free]
            self.now = min([self.pipe_free_at[pipe] for pipe in heads] + [time for time, _ in self.pending[:1]])

    def waiting(self) -> Iterator[int]:
        """The next few that lack only time, or their pipe."""
        yield from (heap[0][1] for heap in self.ready.values() if heap)
        yield from (n for _, n in sorted(self.pending[:LOOK_AHEAD]) if not self.issued[n])

    def _update_ready(self) -> None:
        while self.pending and self.pending[0][0] <= self.now:
            _, n = heapq.heappop(self.pending)
            heapq.heappush(self.ready[self.costs[n].pipe], (-self.graph.heights[n], n))
        for heap in self.ready.values():
            while heap and self.issued[heap[0][1]]:
                heapq.heappop(heap)

    def issue(self, n: int) -> None:
        cost = self.costs[n]
        start = max(self.now, self.ready_at[n], self.pipe_free_at[cost.pipe])
        self.issued[n], self.pipe_free_at[cost.pipe], self.now = True, start + cost.interval, start + 1
        for later, delay in self.graph.after[n].items():
            self.ready_at[later] = max(self.ready_at[later], start + delay)
            self.blockers[later] -= 1
            if not self.blockers[later]:
                heapq.heappush(self.pending, (self.ready_at[later], later))
