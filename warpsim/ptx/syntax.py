"""PTX's grammar. It knows the shape of a statement, and no instruction by name.

A function's body is parsed when it is first needed, so what one kernel has neither slows nor stops another.
"""

import functools
import operator
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from warpsim.errors import WarpsimError

MAX_CHARACTERS = 1 << 26
_MAX_QUOTED = 200  # characters of a line with a mistake
_MAX_LOCATION_DIGITS = 9
_CONSTANT_LIMIT = 1 << 65  # keeps a chain of products from growing without end

_GRAMMAR = r"""
module: (target | file | alias | variables | function | ".version" NUMBER | ".address_size" NUMBER)*
target: ".target" NAME ("," NAME)*
file: ".file" NUMBER STRING+ ("," NUMBER)*
alias: ".alias" NAME "," NAME ";"
function: [qualifiers] KIND [parameters] NAME [parameters] [qualifiers] ("{" NUMBER "}" | ";")
parameters: "(" (parameter ("," parameter)*)? ")"
parameter: qualifiers declarator
variables: qualifiers declarator ("," declarator)* ";"
qualifiers: qualifier+
qualifier: WORD (NUMBER ("," NUMBER)*)?
declarator: NAME ["<" NUMBER ">"] dimensions ["=" operand]
dimensions: ("[" [NUMBER] "]")*
scope: "{" (instruction | label | variables | scope | location | _PROTOTYPE)* "}"
location: LOCATION
label: NAME ":"
instruction: ["@" guard] NAME suffixes (operand ("," operand)*)? ";"
guard: NAME -> name | "!" guard -> negated
suffixes: WORD*

?operand: either | vector | address
vector: "{" (operand ("," operand)*)? "}"
address: "[" either ("," (vector | term))* "]"
!?either: differing | either "|" differing -> binary
!?differing: both | differing "^" both -> binary
!?both: shifted | both "&" shifted -> binary
!?shifted: sum | shifted ("<<" | ">>") sum -> binary
!?sum: product | sum ("+" | "-") product -> binary
!?product: term | product ("*" | "/") term -> binary
term: NAME -> name | NAME "(" NAME ")" -> generic | NUMBER -> number | NUMBER "(" sum ")" -> masked
    | "!" term -> negated | "-" term -> negative | "~" term -> inverted | "(" (either ("," either)*)? ")" -> group

KIND.2: /\.(entry|func)\b/
LOCATION.2: /\.loc\s[^\n;\/]*/
_PROTOTYPE.2: /\.callprototype[^;]*;/
WORD: /\.[A-Za-z_]\w*(::\w+)*/
NAME: /[A-Za-z_$%][\w$]*(\.\w+(::\w+)*)*/
NUMBER: /(?a:0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}|0[xX][0-9a-fA-F]{1,16}U?|0[bB][01]{1,64}U?)/
      | /(?a:(?!0[fFdDxXbB])\d{1,20}(\.\d*)?([eE][-+]?\d{1,3})?U?)/
STRING: /"[^"\n]*"/
BLANK.3: /(\s+|\/\/[^\n]*|\/\*(?s:.*?)\*\/)+/
UNREAD.3: /\.section\s+[\w.]+\s*\{[^}]*\}|\.pragma[^;]*;|\.attribute\s*\([^()]*(\([^()]*\))?\s*\)/
%ignore BLANK
%ignore UNREAD
"""
_SKIPPED = r'//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|"[^"\n]*"|\.pragma[^;]*;?'
_OUTSIDE_BODIES = re.compile(rf"{_SKIPPED}|(?P<header>\.(?:entry|func)\b)|[;{{]")
_INSIDE_BODIES = re.compile(rf"{_SKIPPED}|[{{}}]")
_INLINE_ASM = re.compile(r"(?s)// begin inline asm.*?(?:// end inline asm|\Z)")
_LOCATION = re.compile(r"\.loc\s[^\n;/]*")
_ESCAPED_BYTE = re.compile(rb"\\\\|\\([23][0-7]{2})")
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: int(Fraction(a, b)) if b else _CONSTANT_LIMIT,
    "<<": lambda a, b: (a << (b % 64)) % (1 << 64),
    ">>": lambda a, b: a >> (b % 64),
    "&": operator.and_,
    "^": operator.xor,
    "|": operator.or_,
}


