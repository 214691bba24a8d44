"""What names stand for: registers, variables in each state space, parameters and labels."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpsim.isa.formats import U64
from warpsim.layout.gemm import ceil_div, round_up
from warpsim.program.builder import Builder
from warpsim.program.instructions import Label, Register
from warpsim.ptx.lowering.words import KINDS, Kind, RefusalError
from warpsim.ptx.syntax import Operand, Term, Variable, Vector

MAX_VARIABLE_BYTES = 1 << 28
MAX_PARAMETER_BYTES = 32_764
MAX_CONSTANT_BYTES = 1 << 16
MAX_LOCAL_BYTES = 1 << 16
DYNAMIC_ALIGNMENT = 16
_NUMBERED = re.compile(r"(.*?)(0|[1-9][0-9]{0,9})")


class Declared(NamedTuple):
    """A register."""

    register: Register
    bits: int

    @property
    def words(self) -> tuple[Register, ...]:
        """128 bits take two."""
        return tuple(Register(self.register + n) for n in range(ceil_div(self.bits, 64)))


class Place(NamedTuple):
    """A variable. Only in static shared memory is its address known, and not relative to where its space starts."""

    space: str
    address: int
    symbol: str = ""
    """What a launch calls that start, in global, constant or parameter memory."""
    base: Register | None = None
    """What holds that start, for a variable on the stack."""


@dataclass
class Activation:
    """The local variables of one call of a recursive function."""

    base: Register
    size: int = 0


class Reference(NamedTuple):
    """An address among a variable's initial values."""

    holder: str
    offset: int
    size: int
    address: Term


@dataclass
class CallParameter:
    """A parameter or a result of a function. It lives in registers, eight bytes to each."""

    variable: Variable
    words: list[Register]


class BranchTargets(NamedTuple):
    names: list[str]


Symbol = Declared | Place | CallParameter | BranchTargets | Label


class Storage:
    """Gives each variable its address."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.sizes = {"shared": 0, "local": 0}
        self.constant_bytes = 0
        self.activation: Activation | None = None
        self.references: list[Reference] = []
        self.dynamic_alignment = DYNAMIC_ALIGNMENT
        self.contents: dict[str, np.ndarray] = {}

    @property
    def dynamic_start(self) -> int:
        return round_up(self.sizes["shared"], self.dynamic_alignment)

    def place(self, variable: Variable) -> Place:
        space = next((s for s in ("shared", "local", "global", "const") if s in variable.qualifiers), "")
        if not space:
            raise RefusalError(f"{variable.name} is in no state space that warpsim has")
        if "extern" in variable.qualifiers:
            if space != "shared":
                raise RefusalError(f"{variable.name} is defined in another module")
            self.dynamic_alignment = max(self.dynamic_alignment, alignment_of(variable))
            return Place("dynamic", 0)
        if space == "local" and (frame := self.activation):
            address = round_up(frame.size, alignment_of(variable))
            frame.size = address + size_of(variable)
            return Place(space, address, base=frame.base)
        if space in self.sizes:
            address = round_up(self.sizes[space], alignment_of(variable))
            self.sizes[space] = address + size_of(variable)
            if self.sizes["local"] > MAX_LOCAL_BYTES:
                raise RefusalError(f"a thread's local memory is limited to {MAX_LOCAL_BYTES} bytes")
            return Place(space, address)
        if sum(map(len, self.contents.values())) + size_of(variable) > MAX_VARIABLE_BYTES:
            raise RefusalError(f"a module's variables are limited to {MAX_VARIABLE_BYTES} bytes")
        self.constant_bytes += size_of(variable) if space == "const" else 0
        if self.constant_bytes > MAX_CONSTANT_BYTES:
            raise RefusalError(f"a GPU has {MAX_CONSTANT_BYTES} bytes for constant variables, and they take more")
        name = f"{variable.name} (line {variable.line})"
        if name not in self.contents:
            self.contents[name] = self._contents(name, variable)
        return Place(space, 0, name)

    def reserve(self, name: str, space: str, element: str, count: int = 1, alignment: int = 1) -> Place:
        """An array that a lowering needs, and that the PTX doesn't declare."""
        qualifiers = {space: [], element: [], "align": [alignment]}
        return self.place(Variable(0, name, registers=None, dimensions=[count], initial=None, qualifiers=qualifiers))

    def _contents(self, name: str, variable: Variable) -> np.ndarray:
        contents = np.zeros(size_of(variable), np.uint8)
        size = element_bytes(variable)
        for index, term in _initial_values(variable):
            if index * size >= len(contents):
                raise RefusalError(f"{variable.name} has more initial values than elements")
            if term.name:
                self.references.append(Reference(name, index * size, size, term))
            else:
                bits = kind_of(variable).encode(term.number)
                contents.data[index * size : (index + 1) * size] = bits.to_bytes(size, "little")
        return contents


