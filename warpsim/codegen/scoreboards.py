"""What each instruction waits for.

A result with a fixed latency costs nothing to track: the instruction before its first use gets a stall count. A
result from memory raises a scoreboard, which its users wait on.
"""

from collections import defaultdict
from itertools import cycle

import numpy as np

from warpsim.codegen.pipes import Cost
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction
from warpsim.program.machine_code import ADDRESS_SCOREBOARDS, LONG_SCOREBOARDS, NO_SCOREBOARD, SHORT_SCOREBOARDS
from warpsim.program.opcodes import Op, Pipe, Unit

REUSE_DISTANCE = 8
"""After so many instructions, ptxas hands an address's registers to other index arithmetic (recorded kernels)."""
_INDEX_RESULT = -1_000_000  # stands for the register that index arithmetic writes


def registers_read(i: Instruction) -> list[int]:
    """Uniform ones count from -1 downward."""
    registers: list[int] = [*i.src, *(~register for register in i.uniform_src)]
    for address in i.shared, i.global_:
        if address:
            registers += (~address.base, ~address.row_limit, ~address.column_limit)
            if address.lanes >= 0:
                registers.append(address.lanes)
            elif address is i.global_:
                registers.append(_INDEX_RESULT)
    for scalar in i.scalars:
        registers += (~scalar.uniform, scalar.lanes) if scalar.lanes >= 0 else (~scalar.uniform,)
    if i.flags and Flag.CHAINED in i.flags:
        registers.append(_INDEX_RESULT)
    return registers if i.guard is None else [*registers, i.guard]


def _registers_written(i: Instruction) -> tuple[int, ...]:
    if i.op == Op.INDEX:
        return (_INDEX_RESULT,)
    return i.dst if i.uniform_dst is None else (~i.uniform_dst,)


def _forwarding_cycles(maker: Pipe | None, reader: Pipe) -> int:
    """A result takes a cycle longer to reach another pipe than its own, as ptxas's stall counts show."""
    return 1 if maker in (Pipe.ALU, Pipe.FMA) and reader not in (maker, Pipe.XU) else 0


class Scoreboards:
    def __init__(self, instructions: list[Instruction]) -> None:
        self.instructions = instructions
        self.reads = [registers_read(instruction) for instruction in instructions]
        self.loops = [range(i.target.pc, pc) for pc, i in enumerate(instructions) if i.target and i.target.pc <= pc]
        self.loads = [
            pc for pc, i in enumerate(instructions) if i.dst and i.op.pipe == Pipe.LSU and i.unit != Unit.MBARRIER
        ]

    def stall_counts(self, costs: list[Cost], guard_cycles: int, least: list[int]) -> np.ndarray:
        """Issues the program on paper, for a warp that has the SM to itself and whose loads take no time."""
        ready: dict[int, int] = defaultdict(int)
        makers: dict[int, Pipe] = {}
        written: dict[int | None, int] = defaultdict(lambda: -guard_cycles)
        pipe_free, issues, earliest = [0] * len(Pipe), list[int](), 0
        loops = {loop.stop: loop for loop in self.loops}
        for pc, (pipe, latency, interval) in enumerate(costs):
            guarded = written[self.instructions[pc].guard] + guard_cycles
            operands = (ready[r] + _forwarding_cycles(makers.get(r), pipe) for r in self.reads[pc])
            now = max(earliest, guarded, pipe_free[pipe], *operands)
            issues.append(now)
            earliest, pipe_free[pipe] = now + least[pc], now + interval
            for register in _registers_written(self.instructions[pc]):
                ready[register] = now + latency
                written[register] = now
                makers[register] = pipe
            if loop := loops.get(pc):  # the next trip needs this one's results
                needs = (ready[r] - (issues[n] - issues[loop.start]) for n in loop for r in self.reads[n])
                earliest = max(earliest, max(needs, default=0))
        return np.diff([*issues, earliest])

    def signals(self) -> list[int]:
        """The scoreboard of each result. Loads whose results are for a loop's next trip share one."""
        signals = [NO_SCOREBOARD] * len(self.instructions)
        turns = {False: cycle(SHORT_SCOREBOARDS[1:]), True: cycle(LONG_SCOREBOARDS[1:])}
        carried = self._carried_loads()
        for pc in self.loads:
            load = self.instructions[pc]
            is_long = load.global_ is not None and Flag.CONSTANT_BANK not in load.flags
            shared = (LONG_SCOREBOARDS if is_long else SHORT_SCOREBOARDS)[0]
            signals[pc] = shared if pc in carried else next(turns[is_long])
        return signals

    def _carried_loads(self) -> set[int]:
        carried, loads = set[int](), set(self.loads)
        for loop in self.loops:
            read_later: set[int] = set()
            for pc in reversed(loop):
                if pc in loads and read_later.isdisjoint(self.instructions[pc].dst):
                    carried.add(pc)
                read_later.update(self.reads[pc])
        return carried

    def waits(self, signals: list[int]) -> list[int]:
        """A mask of scoreboards for each instruction.

        Straight-line code waits for the load that last wrote a register. Where paths join, that can be any of them.
        """
        targets = {i.target.pc for i in self.instructions if i.target}
        any_load: dict[int, int] = defaultdict(int)
        for pc in self.loads:
            for register in self.instructions[pc].dst:
                any_load[register] |= 1 << signals[pc]
        waits, guards, raised = [], dict[int, int](), -1
        for pc, instruction in enumerate(self.instructions):
            if pc in targets:
                guards, raised = {}, -1
            needed, is_load = 0, signals[pc] != NO_SCOREBOARD
            for used in self.reads[pc] if is_load else (*self.reads[pc], *instruction.dst):
                if used in any_load:
                    needed |= guards.get(used, any_load[used])
                    guards[used] = 0
            waits.append(needed & raised)
            raised &= ~needed
            if is_load:
                raised |= 1 << signals[pc]
                guards.update(dict.fromkeys(instruction.dst, 1 << signals[pc]))
        return waits

    def address_reuse(self) -> tuple[list[int], list[int]]:
        """The scoreboard that guards each global access's address until the LSU has read it, and who waits on it."""
        signals, waits = [0] * len(self.instructions), [0] * len(self.instructions)
        turns, held = cycle(ADDRESS_SCOREBOARDS), dict[int, int]()
        for pc, instruction in enumerate(self.instructions):
            if instruction.global_:
                signals[pc] = next(turns)
                held.setdefault(signals[pc], pc)
            elif instruction.op == Op.INDEX:
                for scoreboard in [number for number, since in held.items() if pc - since >= REUSE_DISTANCE]:
                    waits[pc] |= 1 << scoreboard
                    del held[scoreboard]
        return signals, waits
