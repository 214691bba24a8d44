"""Orders each block's instructions. The longest path goes first, which starts loads as early as registers allow."""

import heapq
from collections import Counter, defaultdict

from warpsim.codegen.dependences import Dependences
from warpsim.codegen.pipes import Cost
from warpsim.codegen.pressure import LiveRegisters
from warpsim.codegen.register_budget import Budget
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Pipe


def schedule(
    code: list[Instruction], costs: list[Cost], graph: Dependences, budget: Budget, live: LiveRegisters
) -> list[Instruction]:
    """While the live values use up their budget, the instructions go in its order."""
    timetable = _Timetable(costs, graph, budget.priorities)
    order = list[Instruction]()
    step = 0
    while len(order) < len(code):
        while timetable.issued[budget.places[step]]:
            step += 1
        room = max(0, budget.limits[step] - live.count)
        chosen = next((n for n in timetable.candidates() if live.growth(code[n]) <= room), budget.places[step])
        timetable.issue(chosen)
        live.issue(code[chosen])
        order.append(code[chosen])
    return order


class _Timetable:
    """One warp, which issues an instruction a cycle. Instructions go by their places in their block."""

    def __init__(self, costs: list[Cost], graph: Dependences, priorities: list[int]) -> None:
        self.costs, self.graph, self.priorities = costs, graph, priorities
        self.now, self.pipe_free_at = 0, dict.fromkeys(Pipe, 0)
        work = Counter[Pipe]()
        for cost in costs:
            work[cost.pipe] += cost.interval
        self.busiest = max(work, key=work.__getitem__, default=None)
        self.issued, self.ready_at = [False] * len(costs), [0] * len(costs)
        self.blockers = Counter(later for after in self.graph.after for later in after)
        self.pending = [(0, n) for n in range(len(costs)) if not self.blockers[n]]
        """A heap of those that wait only for time to pass, the earliest first."""
        self.ready: dict[Pipe, list[tuple[int, int]]] = defaultdict(list)
        """For each pipe, a heap of those that wait only for it, the highest first."""

    def candidates(self) -> list[int]:
        """Waits until any can issue. Returns the highest of each free pipe: the busiest pipe's, and then by height."""
        while True:
            self._update_ready()
            heads = {pipe: heap[0] for pipe, heap in self.ready.items() if heap}
            free = [
                (pipe != self.busiest, *head) for pipe, head in heads.items() if self.pipe_free_at[pipe] <= self.now
            ]
            if free:
                return [n for *_, n in sorted(free)]
            self.now = min([self.pipe_free_at[pipe] for pipe in heads] + [time for time, _ in self.pending[:1]])

    def _update_ready(self) -> None:
        while self.pending and self.pending[0][0] <= self.now:
            _, n = heapq.heappop(self.pending)
            heapq.heappush(self.ready[self.costs[n].pipe], (-self.priorities[n], n))
        for heap in self.ready.values():
            while heap and self.issued[heap[0][1]]:
                heapq.heappop(heap)

    def issue(self, n: int) -> None:
        cost = self.costs[n]
        start = max(self.now, self.ready_at[n], self.pipe_free_at[cost.pipe])
        self.issued[n] = True
        self.pipe_free_at[cost.pipe] = start + cost.interval
        self.now = start + 1
        for later, delay in self.graph.after[n].items():
            self.ready_at[later] = max(self.ready_at[later], start + delay)
            self.blockers[later] -= 1
            if not self.blockers[later]:
                heapq.heappush(self.pending, (self.ready_at[later], later))
