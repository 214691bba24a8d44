"""The sizes and coordinates of a matrix product, as in CUTLASS's gemm.h."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self

from warpsim.errors import WarpsimError


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


class Operand(StrEnum):
    """The matrices of D = A B + C."""

    A = "a"
    B = "b"
    C = "c"
    D = "d"


class _Sides(NamedTuple):
    m: int
    n: int
    k: int


class GemmShape(_Sides):
    """The shape of a problem, a tile or an instruction: (m, k) times (k, n)."""

    __slots__ = ()

    def __new__(cls, m: int = 1, n: int = 1, k: int = 1) -> Self:
        if isinstance(m, str | tuple | list):
            raise WarpsimError(f"GemmShape takes three numbers, as in GemmShape(128, 128, 32), not {m!r:.60}")
        return tuple.__new__(cls, (m, n, k))

    @property
    def mn(self) -> int:
        return self.m * self.n

    @property
    def mk(self) -> int:
        return self.m * self.k

    @property
    def kn(self) -> int:
        return self.k * self.n

    @property
    def mnk(self) -> int:
        """Its multiply-adds: the header's kMNK and kCount."""
        return self.m * self.n * self.k

    def to_coord(self) -> "GemmCoord":
        return GemmCoord(*self)

    def transpose(self) -> "GemmShape":
        return GemmShape(self.n, self.m, self.k)

    def tiles(self, tile: "GemmShape") -> "GemmShape":
        """How many of `tile` cover this shape, along each side."""
        return GemmShape(*map(ceil_div, self, tile))

    def divides(self, whole: "GemmShape") -> bool:
        return all(side % part == 0 for side, part in zip(whole, self, strict=True))

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


class _Coord:
    """Arithmetic goes side by side. A side is an integer, or an array with one for each thread."""

    def __iter__(self) -> Iterator[Any]:
        return iter(vars(self).values())

    def _combine(self, operation: Callable[[Any, Any], Any], other: Iterable[Any]) -> Self:
        return type(self)(*(operation(mine, theirs) for mine, theirs in zip(self, other, strict=True)))

    def __add__(self, other: Iterable[Any]) -> Self:
        return self._combine(operator.add, other)

    def __sub__(self, other: Iterable[Any]) -> Self:
        return self._combine(operator.sub, other)

    def __mul__(self, other: Iterable[Any]) -> Self:
        return self._combine(operator.mul, other)

    def __floordiv__(self, other: Iterable[Any]) -> Self:
        return self._combine(operator.floordiv, other)


@dataclass(frozen=True)
class GemmCoord(_Coord):
    """A place in a product, or its extent. Each method projects it onto the sides in its name."""

    m: Any = 0
    n: Any = 0
    k: Any = 0

    def mnk(self) -> tuple[Any, Any, Any]:
        return self.m, self.n, self.k

    def knm(self) -> tuple[Any, Any, Any]:
        return self.k, self.n, self.m

    def mn(self) -> tuple[Any, Any]:
        return self.m, self.n

    def nm(self) -> tuple[Any, Any]:
        return self.n, self.m

    def mk(self) -> tuple[Any, Any]:
        return self.m, self.k

    def km(self) -> tuple[Any, Any]:
        return self.k, self.m

    def nk(self) -> tuple[Any, Any]:
        return self.n, self.k

    def kn(self) -> tuple[Any, Any]:
        return self.k, self.n

    def of(self, operand: Operand) -> tuple[Any, Any]:
        """The operand's two sides, in CuTe's order: (m, k), (n, k) or (m, n)."""
        return self.mk() if operand == Operand.A else self.nk() if operand == Operand.B else self.mn()


@dataclass(frozen=True)
class BatchedGemmCoord(_Coord):
    m: Any = 0
    n: Any = 0
    k: Any = 0
    batch: Any = 0

    def mnk(self) -> GemmCoord:
        return GemmCoord(self.m, self.n, self.k)

    def mnkb(self) -> tuple[Any, Any, Any, Any]:
        return self.m, self.n, self.k, self.batch
