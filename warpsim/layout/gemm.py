"""The sizes of a matrix product, as in CUTLASS's gemm.h."""

from typing import NamedTuple


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


class GemmShape(NamedTuple):
    """The shape of a problem, a tile or an instruction: (m, k) times (k, n)."""

    m: int
    n: int
    k: int

    @property
    def mn(self) -> int:
        return self.m * self.n

    @property
    def mnk(self) -> int:
        return self.m * self.n * self.k

    def transpose(self) -> "GemmShape":
        return GemmShape(self.n, self.m, self.k)

    def tiles(self, tile: "GemmShape") -> "GemmShape":
        """How many of `tile` cover this shape, along each side."""
        return GemmShape(*map(ceil_div, self, tile))

    def divides(self, whole: "GemmShape") -> bool:
        return all(side % part == 0 for side, part in zip(whole, self, strict=True))

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"
