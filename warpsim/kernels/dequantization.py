"""Narrow weights to 16-bit floats, two at a time, by the instructions that CUTLASS uses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.formats import BF16, F16, S8, Format, Type
from warpsim.kernels.elementwise import Vector, convert
from warpsim.kernels.gemm import Gemm
from warpsim.program.builder import Builder
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction, Register
from warpsim.program.opcodes import Op
from warpsim.program.recipe import Dequantization, Formula

BOTH_HALVES = 0x10001
AND_THEN_XOR = 0x6A  # lop3's table for (a & b) ^ c


class Field(NamedTuple):
    """A register whose halves are worth `weight * factor + bias`."""

    register: Register
    bias: Register | None = None
    """None if they are the weights as f16. With a factor, it is what to add after dividing."""
    factor: int = 1


class Converter:
    """An integer that is put into the fraction of a large power of two is added to it, so a subtraction converts it."""

    def __init__(self, builder: Builder, narrow: Format, wide: Format) -> None:
        self.builder, self.narrow, self.wide = builder, narrow, wide
        self.power = 1 << wide.fraction_bits

    def isolate(self, words: Sequence[Register]) -> list[Field]:
        """The integer instructions. A pair's two values are half a word apart."""
        narrow, wide = self.narrow, self.wide
        if not narrow.is_float and narrow.bits <= wide.fraction_bits:
            return [field for word in words for field in self._in_the_fraction(word)]
        if (narrow, wide) == (S8, BF16):
            return [self._sign_apart(self._shifted(word, shift)) for word in words for shift in (0, narrow.bits)]
        halves = [(word, self._shifted(word, wide.bits)) for word in words]
        return [Field(self._emit(Op.CVT, pair, Type.F16, narrow.type, index=n)) for pair in halves for n in range(2)]

    def finish(self, fields: list[Field]) -> Vector:
        """The float instructions."""
        values = []
        for register, bias, factor in fields:
            if bias is None:
                values += [register] if self.wide == F16 else self._by_way_of_f32(register)
            elif factor == 1:
                values.append(self._emit(Op.SUB, (register, bias), self.wide.type, flags=Flag.PACKED))
            else:
                values.append(
                    self._emit(Op.FMA, (register, self._pair(1 / factor), bias), self.wide.type, flags=Flag.PACKED)
                )
        return values

    def _in_the_fraction(self, word: Register) -> list[Field]:
        """Flipping its sign bit makes an integer positive. f16 has room for a nibble that is not shifted down."""
        bits, fields = self.narrow.bits, []
        offset = (self.narrow.dtype.kind == "i") << (bits - 1)
        together = 2 if (bits, self.wide) == (4, F16) else 1
        for shift in range(0, self.wide.bits, together * bits):
            shifted = self._shifted(word, shift)
            for factor in (1, 1 << bits)[:together]:
                base = self.power + offset * factor
                register = self._masked(shifted, ((1 << bits) - 1) * factor, base)
                fields.append(Field(register, self._pair(base if factor == 1 else -base / factor), factor))
        return fields

    def _sign_apart(self, word: Register) -> Field:
        """bf16 has room for seven bits. The sign bit lands in the exponent of the bias, and doubles it."""
        return Field(self._masked(word, self.power - 1, self.power), self._masked(word, self.power, self.power))

    def _by_way_of_f32(self, pair: Register) -> Vector:
        return convert(self.builder, convert(self.builder, [pair], 2, Type.F16, Type.F32), 2, Type.F32, self.wide.type)

    def _shifted(self, word: Register, bits: int) -> Register:
        return self._emit(Op.SHR, (word, self.builder.constant(bits))) if bits else word

    def _masked(self, word: Register, mask: int, base: float) -> Register:
        return self._emit(
            Op.LOGIC, (word, self.builder.constant(mask * BOTH_HALVES), self._pair(base)), mode=AND_THEN_XOR
        )

    def _pair(self, value: float) -> Register:
        return self.builder.constant(int(self.wide.to_bits(np.array(value, self.wide.dtype))) * BOTH_HALVES)

    def _emit(self, op: Op, sources: tuple[Register, ...], *types: Type, **fields: Any) -> Register:
        (result,) = self.builder.registers(1)
        self.builder.emit(Instruction(op, (result,), sources, *types, **fields))  # type: ignore[arg-type]
        return result


def emit_scaling(builder: Builder, element: Format, weights: Vector, *scales_and_zeros: Vector) -> Vector:
    """In place. ptxas fuses the scale's product with the zero's sum."""
    if scales_and_zeros:
        for row in zip(weights, *scales_and_zeros, strict=True):
            builder.emit(Instruction(Op.FMA if row[2:] else Op.MUL, row[:1], row, element.type, flags=Flag.PACKED))
    return weights


def dequantization(gemm: Gemm) -> Dequantization | None:
    if not (given := gemm.scenario.quantization):
        return Dequantization(None, gemm.shape.k) if gemm.weights else None
    builder = Builder(WARP_SIZE)
    inputs = {name: builder.registers(1)[0] for name in ("weight", *given.vectors)}
    (result,) = emit_scaling(builder, gemm.a.format, *([register] for register in inputs.values()))
    return Dequantization(Formula(builder.finish(), inputs, result), given.group_size)
