"""One instruction's qualifiers. Each is crossed off when it is understood, and any that remain are refused."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import NamedTuple, TypeVar

import numpy as np

from warpsim.isa.formats import B1, F64, FORMATS, NARROW_FLOATS, UE8M0, Format
from warpsim.program.flags import Flag
from warpsim.program.modes import A, B, Order, Rounding
from warpsim.ptx.syntax import Single

Choice = TypeVar("Choice")
Member = TypeVar("Member", bound=Enum)
_ORDERS = {
    "relaxed": Order.RELAXED,
    "acquire": Order.RELAXED | Order.ACQUIRE,
    "release": Order.RELAXED | Order.RELEASE,
    "acq_rel": Order.RELAXED | Order.ACQUIRE | Order.RELEASE,
    "cta": Order.WITHIN_BLOCK,
}


class RefusalError(Exception):
    """Why a statement can't be read. The reader adds the line."""


def require_operands(suits: object) -> None:
    if not suits:
        raise RefusalError("it has the wrong number of operands")


class Kind(NamedTuple):
    """A PTX type. The untyped ones count as unsigned."""

    element: Format
    parts: int = 1

    @property
    def bits(self) -> int:
        return self.element.slot_bits * self.parts

    @property
    def is_float(self) -> bool:
        return self.element.is_float

    @property
    def is_signed(self) -> bool:
        return self.element.dtype.kind == "i"

    @property
    def flags(self) -> Flag:
        return Flag.PACKED if self.parts > 1 else Flag.NONE

    @property
    def untyped(self) -> "Kind":
        """As wide, and unsigned. A predicate takes a byte."""
        return KINDS[f"b{max(8, self.bits)}"]

    @property
    def sign_bits(self) -> int:
        return sum(1 << (self.element.bits * (half + 1) - 1) for half in range(self.parts))

    def encode(self, number: int | float) -> int:
        """A literal's bits."""
        if isinstance(number, Single) and self.element == F64:
            number = float(np.uint32(number).view(np.float32))
        if isinstance(number, float):
            if self.bits not in (32, 64):
                raise RefusalError(f"a {self.bits}-bit operand can't be {number}")
            with np.errstate(over="ignore"):
                return int(np.array(number, f"f{self.bits // 8}").view(f"u{self.bits // 8}"))
        return int(number != 0) if self.element == B1 else number % (1 << self.bits)


KINDS = {name: Kind(element) for name, element in FORMATS.items() if element.bits >= 8}
KINDS |= {f"b{bits}": KINDS[f"u{bits}"] for bits in (8, 16, 32, 64)} | {"pred": Kind(B1)}
KINDS |= {f"{name}x2": Kind(FORMATS[name], 2) for name in ("f32", "f16", "bf16", "s16", "u16")}
KINDS |= {f"{element}x2": Kind(element, 2) for element in (*NARROW_FLOATS, UE8M0)}
PREDICATE, WORD, SIGNED_WORD, LONG, SINGLE = (KINDS[name] for name in ("pred", "u32", "s32", "u64", "f32"))

WIDE_INTEGERS = ("s32", "u32", "s64", "u64")
INTEGERS = ("s16", "u16", *WIDE_INTEGERS)
UNTYPED = ("b16", "b32", "b64")
HALVES = ("f16", "bf16", "f16x2", "bf16x2")
FLOATS = ("f32", "f64", *HALVES)
ROUNDINGS = {"rn": Rounding.NEAREST, "rz": Rounding.ZERO, "rm": Rounding.DOWN, "rp": Rounding.UP}
TRUTH_TABLES = {"and": A & B, "or": A | B, "xor": A ^ B}
ORDERINGS = ("relaxed", "acquire", "release", "acq_rel")
SCOPES = ("cta", "cluster", "gpu", "sys")
_FLAGS = {
    "ftz": Flag.FLUSH,
    "sat": Flag.SATURATE,
    "relu": Flag.RELU,
    "satfinite": Flag.FINITE,
    "NaN": Flag.KEEP_NAN,
    "oob": Flag.OUT_OF_BOUNDS,
    "trans": Flag.TRANSPOSE,
}


class Words:
    def __init__(self, name: str, words: list[str]) -> None:
        self.name, self.left = name, words

    def take(self, *choices: str) -> str:
        """The first word that is one of `choices`, or ""."""
        for word in self.left:
            if word in choices:
                self.left.remove(word)
                return word
        return ""

    def need(self, *choices: str) -> str:
        if word := self.take(*choices):
            return word
        raise RefusalError(f"warpsim has {self.name} only with .{', .'.join(choices)}")

    def choose(self, choices: Mapping[str, Choice]) -> Choice:
        return choices[self.need(*choices)]

    def member(self, members: Iterable[Member]) -> Member:
        """The one whose name is among the words."""
        return self.choose({member.name.lower(): member for member in members})

    def skip(self, *choices: str) -> bool:
        """Crosses off words that make no difference here. Returns whether there were any."""
        before = len(self.left)
        self.left = [word for word in self.left if word not in choices]
        return len(self.left) < before

    def skip_hints(self) -> bool:
        """Crosses off cache policies. Returns whether one of them comes with an operand."""
        has_operand = self.skip("L2::cache_hint")
        self.left = [word for word in self.left if not word.startswith(("L1::", "L2::"))]
        return has_operand

    def kind(self, *choices: str) -> Kind:
        return KINDS[self.need(*(choices or KINDS))]

    def flags(self, *choices: str) -> Flag:
        flags = Flag.NONE
        while word := self.take(*choices):
            flags |= _FLAGS[word]
        return flags

    def rounding(self, required: bool = False, only_nearest: bool = False) -> Rounding | None:
        choices = ["rn"] if only_nearest else list(ROUNDINGS)
        return ROUNDINGS.get(self.need(*choices) if required else self.take(*choices))

    def take_all(self) -> str:
        """The whole opcode, for those who read it themselves."""
        words, self.left = self.left, []
        return ".".join([self.name, *words])


def order_of(words: Words) -> Order:
    """The memory order that the qualifiers ask for. Unlike the methods of `Words`, it crosses none of them off."""
    order = Order.NONE
    for word in words.left:
        order |= _ORDERS.get(word, Order.NONE)
    return order
