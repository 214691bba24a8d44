"""Neighbouring accesses to shared memory become one wide access, where their alignment can be proved."""

from collections import defaultdict
from typing import NamedTuple

from warpsim.codegen.alignment import Alignment
from warpsim.codegen.dependences import FENCES
from warpsim.layout.units import BANK_BYTES, VECTOR_BYTES
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, definitions, instructions_of
from warpsim.program.instructions import Instruction, Register
from warpsim.program.opcodes import Op


class _Kind(NamedTuple):
    """What the accesses of a run have in common."""

    op: Op
    base: Register
    guard: Register | None
    flags: Flag


def merge_shared_accesses(blocks: list[Block], literals: dict[Register, int]) -> None:
    if not any(i.shared for i in instructions_of(blocks)):
        return
    alignment, writes = Alignment(blocks, literals), definitions(blocks)
    for block in blocks:
        replacements: dict[Instruction, Instruction | None] = {}
        for run in _runs(block):
            at = {i.shared.offset: i for i in run if i.shared and all(writes[r] <= 1 for r in _data(i))}
            for width in VECTOR_BYTES, VECTOR_BYTES // 2:
                for offset in sorted(at):
                    if parts := _take_parts(at, offset, width, alignment):
                        replacements |= _merged(parts, width, run)
        block.code = [new for i in block.code if (new := replacements.get(i, i))]


def _data(access: Instruction) -> tuple[Register, ...]:
    return access.dst + access.src


def _runs(block: Block) -> list[list[Instruction]]:
    """Loads, or stores, of whole words from one base, between which nothing comes that they couldn't move past."""
    open_runs: dict[_Kind, list[Instruction]] = defaultdict(list)
    closed = []
    for i in block.code:
        is_fence = i.unit in FENCES or i.op == Op.WARP_SYNC or (i.shared and Flag.VOLATILE in i.flags)
        kind = _Kind(i.op, i.shared.lanes, i.guard, i.flags) if i.shared else None
        for other in list(open_runs):
            conflicts = kind and kind != other and (not i.dst or other.op == Op.STORE)
            if is_fence or conflicts or other.base in i.dst or other.guard in i.dst:
                closed.append(open_runs.pop(other))
        if kind and i.op in (Op.LOAD, Op.STORE) and i.width >= BANK_BYTES * len(_data(i)) and not is_fence:
            open_runs[kind].append(i)
    return closed + list(open_runs.values())


def _take_parts(at: dict[int, Instruction], offset: int, width: int, alignment: Alignment) -> list[Instruction]:
    """Removes and returns the accesses that fill `width` bytes from `offset`, if they are several and alike."""
    first = at.get(offset)
    if not (first and first.shared and alignment.is_aligned(first.shared.lanes, offset, width)):
        return []
    offsets = range(offset, offset + width, first.width)
    alike = all(o in at and at[o].width == first.width and len(_data(at[o])) == len(_data(first)) for o in offsets)
    return [at.pop(o) for o in offsets] if alike and len(offsets) > 1 else []


def _merged(parts: list[Instruction], width: int, run: list[Instruction]) -> dict[Instruction, Instruction | None]:
    """The lowest part grows. A wide load takes the place of its first part, and a wide store that of its last."""
    wide = parts[0]
    wide.width = width
    wide.dst = sum((i.dst for i in parts), ())
    wide.src = sum((i.src for i in parts), ())
    return dict.fromkeys(parts) | {(min if wide.dst else max)(parts, key=run.index): wide}
