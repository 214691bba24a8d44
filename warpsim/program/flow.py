"""A kernel as basic blocks, in an order in which diverged lanes meet again.

The executor always runs the lanes that are furthest behind. That joins paths where a GPU does, provided that each
block comes after all that lead to it, and that a loop's blocks lie together and end in its only branch back.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction, Label, Origin, Register, reads
from warpsim.program.opcodes import COLLECTIVES, OPTIONAL_UNITS, Op, Unit
from warpsim.program.polls import with_retries
from warpsim.program.program import Program

MOST_BYPASSED = 8
"""Empty blocks in a row. They may form a circle."""


@dataclass(eq=False)
class Block:
    """`code`, and then `branch` to `taken` if there is one, and else on to `following`. The last block exits."""

    code: list[Instruction] = field(default_factory=list)
    branch: Instruction | None = None
    taken: "Block | None" = None
    following: "Block | None" = None
    loops: tuple["Block", ...] = ()
    """The first block of each loop that it is in."""
    origin: Origin | None = None
    """Of the branch to `following`, if that was written out."""

    @property
    def successors(self) -> list["Block"]:
        return [block for block in (self.taken, self.following) if block]

    @property
    def instructions(self) -> list[Instruction]:
        return [*self.code, self.branch] if self.branch else self.code

    def redirect(self, new_for: Callable[["Block"], "Block"]) -> None:
        self.taken = new_for(self.taken) if self.taken else None
        self.following = new_for(self.following) if self.following else None


@dataclass(frozen=True, eq=False)
class FlowGraph:
    """A program as blocks, which is how a compiler takes it."""

    blocks: list[Block]
    outline: Program
    """Without its instructions."""
    zero: Register

    @cached_property
    def program(self) -> Program:
        return self.executable(self.blocks)

    def executable(self, blocks: list[Block]) -> Program:
        return with_retries(replace(self.outline, instructions=to_instructions(blocks)))


def instructions_of(blocks: Iterable[Block]) -> Iterator[Instruction]:
    return (instruction for block in blocks for instruction in block.instructions)


def predecessors(blocks: Iterable[Block]) -> dict[Block, list[Block]]:
    found = defaultdict(list)
    for block in blocks:
        for successor in block.successors:
            found[successor].append(block)
    return found


def copied(blocks: list[Block]) -> list[Block]:
    """New blocks, with the same instructions."""
    twins = {block: replace(block, code=list(block.code)) for block in blocks}
    for twin in twins.values():
        twin.redirect(twins.__getitem__)
        twin.loops = tuple(twins[header] for header in twin.loops)
    return list(twins.values())


def to_blocks(code: list[Instruction | Label]) -> list[Block]:
    """`code` ends in an EXIT."""
    last = code[-1]
    assert isinstance(last, Instruction)
    at: dict[Label | None, Block] = defaultdict(Block, {None: Block([last])})
    blocks = [Block()]
    targets = {item.target for item in code if isinstance(item, Instruction)}
    for item in code:
        block = blocks[-1]
        if isinstance(item, Label):
            if item in targets:
                block.following = at[item]
                blocks.append(at[item])
        elif item.op not in (Op.BRANCH, Op.EXIT):
            block.code.append(item)
        else:
            blocks.append(Block())
            block.origin = item.origin
            block.following = at[item.target] if item.guard is None else blocks[-1]
            if item.guard is not None:
                block.branch, block.taken = item, at[item.target]
    blocks[-1] = at[None]
    _bypass_empty(blocks)
    return _ordered(blocks)


def _bypass_empty(blocks: list[Block]) -> None:
    def past_empty(block: Block) -> Block:
        for _ in range(MOST_BYPASSED):
            block = block.following if block.following and not block.instructions else block
        return block

    for block in blocks:
        block.redirect(past_empty)
        if block.taken is block.following:
            block.branch = block.taken = None


def _ordered(blocks: list[Block]) -> list[Block]:
    """A topological order that finishes a loop before it leaves it, and takes paths without a barrier first."""
    end = blocks[-1]
    reached, latches = _explore(blocks[0])
    blocks = [block for block in blocks[:-1] if block in reached]
    for header, sources in latches.items():
        if len(sources) > 1:
            blocks.append(latch := Block(following=header, origin=sources[-1].origin))
            for source in sources:
                source.redirect(lambda block: latch if block is header else block)  # noqa: B023
            latches[header] = [latch]
    before = predecessors(blocks)
    for header, (latch,) in latches.items():
        for block in _leading_to([latch], before, header):
            block.loops += (header,)
    meeting = _leading_to([b for b in blocks if any(i.op == Op.BARRIER for i in b.code)], before)
    keys = {b: (int(b in latches) - len(b.loops), b in meeting, place) for place, b in enumerate(blocks)}
    waiting = {block: len(before[block]) - (block in latches) for block in blocks}
    ready, order = [keys[blocks[0]]], []
    while ready:
        order.append(blocks[heapq.heappop(ready)[-1]])
        for successor in order[-1].successors:
            if successor is not end:
                waiting[successor] -= 1
                if waiting[successor] == 0:
                    heapq.heappush(ready, keys[successor])
    return [*order, end]


def _explore(entry: Block) -> tuple[set[Block], dict[Block, list[Block]]]:
    """The blocks that can be reached, and for each loop's first block those that branch back to it."""
    reached = {entry}
    path = {entry: iter(entry.successors)}
    latches = defaultdict(list)
    while path:
        block = next(reversed(path))
        successor = next(path[block], None)
        if successor is None:
            path.popitem()
        elif successor in path:
            latches[successor].append(block)
        elif successor not in reached:
            reached.add(successor)
            path[successor] = iter(successor.successors)
    return reached, latches


