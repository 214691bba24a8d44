"""Puts in the stores and loads of a kernel that has more values than registers. ptxas says how many there are."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.layout.units import BANK_BYTES
from warpsim.program.flags import Flag
from warpsim.program.flow import Block
from warpsim.program.instructions import Address, Instruction, Pattern
from warpsim.program.opcodes import Op, Unit
from warpsim.program.program import Program

LEAD = 16
"""The instructions by which a load comes before its use."""


class Spills(NamedTuple):
    """The bytes that a thread's code stores and loads, each instruction counted once."""

    stored: int = 0
    loaded: int = 0


def spill(blocks: list[Block], excess: list[int], spills: Spills, outline: Program) -> Program:
    """Each block gets a share by its `excess` of live registers. Returns the outline, with room for the slots."""
    if not any(spills):
        return outline
    lanes = np.arange(outline.warps * WARP_SIZE, dtype=np.int32)
    frame = Address(pattern=len(outline.patterns), pitch=len(lanes) * BANK_BYTES, unit=BANK_BYTES)
    slots = 0
    for block, stores, loads in zip(blocks, _dealt(spills.stored, excess), _dealt(spills.loaded, excess), strict=True):
        before: dict[int, list[Instruction]] = {}
        for place, op, user, slot in _accesses(block.code, stores, loads):
            before.setdefault(place, []).append(_access(op, user, frame._replace(row=slot)))
            slots = max(slots, slot + 1)
        block.code = [new for n, i in enumerate([*block.code, None]) for new in (*before.get(n, ()), i) if new]
    patterns = [*outline.patterns, Pattern(0 * lanes, lanes)]
    return replace(outline, patterns=patterns, local_bytes=outline.local_bytes + BANK_BYTES * slots)


def _dealt(size: int, excess: list[int]) -> np.ndarray:
    """Each block's words of so many bytes. If no block has an excess, the fullest take them."""
    shares = np.maximum(excess, 0) if max(excess) > 0 else np.equal(excess, max(excess))
    return np.diff(np.round(np.cumsum([0, *shares]) / shares.sum() * size / BANK_BYTES)).astype(int)


def _accesses(code: list[Instruction], stores: int, loads: int) -> Iterator[tuple[int, Op, Instruction, int]]:
    """The place, the user and the slot of each. The slots are a stack: what is needed last is spilled first."""
    computing = [(n, i) for n, i in enumerate(code) if i.unit == Unit.ARITHMETIC and i.dst and i.src]
    early = computing[: len(computing) * 3 // 4 + 1]
    late = computing[len(computing) // 4 :]
    events = [(place + 1, Op.STORE, i) for place, i in _spread(early, stores)]
    events += [(max(place - LEAD, 0), Op.LOAD, i) for place, i in _spread(late, loads)]
    stored, loaded = 0 if stores else loads, 0  # without stores, another block has filled the stack
    for place, op, user in sorted(events, key=lambda event: event[0]):
        stored += op == Op.STORE
        freed = loaded * (stores or loads) // loads if loads else 0
        yield place, op, user, max(int(stored - freed) - 1, 0)
        loaded += op == Op.LOAD


def _spread(places: list[tuple[int, Instruction]], count: int) -> list[tuple[int, Instruction]]:
    return [places[number * len(places) // count] for number in range(count if places else 0)]


def _access(op: Op, user: Instruction, slot: Address) -> Instruction:
    """It stores the result of `user`, or loads its first source."""
    dst, src = ((), user.dst[:1]) if op == Op.STORE else (user.src[:1], ())
    return Instruction(op, dst, src, flags=Flag.LOCAL, width=BANK_BYTES, global_=slot, origin=user.origin)
