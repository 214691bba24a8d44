"""Writes out the trips of a short loop whose count is known, so that the loads of all can start together."""

from collections.abc import Callable, Collection
from dataclasses import replace

from warpsim.isa.scalar import SIGNED
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, predecessors
from warpsim.program.instructions import Instruction, Register
from warpsim.program.modes import Relation
from warpsim.program.opcodes import Op

MOST_TRIPS, ALWAYS_UNROLLED, INSTRUCTIONS_PER_LOAD = 16, 300, 25
"""A longer result needs a global access in every so many instructions. These were fitted to ptxas's listings."""
LINES_AFTER_PRAGMA = 8
_FORMULAS: dict[Op, Callable[..., int]] = {Op.MOV: lambda a: a, Op.ADD: lambda a, b: a + b, Op.SUB: lambda a, b: a - b}

Known = dict[Register, int]


def unroll(blocks: list[Block], literals: Known, rolled: Collection[int]) -> None:
    """A loop of one block, unless it has one of the lines of PTX that follow a `nounroll`."""
    before = predecessors(blocks)
    for block in blocks:
        entries = [other for other in before[block] if other is not block]
        if block not in block.successors or not block.branch or len(entries) != 1:
            continue
        if any(i.origin and i.origin.line in rolled for i in block.code):
            continue
        trips = _trips(block, _after(entries[0], dict(literals)))
        accesses = sum(bool(i.global_) for i in block.code)
        if trips and len(block.code) <= max(ALWAYS_UNROLLED / trips, INSTRUCTIONS_PER_LOAD * accesses):
            (block.following,) = (other for other in block.successors if other is not block)
            block.code = [replace(i) for _ in range(trips) for i in block.code]
            block.branch, block.taken, block.loops = None, None, tuple(b for b in block.loops if b is not block)


def rolled_lines(text: str) -> set[int]:
    """The first few after each `.pragma "nounroll"`."""
    pragmas = [number for number, line in enumerate(text.split("\n"), 1) if '"nounroll"' in line]
    return {number + step for number in pragmas for step in range(LINES_AFTER_PRAGMA)}


def _trips(loop: Block, known: Known) -> int | None:
    assert loop.branch
    for trips in range(1, MOST_TRIPS + 1):
        if loop.branch.guard not in _after(loop, known):
            return None
        is_taken = bool(known[loop.branch.guard]) != (Flag.NEGATE_GUARD in loop.branch.flags)
        if is_taken != (loop.taken is loop):
            return trips
    return None


def _after(block: Block, known: Known) -> Known:
    """Runs it on the values that are known, and returns them."""
    for i in block.code:
        result = _result(i, known) if i.guard is None and all(source in known for source in i.src) else None
        for register in i.dst:
            known.pop(register, None)
        if result is not None:
            known[i.dst[0]] = result
    return known


def _result(i: Instruction, known: Known) -> int | None:
    if i.type.format.is_float or i.flags or (i.op not in _FORMULAS and i.op != Op.COMPARE):
        return None
    size = 1 << i.type.format.bits
    lowest = -size // 2 if SIGNED[i.type] else 0
    a, *others = ((known[source] - lowest) % size + lowest for source in i.src)
    if i.op == Op.COMPARE:
        return int(
            bool(i.mode & (Relation.LESS if a < others[0] else Relation.GREATER if a > others[0] else Relation.EQUAL))
        )
    return _FORMULAS[i.op](a, *others) % size
