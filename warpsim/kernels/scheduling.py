"""Placing loads, copies and address arithmetic in the gaps between math instructions, as ptxas does."""

from collections import deque
from typing import NamedTuple

from warpsim.layout.gemm import ceil_div
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Group

LEAST_GAP = 2


class Placement(NamedTuple):
    """An instruction that follows at least `earliest` math instructions, and at most `latest`."""

    instruction: Instruction
    earliest: int
    latest: int


def interleave(math: list[Instruction], others: list[Placement]) -> list[Instruction]:
    """Both lists keep their order. Each gap takes an even share of the others, and one memory instruction at most."""
    gap = max(LEAST_GAP, ceil_div(len(others), len(math)))
    waiting = deque(_with_inherited_deadlines(others))
    merged = []
    for issued, instruction in enumerate(math, start=1):
        merged.append(instruction)
        room = gap
        while waiting and (waiting[0].latest <= issued or (room > 0 and waiting[0].earliest <= issued)):
            merged.append(waiting.popleft().instruction)
            room = 0 if merged[-1].group in (Group.MEMORY, Group.CONTROL) else room - 1
    return merged + [placement.instruction for placement in waiting]


def _with_inherited_deadlines(placements: list[Placement]) -> list[Placement]:
    """An instruction is due no later than those behind it."""
    result: list[Placement] = []
    for placement in reversed(placements):
        result.append(placement._replace(latest=min(placement.latest, result[-1].latest)) if result else placement)
    return result[::-1]


def by_first_use(loads: list[Instruction], math: list[Instruction]) -> list[Instruction]:
    """The loads, in the order in which `math` needs them. Those that feed another load keep their place before it."""
    need: dict[int, int] = {}
    for position, instruction in enumerate(math):
        for register in instruction.src:
            need.setdefault(register, position)
    due = {}
    for load in reversed(loads):
        due[load] = min(need[register] for register in load.dst if register in need)
        need.update(dict.fromkeys(load.src, due[load]))
    return sorted(loads, key=due.__getitem__)
