"""Conversions between types."""

from warpsim.isa.formats import BF16, F16, F32, NARROW_FLOATS, TF32, UE8M0, Type
from warpsim.program.flags import Flag
from warpsim.program.instructions import Register
from warpsim.program.modes import Rounding
from warpsim.program.opcodes import Op
from warpsim.ptx.lowering.emitter import Emitter, lowers
from warpsim.ptx.lowering.words import (
    INTEGERS,
    KINDS,
    ROUNDINGS,
    SIGNED_WORD,
    WORD,
    Kind,
    Words,
    require_operands,
)
from warpsim.ptx.syntax import Operand

_PLAIN = ("s8", "u8", *INTEGERS, "f16", "bf16", "f32", "f64")
"""Each of these converts to any other."""
_SOURCES: dict[str, tuple[str, ...]] = {"tf32": ("f32",)}
_NARROW_PAIRS = tuple(f"{element}x2" for element in NARROW_FLOATS)
_SOURCES |= {"f16x2": ("f32", *_NARROW_PAIRS), "bf16x2": ("f32", *_NARROW_PAIRS, "ue8m0x2")}
_SOURCES |= dict.fromkeys(_NARROW_PAIRS, ("f32", "f16x2", "bf16x2")) | {"ue8m0x2": ("f32", "bf16x2")}
_TO_WHOLE = {f"{name}i": rounding for name, rounding in ROUNDINGS.items()}
_PACKED = ("s16", "u16", "s8", "u8", "s4", "u4", "s2", "u2")


def widen_signed(e: Emitter, d: Operand, kind: Kind) -> None:
    """A signed result fills a register that is wider than its type."""
    register, bits = e.declared(d)
    if kind.is_signed and bits > kind.bits:
        e.emit(Op.CVT, [register], [register], KINDS[f"s{bits}"], source_type=kind.element.type, flags=Flag.WRAP)


@lowers("cvt")
def convert(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand | None = None) -> None:
    name = words.need(*_PLAIN, *_SOURCES)
    target, source = KINDS[name], words.kind(*_SOURCES.get(name, _PLAIN))
    require_operands((b is None) == (target.parts == source.parts))
    rounding, flags = _rounding(words, target, source)
    flags |= _clamping(words, target, source) | _flushing(words, target, source)
    sources = [e.value(operand, source) for operand in (b, a) if operand is not None]
    if target == source and target.element in (F16, BF16) and not flags:  # arithmetic, so a NaN changes
        e.emit(Op.ADD, [e.target(d)], [*sources, e.literal(target.sign_bits)], target)
        return
    if source.parts > 1:
        sources.append(e.compute(Op.SHR, sources[0], e.literal(source.element.slot_bits)))
    e.emit(Op.CVT, [e.target(d)], sources, target, source_type=source.element.type, flags=flags, mode=rounding)
    widen_signed(e, d, target)


def _rounding(words: Words, target: Kind, source: Kind) -> tuple[Rounding, Flag]:
    if source.is_float and (not target.is_float or (target == source and set(words.left) & set(_TO_WHOLE))):
        return words.choose(_TO_WHOLE), Flag.INTEGRAL
    if not target.is_float or target == source:
        return Rounding.NEAREST, Flag.NONE
    if target.element == TF32:
        return words.choose({"rna": Rounding.NEAREST_AWAY, "rn": Rounding.NEAREST, "rz": Rounding.ZERO}), Flag.NONE
    if target.element == UE8M0:
        return words.choose({"rz": Rounding.ZERO, "rp": Rounding.UP}), Flag.NONE
    narrows = not source.is_float or target.element.bits < source.element.bits
    rounding = words.rounding(required=narrows, only_nearest=target.element.bits <= 8)
    return rounding or Rounding.NEAREST, Flag.NONE


def _clamping(words: Words, target: Kind, source: Kind) -> Flag:
    if not (target.is_float or source.is_float):
        return words.flags("sat") or Flag.WRAP
    if target.element == UE8M0:
        return words.flags("satfinite")
    if target.element in NARROW_FLOATS:
        words.need("satfinite")
        return Flag.FINITE | words.flags("relu")
    narrows_f32 = source.element == F32 and target.element in (TF32, F16, BF16)
    return words.flags("sat", *(["relu", "satfinite"] if narrows_f32 or source.parts > 1 else []))


def _flushing(words: Words, target: Kind, source: Kind) -> Flag:
    """ptxas takes .ftz from f32 to f16, and ignores it."""
    flags = words.flags("ftz") if F32 in (target.element, source.element) else Flag.NONE
    return Flag.NONE if target.element == F16 else flags


def clamped(e: Emitter, value: Register, bits: int, signed: bool) -> Register:
    """An s32, within the range of a narrower integer."""
    greatest = (1 << (bits - signed)) - 1
    below = e.compute(Op.MIN, value, e.literal(greatest), kind=SIGNED_WORD)
    return e.compute(Op.MAX, below, e.literal(SIGNED_WORD.encode(~greatest if signed else 0)), kind=SIGNED_WORD)


@lowers("cvt.pack")
def pack_integers(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, c: Operand | None = None) -> None:
    words.need("sat")
    name = words.need(*_PACKED)
    words.skip("s32", "b32")
    bits = int(name[1:])
    require_operands((c is None) == (bits == 16))
    if name in KINDS:
        packed = e.compute(Op.CVT, e.value(b), e.value(a), kind=KINDS[name], source_type=Type.S32)
    else:
        high, low = (clamped(e, e.value(operand), bits, name[0] == "s") for operand in (a, b))
        packed = e.compute(Op.BFI, high, low, e.literal(bits), e.literal(bits))
    if c is not None:
        packed = e.compute(Op.BFI, e.value(c), packed, e.literal(2 * bits), e.literal(32 - 2 * bits))
    e.move(d, packed, WORD)
