"""Partial sums in global memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from warpsim.isa.formats import Format
from warpsim.kernels.elementwise import accumulate, packing
from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.builder import Builder, Operand, Value
from warpsim.program.instructions import Address, Instruction, Label, Register
from warpsim.program.modes import Reduction
from warpsim.program.opcodes import Op

LOADS_IN_FLIGHT = 64  # registers: about as many as the main loop's fragments leave free


class Workspace:
    """Slots of one tile's accumulators each, striped so that neighbouring threads touch neighbouring bytes.

    A thread moves `vector` registers at a time. `threads` numbers those that hold the tile, if not all do.
    """

    def __init__(
        self,
        builder: Builder,
        element: Format,
        registers: int,
        slots: int,
        vector: int,
        threads: np.ndarray | None = None,
    ) -> None:
        self.threads = np.arange(builder.threads) if threads is None else threads
        self.builder, self.element, self.vector = builder, element, vector
        self.register_bytes = element.bytes * element.per_register
        self.slot_bytes = self.bytes_of(registers)
        self.pointer = builder.pointer("workspace", slots * self.slot_bytes)

    @staticmethod
    def widest_vector(element: Format, registers: int) -> int:
        return math.gcd(registers, VECTOR_BYTES // (element.bytes * element.per_register))

    def bytes_of(self, registers: int) -> int:
        return registers * self.register_bytes * (int(self.threads.max()) + 1)

    def slot(self, number: Operand) -> Value:
        return self.builder.dot(self.pointer, (number, self.slot_bytes)).named("partials")

    def store(self, start: Value, registers: Sequence[Register]) -> None:
        for vector, place in self._stripes(start, registers):
            self.builder.emit(Instruction(Op.STORE, src=vector, width=place.unit, global_=place, note="partial sums"))

    def add_atomically(self, start: Value, registers: Sequence[Register]) -> None:
        flags = packing(self.element)
        for vector, place in self._stripes(start, registers):
            atomic = Instruction(Op.ATOMIC, (), vector, self.element.type, flags=flags, mode=Reduction.ADD)
            self.builder.emit(replace(atomic, width=place.unit, global_=place, note="partial sums"))

    def load(self, start: Value, registers: Sequence[Register], skipped: int = 0) -> None:
        for vector, place in self._stripes(start, registers, skipped):
            self.builder.emit(Instruction(Op.LOAD, dst=vector, width=place.unit, global_=place, note="partial sums"))

    def load_and_add(self, start: Value, totals: Sequence[Register]) -> None:
        loaded = self.builder.registers(min(LOADS_IN_FLIGHT, len(totals)))
        for first in range(0, len(totals), len(loaded)):
            part = totals[first : first + len(loaded)]
            self.load(start, loaded[: len(part)], skipped=first)
            self.builder.extend(accumulate(part, loaded[: len(part)], self.element))

    def sum_slots(self, start: Value, count: Value, totals: Sequence[Register]) -> None:
        """Adds up `count` slots in order, loading two at a time. It uses up `start` and `count`."""
        builder, done = self.builder, Label()
        one, other = builder.registers(len(totals)), builder.registers(len(totals))
        self.load(start, totals)
        top = builder.place(Label())
        builder.emit(builder.branch(count < 2, done), start.advance(self.slot_bytes))
        self.load(start, one)
        builder.emit(count.advance(-2), start.advance(self.slot_bytes))
        only_one = count < 1
        with builder.unless(only_one):
            self.load(start, other)
        builder.extend(accumulate(totals, one, self.element))
        builder.emit(builder.branch(only_one, done), *accumulate(totals, other, self.element), builder.branch(1, top))
        builder.place(done)

    def _stripes(
        self, start: Value, registers: Sequence[Register], skipped: int = 0
    ) -> Iterator[tuple[tuple[Register, ...], Address]]:
        """Each vector of the registers and its place, in a slot in which `skipped` registers come before them."""
        threads = self.threads
        for first in range(0, len(registers), self.vector):
            stripe = Address(start.register, self.bytes_of(skipped + first), unit=self.vector * self.register_bytes)
            yield tuple(registers[first : first + self.vector]), self.builder.tile_address(stripe, 0 * threads, threads)
