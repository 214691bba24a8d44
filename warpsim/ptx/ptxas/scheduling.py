"""Orders each block's instructions. The longest path goes first, which starts loads as early as registers allow."""

import heapq
from collections import Counter, defaultdict
from typing import NamedTuple

from warpsim.engine.vocabulary import Pipe
from warpsim.program.instructions import Instruction, Register
from warpsim.program.opcodes import Flag, Group, Op, Queue
from warpsim.ptx.flow import Block, reads
from warpsim.ptx.ptxas.registers import Pressure

MAX_UNORDERED = 64
"""Accesses that are compared with a new one. An older one is taken to overlap it."""


class Cost(NamedTuple):
    pipe: Pipe
    latency: int
    interval: int


class _Graph:
    """What must come before what, and by how many cycles."""

    def __init__(self, code: list[Instruction], costs: list[Cost]) -> None:
        self.after: list[dict[int, int]] = [{} for _ in code]
        self._order_registers(code, costs)
        self._order_memory(code)
        self.heights = [0] * len(code)
        for n in reversed(range(len(code))):
            self.heights[n] = max(
                (self.heights[m] + delay for m, delay in self.after[n].items()), default=costs[n].latency
            )
        self.waits = Counter(m for after in self.after for m in after)

    def _link(self, first: int, second: int, delay: int = 1) -> None:
        if first != second:
            self.after[first][second] = max(delay, self.after[first].get(second, 0))

    def _order_registers(self, code: list[Instruction], costs: list[Cost]) -> None:
        """What wgmma has written is there only after a wait."""
        writer: dict[Register, int] = {}
        readers: dict[Register, list[int]] = defaultdict(list)
        fence = -1
        for n, i in enumerate(code):
            for register in reads(i):
                if register in writer:
                    self._link(writer[register], n, costs[writer[register]].latency)
                readers[register].append(n)
            for register in i.dst:
                for earlier in [*readers.pop(register, ()), writer.get(register, n)]:
                    self._link(earlier, n)
                writer[register] = n
            if fence >= 0:
                self._link(fence, n)
            fence = n if i.op == Op.WAIT and i.index == Queue.WGMMA else fence

    def _order_memory(self, code: list[Instruction]) -> None:
        fence, since = -1, list[int]()
        for n, i in enumerate(code):
            is_fence = (
                i.group in (Group.CONTROL, Group.HOPPER) or Flag.VOLATILE in i.flags or len(since) >= MAX_UNORDERED
            )
            if i.group not in (Group.CONTROL, Group.HOPPER, Group.MEMORY):
                continue
            for earlier in [fence] * (fence >= 0) + [m for m in since if is_fence or _may_conflict(code[m], i)]:
                self._link(earlier, n)
            fence, since = (n, []) if is_fence else (fence, [*since, n])


def _may_conflict(one: Instruction, other: Instruction) -> bool:
    if (one.dst and other.dst) or Flag.CONSTANT in one.flags | other.flags:
        return False
    for a, b in (one.shared, other.shared), (one.global_, other.global_):
        if a and b:
            apart = a.lanes == b.lanes and (a.offset + one.width <= b.offset or b.offset + other.width <= a.offset)
            if not apart:
                return True
    return False


def schedule(block: Block, costs: list[Cost], pressure: Pressure, budget: int) -> list[Instruction]:
    """While the live values fill `budget` registers, the instructions go in the order in which they were written."""
    code, graph = block.code, _Graph(block.code, costs)
    live = _Live(block, pressure)
    ready_at, pipe_free_at, done = [0] * len(code), dict.fromkeys(Pipe, 0), [False] * len(code)
    pending = [(0, n) for n in range(len(code)) if not graph.waits[n]]
    ready: dict[Pipe, list[tuple[int, int]]] = defaultdict(list)
    order, now, oldest = list[Instruction](), 0, 0
    while len(order) < len(code):
        while pending and pending[0][0] <= now:
            n = heapq.heappop(pending)[1]
            heapq.heappush(ready[costs[n].pipe], (-graph.heights[n], n))
        for heap in ready.values():
            while heap and done[heap[0][1]]:
                heapq.heappop(heap)
        while done[oldest]:
            oldest += 1
        free = sorted(heap[0] for pipe, heap in ready.items() if heap and pipe_free_at[pipe] <= now)
        fitting = [n for _, n in free if live.count + live.growth(code[n]) <= budget or live.growth(code[n]) <= 0]
        if not fitting and not free:
            now = min([pipe_free_at[pipe] for pipe, heap in ready.items() if heap] + [time for time, _ in pending[:1]])
            continue
        n = fitting[0] if fitting else oldest
        now = max(now, ready_at[n], pipe_free_at[costs[n].pipe])
        order.append(code[n])
        live.issue(code[n])
        done[n], pipe_free_at[costs[n].pipe] = True, now + costs[n].interval
        for m, delay in graph.after[n].items():
            ready_at[m], graph.waits[m] = max(ready_at[m], now + delay), graph.waits[m] - 1
            if not graph.waits[m]:
                heapq.heappush(pending, (ready_at[m], m))
        now += 1
    return order


class _Live:
    """The registers in use as a block's instructions issue."""

    def __init__(self, block: Block, pressure: Pressure) -> None:
        self.pressure, self.kept, self.count = pressure, pressure.live_out[block], pressure.through(block)[0]
        self.uses = Counter(register for i in block.code for register in set(reads(i)))
        self.unborn: set[Register] = set()
        seen: set[Register] = set()
        for i in block.code:
            seen.update(reads(i))
            self.unborn.update(register for register in i.dst if register not in seen)

    def growth(self, i: Instruction) -> int:
        dying = [r for r in set(reads(i)) if self.uses[r] == 1 and not self.kept >> r & 1]
        return sum(self.pressure.size(r) for r in i.dst if r in self.unborn) - sum(map(self.pressure.size, dying))

    def issue(self, i: Instruction) -> None:
        self.count += self.growth(i)
        self.unborn.difference_update(i.dst)
        self.uses.subtract(set(reads(i)))
