"""What lowerings write with: operands in, instructions of the warp program out."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import Grid
from warpsim.program.builder import Builder
from warpsim.program.flags import Flag
from warpsim.program.instructions import Address, Instruction, Label, Origin, Register, Scalar
from warpsim.program.modes import A, Relation
from warpsim.program.opcodes import Op
from warpsim.program.program import Given, Symbol
from warpsim.program.scalars import RANK_SHIFT
from warpsim.ptx.lowering.symbols import CallParameter, Declared, Names, Place, Storage
from warpsim.ptx.lowering.words import LONG, PREDICATE, WORD, Kind, RefusalError
from warpsim.ptx.syntax import Operand, Pointer, Qualifiers, Term, Vector

MAX_INSTRUCTIONS = 100_000
SHARED_WINDOW = 1 << 56
"""The generic address of shared memory. Its low 32 bits are zeros."""
GLOBAL_END = SHARED_WINDOW // 2
"""Every generic address below it is global."""
ALWAYS = 0xFF
"""The truth table of all ones."""

Function = TypeVar("Function", bound=Callable[..., None])
LOWERINGS: dict[str, Callable[..., None]] = {}
SPECIAL_REGISTERS: dict[str, Callable[["Emitter"], Register]] = {}


def lowers(*names: str) -> Callable[[Function], Function]:
    """Marks the function that lowers these instructions. It takes the emitter, the qualifiers and the operands."""

    def register(lowering: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(names, lowering))
        return lowering

    return register


@dataclass(frozen=True)
class Geometry:
    """The shapes that a kernel is lowered for. All else comes with each launch."""

    block: Grid
    cluster: Grid = (1, 1, 1)

    @property
    def threads(self) -> int:
        return math.prod(self.block)


class Stack(NamedTuple):
    """It lies after the local variables, and grows upward."""

    top: Register
    end: Register


class Emitter:
    def __init__(self, gpu: Gpu, geometry: Geometry, builder: Builder) -> None:
        self.gpu, self.geometry, self.builder = gpu, geometry, builder
        self.storage = Storage(builder)
        self.names = Names(self.storage)
        self.code: list[Instruction | Label] = []
        self.prologue: list[Instruction | Label] = []
        self.origin = Origin(0, "")
        self.guard: Register | None = None
        self.guard_flags = Flag.NONE
        self.literals: dict[Register, int] = {}
        self.givens: dict[Register, Given] = {}
        """Values that come with the launch, such as parameters. ptxas doesn't know them."""
        self.parameter_bytes = 0
        self.has_generic_shared = self.maps_addresses = False
        """Whether the kernel can have a generic address in shared memory, and an address in another block's."""
        self.window: Register | None = None
        """A GPU's shared addresses have the block's rank in their high bits. A kernel for pairs reaches the other
        block by changing those bits, so its addresses have them here too, and this register holds them."""
        self.cancel_responses: set[Register] = set()
        """The registers that clusterlaunchcontrol.query_cancel reads."""
        self.directives: Qualifiers = {}
        self.dynamic_shared, self.frame, self.frame_bytes = self.late_literal(), self.new(), self.late_literal()
        """The start of dynamic shared memory, and the start and size of the thread's local memory, are set last."""
        self.stack: Stack | None = None
        self.group_scratch: int | None = None
        self.clocks: dict[float, Register] = {}
        self.carry, self.zero = self.new(), self.literal(0)
        self.aliases: dict[Register, Register] = {}
        """The constant that each such register stands for; see `move`."""
        self.written_once: set[str] = set()
        self.notes: list[str] = []

    def new(self) -> Register:
        return self.builder.registers(1)[0]

    def literal(self, bits: int) -> Register:
        register = self.builder.constant(bits % (1 << 64))
        self.literals[register] = bits % (1 << 64)
        return register

    def late_literal(self) -> Register:
        """A constant whose value is set once the whole kernel has been read."""
        register = self.new()
        self.literals[register] = 0
        return register

    def given(self, value: Given) -> Register:
        register = self.new()
        self.givens[register] = value
        return register

    def emit(self, op: Op, dst: Any = (), src: Any = (), kind: Kind = WORD, **fields: Any) -> None:
        """One instruction, under the statement's guard."""
        if len(self.code) > MAX_INSTRUCTIONS:
            raise RefusalError(f"a kernel is limited to {MAX_INSTRUCTIONS} instructions")
        fields = {"type": kind.element.type, "source_type": kind.element.type, "guard": self.guard} | fields
        fields["flags"] = fields.get("flags", Flag.NONE) | self.guard_flags
        if self.window is not None and (shared := fields.get("shared")):
            fields["shared"] = shared._replace(lanes=self.compute(Op.SUB, shared.lanes, self.window))
        self.code.append(Instruction(op, tuple(dst), tuple(src), origin=self.origin, **fields))

    def compute(self, op: Op, *src: Register, kind: Kind = WORD, **fields: Any) -> Register:
        """An intermediate result, in a new register."""
        result = self.new()
        with self.guarded(None):
            self.emit(op, [result], src, kind, **fields)
        return result

    def compare(self, a: Register, relation: Relation, b: Register, kind: Kind = WORD) -> Register:
        return self.compute(Op.COMPARE, a, b, kind=kind, mode=relation)

    def logic(self, table: int, *src: Register, kind: Kind = PREDICATE) -> Register:
        return self.compute(Op.LOGIC, *src, kind=kind, mode=table & ALWAYS)

    def move(self, target: Operand, value: Register, kind: Kind) -> None:
        """Where a register only ever gets a constant, its later readers take the constant itself."""
        register = self.target(target)
        self.emit(Op.MOV, [register], [value], kind)
        constant = value in self.literals or value in self.givens
        if constant and self.guard is None and isinstance(target, Term) and target.name in self.written_once:
            self.aliases[register] = value

    def in_window(self, offset: Register) -> Register:
        """The shared address of a place in the block's own shared memory."""
        return offset if self.window is None else self.compute(Op.ADD, offset, self.window)

    @property
    def rank_bias(self) -> int:
        """What turns a shared address into one for `split_address`."""
        return 0 if self.window is None else 1 << RANK_SHIFT

    def per_thread(self, values: np.ndarray) -> Register:
        """A register that holds values[t] in thread t."""
        table = self.builder.tile_address(Address(), values.astype(np.int32), np.zeros_like(values))
        return self.compute(Op.FROM_PATTERN, index=table.pattern, count=table.row)

    @contextmanager
    def guarded(self, guard: Register | None, negated: bool = False) -> Iterator[None]:
        before = self.guard, self.guard_flags
        self.guard = guard
        self.guard_flags = Flag.NEGATE_GUARD if negated else Flag.NONE
        yield
        self.guard, self.guard_flags = before

    @contextmanager
    def branched_around(self) -> Iterator[None]:
        """For instructions that take no guard: lanes that fail the statement's guard branch past what is inside."""
        end = Label()
        if self.guard is not None:
            with self.guarded(self.guard, not self.guard_flags):
                self.emit(Op.BRANCH, target=end)
        with self.guarded(None):
            yield
        if self.guard is not None:
            self.code.append(end)

    @contextmanager
    def writing_to(self, code: list[Instruction | Label]) -> Iterator[None]:
        before, self.code = self.code, code
        yield
        self.code = before

    def in_prologue(self) -> AbstractContextManager[None]:
        """What is emitted inside runs once, before the kernel's first statement."""
        return self.writing_to(self.prologue)

    def target(self, operand: Operand) -> Register:
        return self.declared(operand).register

    def declared(self, operand: Operand) -> Declared:
        if isinstance(operand, Vector) and len(operand.items) == 1 and isinstance(operand.items[0], Term):
            operand = operand.items[0]
        if operand == Term("_"):
            return Declared(self.new(), 64)
        symbol = self.names.find(operand.name) if isinstance(operand, Term) and not operand.number else None
        if not isinstance(symbol, Declared):
            raise RefusalError(f"{getattr(operand, 'name', '') or 'an operand'} is not a declared register")
        return symbol

    def value(self, operand: Operand, kind: Kind = WORD) -> Register:
        if not isinstance(operand, Term):
            raise RefusalError("it has a vector or an address where a register or a number belongs")
        if operand.negated:
            return self.logic(~A, self.value(operand._replace(negated=False), PREDICATE))
        if not operand.name:
            return self.literal(kind.encode(operand.number))
        base, offset = self.base_and_offset(operand)
        return self.compute(Op.ADD, base, self.literal(offset), kind=kind) if offset else base

    def base_and_offset(self, term: Term) -> tuple[Register, int]:
        if not isinstance(term.number, int):
            raise RefusalError(f"{term.number} is not a whole number")
        offset = _signed(term.number, 64)
        symbol = self.names.find(term.name)
        if not term.name:
            return self.literal(offset), 0
        if isinstance(symbol, Declared):
            return self.aliases.get(symbol.register, symbol.register), offset
        if isinstance(symbol, CallParameter):
            symbol = self._in_memory(symbol)
        if isinstance(symbol, Place):
            if symbol.base is not None:
                return symbol.base, symbol.address + offset
            if symbol.space in ("dynamic", "local"):
                start = self.in_window(self.dynamic_shared) if symbol.space == "dynamic" else self.frame
                return start, symbol.address + offset
            address = symbol.address + offset
            if symbol.space == "shared" and self.window is not None:
                return self.window, address
            return self.given(Symbol(symbol.symbol, address)) if symbol.symbol else self.literal(address), 0
        if symbol is None and term.name in SPECIAL_REGISTERS:
            return SPECIAL_REGISTERS[term.name](self), offset
        raise RefusalError(f"{term.name} is no register or variable, nor a special register that warpsim has")

    def _in_memory(self, parameter: CallParameter) -> Place:
        """A function's parameter is copied to local memory when its address is taken."""
        alignment = max(parameter.variable.qualifiers.get("align", []), default=1)
        place = self.storage.reserve(parameter.variable.name, "local", "b64", len(parameter.words), alignment)
        for number, word in enumerate(parameter.words):
            address = Address(offset=place.address + 8 * number, lanes=self.frame if place.base is None else place.base)
            self.emit(Op.STORE, (), [word], LONG, global_=address, width=8, flags=Flag.LOCAL)
        return place

    def address(self, operand: Operand) -> Address:
        if not isinstance(operand, Pointer) or operand.coordinates:
            raise RefusalError("it needs an address in square brackets")
        base, offset = self.base_and_offset(operand.base)
        return Address(offset=offset, lanes=base)

    def pointer(self, operand: Operand) -> Register:
        """An address, in one register."""
        address = self.address(operand)
        if not address.offset:
            return address.lanes
        return self.compute(Op.ADD, address.lanes, self.literal(address.offset), kind=LONG)

    def scalar(self, operand: Operand, kind: Kind = WORD) -> Scalar:
        register = self.value(operand, kind)
        bits = self.literals.get(register, -1)
        return Scalar(bits) if 0 <= bits < 1 << 63 and register != self.dynamic_shared else Scalar(lanes=register)

    def shared_scalar(self, operand: Operand) -> Scalar:
        """The low 32 bits of a generic address are the shared one."""
        address = self.address(operand)
        return Scalar(
            lanes=self.compute(Op.ADD, address.lanes, self.literal((address.offset + self.rank_bias) % (1 << 32)))
        )

    def number(self, operand: Operand, choices: range) -> int:
        """An operand that must be known before the run."""
        bits = self.literals.get(self.value(operand))
        number = None if bits is None else _signed(bits, 32)
        if number is None or number not in choices:
            steps = f", in steps of {choices.step}" if choices.step > 1 else ""
            raise RefusalError(f"it needs a constant from {choices[0]} to {choices[-1]}{steps}")
        return number


def _signed(number: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half


def elements(operand: Operand, *counts: int) -> tuple[Operand, ...]:
    """The parts of {a, b} or of a|b, or else the operand alone."""
    items = operand.items if isinstance(operand, Vector) else (operand,)
    if len(items) not in counts:
        raise RefusalError(f"an operand has {len(items)} registers, and needs {' or '.join(map(str, counts))}")
    return items
