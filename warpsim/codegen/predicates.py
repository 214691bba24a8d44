"""A warp has few predicate registers. ptxas compares again for a predicate that it could not keep."""

from warpsim.codegen.values import gives_a_predicate
from warpsim.isa.formats import Type
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, instructions_of
from warpsim.program.instructions import Instruction, Register, reads
from warpsim.program.opcodes import Op

KEPT_PREDICATES = 5
"""Of the seven. The others are for carries, and for those that are used as soon as they are made."""


def compare_again(blocks: list[Block]) -> None:
    makers = (i for i in instructions_of(blocks) if gives_a_predicate(i) and Flag.UNIFORM not in i.flags)
    predicates = {register for i in makers for register in i.dst}
    for block in blocks:
        uses = [[r for r in dict.fromkeys(reads(i)) if r in predicates] for i in block.code]
        block.code = [
            new
            for i, count in zip(block.code, _misses(block, uses), strict=True)
            for new in (*(Instruction(Op.COMPARE, type=Type.S32, origin=i.origin) for _ in range(count)), i)
        ]


def _misses(block: Block, uses: list[list[Register]]) -> list[int]:
    """Each is first made where it is first needed. The one that is needed latest gives way."""
    made = {r for i in block.code for r in i.dst}
    count = len(uses)
    upcoming: dict[Register, list[int]] = {}
    for place in reversed(range(count)):
        for register in uses[place]:
            upcoming.setdefault(register, []).append(place)
    invariants = [r for r in upcoming if r not in made and block.loops]
    for register in invariants:  # the next trip needs it too
        upcoming[register].insert(0, count + upcoming[register][-1])
    unmade = upcoming.keys() - invariants
    kept = set(sorted(invariants, key=lambda r: upcoming[r][-1])[:KEPT_PREDICATES])
    misses = []
    for registers in uses:
        misses.append(sum(r not in kept and r not in unmade for r in registers))
        for register in registers:
            upcoming[register].pop()
        unmade.difference_update(registers)
        wanted = (r for r in kept.union(registers) if upcoming[r])
        kept = set(sorted(wanted, key=lambda r: (upcoming[r][-1], r))[:KEPT_PREDICATES])
    return misses
