"""The part that each global access plays in a traced block's waits for others. waits.py acts on it."""

from itertools import takewhile

from warpsim.engine.state import Role
from warpsim.program.instructions import Instruction, Register
from warpsim.program.modes import Reduction
from warpsim.program.opcodes import Op
from warpsim.program.polls import loops_of, polls_in
from warpsim.program.program import Program


def roles_of(program: Program) -> list[Role]:
    code = program.instructions
    outer_first = reversed(loops_of(code))  # so each poll is left with its innermost loop
    polls = {i: loop for loop in outer_first for i in polls_in(code, loop) if i.global_}

    def role(i: Instruction) -> Role:
        if not (polls and i.global_ and i.global_.lanes >= 0) or i.shared:
            return Role.NONE
        if i.op == Op.LOAD or _only_reads(i, program):
            return Role.POLL if i in polls else Role.NONE
        if i.op == Op.ATOMIC and i.mode in (Reduction.CAS, Reduction.EXCH) and i in polls:
            return Role.LOCK if _takes_a_lock(i, polls[i], program) else Role.NONE
        return Role.ADD if i.op == Op.ATOMIC and i.mode in (Reduction.ADD, Reduction.INC) else Role.WRITE

    return list(map(role, code))


def _takes_a_lock(i: Instruction, loop: range, program: Program) -> bool:
    """It expects a constant, and tries the same at the same word each time. A search for a free slot moves on."""
    assert i.global_
    carried = _carried_to(i, program.instructions[loop.start : loop.stop])
    return i.src[0] in program.constants and carried.isdisjoint((*i.src, i.global_.lanes))


def _carried_to(i: Instruction, body: list[Instruction]) -> set[Register]:
    """The registers whose values at one of a loop's instructions come of the trip before."""
    carried = {register for each in body for register in each.dst}
    for earlier in takewhile(lambda each: each is not i, body):
        addresses = [address.lanes for address in (earlier.shared, earlier.global_) if address]
        if carried.isdisjoint((*earlier.src, *addresses)):
            carried.difference_update(earlier.dst)
        else:
            carried.update(earlier.dst)
    return carried


def _only_reads(i: Instruction, program: Program) -> bool:
    """An atomic that changes nothing, such as `atomicAdd(counter, 0)` or `atomicCAS(flag, 1, 1)`."""
    if i.op != Op.ATOMIC:
        return False
    constants = program.constants
    if i.mode == Reduction.CAS:
        compared, stored = i.src[:2]
        return compared == stored or (compared in constants and constants[compared] == constants.get(stored))
    return i.mode in (Reduction.ADD, Reduction.OR) and all(constants.get(source) == 0 for source in i.src)
