"""Computes each value once: outside the loops in which it doesn't change, and for the whole warp if it can be."""

from collections import Counter, defaultdict
from dataclasses import replace

from warpsim.codegen.dependences import FENCES, may_conflict
from warpsim.codegen.values import Aliases, NewRegister, is_integer, is_pure
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, definitions, instructions_of
from warpsim.program.instructions import Instruction, Register, reads
from warpsim.program.opcodes import Op, Unit


def share_and_hoist(blocks: list[Block]) -> None:
    """A register that is written more than once is the same value only within a block, and between two writes."""
    writes, aliases = definitions(blocks), Aliases()
    changes_in = _loops_that_change(blocks)
    place = {block: number for number, block in enumerate(blocks)}
    known: dict[tuple, Register] = {}
    for block in blocks:
        kept, versions, loads = list[Instruction](), Counter[Register](), _Loads()
        for i in block.code:
            sources = list(map(aliases.find, i.src))
            values = [(r, block, versions[r]) if writes[r] > 1 else r for r in sources]
            key = (i.op, i.type, i.source_type, i.mode, i.flags, i.index, i.count, i.uniform_src, *values)
            versions.update(i.dst)
            if earlier := loads.repeated_by(i, aliases, writes):
                for register, same in zip(i.dst, earlier.dst, strict=True):
                    aliases.join(register, same)
            elif not is_pure(i, writes):
                kept.append(i)
            elif key in known:
                aliases.join(i.dst[0], known[key])
            else:
                known[key] = i.dst[0]
                invariant_in = {loop for loop in block.loops if all(loop not in changes_in[r] for r in sources)}
                changes_in[i.dst[0]] -= invariant_in
                home = blocks[min(place[loop] for loop in invariant_in) - 1].code if invariant_in else kept
                home.append(i)
        block.code = kept
    aliases.apply(blocks)


class _Loads:
    """Those of one block whose results still equal what is in memory."""

    def __init__(self) -> None:
        self.fresh: dict[tuple, Instruction] = {}

    def repeated_by(self, i: Instruction, aliases: Aliases, writes: Counter[Register]) -> Instruction | None:
        """An earlier load that gives the same. Any other instruction is noted."""
        address = i.shared or i.global_
        if i.op == Op.LOAD and address and Flag.VOLATILE not in i.flags and all(writes[r] == 1 for r in i.dst):
            guard = i.guard and aliases.find(i.guard)
            key = aliases.find(address.lanes), guard, bool(i.shared), address.offset, i.width, len(i.dst), i.flags
            return None if (earlier := self.fresh.setdefault(key, i)) is i else earlier
        if i.unit in FENCES or i.op == Op.WARP_SYNC or (address and (not i.dst or Flag.VOLATILE in i.flags)):
            self.fresh = {key: load for key, load in self.fresh.items() if address and not may_conflict(load, i)}
        if any(writes[register] > 1 for register in i.dst):
            self.fresh = {key: load for key, load in self.fresh.items() if set(key[:2]).isdisjoint(i.dst)}
        return None


def _loops_that_change(blocks: list[Block]) -> dict[Register, set[Block]]:
    """The heads of the loops in which each register is written."""
    loops: dict[Register, set[Block]] = defaultdict(set)
    for block in blocks:
        for i in block.code:
            for register in i.dst:
                loops[register].update(block.loops)
    return loops


def mark_uniform(blocks: list[Block]) -> None:
    """Integer arithmetic on values that all lanes share goes to the uniform datapath."""
    code = list(instructions_of(blocks))
    varying = _varying(code)
    for i in code:
        if i.unit == Unit.ARITHMETIC and i.dst and varying.isdisjoint(i.dst):
            i.flags |= Flag.UNIFORM


def rejoin(blocks: list[Block], new_register: NewRegister) -> None:
    """A branch that may part a warp's lanes has one instruction before it, and one where they meet again.

    A loop that waits at an mbarrier has neither.
    """
    code = list(instructions_of(blocks))
    places = {block: n for n, block in enumerate(blocks)}
    varying = _varying(code) - outcomes_of_waits(code)
    meetings = set[Block]()
    for block in blocks:
        if block.branch and block.branch.guard in varying and blocks[-1] not in block.successors:
            near, far = sorted(block.successors, key=places.__getitem__)
            is_loop = places[near] <= places[block]
            beyond = [b for b in blocks[places[near] : places[far]] for b in b.successors if not is_loop]
            if (meeting := max([far, *beyond], key=places.__getitem__)) not in meetings and meeting is not blocks[-1]:
                meetings.add(meeting)
                marker = Instruction(Op.MOV, flags=Flag.UNIFORM, origin=block.branch.origin)
                (blocks[places[near] - 1] if is_loop else block).code.append(replace(marker, dst=(new_register(),)))
                meeting.code.insert(0, replace(marker, op=Op.CONVERGE, dst=(new_register(),)))


def outcomes_of_waits(code: list[Instruction]) -> set[Register]:
    return {register for i in code if i.op == Op.MBARRIER_WAIT for register in i.dst}


def _varying(code: list[Instruction]) -> set[Register]:
    """The registers that need a value in each lane."""
    varying, count = set[Register](), -1
    while count != len(varying):
        count = len(varying)
        for i in code:
            if not (_has_uniform_form(i) and varying.isdisjoint(reads(i))):
                varying.update(i.dst)
    return varying


def _has_uniform_form(i: Instruction) -> bool:
    return i.op == Op.FROM_UNIFORM or (i.unit == Unit.ARITHMETIC and is_integer(i) and i.op != Op.FUNCTION)
