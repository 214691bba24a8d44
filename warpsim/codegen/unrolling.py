"""Writes out several trips of a short loop, so that the loads of all can start together.

The limits are ptxas 12.8's, found by growing loops until it no longer unrolled them.
"""

from collections.abc import Collection
from dataclasses import replace

from warpsim.codegen.counting import Count, Known, run
from warpsim.codegen.expansion import has_slow_path
from warpsim.codegen.values import NewRegister, cost_of
from warpsim.isa.formats import Type
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, predecessors
from warpsim.program.instructions import Instruction, Register
from warpsim.program.modes import A, B
from warpsim.program.opcodes import COLLECTIVES, Op, Unit

WHOLE_COST = 1700
"""The most that a loop may cost once it is written out whole."""
WHOLE_GROWTH, FREE_PER_TRIP, FREE_PER_ADDRESS = 320, 19, 9
"""Nor may it cost more than WHOLE_GROWTH beyond an allowance for each trip.

The allowance is FREE_PER_TRIP, and FREE_PER_ADDRESS for each global address that the counter goes into.
"""
LONGEST_KNOWN, PART_COST = 74, 350
"""A loop of known count that costs up to the first is unrolled in part, until it costs the second."""
LONGEST_UNKNOWN = {"global": 48, "shared": 39, "nothing": 19}
"""The most that a loop of unknown count may cost and be unrolled, by what it loads from."""
MOST_COPIES = 32
"""ptxas makes more of a tiny loop, which changes little but how long the kernel takes to compile."""
UNKNOWN_FACTOR = 4
LINES_AFTER_PRAGMA = 8


