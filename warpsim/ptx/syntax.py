"""PTX's grammar. It knows the shape of a statement, and no instruction by name."""

import functools
import struct
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from warpsim.errors import WarpsimError

MAX_CHARACTERS = 1 << 23
_MAX_QUOTED = 200  # characters of a line with a mistake
_MAX_LOCATION_DIGITS = 9
_CONSTANT_LIMIT = 1 << 65  # keeps a chain of products from growing without end

_GRAMMAR = r"""
start: (target | file | variables | function | ".version" NUMBER | ".address_size" NUMBER | _PRAGMA)*
target: ".target" NAME ("," NAME)*
file: ".file" NUMBER STRING ("," NUMBER)*
function: [qualifiers] KIND [parameters] NAME [parameters] [qualifiers] (scope | ";")
parameters: "(" (parameter ("," parameter)*)? ")"
parameter: qualifiers declarator
variables: qualifiers declarator ("," declarator)* ";"
qualifiers: qualifier+
qualifier: WORD (NUMBER ("," NUMBER)*)?
declarator: NAME ["<" NUMBER ">"] dimensions ["=" operand]
dimensions: ("[" [NUMBER] "]")*
scope: "{" (instruction | label | variables | scope | location | _PRAGMA)* "}"
location: LOCATION
label: NAME ":"
instruction: ["@" term] NAME (operand ("," operand)*)? ";"

?operand: sum | vector | address | term "|" term -> pair | "(" (sum ("," sum)*)? ")" -> vector
vector: "{" (operand ("," operand)*)? "}"
address: "[" sum ["," vector] "]"
?sum: product | sum "+" product -> plus | sum "-" product -> minus
?product: term | product "*" term -> times
term: NAME -> name | NAME "(" NAME ")" -> generic | NUMBER -> number | "!" term -> negated | "-" term -> negative

KIND.2: /\.(entry|func)\b/
LOCATION.2: /\.loc\s[^\n;\/]*/
_PRAGMA.2: /\.pragma[^;]*;/
WORD: /\.[A-Za-z_]\w*/
NAME: /[A-Za-z_$%][\w$]*(\.\w+(::\w+)*)*/
NUMBER: /(?a:0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}|0[xX][0-9a-fA-F]{1,16}U?|0[bB][01]{1,64}U?)/
      | /(?a:(?!0[fFdDxXbB])\d{1,20}(\.\d*)?([eE][-+]?\d{1,3})?U?)/
STRING: /"[^"\n]*"/
%ignore /(\s+|\/\/[^\n]*|\/\*(?s:.*?)\*\/|\.section\s+[\w.]+\s*\{[^}]*\})+/
"""


class PtxError(WarpsimError):
    """The PTX is malformed, or uses something that warpsim doesn't have."""


class Single(int):
    """The bits of a float, written as 0f and eight hexadecimal digits."""


class Term(NamedTuple):
    """A name, a number, or their sum."""

    name: str = ""
    number: int | float = 0
    negated: bool = False


class Vector(NamedTuple):
    items: tuple["Operand", ...]


class Pointer(NamedTuple):
    """[base], or [tensor map, {coordinates}]."""

    base: Term
    coordinates: Vector | None


Operand = Term | Vector | Pointer
Qualifiers = dict[str, list[int]]


class Statement(NamedTuple):
    line: int
    guard: Term | None
    opcode: str
    operands: tuple[Operand, ...]


class Variable(NamedTuple):
    line: int
    name: str
    registers: int | None
    """How many, where %r<9> declares %r0 to %r8."""
    dimensions: list[int | None]
    initial: Operand | None
    qualifiers: Qualifiers


class Mark(NamedTuple):
    """A label."""

    line: int
    name: str


class Location(NamedTuple):
    """(file, line, column) in the source, and of the call if this was inlined."""

    place: tuple[int, ...]
    caller: tuple[int, ...]


class Scope(NamedTuple):
    items: list["Statement | Variable | Mark | Location | Scope"]


class Function(NamedTuple):
    name: str
    is_entry: bool
    results: list[Variable]
    parameters: list[Variable]
    directives: Qualifiers
    body: Scope | None


class Module(NamedTuple):
    target: str
    files: dict[int, str]
    variables: list[Variable]
    functions: dict[str, Function]
    lines: list[str]


class _Target(NamedTuple):
    name: str


class _File(NamedTuple):
    number: int
    path: str


_EXPRESSION = Term("an expression")
"""Stands for any expression but a name plus a number. Nothing can be declared with its name."""


@functools.lru_cache(maxsize=4)
def parse(text: str) -> Module:
    if len(text) > MAX_CHARACTERS:
        raise PtxError(f"the PTX has {len(text)} characters, and the limit is {MAX_CHARACTERS}")
    lines = text.split("\n")
    try:
        items = _parser().parse(text)
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        cause = "it ends too soon" if ended else f"there is a syntax error at column {error.column}"
        raise PtxError(f"PTX line {error.line}: {cause}\n  {lines[error.line - 1].strip()[:_MAX_QUOTED]}") from None
    return _module(items, lines)