class PtxError(WarpsimError):
    """The PTX is malformed, or uses something that warpsim doesn't have."""


class Single(int):
    """The bits of a float, written as 0f and eight hexadecimal digits."""


class Term(NamedTuple):
    """A name, a number, or their sum."""

    name: str = ""
    number: int | float = 0
    negated: bool = False
    byte: int | None = None
    """In an initial value, the one byte of an address that is meant."""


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


@dataclass(frozen=True, eq=False)
class Body:
    text: str
    start: int
    """In the module's text."""
    line: int
    column: int

    @functools.cached_property
    def scope(self) -> Scope:
        """Within inline asm, LLVM's .loc counts the lines of the asm as if they were lines of the source."""
        text = _INLINE_ASM.sub(lambda asm: _LOCATION.sub("", asm[0]), self.text)
        return _parsed("\n" * (self.line - 1) + " " * self.column + text, "scope")

    def statements(self) -> Iterator[Statement]:
        scopes = [self.scope]
        for scope in scopes:
            scopes += (item for item in scope.items if isinstance(item, Scope))
            yield from (item for item in scope.items if isinstance(item, Statement))


class Function(NamedTuple):
    name: str
    is_entry: bool
    results: list[Variable]
    parameters: list[Variable]
    directives: Qualifiers
    body: Body | None


class Module(NamedTuple):
    target: str
    files: dict[int, str]
    variables: list[Variable]
    functions: dict[str, Function]
    lines: list[str]
    is_debug: bool = False
    """Whether it was built with -G."""


class _Target(NamedTuple):
    name: str
    is_debug: bool


class _File(NamedTuple):
    number: int
    path: str


class _Alias(NamedTuple):
    name: str
    of: str


class _Header(NamedTuple):
    function: Function
    body: int | None
    """Its place among the bodies that were cut out."""


_EXPRESSION = Term("an expression")
"""Stands for any expression but a name plus a number. Nothing can be declared with its name."""


@functools.lru_cache(maxsize=4)
def parse(text: str) -> Module:
    if len(text) > MAX_CHARACTERS:
        raise PtxError(f"the PTX has {len(text)} characters, and the limit is {MAX_CHARACTERS}")
    outline, bodies = _without_bodies(text)
    items = _parsed(outline, "module")
    return Module(
        target=next((item.name for item in items if isinstance(item, _Target)), ""),
        is_debug=any(item.is_debug for item in items if isinstance(item, _Target)),
        files={item.number: item.path for item in items if isinstance(item, _File)},
        variables=[item for item in items if isinstance(item, Variable)],
        functions=_functions(items, bodies),
        lines=text.split("\n"),
    )


def _without_bodies(text: str) -> tuple[str, list[Body]]:
    """Each function's body gives way to its number, and to as many line ends as it had."""
    kept, bodies = list[str](), list[Body]()
    line, copied, place, in_header = 1, 0, 0, False
    while token := _OUTSIDE_BODIES.search(text, place):
        start, place = token.span()
        if token[0] == "{" and in_header:
            place = _end_of_body(text, start)
            line = line + text.count("\n", copied, start)
            column = start - max(copied, text.rfind("\n", copied, start) + 1)
            bodies.append(Body(text[start:place], start, line, column))
            line_ends = text.count("\n", start, place)
            kept += text[copied:start], f"{{{len(bodies) - 1}}}", "\n" * line_ends
            copied, line = place, line + line_ends
        in_header = bool(token["header"]) or (in_header and token[0] not in ("{", ";"))
    return "".join([*kept, text[copied:]]), bodies