class Unroller:
    def __init__(self, literals: Known, rolled: Collection[int], new_register: NewRegister) -> None:
        """`rolled` has the lines of PTX that follow a `nounroll`."""
        self.literals, self.rolled, self.new_register = literals, rolled, new_register
        self.foresight: set[Instruction] = set()
        """What finds whether enough trips remain. ptxas works that out before the loop, so it takes no time."""

    def unroll(self, blocks: list[Block]) -> list[Block]:
        before = predecessors(blocks)
        return [new for block in blocks for new in self._unrolled(block, [b for b in before[block] if b is not block])]

    def _unrolled(self, loop: Block, entries: list[Block]) -> list[Block]:
        """The blocks that take its place. It stays the first of them."""
        if loop not in loop.successors or not loop.branch or not (count := Count.of(loop, self.literals)):
            return [loop]
        if any(has_slow_path(i) or (i.origin and i.origin.line in self.rolled) for i in loop.code):
            return [loop]
        cost = cost_of(loop.code)
        if trips := count.trips(run(entries[0].code, dict(self.literals))) if len(entries) == 1 else None:
            free = FREE_PER_TRIP + FREE_PER_ADDRESS * _counted_addresses(loop, count)
            if trips < 2 * MOST_COPIES and cost * trips <= min(WHOLE_COST, WHOLE_GROWTH + free * trips):
                return _by_factor(loop, trips, trips)
            return _by_factor(loop, trips, min(PART_COST // cost, MOST_COPIES)) if cost <= LONGEST_KNOWN else [loop]
        if cost > LONGEST_UNKNOWN[_loads_from(loop)] or any(map(_needs_others, loop.code)):
            return [loop]
        return self._with_remainders(loop, count)

    def _with_remainders(self, loop: Block, count: Count) -> list[Block]:
        """A loop of four trips at a time, and then two and one more as they remain."""
        body = loop.code
        branch = loop.branch
        outer = _around(loop)
        more = self.new_register()
        assert branch
        fours, test_two, two, test_one, one, end = (
            Block(_copies(body, trips), loops=outer) for trips in (UNKNOWN_FACTOR, 0, 2, 0, 1, 0)
        )
        two.following, one.following, end.following = test_one, end, _after(loop)
        loop.code = self._untimed(_logic(more, A | ~A, count.guard))
        loop.loops = outer
        fours.loops = *outer, fours
        for block in fours, two:
            block.code += self._untimed(_logic(more, A if count.again else ~A, count.guard))

        def decide(block: Block, trips: int, enough: Block, too_few: Block) -> None:
            code, guard = self._look_ahead(count, more, trips)
            block.code = block.code + code
            block.taken = enough
            block.following = too_few
            block.branch = replace(branch, guard=guard, flags=branch.flags & ~Flag.NEGATE_GUARD)

        decide(loop, UNKNOWN_FACTOR, fours, test_two)
        decide(fours, UNKNOWN_FACTOR, fours, test_two)
        decide(test_two, 2, two, test_one)
        decide(test_one, 1, one, end)
        return [loop, fours, test_two, two, test_one, one, end]

    def _look_ahead(self, count: Count, more: Register, trips: int) -> tuple[list[Instruction], Register]:
        """Gives a predicate for whether so many trips remain. What is timed for it is one more test of the counter."""
        test = self._control(count, {})
        enough = next(i.dst[0] for i in reversed(test) if i.op == Op.COMPARE)
        names = dict[Register, Register]()
        code = [_logic(enough, A, more)]
        for _ in range(trips - 1):
            code += self._control(count, names)
            code.append(_logic(enough, A & (B if count.again else ~B), enough, names[count.guard]))
        return test + self._untimed(*code), enough

    def _control(self, count: Count, names: dict[Register, Register]) -> list[Instruction]:
        """One trip's, on registers of its own. `names` has those so far."""
        code = []
        for i in count.control:
            sources = tuple(names.get(register, register) for register in i.src)
            names[i.dst[0]] = self.new_register()
            code.append(replace(i, dst=(names[i.dst[0]],), src=sources))
        return code

    def _untimed(self, *code: Instruction) -> list[Instruction]:
        self.foresight.update(code)
        return list(code)


def rolled_lines(text: str) -> set[int]:
    """The first few after each `.pragma "nounroll"`."""
    pragmas = [number for number, line in enumerate(text.split("\n"), 1) if '"nounroll"' in line]
    return {number + step for number in pragmas for step in range(LINES_AFTER_PRAGMA)}


def _by_factor(loop: Block, trips: int, factor: int) -> list[Block]:
    """What is left over comes first. With nothing left to repeat, that is all of it."""
    body, branch, after = loop.code, loop.branch, _after(loop)
    outer, repeats = _around(loop), trips >= 2 * factor
    rest = Block(_copies(body, factor), branch, loop.taken, loop.following)
    rest.redirect(lambda block: rest if block is loop else block)
    rest.loops = (*outer, rest)
    loop.code = _copies(body, trips % factor if repeats else trips)
    loop.following = rest if repeats else after
    loop.branch, loop.taken, loop.loops = None, None, outer
    return [loop, rest] if repeats else [loop]


def _around(loop: Block) -> tuple[Block, ...]:
    return tuple(header for header in loop.loops if header is not loop)


def _after(loop: Block) -> Block:
    return next(block for block in loop.successors if block is not loop)


def _copies(code: list[Instruction], count: int) -> list[Instruction]:
    return [replace(i) for _ in range(count) for i in code]


def _counted_addresses(loop: Block, count: Count) -> int:
    counted = {register for i in count.control for register in i.dst}
    for i in loop.code:
        if i.unit == Unit.ARITHMETIC and not counted.isdisjoint(i.src):
            counted.update(i.dst)
    return sum(bool(i.global_ and i.global_.lanes in counted) for i in loop.code)


def _loads_from(loop: Block) -> str:
    loads = [i for i in loop.code if i.unit == Unit.MEMORY and i.dst]
    return "global" if any(i.global_ for i in loads) else "shared" if loads else "nothing"


def _needs_others(i: Instruction) -> bool:
    """Threads with different counts would come to different copies of it."""
    return i.op in COLLECTIVES or i.unit not in (Unit.ARITHMETIC, Unit.MEMORY)


def _logic(result: Register, table: int, *sources: Register) -> Instruction:
    return Instruction(Op.LOGIC, (result,), sources, Type.B1, Type.B1, mode=table & 0xFF)