def _module(items: list, lines: list[str]) -> Module:
    """A function's definition takes the place of its declarations."""
    functions = sorted((item for item in items if isinstance(item, Function)), key=lambda f: f.body is not None)
    return Module(
        target=next((item.name for item in items if isinstance(item, _Target)), ""),
        files={item.number: item.path for item in items if isinstance(item, _File)},
        variables=[item for item in items if isinstance(item, Variable)],
        functions={function.name: function for function in functions},
        lines=lines,
    )


@functools.cache
def _parser() -> Any:
    return Lark(_GRAMMAR, parser="lalr", transformer=_Builder())


def _number(text: str) -> int | float:
    prefix, digits = text[:2].lower(), text.removesuffix("U")
    if prefix == "0f":
        return Single(text[2:], 16)
    if prefix == "0d":
        return struct.unpack(">d", bytes.fromhex(text[2:]))[0]
    if prefix in ("0x", "0b"):
        return int(digits, 0)
    if not digits.isdigit():
        return float(digits)
    is_octal = digits.startswith("0") and max(digits) < "8"
    return int(digits, 8 if is_octal else 10)


def _integer(token: Token) -> int:
    number = _number(token)
    if isinstance(number, float):
        raise PtxError(f"PTX line {token.line}: {token} is not a whole number")
    return number


def _place(text: str) -> tuple[int, ...]:
    return tuple(int(word[:_MAX_LOCATION_DIGITS]) for word in text.replace(",", " ").split() if word.isdecimal())


def _flat(items: tuple) -> list:
    return [part for item in items for part in (item if type(item) is list else [item])]


def _combined(left: Term, right: Term, number: int | float, allowed: bool) -> Term:
    exact = type(left.number) is type(right.number) is int and abs(number) < _CONSTANT_LIMIT
    return Term(left.name or right.name, number) if allowed and exact else _EXPRESSION


@v_args(inline=True)
class _Builder(Transformer):
    """One method for each rule of the grammar."""

    def start(self, *items: Any) -> list:
        return _flat(items)

    def target(self, name: Token, *options: Token) -> _Target:
        return _Target(str(name))

    def file(self, number: Token, path: Token, *stamps: Token) -> _File:
        return _File(_integer(number), path[1:-1])

    def function(
        self, _: Any, kind: Token, results: Any, name: Token, parameters: Any, directives: Any, body: Any = None
    ) -> Function:
        return Function(str(name), kind == ".entry", results or [], parameters or [], directives or {}, body)

    def parameters(self, *variables: Variable) -> list[Variable]:
        return list(variables)

    def parameter(self, qualifiers: Qualifiers, variable: Variable) -> Variable:
        return variable._replace(qualifiers=qualifiers)

    def variables(self, qualifiers: Qualifiers, *variables: Variable) -> list[Variable]:
        return [variable._replace(qualifiers=qualifiers) for variable in variables]

    def qualifiers(self, *pairs: tuple[str, list[int]]) -> Qualifiers:
        return dict(pairs)

    def qualifier(self, word: Token, *numbers: Token) -> tuple[str, list[int]]:
        return word[1:], list(map(_integer, numbers))

    def declarator(self, name: Token, count: Token | None, dimensions: list, initial: Operand | None) -> Variable:
        return Variable(name.line or 0, str(name), _integer(count) if count else None, dimensions, initial, {})

    def dimensions(self, *sizes: Token | None) -> list[int | None]:
        return [_integer(size) if size else None for size in sizes]

    def scope(self, *items: Any) -> Scope:
        return Scope(_flat(items))

    def location(self, text: Token) -> Location:
        place, _, caller = text.partition("inlined_at")
        return Location(_place(place), _place(caller))

    def label(self, name: Token) -> Mark:
        return Mark(name.line or 0, str(name))

    def instruction(self, guard: Term | None, opcode: Token, *operands: Operand) -> Statement:
        return Statement(opcode.line or 0, guard, str(opcode), operands)

    def vector(self, *items: Operand) -> Vector:
        return Vector(items)

    def pair(self, first: Term, second: Term) -> Vector:
        return Vector((first, second))

    def address(self, base: Term, coordinates: Vector | None) -> Pointer:
        return Pointer(base, coordinates)

    def plus(self, left: Term, right: Term) -> Term:
        return _combined(left, right, left.number + right.number, not (left.name and right.name))

    def minus(self, left: Term, right: Term) -> Term:
        return _combined(left, right, left.number - right.number, not right.name)

    def times(self, left: Term, right: Term) -> Term:
        return _combined(left, right, left.number * right.number, not (left.name or right.name))

    def name(self, name: Token) -> Term:
        return Term(str(name))

    def generic(self, _: Token, name: Token) -> Term:
        return Term(str(name))

    def number(self, text: Token) -> Term:
        return Term("", _number(text))

    def negated(self, term: Term) -> Term:
        return term._replace(negated=not term.negated)

    def negative(self, term: Term) -> Term:
        if isinstance(term.number, Single):
            return Term("", Single(term.number ^ 1 << 31))
        return _EXPRESSION if term.name else Term("", -term.number)