def _leading_to(goals: list[Block], before: dict[Block, list[Block]], stop: Block | None = None) -> set[Block]:
    found, pending = set(goals), list(goals)
    while pending:
        if (block := pending.pop()) is not stop:
            pending += (new := set(before[block]) - found)
            found |= new
    return found


def to_instructions(blocks: list[Block], leaving: Op = Op.EXIT) -> list[Instruction]:
    """The blocks one after another. `leaving` is how lanes get to the last: by BRANCH, or by their own EXIT."""
    labels = {block: Label() for block in blocks}
    code = list[Instruction]()
    for block, next_in_order in zip(blocks, [*blocks[1:], None], strict=True):
        labels[block].pc = len(code)
        code += block.code
        for branch, target in jumps(block, next_in_order):
            exits = target is blocks[-1] and leaving == Op.EXIT
            code.append(replace(branch, op=Op.EXIT if exits else Op.BRANCH, target=None if exits else labels[target]))
    return code


def jumps(block: Block, next_in_order: Block | None) -> list[tuple[Instruction, Block]]:
    """The branches that end a block, given what it would fall into."""
    branch, taken, following = block.branch, block.taken, block.following
    if branch and following and taken is next_in_order:
        return [(replace(branch, flags=branch.flags ^ Flag.NEGATE_GUARD), following)]
    found = [(branch, taken)] if branch and taken else []
    if following and following is not next_in_order:
        origin = block.origin or (block.code[-1].origin if block.code else None)
        found.append((Instruction(Op.BRANCH, origin=origin), following))
    return found


def live_out(blocks: list[Block]) -> dict[Block, int]:
    """For each block, a mask of the registers whose values may be read after it."""
    needs, kills = {}, {}
    for block in blocks:
        needed, killed = set[Register](), set[Register]()
        for i in block.instructions:
            needed.update(register for register in reads(i) if register not in killed)
            killed.update(i.dst if i.guard is None else ())
        needs[block], kills[block] = mask_of(needed), mask_of(killed)
    after, changed = dict.fromkeys(blocks, 0), True
    while changed:
        changed = False
        for block in reversed(blocks):
            live = 0
            for successor in block.successors:
                live |= needs[successor] | (after[successor] & ~kills[successor])
            changed = changed or live != after[block]
            after[block] = live
    return after


def read_unwritten(code: list[Instruction]) -> int:
    """A mask of the registers that a thread of a finished program may read before it has written them."""
    ends = {pc + 1 for pc, i in enumerate(code) if i.op in (Op.BRANCH, Op.UBRANCH)}
    targets = {end: target.pc for end in ends if (target := code[end - 1].target)}
    starts = sorted({0, len(code), *ends, *targets.values()})
    blocks = {start: Block(code[start:end]) for start, end in pairwise([*starts, len(code)])}
    for start, end in pairwise(starts):
        always_jumps = code[end - 1].op == Op.BRANCH and code[end - 1].guard is None
        blocks[start].taken = blocks[targets[end]] if end in targets else None
        blocks[start].following = None if always_jumps else blocks[end]
    entry = Block(following=blocks[0])
    return live_out([entry, *blocks.values()])[entry]


def mask_of(registers: set[Register]) -> int:
    return sum(1 << register for register in registers)


def definitions(blocks: list[Block]) -> Counter[Register]:
    """How many instructions write each register."""
    return Counter(register for i in instructions_of(blocks) for register in i.dst)


def needed_by(blocks: list[Block], is_root: Callable[[Instruction], bool]) -> set[Instruction]:
    """The roots, the branches, and all that computes what they read."""
    writers = defaultdict(list)
    for i in instructions_of(blocks):
        for register in i.dst:
            writers[register].append(i)
    pending = [i for block in blocks for i in block.instructions if i is block.branch or is_root(i)]
    needed = set(pending)
    while pending:
        for register in reads(pending.pop()):
            pending += (new := set(writers.pop(register, ())) - needed)
            needed |= new
    return needed


def keep(blocks: list[Block], wanted: set[Instruction]) -> None:
    for block in blocks:
        block.code = [i for i in block.code if i in wanted]


def has_effect(i: Instruction) -> bool:
    return not i.dst or i.unit in (Unit.MEMORY, *OPTIONAL_UNITS) or i.op in (Op.TRAP, *COLLECTIVES)


def conditional(blocks: list[Block]) -> set[Block]:
    """Those that some lanes of a warp may be in while others are elsewhere, and have not exited."""
    places = {block: place for place, block in enumerate(blocks)}
    found = set()
    skipped_until = 0
    for place, block in enumerate(blocks):
        if block.loops or place < skipped_until:
            found.add(block)
        skipped_until = max([skipped_until, *(places[b] for b in block.successors if b is not blocks[-1])])
    return found
