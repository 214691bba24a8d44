"""Finds the loops that poll: those that go on until another thread has changed what they read."""

from collections import defaultdict
from dataclasses import replace

from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction, Register, reads
from warpsim.program.modes import Poll, Reduction
from warpsim.program.opcodes import CLUSTER_ACCESSES, Op, Unit
from warpsim.program.pointers import Pointers
from warpsim.program.program import LOCAL_MEMORY, Program, Symbol


def loops_of(code: list[Instruction]) -> list[range]:
    """The pcs of each. A loop's instructions lie together, and end in its only branch back."""
    branches = ((pc, i.target.pc) for pc, i in enumerate(code) if i.target and i.unit == Unit.CONTROL)
    return [range(target, pc + 1) for pc, target in branches if target <= pc]


def with_retries(program: Program) -> Program:
    """Each such loop gets a RETRY for its branch back."""
    code, registers = list(program.instructions), program.registers
    locals_escape = _locals_escape(program)
    for loop in loops_of(code):
        if polls := polls_in(program.instructions, loop, locals_escape):
            polled = [r for i in polls for r in (*i.dst, *(a.lanes for a in (i.shared, i.global_) if a))]
            code[loop[-1]] = replace(
                code[loop[-1]], op=Op.RETRY, dst=(Register(registers),), src=tuple(polled), mode=max(map(_kind, polls))
            )
            registers += 1
    return replace(program, instructions=code, registers=registers)


def _locals_escape(program: Program) -> bool:
    """Whether it stores the address of local memory, as -G builds do. Any generic access may then go there."""
    frames = {r for r, given in program.givens.items() if isinstance(given, Symbol) and given.name == LOCAL_MEMORY}
    if not frames:
        return False
    pointers = Pointers(program.instructions, program)
    return any(pointers.bases(r) & frames for i in program.instructions if i.op == Op.STORE for r in i.src)


def _kind(i: Instruction) -> Poll:
    if not i.global_:
        return Poll.SHARED
    return Poll.COUNTER if i.op == Op.ATOMIC and i.mode in (Reduction.ADD, Reduction.INC) else Poll.GLOBAL


def polls_in(code: list[Instruction], loop: range, locals_escape: bool = False) -> list[Instruction]:
    """Its atomics and volatile loads, and its loads of one address past L1, that decide whether it goes on."""
    changing = {register for pc in loop for register in code[pc].dst}

    def may_poll(i: Instruction) -> bool:
        rereads = i.global_ and i.global_.lanes not in changing and Flag.BYPASS_L1 in i.flags
        is_access = (i.unit == Unit.MEMORY or i.op in CLUSTER_ACCESSES) and Flag.LOCAL not in i.flags
        return bool(i.dst and is_access and (rereads or Flag.VOLATILE in i.flags))

    candidates = [pc for pc in loop if may_poll(code[pc])]
    deciding = _deciding(code, loop, locals_escape) if candidates else set()
    return [code[pc] for pc in candidates if pc in deciding]


def _deciding(code: list[Instruction], loop: range, locals_escape: bool) -> set[int]:
    """The pcs on which a loop's exits depend: through registers, shared or local memory, or branches."""
    writers = defaultdict[object, list[int]](list)
    spans = {}
    pending = [loop[-1]]
    for pc in loop:
        i = code[pc]
        for place in (*i.dst, *([_scratch(i, locals_escape)] if i.op != Op.LOAD else [])):
            writers[place].append(pc)
        if i.op == Op.EXIT or (i.op == Op.BRANCH and i.target and i.target.pc not in loop):
            pending.append(pc)
        elif i.op == Op.BRANCH and i.target:
            spans[pc] = range(min(pc, i.target.pc), max(pc, i.target.pc))
    writers.pop(None, None)
    found = set(pending)
    while pending:
        i = code[pc := pending.pop()]
        sources = {writer for place in (*reads(i), _scratch(i, locals_escape)) for writer in writers.pop(place, ())}
        branches = [branch for branch, span in spans.items() if pc in span]
        spans = {branch: span for branch, span in spans.items() if pc not in span} if branches else spans
        pending += (new := sources.union(branches) - found)
        found |= new
    return found


def _scratch(i: Instruction, locals_escape: bool) -> str | None:
    """The memory that it touches, if a polled value may pass through that."""
    if i.unit != Unit.MEMORY and i.op not in CLUSTER_ACCESSES:
        return None
    return "shared" if i.shared or not i.global_ else "local" if Flag.LOCAL in i.flags or locals_escape else None
