"""Calls. A function is inlined unless it is recursive, and a call through a pointer chooses among its targets."""

from collections.abc import Callable, Sequence

from warpsim.program.instructions import Label, Register
from warpsim.program.modes import Relation, Trap
from warpsim.program.opcodes import Op
from warpsim.ptx.call_graph import Call, CallGraph
from warpsim.ptx.library import CHILD_LAUNCHES, LIBRARY
from warpsim.ptx.lowering.emitter import Emitter
from warpsim.ptx.lowering.stack import restoring_the_stack
from warpsim.ptx.lowering.symbols import CallParameter, Declared, Names, Place
from warpsim.ptx.lowering.words import LONG, RefusalError
from warpsim.ptx.mangling import plain_name
from warpsim.ptx.recursion import Actuals, Recursion
from warpsim.ptx.syntax import Function, Operand, Statement, Term


class Calls:
    def __init__(self, graph: CallGraph, e: Emitter, read_function: Callable[[Function, Names], None]) -> None:
        self.graph, self.e, self._read_function = graph, e, read_function
        self.module_names = e.names
        self.module_names.symbols |= {name: Place("code", address) for name, address in graph.addresses.items()}
        self._returns: list[Label] = []
        self._recursion: Recursion | None = None

    def call(self, statement: Statement) -> None:
        e, call = self.e, Call.of(statement)
        function = self.graph.functions.get(call.target.name)
        if function is None and not isinstance(e.names.find(call.target.name), Declared):
            raise RefusalError(f"warpsim can call only what the PTX declares, and {call.target.name} is not declared")
        with e.branched_around():
            results = list(map(self._words, call.results))
            arguments = list(map(self._words, call.arguments))
            if function:
                self._direct(function, results, arguments)
            else:
                self._indirect(call, results, arguments)

    def return_(self) -> None:
        if self._returns:
            self.e.emit(Op.BRANCH, target=self._returns[-1])
        else:
            self.e.emit(Op.EXIT)

    def _words(self, operand: Operand) -> Sequence[Register]:
        symbol = self.e.names.find(operand.name) if isinstance(operand, Term) else None
        return symbol.words if isinstance(symbol, CallParameter | Declared) else (self.e.value(operand, LONG),)

    def _indirect(self, call: Call, results: Actuals, arguments: Actuals) -> None:
        e, end = self.e, Label()
        pointer, origin = e.value(call.target, LONG), e.origin
        for function in self.graph.targets(call):
            chosen = e.compare(pointer, Relation.EQUAL, e.literal(self.graph.addresses[function.name]), LONG)
            with e.guarded(chosen), e.branched_around():
                self._direct(function, results, arguments)
                e.origin = origin
                e.emit(Op.BRANCH, target=end)
        e.emit(Op.TRAP, index=Trap.BAD_CALL)
        e.code.append(end)

    def _direct(self, function: Function, results: Actuals, arguments: Actuals) -> None:
        if (len(results), len(arguments)) != (len(function.results), len(function.parameters)):
            counts = f"{len(function.results)} results and {len(function.parameters)} parameters"
            raise RefusalError(f"{plain_name(function.name)} has {counts}")
        if function.body is None or function.is_entry:
            self._call_the_library(function.name, results, arguments)
        elif not self.graph.is_recursive(function):
            self._inline(function, results, arguments)
        elif self._recursion:
            self._recursion.call(function, results, arguments)
        else:
            self._recursion = Recursion(self.e, self._inline)
            self._recursion.enter(function, results, arguments)
            self._recursion = None

    def _inline(self, function: Function, results: Actuals, arguments: Actuals) -> None:
        """A .param of the caller's is the function's own. A register is copied."""
        assert function.body
        e = self.e
        names = Names(self.e.storage, self.module_names)
        formals = Actuals()
        for variable, actual in zip(function.results + function.parameters, results + arguments, strict=True):
            names.declare(variable)
            formal = names.find(variable.name)
            if not isinstance(formal, CallParameter | Declared):
                raise RefusalError(f"{variable.name} of {plain_name(function.name)} is neither a .param nor a .reg")
            if isinstance(formal, CallParameter) and isinstance(actual, list):
                formal.words[: len(actual)] = actual
            formals.append(formal.words)
        self._copy(formals[len(results) :], arguments)
        self._returns.append(Label())
        with restoring_the_stack(e, "alloca" in function.body.text):
            self._read_function(function, names)
            e.code.append(self._returns.pop())
        self._copy(results, formals)

    def _copy(self, targets: Actuals, sources: Actuals) -> None:
        for target, source in zip(targets, sources, strict=False):
            for to, word in zip(target, source, strict=False):
                if to != word:
                    self.e.emit(Op.MOV, [to], [word], LONG)

    def _call_the_library(self, name: str, results: Actuals, arguments: Actuals) -> None:
        provided = LIBRARY.get(name)
        if name in CHILD_LAUNCHES or name.startswith("__cudaCDP"):
            raise RefusalError("warpsim has no dynamic parallelism, so launch each kernel from the host")
        if not (provided and provided[:2] == (len(results), len(arguments)) and all(results + arguments)):
            raise RefusalError(
                f"warpsim can call {', '.join(LIBRARY)} and what the PTX defines, and not {plain_name(name)}"
            )
        provided.lower(self.e, *(words[0] for words in results + arguments))