class Names:
    """One scope. A register or variable takes room only once it is used."""

    def __init__(self, storage: Storage, outer: "Names | None" = None) -> None:
        self.storage, self.outer = storage, outer
        self.symbols: dict[str, Symbol] = {}
        self._unused: dict[str, Variable] = {}
        self._ranges: dict[str, Variable] = {}

    def declare(self, variable: Variable) -> None:
        (self._unused if variable.registers is None else self._ranges)[variable.name] = variable

    def find(self, name: str) -> Symbol | None:
        if name not in self.symbols:
            variable = self._unused.get(name) or self._range_with(name)
            if variable is None:
                return self.outer.find(name) if self.outer else None
            self.symbols[name] = self._allocate(variable)
        return self.symbols[name]

    def _range_with(self, name: str) -> Variable | None:
        match = _NUMBERED.fullmatch(name) if self._ranges else None
        variable = self._ranges.get(match[1]) if match else None
        return variable if match and variable and int(match[2]) < (variable.registers or 0) else None

    def _allocate(self, variable: Variable) -> Symbol:
        if "reg" in variable.qualifiers:
            if size_of(variable) > element_bytes(variable):
                raise RefusalError("warpsim has no vector registers")
            bits = kind_of(variable).bits
            return Declared(self.storage.builder.registers(ceil_div(bits, 64))[0], bits)
        if "param" not in variable.qualifiers:
            return self.storage.place(variable)
        if size_of(variable) > MAX_PARAMETER_BYTES:
            raise RefusalError(f"a parameter is limited to {MAX_PARAMETER_BYTES} bytes")
        return CallParameter(variable, self.storage.builder.registers(ceil_div(size_of(variable), 8)))


def kind_of(variable: Variable) -> Kind:
    for word in variable.qualifiers:
        if word in KINDS:
            return KINDS[word]
        if word == "b128":
            return Kind(U64, 2)
    raise RefusalError(f"{variable.name} has no type that warpsim knows")


def element_bytes(variable: Variable) -> int:
    return max(1, kind_of(variable).bits // 8)


def size_of(variable: Variable) -> int:
    vector = next((n for n in (2, 4) if f"v{n}" in variable.qualifiers), 1)
    open_ended = len(variable.initial.items) if isinstance(variable.initial, Vector) else 0
    elements = math.prod(open_ended if size is None else size for size in variable.dimensions[:8])
    return elements * vector * element_bytes(variable)


def alignment_of(variable: Variable) -> int:
    """After .ptr, an alignment is that of what is pointed at."""
    stated = [] if "ptr" in variable.qualifiers else variable.qualifiers.get("align", [])
    return max([element_bytes(variable), *stated])


def lay_out(parameters: list[Variable]) -> tuple[list[int], int]:
    """Each one's offset, and the bytes of them all."""
    offsets, end = [], 0
    for variable in parameters:
        offsets.append(round_up(end, alignment_of(variable)))
        end = offsets[-1] + size_of(variable)
    if end > MAX_PARAMETER_BYTES:
        raise RefusalError(f"they take {end} bytes, and the limit is {MAX_PARAMETER_BYTES}")
    return offsets, end


def _initial_values(variable: Variable) -> Iterator[tuple[int, Term]]:
    """Each with its element's number. A row that is cut short is filled with zeros."""
    sides = [side or 1 for side in variable.dimensions] + [n for n in (2, 4) if f"v{n}" in variable.qualifiers]
    pending: list[tuple[int, int, Operand]] = [] if variable.initial is None else [(0, 0, variable.initial)]
    for first, depth, item in pending:
        if isinstance(item, Term):
            yield first, item
        elif isinstance(item, Vector):
            row = math.prod(sides[depth + 1 :])
            step = row if any(isinstance(part, Vector) for part in item.items) else 1
            pending += ((first + n * step, depth + 1, part) for n, part in enumerate(item.items))
        else:
            raise RefusalError(f"{variable.name} has square brackets among its initial values")
