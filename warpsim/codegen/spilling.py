"""Puts in the stores and loads of a kernel that has more values than registers. ptxas says how many there are."""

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
    """Each block gets a share by its `excess` of live registers, and stores a slot before it loads it.

    Returns the outline, with room for the slots.
    """
    if not any(spills):
        return outline
    lanes = np.arange(outline.warps * WARP_SIZE, dtype=np.int32)
    frame = Address(pattern=len(outline.patterns), pitch=len(lanes) * BANK_BYTES, unit=BANK_BYTES)
    shares = np.maximum(excess, 0) if max(excess) > 0 else np.equal(excess, max(excess))
    stores, loads = (np.diff(np.round(np.cumsum([0, *shares]) / shares.sum() * size / BANK_BYTES)) for size in spills)
    for block, store_count, load_count in zip(blocks, stores.astype(int), loads.astype(int), strict=True):
        before: dict[int, list[Instruction]] = {}
        computing = [(n, i) for n, i in enumerate(block.code) if i.unit == Unit.ARITHMETIC and i.dst and i.src]
        early, late = computing[: len(computing) * 3 // 4 + 1], computing[len(computing) // 4 :]
        for slot, (place, i) in enumerate(_spread(early, store_count)):
            before.setdefault(place + 1, []).append(_access(Op.STORE, i, frame._replace(row=slot)))
        for number, (place, i) in enumerate(_spread(late, load_count)):
            slot = number * (store_count or load_count) // load_count
            before.setdefault(max(place - LEAD, 0), []).append(_access(Op.LOAD, i, frame._replace(row=int(slot))))
        block.code = [new for n, i in enumerate([*block.code, None]) for new in (*before.get(n, ()), i) if new]
    room = BANK_BYTES * int(max(*stores, *loads))
    return replace(
        outline, patterns=[*outline.patterns, Pattern(0 * lanes, lanes)], local_bytes=outline.local_bytes + room
    )


def _spread(places: list[tuple[int, Instruction]], count: int) -> list[tuple[int, Instruction]]:
    return [places[number * len(places) // count] for number in range(count if places else 0)]


def _access(op: Op, user: Instruction, slot: Address) -> Instruction:
    """It stores the result of `user`, or loads its first source."""
    dst, src = ((), user.dst[:1]) if op == Op.STORE else (user.src[:1], ())
    return Instruction(op, dst, src, flags=Flag.LOCAL, width=BANK_BYTES, global_=slot, origin=user.origin)
