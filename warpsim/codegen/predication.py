"""A short branch becomes guards on the instructions that it skips."""

from collections import Counter
from dataclasses import replace

from warpsim.codegen.expansion import has_slow_path
from warpsim.codegen.values import cost_of, is_global_load
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, has_effect, live_out, mask_of, predecessors
from warpsim.program.instructions import Instruction, reads
from warpsim.program.opcodes import Op, Unit

LONGEST_PREDICATED = 6
"""Machine instructions, as in the recorded kernels."""
LONGEST_WITH_A_LOAD = 20
"""The cost of a side whose load can then start together with another. ptxas leaves a lone load behind its branch."""
ONCE_FOR_A_WARP = (Op.TCGEN05_MMA, Op.TCGEN05_COPY, Op.TCGEN05_COMMIT)
"""The PTX elects a lane for these, but the machine's are uniform and need no election, branch or guard."""
_USUALLY_FOLDED = (Op.MOV, Op.CVT, Op.SHL, Op.MUL)


def predicate(blocks: list[Block]) -> list[Block]:
    """Also joins each block to the next, where nothing else leads there."""
    graph = _Graph(blocks)
    for block in reversed(blocks):
        graph.take_in_sides(block)
        graph.take_in_next(block)
    return [block for block in blocks if block not in graph.gone]


class _Graph:
    """Keeps the predecessors and the live registers up to date as blocks take in others."""

    def __init__(self, blocks: list[Block]) -> None:
        self.live = live_out(blocks)
        self.before = predecessors(blocks)
        self.exit = blocks[-1]
        self.gone: set[Block] = set()
        self.loads = Counter(block.loops for block in blocks for i in block.code if is_global_load(i))
        """By the loops that they are in."""

    def take_in_sides(self, block: Block) -> None:
        """The one or two short blocks between its branch and where the paths meet again."""
        if not (block.branch and block.taken and block.following):
            return
        simple = (b for b in block.successors if self.before[b] == [block] and _is_simple(b, block.branch))
        sides = list(filter(self._pays, simple))
        end, other_end = (b.following if b in sides else b for b in block.successors)
        if not (sides and end and end is other_end):
            return
        for place, side in enumerate(sides):
            read_next = mask_of({r for later in sides[place + 1 :] for i in later.code for r in reads(i)})
            needed = self.live[side] | (read_next & self.live[block])
            block.code += _guarded(side, block.branch, side is block.taken, needed)
        block.branch, block.taken, block.following = None, None, end
        self.before[end] = [block, *(b for b in self.before[end] if b is not block and b not in sides)]
        self.live[block] = self.live[sides[0]]
        self.gone.update(sides)

    def _pays(self, side: Block) -> bool:
        if loads := sum(map(is_global_load, side.code)):
            has_company = self.loads[side.loops] > loads and side.following is not self.exit
            return has_company and cost_of(side.code) <= LONGEST_WITH_A_LOAD
        is_elected = any(i.op in ONCE_FOR_A_WARP for i in side.code)
        return is_elected or sum(i.op not in _USUALLY_FOLDED for i in side.code) <= LONGEST_PREDICATED

    def take_in_next(self, block: Block) -> None:
        after = block.following
        if not after or block.branch or self.before[after] != [block] or after in (block, self.exit):
            return
        block.code = block.code + after.code
        block.branch, block.taken, block.following = after.branch, after.taken, after.following
        for successor in after.successors:
            self.before[successor] = [block if b is after else b for b in self.before[successor]]
        self.live[block] = self.live[after]
        self.gone.add(after)


def _is_simple(side: Block, branch: Instruction) -> bool:
    return not side.branch and all(
        i.guard is None
        and branch.guard not in i.dst
        and not has_slow_path(i)
        and (i.unit in (Unit.ARITHMETIC, Unit.MEMORY) or i.op in (Op.FROM_PATTERN, Op.TCGEN05_FENCE, *ONCE_FOR_A_WARP))
        for i in side.code
    )


def _guarded(side: Block, branch: Instruction, taken: bool, live: int) -> list[Instruction]:
    """What is used only within the block needs no guard. `live` has the registers that the other side needs too."""
    negation = (branch.flags & Flag.NEGATE_GUARD) ^ (Flag.NONE if taken else Flag.NEGATE_GUARD)
    return [
        replace(i, guard=branch.guard, flags=i.flags | negation) if has_effect(i) or (live >> i.dst[0]) & 1 else i
        for i in side.code
    ]