def _end_of_body(text: str, start: int) -> int:
    depth = 0
    for token in _INSIDE_BODIES.finditer(text, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if not depth:
            return token.end()
    return len(text)


def _parsed(text: str, rule: str) -> Any:
    try:
        return _parser().parse(text, start=rule)
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        cause = "it ends too soon" if ended else f"there is a syntax error at column {error.column}"
        quoted = text.split("\n")[error.line - 1].strip()[:_MAX_QUOTED]
        raise PtxError(f"PTX line {error.line}: {cause}\n  {quoted}") from None


def _functions(items: list, bodies: list[Body]) -> dict[str, Function]:
    """A function's definition takes the place of its declarations."""
    headers = [item for item in items if isinstance(item, _Header)]
    functions = {function.name: function for function, _ in headers}
    functions |= {function.name: function._replace(body=bodies[n]) for function, n in headers if n is not None}
    return functions | {i.name: functions[i.of] for i in items if isinstance(i, _Alias) and i.of in functions}


@functools.cache
def _parser() -> Any:
    return Lark(_GRAMMAR, parser="lalr", transformer=_Builder(), start=["module", "scope"])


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


def _as_term(operand: Operand) -> Term:
    """Without its parentheses."""
    while isinstance(operand, Vector) and len(operand.items) == 1:
        operand = operand.items[0]
    return operand if isinstance(operand, Term) else _EXPRESSION


@v_args(inline=True)
class _Builder(Transformer):
    """One method for each rule of the grammar."""

    def module(self, *items: Any) -> list:
        return _flat(items)

    def target(self, name: Token, *options: Token) -> _Target:
        return _Target(str(name), "debug" in options)

    def file(self, number: Token, *parts: Token) -> _File:
        """Bytes beyond ASCII are written in octal."""
        path = "/".join(part[1:-1] for part in parts if part.type == "STRING").encode(errors="replace")
        path = _ESCAPED_BYTE.sub(lambda found: bytes([int(found[1], 8)]) if found[1] else found[0], path)
        return _File(_integer(number), path.decode(errors="replace"))

    def alias(self, name: Token, of: Token) -> _Alias:
        return _Alias(str(name), str(of))

    def function(
        self, _: Any, kind: Token, results: Any, name: Token, parameters: Any, directives: Any, body: Any = None
    ) -> _Header:
        function = Function(str(name), kind == ".entry", results or [], parameters or [], directives or {}, None)
        return _Header(function, int(body) if body else None)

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

    def instruction(self, guard: Term | None, opcode: Token, suffixes: str, *operands: Operand) -> Statement:
        return Statement(opcode.line or 0, guard, opcode + suffixes, operands)

    def suffixes(self, *words: Token) -> str:
        return "".join(words)

    def vector(self, *items: Operand) -> Vector:
        return Vector(items)

    def group(self, *items: Operand) -> Operand:
        """A constant in parentheses, or the arguments of a call."""
        return items[0] if len(items) == 1 and not _as_term(items[0]).name else Vector(items)

    def address(self, base: Operand, *more: Operand) -> Pointer:
        coordinates = more[0] if len(more) == 1 and isinstance(more[0], Vector) else Vector(more)
        return Pointer(_as_term(base), coordinates if more else None)

    def binary(self, first: Operand, symbol: Token, second: Operand) -> Operand:
        """p|q is a pair of registers."""
        left, right = _as_term(first), _as_term(second)
        if symbol == "|" and left.name and right.name:
            return Vector((left, right))
        free_names = {"+": left.name and right.name, "-": right.name}.get(symbol, left.name or right.name)
        if free_names or type(left.number) is not int or type(right.number) is not int:
            return _EXPRESSION
        number = _OPERATORS[symbol](left.number, right.number)
        return Term(left.name or right.name, number) if abs(number) < _CONSTANT_LIMIT else _EXPRESSION

    def masked(self, mask: Token, address: Operand) -> Term:
        term, byte = _as_term(address), max(0, _integer(mask).bit_length() - 1) // 8
        return (
            term._replace(byte=byte) if term.name else _as_term(self.binary(term, Token("", ">>"), Term("", 8 * byte)))
        )

    def name(self, name: Token) -> Term:
        return Term(str(name))

    def generic(self, _: Token, name: Token) -> Term:
        return Term(str(name))

    def number(self, text: Token) -> Term:
        return Term("", _number(text))

    def negated(self, operand: Operand) -> Term:
        term = _as_term(operand)
        return term._replace(negated=not term.negated)

    def negative(self, operand: Operand) -> Term:
        term = _as_term(operand)
        if isinstance(term.number, Single):
            return Term("", Single(term.number ^ (1 << 31)))
        return _EXPRESSION if term.name else Term("", -term.number)

    def inverted(self, operand: Operand) -> Operand:
        return self.binary(operand, Token("", "^"), Term("", -1))
