"""The scales of fp8 operands, by the names of PyTorch's ScalingType: which go together, and their shapes."""

from typing import Annotated, Any, Self

from pydantic import model_validator

from warpsim.documents import Section, as_word
from warpsim.layout.gemm import ceil_div
from warpsim.scenario.spelling import one_of

BLOCK = 128
BLOCK_ROWS = {"1x128": 1, "128x128": BLOCK}
"""The rows of A, or the columns of B, that share a scale in each block of k."""
KINDS = {
    "tensorwise": "tensor per_tensor",
    "rowwise": "row col column colwise per_row per_col per_token per_channel",
    "1x128": "blockwise1x128 128x1",
    "128x128": "blockwise128x128",
}

Kind = Annotated[str, one_of(KINDS, KINDS)]


class Scales(Section):
    a: Kind
    b: Kind

    @model_validator(mode="after")
    def _refuse_a_mixture(self) -> Self:
        if (self.a in BLOCK_ROWS) != (self.b in BLOCK_ROWS):
            raise ValueError(
                f"{self.a} and {self.b} don't go together: the main loop applies 1x128 and 128x128 scales to both "
                "operands, and the epilogue tensorwise and rowwise ones"
            )
        return self

    @property
    def in_blocks(self) -> bool:
        return self.a in BLOCK_ROWS


def scale_keys(scales: Any) -> Any:
    """One word is for both operands. `blockwise` is DeepSeek's pair."""
    if not isinstance(scales, str):
        return scales
    return {"a": "1x128", "b": "128x128"} if as_word(scales) == "blockwise" else {"a": scales, "b": scales}


def scale_shapes(scales: Scales, m: int, n: int, k: int) -> dict[str, tuple[int, int]]:
    """As torch._scaled_mm takes them: each is its operand's shape, with one element for each block."""

    def shape(kind: str, rows: int) -> tuple[int, int]:
        if kind in BLOCK_ROWS:
            return ceil_div(rows, BLOCK_ROWS[kind]), ceil_div(k, BLOCK)
        return rows if kind == "rowwise" else 1, 1

    return {"scale_a": shape(scales.a, m), "scale_b": shape(scales.b, n)[::-1]}


def all_scales() -> list[Scales]:
    """Every pair, the simplest first."""
    return [Scales(a=a, b=b) for a in KINDS for b in KINDS if (a in BLOCK_ROWS) == (b in BLOCK_ROWS)]
