"""Recursive functions, as subroutines. A caller keeps its live registers on the stack while it waits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain

from warpsim.layout.gemm import ceil_div, round_up
from warpsim.program.flags import Flag
from warpsim.program.flow import live_out, mask_of, to_blocks
from warpsim.program.instructions import Address, Instruction, Label, Register, reads
from warpsim.program.modes import Relation
from warpsim.program.opcodes import Op
from warpsim.ptx.lowering.emitter import Emitter
from warpsim.ptx.lowering.stack import STACK_ALIGNMENT, grow_stack, stack_of
from warpsim.ptx.lowering.symbols import MAX_PARAMETER_BYTES, Activation, size_of
from warpsim.ptx.lowering.words import LONG
from warpsim.ptx.syntax import Function, Variable

Actuals = list[Sequence[Register]]
"""The registers of each parameter, or of each result."""
Code = list[Instruction | Label]


@dataclass
class _Routine:
    function: Function
    link: Register
    """The place in `returns` to which it goes back."""
    entry: Label = field(default_factory=Label)
    returns: list[Label] = field(default_factory=list)
    code: Code = field(default_factory=list)


class Recursion:
    """The recursive functions that one call from outside leads to."""

    def __init__(self, e: Emitter, inline: Callable[[Function, Actuals, Actuals], None]) -> None:
        self.e, self._inline = e, inline
        self._routines: list[_Routine] = []
        self._jumps: dict[Instruction, Label] = {}
        """Each call, and where it returns."""
        self._passing: list[Register] = []
        """These carry the link and the arguments into a call, and the results out."""

    def enter(self, function: Function, results: Actuals, arguments: Actuals) -> None:
        e, end, origin = self.e, Label(), self.e.origin
        self.call(function, results, arguments)
        e.emit(Op.BRANCH, target=end)
        for routine in self._routines:  # it grows as they are read
            self._read(routine)
        e.origin = origin
        for routine in self._routines:
            self._write(routine)
        e.code.append(end)

    def call(self, function: Function, results: Actuals, arguments: Actuals) -> None:
        e = self.e
        routine = next((r for r in self._routines if r.function is function), None)
        if routine is None:
            self._routines.append(routine := _Routine(function, e.new()))
        self._send([e.literal(len(routine.returns)), *_fitted(arguments, function.parameters, e.zero)])
        routine.returns.append(Label())
        jump = Instruction(Op.BRANCH, target=routine.entry, origin=e.origin)
        self._jumps[jump] = routine.returns[-1]
        e.code += jump, routine.returns[-1]
        self._receive(_fitted(results, function.results, e.new()))

    def _send(self, words: Sequence[Register]) -> None:
        self._passing += self.e.builder.registers(max(0, len(words) - len(self._passing)))
        for to, word in zip(self._passing, words, strict=False):
            self.e.emit(Op.MOV, [to], [word], LONG)

    def _receive(self, words: Sequence[Register]) -> None:
        self._passing += self.e.builder.registers(max(0, len(words) - len(self._passing)))
        for to, word in zip(words, self._passing, strict=False):
            self.e.emit(Op.MOV, [to], [word], LONG)

    def _read(self, routine: _Routine) -> None:
        e, function = self.e, routine.function
        results, parameters = (
            list[Sequence[Register]](e.builder.registers(_word_count(variable)) for variable in variables)
            for variables in (function.results, function.parameters)
        )
        size = e.late_literal()
        e.storage.activation = frame = Activation(e.new())
        with e.writing_to(routine.code):
            self._receive([routine.link, *chain(*parameters)])
            e.emit(Op.MOV, [frame.base], [stack_of(e).top], LONG)
            grow_stack(e, size)
            self._inline(function, results, parameters)
            e.emit(Op.MOV, [stack_of(e).top], [frame.base], LONG)
            self._send(list(chain(*results)))
        e.literals[size] = round_up(frame.size, STACK_ALIGNMENT)
        e.storage.activation = None

    def _write(self, routine: _Routine) -> None:
        e, kept = self.e, self._live_across_calls(routine)
        after = {self._jumps[jump]: registers for jump, registers in kept.items()}
        e.code.append(routine.entry)
        for item in routine.code:
            if isinstance(item, Instruction) and item in kept:
                e.origin = item.origin or e.origin
                self._push(kept[item])
            e.code.append(item)
            if isinstance(item, Label) and item in after:
                self._pop(after[item])
        for number, label in enumerate(routine.returns[1:], 1):
            with e.guarded(e.compare(routine.link, Relation.EQUAL, e.literal(number))):
                e.emit(Op.BRANCH, target=label)
        e.emit(Op.BRANCH, target=routine.returns[0])

    def _live_across_calls(self, routine: _Routine) -> dict[Instruction, list[Register]]:
        """The registers that each call must save. For liveness, a call counts as one instruction and not a branch."""
        marks = {jump: Instruction(Op.FENCE) for jump in self._jumps}
        code = [marks.get(item, item) if isinstance(item, Instruction) else item for item in routine.code]
        blocks = to_blocks([*code, Instruction(Op.MOV, src=(routine.link,)), Instruction(Op.EXIT)])
        written = {register for i in code if isinstance(i, Instruction) for register in i.dst}
        own = sorted(written - {*self._passing, stack_of(self.e).top, *self.e.clocks.values()})
        jumps = {mark: jump for jump, mark in marks.items()}
        found = {}
        for block, live in live_out(blocks).items():
            for i in reversed(block.instructions):
                if i in jumps:
                    found[jumps[i]] = [register for register in own if (live >> register) & 1]
                live = (live & ~mask_of(set(i.dst if i.guard is None else ()))) | mask_of(set(reads(i)))
        return found

    def _push(self, registers: list[Register]) -> None:
        grow_stack(self.e, self.e.literal(_room(registers)))
        for number, register in enumerate(registers, 1):
            self.e.emit(Op.STORE, (), [register], LONG, global_=self._slot(number), width=8, flags=Flag.LOCAL)

    def _pop(self, registers: list[Register]) -> None:
        e, top = self.e, stack_of(self.e).top
        for number, register in enumerate(registers, 1):
            e.emit(Op.LOAD, [register], (), LONG, global_=self._slot(number), width=8, flags=Flag.LOCAL)
        e.emit(Op.SUB, [top], [top, e.literal(_room(registers))], LONG)

    def _slot(self, depth: int) -> Address:
        return Address(offset=-8 * depth, lanes=stack_of(self.e).top)


def _room(registers: list[Register]) -> int:
    return round_up(8 * len(registers), STACK_ALIGNMENT)


def _word_count(variable: Variable) -> int:
    return ceil_div(min(size_of(variable), MAX_PARAMETER_BYTES), 8)


def _fitted(actuals: Actuals, formals: list[Variable], filler: Register) -> list[Register]:
    """As many registers for each as the function declares. A pointer may lead to one with other sizes."""
    counts = map(_word_count, formals)
    return [word for words, count in zip(actuals, counts, strict=True) for word in [*words, *[filler] * count][:count]]
