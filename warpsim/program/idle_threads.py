"""The threads that can make no use of what they load.

Where a tensor is smaller than its block, Triton has all threads load and compute it, and guards the store so that only
some write it. What the others read is dropped, so it can't race.
"""

import operator
from collections import defaultdict
from itertools import product

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.bits import LOW_WORD
from warpsim.isa.formats import Type
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction, Register, reads
from warpsim.program.integers import FORMULAS, logic, three
from warpsim.program.modes import Relation, Shuffle
from warpsim.program.opcodes import Op, Unit
from warpsim.program.program import Program

DEEPEST = 12
"""Instructions between a thread's index and a guard."""
SMALL_BITS = 15
_FOLLOWED = (Op.ADD, Op.MUL, Op.SHL, Op.SHR, Op.BFE)
"""On numbers of up to SMALL_BITS, whose signs and overflows don't matter."""
_TESTS = {Relation.LESS: operator.lt, Relation.EQUAL: operator.eq, Relation.GREATER: operator.gt}


def idle_lanes(program: Program) -> dict[int, np.ndarray]:
    """For each load from global memory that any thread may use, by its pc: a mask for each warp."""
    code, values = program.instructions, _Values(program)
    users = defaultdict[Register, np.ndarray](lambda: np.zeros(values.threads, bool))
    pending = list[Register]()

    def use(i: Instruction, threads: np.ndarray) -> None:
        for register in reads(i):
            if (threads & ~users[register]).any():
                users[register] |= threads
                pending.append(register)

    for i in code:
        if not _only_computes(i):
            use(i, values.may_run(i) if i.unit == Unit.MEMORY else np.ones(values.threads, bool))
    while pending:
        for i in filter(_only_computes, values.writers[register := pending.pop()]):
            warps = users[register].reshape(-1, WARP_SIZE).any(axis=1)
            use(i, users[register] if i.unit in (Unit.ARITHMETIC, Unit.MEMORY) else warps.repeat(WARP_SIZE))
    loads = {pc: [users[r] for r in i.dst] for pc, i in enumerate(code) if i.op == Op.LOAD and i.global_}
    bits = 1 << np.arange(WARP_SIZE)
    return {pc: ~np.any(parts, axis=0).reshape(-1, WARP_SIZE) @ bits for pc, parts in loads.items() if np.any(parts)}


def _only_computes(i: Instruction) -> bool:
    return i.unit in (Unit.ARITHMETIC, Unit.MATRIX) or i.op in (Op.LOAD, Op.SHUFFLE, Op.REDUX)


class _Values:
    """What a register holds in each thread, where that follows from the thread's index alone."""

    def __init__(self, program: Program) -> None:
        self.program, self.threads = program, program.warps * WARP_SIZE
        self.writers = defaultdict[Register, list[Instruction]](list)
        self._known: dict[Register, np.ndarray | None] = {}
        for i in program.instructions:
            for register in i.dst:
                self.writers[register].append(i)

    def may_run(self, i: Instruction) -> np.ndarray:
        if i.guard is None:
            return np.ones(self.threads, bool)
        return self._may_be(i.guard, Flag.NEGATE_GUARD not in i.flags)

    def _may_be(self, predicate: Register, truth: bool, depth: int = 0) -> np.ndarray:
        """A part of a condition can settle it, though the rest is unknown."""
        if (known := self._value(predicate)) is not None:
            return (known & 1) == truth
        i = self._only_writer(predicate)
        if not (i and i.op == Op.LOGIC and depth < DEEPEST // 4):
            return np.ones(self.threads, bool)
        sources = [[self._may_be(r, bool(bit), depth + 1) for bit in (0, 1)] for r in three(i.src)]
        rows = [bits for row, bits in enumerate(product(*sources)) if ((i.mode >> row) & 1) == truth]
        return sum((a & b & c for a, b, c in rows), np.zeros(self.threads, bool))

    def _only_writer(self, register: Register) -> Instruction | None:
        writers = self.writers[register]
        return writers[0] if len(writers) == 1 and writers[0].guard is None and writers[0].dst[0] == register else None

    def _value(self, register: Register, depth: int = 0) -> np.ndarray | None:
        if register in self.program.constants:
            return np.full(self.threads, self.program.constants[register] & LOW_WORD)
        if register not in self._known and depth < DEEPEST:
            i = self._only_writer(register)
            sources = [self._value(source, depth + 1) for source in i.src] if i else [None]
            known = [source for source in sources if source is not None]
            self._known[register] = self._result(i, known) if i and len(known) == len(sources) else None
        return self._known.get(register)

    def _result(self, i: Instruction, sources: list[np.ndarray]) -> np.ndarray | None:
        if i.op == Op.FROM_PATTERN:
            return (self.program.patterns[i.index].rows.astype(np.int64) + i.count) & LOW_WORD
        if i.type not in (Type.B1, Type.U32, Type.S32):
            return None
        if i.op == Op.MOV:
            return sources[0]
        if i.op == Op.LOGIC:
            return logic(i.mode, *sources) & (1 if i.type == Type.B1 else LOW_WORD)
        if i.op == Op.SHUFFLE:  # a warp's number, as its first lane has it
            return sources[0][::WARP_SIZE].repeat(WARP_SIZE) if _is_from_first_lane(i, sources) else None
        if len(sources) != (3 if i.op == Op.BFE else 2) or any((source >> SMALL_BITS).any() for source in sources):
            return None
        if i.op == Op.COMPARE:
            return sum((test(*sources) for r, test in _TESTS.items() if i.mode & r), np.zeros(self.threads, np.int64))
        return FORMULAS[i.op](*sources) & LOW_WORD if i.op in _FOLLOWED else None


def _is_from_first_lane(shuffle: Instruction, sources: list[np.ndarray]) -> bool:
    _, lane, bounds, _ = sources
    return shuffle.mode == Shuffle.IDX and not lane.any() and bool((bounds == WARP_SIZE - 1).all())
