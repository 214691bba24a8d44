"""Tests of an mbarrier whose only use is to skip a later wait, as in CUTLASS's pipelines.

A test is run as a wait. One that looks a stage ahead would then hold up the work on the stage at hand, and with two
stages would hang. So these are answered no at once, and the later wait does the waiting.
"""

from collections import defaultdict
from dataclasses import replace

from warpsim.program.flow import Block, has_effect, instructions_of
from warpsim.program.instructions import Instruction, Register, reads
from warpsim.program.opcodes import Op

MOST_SKIPPED_BLOCKS = 4


def answer_peeks(blocks: list[Block], zero: Register) -> None:
    readers = defaultdict(list)
    ended_by = {block.branch: block for block in blocks}
    for i in instructions_of(blocks):
        for register in reads(i):
            readers[register].append(i)

    def is_peek(test: Instruction) -> bool:
        uses = _effects_of(test, readers)
        return bool(uses) and all(use in ended_by and _skips_a_wait(ended_by[use], test) for use in uses)

    for block in blocks:
        block.code = [
            replace(i, op=Op.MOV, src=(zero,), scalars=()) if i.op == Op.MBARRIER_WAIT and is_peek(i) else i
            for i in block.code
        ]


def _effects_of(test: Instruction, readers: dict[Register, list[Instruction]]) -> list[Instruction]:
    """The branches and other effects that its answer reaches."""
    reached, pending = set[Instruction](), [test]
    while pending:
        new = {i for register in pending.pop().dst for i in readers[register]} - reached
        reached |= new
        pending += [i for i in new if not has_effect(i)]
    return [i for i in reached if has_effect(i)]


def _skips_a_wait(block: Block, test: Instruction) -> bool:
    """Whether one way out of the block does nothing but another wait before it joins the other."""
    for first, join in (block.taken, block.following), (block.following, block.taken):
        between = [first] if first and first is not join else []
        for member in between:
            if len(between) <= MOST_SKIPPED_BLOCKS:
                between += [other for other in member.successors if other is not join and other not in between]
        effects = [i for member in between for i in member.code if has_effect(i)]
        if (
            len(between) <= MOST_SKIPPED_BLOCKS
            and [i.op for i in effects] == [Op.MBARRIER_WAIT]
            and test not in effects
        ):
            return True
    return False
