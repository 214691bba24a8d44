"""Walks the statements of a kernel and of the functions that it calls, and hands each to its lowering."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from warpsim.errors import WarpsimError
from warpsim.program.instructions import Label, Origin
from warpsim.ptx import lowering  # noqa: F401 - fills LOWERINGS
from warpsim.ptx.call_graph import CALLS, CallGraph
from warpsim.ptx.calls import Calls
from warpsim.ptx.lowering.capabilities import KEPT_OPCODES, check_capability
from warpsim.ptx.lowering.emitter import LOWERINGS, MAX_INSTRUCTIONS, Emitter
from warpsim.ptx.lowering.symbols import BranchTargets, Names
from warpsim.ptx.lowering.words import PREDICATE, RefusalError, Words
from warpsim.ptx.sources import source_text
from warpsim.ptx.syntax import (
    Body,
    Function,
    Location,
    Mark,
    Module,
    Operand,
    PtxError,
    Scope,
    Statement,
    Term,
    Variable,
    Vector,
)

MAX_DEPTH = 64
MAX_QUOTED = 160


class Reader:
    def __init__(self, module: Module, graph: CallGraph, emitter: Emitter, folder: Path | None) -> None:
        """`folder` is where the source files may be."""
        self.module, self.e, self.folder = module, emitter, folder
        self.calls = Calls(graph, emitter, self.read_function)
        self.depth = self.statements = 0
        self.source, self.own_file = ("", ""), 0
        self.files: dict[str, list[str]] = {}
        self.sources: dict[tuple[int, ...], tuple[str, str]] = {}
        for variable in module.variables:
            emitter.names.declare(variable)

    def read_function(self, function: Function, names: Names) -> None:
        assert function.body
        outer = self.e.names, self.e.written_once
        writes = Counter([*_written(function.body), *(variable.name for variable in function.parameters)])
        self.e.names, self.e.written_once = names, {name for name, count in writes.items() if count == 1}
        self._read_scope(function.body.scope)
        self.e.names, self.e.written_once = outer

    def _read_scope(self, scope: Scope) -> None:
        e = self.e
        if self.depth == MAX_DEPTH:
            raise PtxError(f"PTX line {e.origin.line}: calls or braces nest more than {MAX_DEPTH} deep")
        outer = e.names
        e.names = Names(e.storage, e.names)
        self.depth = self.depth + 1
        labels = self._declare_labels(scope)
        for item in scope.items:
            if isinstance(item, Statement):
                with self._at(item.line):
                    self._read_statement(item)
            elif isinstance(item, Location):
                self._locate(item)
            elif isinstance(item, Mark):
                e.code.append(labels[item.name])
            elif isinstance(item, Variable):
                e.names.declare(item)
            else:
                self._read_scope(item)
        e.names, self.depth = outer, self.depth - 1

    def _declare_labels(self, scope: Scope) -> dict[str, Label]:
        labels: dict[str, Label] = {}
        targets = BranchTargets([])
        for item in scope.items:
            if isinstance(item, Mark):
                if item.name in labels:
                    raise PtxError(f"PTX line {item.line}: the label {item.name} is there twice")
                self.e.names.symbols[item.name] = labels[item.name] = Label()
                targets = BranchTargets([])
            elif isinstance(item, Variable) and "branchtargets" in item.qualifiers and labels:
                targets.names.append(item.name)
                self.e.names.symbols[next(reversed(labels))] = targets
        return labels

    def _locate(self, location: Location) -> None:
        """What was inlined from another file counts towards the line that calls it."""
        file, line, *_ = (*location.place, 0, 0)
        self.own_file = self.own_file or file
        if file != self.own_file and location.caller:
            self.source = self.sources.get(location.caller, self.source)
        elif line:
            name = PureWindowsPath(self.module.files.get(file, "source")).name
            if name not in self.files:
                self.files[name] = source_text(self.folder / name) if self.folder else []
            self.source = f"{name}:{line}", " ".join("".join(self.files[name][line - 1 : line]).split())[:MAX_QUOTED]
        self.sources[location.place] = self.source

    @contextmanager
    def _at(self, line: int) -> Iterator[None]:
        text = " ".join(self.module.lines[line - 1][: 4 * MAX_QUOTED].partition("//")[0].split())
        origin = self.e.origin = Origin(
            line, text[:MAX_QUOTED] + ("..." if len(text) > MAX_QUOTED else ""), *self.source
        )
        try:
            yield
        except PtxError:
            raise
        except (RefusalError, WarpsimError) as error:
            raise PtxError(f"{origin.place}: {error}\n  {origin.text}") from None

    def _read_statement(self, statement: Statement) -> None:
        e, guard = self.e, statement.guard
        self.statements += 1
        if self.statements > MAX_INSTRUCTIONS:
            raise RefusalError(f"a kernel is limited to {MAX_INSTRUCTIONS} instructions")
        predicate = e.value(guard._replace(negated=False), PREDICATE) if guard else None
        with e.guarded(predicate, bool(guard and guard.negated)):
            if statement.opcode in CALLS:
                self.calls.call(statement)
            elif statement.opcode in ("ret", "ret.uni"):
                self.calls.return_()
            else:
                _read_instruction(e, statement.opcode, statement.operands)


def _read_instruction(e: Emitter, opcode: str, operands: tuple[Operand, ...]) -> None:
    name, qualifiers = _split(opcode)
    words, lower = Words(name, list(qualifiers)), LOWERINGS[name]
    check_capability(opcode, e.gpu)
    if not _takes(lower, len(operands)):
        raise RefusalError(f"warpsim has no {opcode} with {len(operands)} operands")
    lower(e, words, *operands)
    if words.left:
        raise RefusalError(f"warpsim doesn't have {words.name} with .{words.left[0]}")


@functools.lru_cache(maxsize=KEPT_OPCODES)
def _split(opcode: str) -> tuple[str, tuple[str, ...]]:
    """The longest name in LOWERINGS that has all its words in the opcode, in any order, and the other words."""
    first, *others = opcode.split(".")
    names = [words for name in LOWERINGS if (words := name.split("."))[0] == first and set(words[1:]) <= set(others)]
    if not names:
        raise RefusalError(f"warpsim doesn't have the instruction {opcode}")
    best = max(names, key=lambda words: (len(words), words[1:] == others[: len(words) - 1]))
    return ".".join(best), tuple(word for word in others if word not in best[1:])


@functools.cache
def _takes(lower: Callable[..., None], operands: int) -> bool:
    try:
        inspect.signature(lower).bind(*range(2 + operands))
    except TypeError:
        return False
    return True


def _written(body: Body) -> Iterator[str]:
    """The names in each statement's first operand."""
    for statement in body.statements():
        for first in statement.operands[:1]:
            parts = first.items if isinstance(first, Vector) else [first]
            yield from (part.name for part in parts if isinstance(part, Term))
