"""Which of a block's instructions must come before which, and by how many cycles."""

from collections import defaultdict

from warpsim.program.flags import Flag
from warpsim.program.flow import Block
from warpsim.program.instructions import Instruction, Register, reads
from warpsim.program.modes import Order
from warpsim.program.opcodes import OPTIONAL_UNITS, Op, Queue, Unit

MAX_UNORDERED = 64
"""Accesses that are compared with a new one. The next is ordered against all of them, as a fence is."""
FENCES = (Unit.CONTROL, *OPTIONAL_UNITS)
"""No access moves past these."""
_LOADS = {Op.LOAD, Op.LDMATRIX}


class Dependences:
    """Instructions go by their places in its code."""

    def __init__(self, block: Block, latencies: list[int], guard_cycles: int) -> None:
        code, self.guard_cycles = block.code, guard_cycles
        self.after: list[dict[int, int]] = [{} for _ in code]
        """For each, those that wait for it, and for how many cycles."""
        self._order_registers(code, latencies)
        self._order_regions(code)
        self._order_memory(code)
        self.heights = [0] * len(code)
        """The cycles of the longest path from each to the block's end."""
        for n in reversed(range(len(code))):
            paths = (self.heights[later] + delay for later, delay in self.after[n].items())
            self.heights[n] = max(paths, default=latencies[n])
            if block.branch and block.branch.guard in code[n].dst:
                self.heights[n] = max(self.heights[n], guard_cycles)

    def _link(self, first: int | None, second: int, delay: int = 1) -> None:
        if first is not None and first != second:
            self.after[first][second] = max(delay, self.after[first].get(second, 0))

    def _order_registers(self, code: list[Instruction], latencies: list[int]) -> None:
        writer: dict[Register, int] = {}
        readers: dict[Register, list[int]] = defaultdict(list)
        for n, i in enumerate(code):
            for register in reads(i):
                if register in writer:
                    latency = latencies[writer[register]]
                    self._link(writer[register], n, max(latency, self.guard_cycles) if register == i.guard else latency)
                readers[register].append(n)
            for register in i.dst:
                for earlier in [*readers.pop(register, ()), writer.get(register)]:
                    self._link(earlier, n)
                writer[register] = n

    def _order_regions(self, code: list[Instruction]) -> None:
        """Nothing moves up past the branch to a slow path, or past the wait after which wgmma's results are there."""
        start = None
        for n, i in enumerate(code):
            self._link(start, n)
            if (i.op == Op.WAIT and i.index == Queue.WGMMA) or i.op == Op.SLOW_PATH:
                start = n

    def _order_memory(self, code: list[Instruction]) -> None:
        fence, since = None, list[int]()
        for n, i in enumerate(code):
            if i.unit not in (*FENCES, Unit.MEMORY):
                continue
            is_fence = i.unit in FENCES or i.order & (Order.ACQUIRE | Order.RELEASE) or len(since) >= MAX_UNORDERED
            self._link(fence, n)
            for earlier in since:
                if is_fence or may_conflict(code[earlier], i):
                    self._link(earlier, n)
            fence, since = (n, []) if is_fence else (fence, [*since, n])


def may_conflict(one: Instruction, other: Instruction) -> bool:
    if Flag.VOLATILE in one.flags & other.flags:
        return True
    if {one.op, other.op} <= _LOADS or Flag.CONSTANT in one.flags | other.flags:
        return False
    for a, b in (one.shared, other.shared), (one.global_, other.global_):
        if a and b:
            apart = a.lanes == b.lanes and (a.offset + one.width <= b.offset or b.offset + other.width <= a.offset)
            if not apart:
                return True
    return False
