"""The ways to spell a matrix instruction: CuTe's name, or PTX's with its qualifiers in any order."""

import re
from itertools import zip_longest
from typing import NamedTuple

from warpsim.isa.formats import E2M1, E2M3, E3M2, FORMATS, SCALES

ORDERS = ("row", "col")
SPARSE, ORDERED_SPARSE = "sp", "sp::ordered_metadata"

_IMPLIED = {"sync", "aligned", "mma", "mma_async", "rn", "block_scale"}
_ONLY_WITH_A_KIND = (E3M2, E2M3, E2M1, *SCALES)
_SCALES_OF_16 = {"scale_vec::4x", "block16"}
_SCALES_OF_32 = {"kind::mxf8f6f4": "scale_vec::1x", "kind::mxf4": "scale_vec::2x", "kind::mxf4nvf4": "scale_vec::2x"}
_CUTE_TYPE = r"[bt]?f\d+|[su]\d+|e\dm\d"
_CUTE_NAME = re.compile(
    r"(?:sm\d+_|((?:sm90::)?(?:gmma::)?(?:sparse::)?gmma_))"
    rf"(\d+)x(\d+)x(\d+)_((?:{_CUTE_TYPE})+)(_[rs]s)?(?:_([tn]{{2}}))?(_saturate)?(?:_(and|xor)popc)?"
)
_CUTE_SCALARS = {"sm61_dp4a": "dp4a.s32.s32", "sm61_dp2a": "dp2a.lo.s32.s32"}


class Spelling(NamedTuple):
    """What all spellings of one instruction have in common."""

    opcode: str
    types: tuple[str, ...]
    orders: tuple[str, ...]
    qualifiers: frozenset[str]

    @classmethod
    def of(cls, ptx: str) -> "Spelling":
        opcode, *words = _with_one_block_size(ptx.lower().split("."))
        types = tuple(w for w in words if w in FORMATS)
        orders = tuple(w for w in words if w in ORDERS)
        return cls(opcode, types, orders or ORDERS, frozenset(words) - {*types, *orders, *_IMPLIED})

    @property
    def family(self) -> str:
        """Its key in the catalogue."""
        has_kind = any(word.startswith("kind::") for word in self.qualifiers)
        if self.opcode == "mma" and (has_kind or any(FORMATS[name] in _ONLY_WITH_A_KIND for name in self.types)):
            return "mma.kind"
        if self.opcode in ("mma", "wgmma") and self.qualifiers & {SPARSE, ORDERED_SPARSE}:
            return f"{self.opcode}.sp"
        return "simt" if self.opcode == "fma" else self.opcode

    def distance(self, other: "Spelling") -> int:
        """How many words differ."""
        sequences = zip_longest(self.types + self.orders, other.types + other.orders)
        return sum(mine != theirs for mine, theirs in sequences) + len(self.qualifiers ^ other.qualifiers)


def _with_one_block_size(words: list[str]) -> list[str]:
    """A scale covers 32 products unless it says `block16`, however either is spelled."""
    usual = {"block32", *(_SCALES_OF_32[word] for word in words if word in _SCALES_OF_32)}
    return ["block16" if word in _SCALES_OF_16 else word for word in words if word not in usual]


def as_ptx(name: str) -> str:
    """Translates one of CuTe's names. Any other is taken to be PTX's already."""
    name = name.strip().rstrip(";").lower().removeprefix("cute::")
    if not (match := _CUTE_NAME.fullmatch(name)):
        return _CUTE_SCALARS.get(name, name)
    sparse, m, n, k, types, wgmma_sources, transposes, saturate, count = match.groups()
    words = ["wgmma" if wgmma_sources else "mma", f"m{m}n{n}k{k}"]
    if sparse:
        words.append(SPARSE)
    if transposes and not wgmma_sources:
        words += ["row" if letter == "t" else "col" for letter in transposes]
    words += ["b1" if kind == "u1" else kind for kind in re.findall(_CUTE_TYPE, types)]
    if saturate:
        words.append("satfinite")
    if count:
        words += [count, "popc"]
    return ".".join(words)
