"""Which of a module's functions may call which."""

import re
from functools import cached_property
from typing import NamedTuple

from warpsim.ptx.syntax import Function, Module, Operand, Statement, Term, Vector

CALLS = ("call", "call.uni")
FIRST_FUNCTION, FUNCTION_BYTES = 1 << 46, 16
"""Where functions seem to lie. No memory is there."""
_NAMED_AS_A_VALUE = re.compile(r"[,{(=]\s*([A-Za-z_$][\w$]*)(?![\w$]|\s*,\s*\()")


class Call(NamedTuple):
    results: tuple[Operand, ...]
    target: Term
    arguments: tuple[Operand, ...]

    @classmethod
    def of(cls, statement: Statement) -> "Call":
        """(results), target, (arguments), and for a pointer a prototype. Only the target must be there."""
        operands = list(statement.operands)

        def take_list() -> tuple[Operand, ...]:
            first = operands[0] if operands else None
            if isinstance(first, Vector):
                del operands[0]
                return first.items
            return (operands.pop(0),) if isinstance(first, Term) and not first.name else ()

        results = take_list()
        target = operands.pop(0) if operands else None
        return cls(results, target if isinstance(target, Term) else Term(), take_list())


class CallGraph:
    def __init__(self, module: Module) -> None:
        self.module, self.functions = module, module.functions
        numbers = {name: number for number, name in enumerate(self.functions)}
        self.addresses = {
            name: FIRST_FUNCTION + FUNCTION_BYTES * numbers[function.name] for name, function in self.functions.items()
        }
        self._callees: dict[str, set[str]] = {}

    def targets(self, call: Call) -> list[Function]:
        """A pointer may lead to any function whose address the module takes, if that has as many parameters."""
        if call.target.name in self.functions:
            return [self.functions[call.target.name]]
        shape = len(call.results), len(call.arguments)
        return [f for f in self._pointed_at if (len(f.results), len(f.parameters)) == shape]

    def reached_from(self, function: Function) -> list[Function]:
        """All that it calls, directly or not. A recursive function is among them."""
        found, pending = set[str](), [function.name]
        while pending:
            pending += (new := self._called_by(pending.pop()) - found)
            found |= new
        return [self.functions[name] for name in sorted(found)]

    def is_recursive(self, function: Function) -> bool:
        return any(callee.name == function.name for callee in self.reached_from(function))

    def _called_by(self, name: str) -> set[str]:
        if name not in self._callees:
            body = self.functions[name].body
            calls = [Call.of(s) for s in body.statements() if s.opcode in CALLS] if body else []
            self._callees[name] = {function.name for call in calls for function in self.targets(call)}
        return self._callees[name]

    @cached_property
    def _pointed_at(self) -> list[Function]:
        named = set(_NAMED_AS_A_VALUE.findall("\n".join(self.module.lines)))
        found = {f.name: f for name, f in self.functions.items() if name in named and f.body and not f.is_entry}
        return list(found.values())
