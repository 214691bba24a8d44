"""A short branch becomes guards on the instructions that it skips."""

from dataclasses import replace

from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Flag, Group, Op
from warpsim.ptx.flow import Block, live_out, mask_of, predecessors, reads

LONGEST_PREDICATED = 6
"""Machine instructions, as in the recorded kernels."""
_USUALLY_FOLDED = (Op.MOV, Op.CVT, Op.SHL, Op.MUL)


def predicate(blocks: list[Block]) -> list[Block]:
    """Also joins each block to the next, where nothing else leads there."""
    live, before, gone = live_out(blocks), predecessors(blocks), set[Block]()
    for block in reversed(blocks):
        if block.branch and block.taken and block.following:
            sides = [b for b in block.successors if before[b] == [block] and _is_short(b, block.branch)]
            ends = [b.following if b in sides else b for b in block.successors]
            if sides and ends[0] is ends[1] and ends[0]:
                for place, side in enumerate(sides):
                    read_next = mask_of({r for later in sides[place + 1 :] for i in later.code for r in reads(i)})
                    needed = live[side] | read_next & live[block]
                    block.code += _guarded(side, block.branch, side is block.taken, needed)
                block.branch, block.taken, block.following = None, None, ends[0]
                before[ends[0]] = [block, *(b for b in before[ends[0]] if b is not block and b not in sides)]
                live[block] = live[sides[0]]
                gone.update(sides)
        after = block.following
        if after and not block.branch and before[after] == [block] and after not in (block, blocks[-1]):
            block.code = block.code + after.code
            block.branch, block.taken, block.following = after.branch, after.taken, after.following
            for successor in after.successors:
                before[successor] = [block if b is after else b for b in before[successor]]
            live[block] = live[after]
            gone.add(after)
    return [block for block in blocks if block not in gone]


def _is_short(side: Block, branch: Instruction) -> bool:
    simple = all(
        i.guard is None
        and branch.guard not in i.dst
        and (i.group in (Group.ARITHMETIC, Group.MEMORY) or i.op == Op.FROM_PATTERN)
        for i in side.code
    )
    return simple and not side.branch and sum(i.op not in _USUALLY_FOLDED for i in side.code) <= LONGEST_PREDICATED


def _guarded(side: Block, branch: Instruction, taken: bool, live: int) -> list[Instruction]:
    """What is used only within the block needs no guard. `live` has the registers that the other side needs too."""
    negation = (branch.flags & Flag.NEGATE_GUARD) ^ (Flag.NONE if taken else Flag.NEGATE_GUARD)
    return [
        replace(i, guard=branch.guard, flags=i.flags | negation)
        if i.group == Group.MEMORY or live >> i.dst[0] & 1
        else i
        for i in side.code
    ]
