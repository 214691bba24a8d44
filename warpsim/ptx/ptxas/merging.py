"""Neighbouring accesses to shared memory become one wide access, where their alignment can be proved."""

import functools
from collections import defaultdict
from dataclasses import replace
from itertools import product

from warpsim.program.instructions import Instruction, Register
from warpsim.program.opcodes import Flag, Group, Op
from warpsim.ptx.flow import Block, definitions, instructions_of

WIDEST = 16
Residues = frozenset[int]
"""The values that a register can have, modulo WIDEST."""
ANY: Residues = frozenset(range(WIDEST))
_FORMULAS = {
    Op.MOV: lambda a: a,
    Op.ADD: lambda a, b: a + b,
    Op.SUB: lambda a, b: a - b,
    Op.MUL: lambda a, b: a * b,
    Op.FMA: lambda a, b, c: a * b + c,
    Op.SELECT: lambda a, b, c: a if c & 1 else b,
}


def merge_shared_accesses(blocks: list[Block], literals: dict[Register, int]) -> None:
    residues, writes = _residues(blocks, literals), definitions(blocks)
    for block in blocks:
        replacements: dict[Instruction, Instruction | None] = {}
        for run in _runs(block):
            at = {i.shared.offset: i for i in run if i.shared and all(writes[r] <= 1 for r in (*i.dst, *i.src))}
            for width in WIDEST, WIDEST // 2:
                for offset in sorted(at):
                    replacements |= _merged(at, offset, width, residues, run)
        block.code = [new for i in block.code if (new := replacements.get(i, i))]


def _runs(block: Block) -> list[list[Instruction]]:
    """Loads, or stores, from one register, between which nothing comes that they couldn't move past."""
    open_runs: dict[tuple, list[Instruction]] = defaultdict(list)
    closed = []
    for i in block.code:
        ends_all = (
            i.group in (Group.CONTROL, Group.HOPPER) or i.op == Op.WARP_SYNC or (i.shared and Flag.VOLATILE in i.flags)
        )
        key = (i.op, i.shared.lanes, i.guard, i.flags) if i.shared else ()
        for other in list(open_runs):
            conflicts = i.shared and other != key and (not i.dst or other[0] == Op.STORE)
            if ends_all or conflicts or other[1] in i.dst or other[2] in i.dst:
                closed.append(open_runs.pop(other))
        if i.shared and i.op in (Op.LOAD, Op.STORE) and i.width >= 4 * len(i.dst + i.src) and not ends_all:
            open_runs[key].append(i)
    return closed + list(open_runs.values())


def _merged(
    at: dict[int, Instruction], offset: int, width: int, residues: dict[Register, Residues], run: list[Instruction]
) -> dict[Instruction, Instruction | None]:
    """A wide load takes the place of its first part, and a wide store that of its last."""
    first = at.get(offset)
    if not (first and first.shared) or any((r + offset) % width for r in residues.get(first.shared.lanes) or ANY):
        return {}
    offsets = range(offset, offset + width, first.width)
    parts = [
        at[o]
        for o in offsets
        if o in at and (at[o].width, len(at[o].dst + at[o].src)) == (first.width, len(first.dst + first.src))
    ]
    if len(parts) != len(offsets) or len(parts) == 1:
        return {}
    for taken in offsets:
        del at[taken]
    wide = replace(first, width=width, dst=sum((i.dst for i in parts), ()), src=sum((i.src for i in parts), ()))
    return dict.fromkeys(parts) | {(min if first.dst else max)(parts, key=run.index): wide}


def _residues(blocks: list[Block], literals: dict[Register, int]) -> dict[Register, Residues]:
    """Starts from no values, and adds what each instruction can give until nothing changes."""
    code = [i for i in instructions_of(blocks) if i.dst]
    written = {register for i in code for register in i.dst}
    known = {r: frozenset([bits % WIDEST]) for r, bits in literals.items()} | dict.fromkeys(written, frozenset[int]())
    changed = any(i.shared for i in instructions_of(blocks))
    while changed:
        changed = False
        for i in code:
            shift = literals.get(i.src[-1]) if i.op == Op.SHL else None
            plain = i.type.name[0] in "SU" and not i.flags & ~(Flag.NEGATE_GUARD | Flag.WRAP)
            op = Op.MOV if i.op == Op.CVT and i.flags & Flag.WRAP else i.op
            follows = plain and (op in _FORMULAS or op == Op.LOGIC or shift is not None)
            found = _outcomes(op, i.mode, shift, *(known.get(r, ANY) for r in i.src)) if follows else ANY
            for register in i.dst:
                changed |= not found <= known[register]
                known[register] |= found
    return known


@functools.lru_cache(maxsize=4096)
def _outcomes(op: Op, table: int, shift: int | None, *sources: Residues) -> Residues:
    if shift is not None:
        return frozenset((a << min(shift, WIDEST)) % WIDEST for a in sources[0])
    formula = functools.partial(_logic, table) if op == Op.LOGIC else _FORMULAS[op]
    return frozenset(formula(*values) % WIDEST for values in product(*sources))  # type: ignore[operator]


def _logic(table: int, *sources: int) -> int:
    a, b, c = (*sources, sources[-1], sources[-1])[:3]
    return sum((table >> ((a >> n & 1) << 2 | (b >> n & 1) << 1 | c >> n & 1) & 1) << n for n in range(4))
