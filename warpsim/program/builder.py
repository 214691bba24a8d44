"""Writing a warp program: registers, constants, parameters, lane patterns and labels."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.layout.gemm import round_up
from warpsim.program.flags import Flag
from warpsim.program.instructions import (
    BLOCK_X,
    BLOCK_Y,
    BLOCK_Z,
    MAX_UNIFORMS,
    NO_ROW,
    UNBOUNDED,
    WARP,
    ZERO,
    Address,
    Instruction,
    Label,
    Pattern,
    PersistentLoop,
    Phase,
    Register,
    Scalar,
    SteadyLoop,
    Uniform,
)
from warpsim.program.opcodes import Op, Queue
from warpsim.program.program import PARAMETERS, POINTER_BYTES, Given, Parameter, Program, Symbol
from warpsim.program.tensor_map import TENSOR_MAP_BYTES, TensorMap


class Value:
    """A uniform register. Arithmetic on it emits the instruction and returns the result's register."""

    def __init__(self, builder: "Builder", register: int) -> None:
        self.builder, self.register = builder, Uniform(register)

    def __add__(self, other: "Operand") -> "Value":
        return self.builder.compute(Op.UMAD, self, 1, other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.builder.compute(Op.UMAD, other, -1, self)

    def __rsub__(self, other: int) -> "Value":
        return self.builder.compute(Op.UMAD, self, -1, other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.builder.compute(Op.UMAD, self, other, 0)

    def __floordiv__(self, other: "Operand") -> "Value":
        return self.builder.compute(Op.UDIV, self, other)

    def __mod__(self, other: "Operand") -> "Value":
        return self.builder.compute(Op.UREM, self, other)

    def __lt__(self, other: "Operand") -> "Value":
        return self.builder.compute(Op.ULESS, self, other)

    def __gt__(self, other: "Operand") -> "Value":
        return self.builder.compute(Op.ULESS, other, self)

    def named(self, name: str) -> "Value":
        self.builder.uniform_names[self.register] = name
        return self

    def assign(self, op: Op, *sources: "Operand") -> Instruction:
        """The instruction that overwrites this register. The caller emits it."""
        return Instruction(op, uniform_dst=self.register, uniform_src=tuple(map(self.builder.uniform, sources)))

    def advance(self, step: "Operand") -> Instruction:
        return self.assign(Op.UMAD, self, 1, step)


Operand = Value | int


class Builder:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.phase = Phase.PROLOGUE
        self.instructions: list[Instruction] = []
        self.pointers: dict[str, Value] = {}
        self._arrays: dict[str, int] = {}
        self._tensor_maps: dict[int, tuple[str, TensorMap]] = {}
        self._uniform_givens: dict[Uniform, Given] = {}
        self.uniforms = [0] * (WARP + 1)
        self.uniforms[UNBOUNDED] = 1 << 62
        self.uniform_names: dict[Uniform, str] = {}
        self.block = tuple(
            Value(self, r).named(f"block.{x}") for r, x in ((BLOCK_X, "x"), (BLOCK_Y, "y"), (BLOCK_Z, "z"))
        )
        self.warp = Value(self, WARP).named("warp")
        self._results: list[Value] = []
        self._spare: list[Value] = []
        self._registers = 0
        self._constants: dict[int, Register] = {}
        self._uniform_constants = {0: Uniform(ZERO)}
        self._patterns: list[Pattern] = []
        self._pattern_numbers: dict[bytes, int] = {}
        self._intern(0, 0)

    def emit(self, *instructions: Instruction) -> None:
        self.extend(instructions)

    def extend(self, instructions: Iterable[Instruction]) -> None:
        for instruction in instructions:
            instruction.phase = self.phase
            self.instructions.append(instruction)

    def finish(self, parameter_lines: int = 1) -> Program:
        if len(self.uniforms) > MAX_UNIFORMS:
            raise ValueError(f"{len(self.uniforms)} uniform registers, and the limit is {MAX_UNIFORMS}")
        self.emit(Instruction(Op.EXIT))
        return Program(
            self.instructions,
            self.threads,
            self._registers,
            {register: bits for bits, register in self._constants.items()},
            self.uniforms,
            self.uniform_names,
            self._patterns,
            uniform_givens=self._uniform_givens,
            arrays=self._arrays,
            tensor_maps=self._tensor_maps,
            blocks_alike=not any(i.op == Op.ACQUIRE for i in self.instructions),
            parameter_lines=parameter_lines,
        )

    def registers(self, count: int) -> list[Register]:
        self._registers += count
        return [Register(number) for number in range(self._registers - count, self._registers)]

    def constant(self, bits: int) -> Register:
        if bits not in self._constants:
            (self._constants[bits],) = self.registers(1)
        return self._constants[bits]

    def variable(self, name: str = "", initial: int = 0) -> Value:
        self.uniforms.append(initial)
        register = len(self.uniforms) - 1
        return Value(self, register).named(name or f"u{register}")

    def uniform(self, operand: Operand) -> Uniform:
        if isinstance(operand, Value):
            return operand.register
        if operand not in self._uniform_constants:
            self._uniform_constants[operand] = Uniform(len(self.uniforms))
            self.uniforms.append(operand)
        return self._uniform_constants[operand]

    def compute(self, op: Op, *sources: Operand) -> Value:
        result = self._result()
        self.emit(result.assign(op, *sources))
        return result

    def dot(self, start: Operand, *terms: tuple[Operand, Operand]) -> Value:
        """`start` plus the product of each pair, in a new register."""
        result = self._result()
        for index, (a, b) in enumerate(terms):
            self.emit(result.assign(Op.UMAD, a, b, result if index else start))
        return result

    def _result(self) -> Value:
        self._results.append(self._spare.pop() if self._spare else self.variable())
        return self._results[-1]

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """What is computed inside is not read afterwards, so its uniform registers serve again."""
        first = len(self._results)
        yield
        self._spare += self._results[first:]
        del self._results[first:]

    def pointer(self, name: str, size: int) -> Value:
        """A parameter that points at an array of `size` bytes."""
        self.pointers[name] = self._given(name, Parameter(POINTER_BYTES * len(self._arrays)))
        self._arrays[name] = size
        return self.pointers[name]

    def tensor_map(self, name: str, *tensors: TensorMap) -> Scalar:
        """Parameters that describe an array to TMA. Returns the first one's address. The maps follow the pointers."""
        offset = TENSOR_MAP_BYTES * (1 + len(self._tensor_maps))
        self._tensor_maps |= {offset + n * TENSOR_MAP_BYTES: (name, tensor) for n, tensor in enumerate(tensors)}
        return Scalar(uniform=self._given(f"{name}.map", Symbol(PARAMETERS, offset)).register)

    def _given(self, name: str, given: Given) -> Value:
        value = self.variable(name)
        self._uniform_givens[value.register] = given
        return value

    def place(self, label: Label) -> Label:
        label.pc = len(self.instructions)
        return label

    def branch(self, condition: Operand, target: Label) -> Instruction:
        return Instruction(Op.UBRANCH, uniform_src=(self.uniform(condition),), target=target)

    def repeat(self, trips_left: Value, top: Label, loop: SteadyLoop) -> Instruction:
        """The branch that ends a steady loop."""
        return Instruction(Op.UBRANCH, uniform_src=(trips_left.register,), target=top, loop=loop)

    def next_wave(self, more: Value, top: Label, wave: Value, period: int) -> Instruction:
        """The branch that ends a persistent loop."""
        return Instruction(
            Op.UBRANCH, uniform_src=(more.register, wave.register), target=top, loop=PersistentLoop(period)
        )

    @contextmanager
    def unless(self, condition: Operand) -> Iterator[None]:
        """What is emitted inside is skipped when `condition` is not 0."""
        end = Label()
        self.emit(self.branch(condition, end))
        yield
        self.place(end)

    def shared_address(self, offsets: np.ndarray, base: Operand = 0, active: np.ndarray | bool = True) -> Address:
        """Thread t points at byte `base + offsets[t]`."""
        pattern, _, column = self._intern(0, offsets, active)
        return Address(self.uniform(base), column, pattern)

    def tile_address(
        self, tile: Address, rows: np.ndarray, columns: np.ndarray, active: np.ndarray | bool = True
    ) -> Address:
        """Thread t points at (rows[t], columns[t]) of the matrix whose base, pitch and limits are `tile`'s."""
        pattern, row, column = self._intern(rows, columns, active)
        return tile._replace(pattern=pattern, row=row, column=column)

    def _intern(
        self, rows: np.ndarray | int, columns: np.ndarray | int, active: np.ndarray | bool = True
    ) -> tuple[int, int, int]:
        """Accesses that differ by a shift share a pattern. Returns its number, and the shift."""
        table = np.zeros((2, round_up(self.threads, WARP_SIZE)), np.int32)
        used = table[:, : self.threads]
        used[0], used[1] = rows, columns
        shift = used.min(axis=1, keepdims=True)
        used -= shift
        if active is not True:
            used[0, ~np.asarray(active)] = NO_ROW
        number = self._pattern_numbers.setdefault(table.tobytes(), len(self._patterns))
        if number == len(self._patterns):
            self._patterns.append(Pattern(*table))
        return number, int(shift[0, 0]), int(shift[1, 0])


def barrier() -> Instruction:
    return Instruction(Op.BARRIER)


def commit(queue: Queue) -> Instruction:
    return Instruction(Op.COMMIT, index=queue)


def wait(queue: Queue, pending: int) -> Instruction:
    return Instruction(Op.WAIT, index=queue, count=pending)


def index_arithmetic(count: int, note: str, chain_every: int = 0) -> list[Instruction]:
    """`count` integer instructions. Every `chain_every`-th one waits for the one before it."""
    chained = [chain_every > 0 and number % chain_every == chain_every - 1 for number in range(count)]
    return [Instruction(Op.INDEX, flags=Flag.CHAINED if waits else Flag.NONE, note=note) for waits in chained]


def slow_reads(count: int, note: str) -> list[Instruction]:
    """A chain of reads of special registers or parameters, each with the instruction that waits for it."""
    pairs = [
        (Instruction(Op.INDEX, flags=Flag.SLOW_READ, note=note), *index_arithmetic(1, note, 1)) for _ in range(count)
    ]
    return [instruction for pair in pairs for instruction in pair]


def acquire(builder: Builder, counter: Value, arrivals: Value) -> None:
    """Waits for a counter in global memory. One warp polls, while the others wait at a barrier."""
    with builder.unless(builder.warp):
        builder.emit(Instruction(Op.ACQUIRE, uniform_src=(counter.register, arrivals.register)))
    builder.emit(barrier())


def release(builder: Builder, counter: Value) -> None:
    builder.emit(barrier())
    with builder.unless(builder.warp):
        builder.emit(Instruction(Op.RELEASE, uniform_src=(counter.register, builder.uniform(1))))
