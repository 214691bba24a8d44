"""The scales of narrow floats, by the names of PyTorch's ScalingType: which go together, and their shapes."""

from typing import Annotated, Any, Self

from pydantic import model_validator

from warpsim.documents import Section, as_word
from warpsim.isa.formats import F32, UE4M3, UE8M0, Format
from warpsim.layout.gemm import ceil_div
from warpsim.scenario.spelling import one_of

BLOCK = 128
BLOCK_ROWS = {"1x128": 1, "128x128": BLOCK}
"""The rows of A, or the columns of B, that share a scale in each block of k."""
DEPTHS = {"1x128": BLOCK, "128x128": BLOCK, "1x32": 32, "1x16": 16}
"""How many consecutive k share a scale."""
NARROW_SCALES = {"1x32": UE8M0, "1x16": UE4M3}
"""The types of the scales that Blackwell's instructions apply themselves."""
KINDS = {
    "tensorwise": "tensor per_tensor",
    "rowwise": "row col column colwise per_row per_col per_token per_channel",
    "1x128": "blockwise1x128 128x1",
    "128x128": "blockwise128x128",
    "1x32": "blockwise1x32 32x1 mx mxfp8 mxfp6 mxfp4",
    "1x16": "blockwise1x16 16x1 nvfp4",
}

Kind = Annotated[str, one_of(KINDS, KINDS)]


class Scales(Section):
    a: Kind
    b: Kind

    @model_validator(mode="after")
    def _refuse_a_mixture(self) -> Self:
        if DEPTHS.get(self.a) != DEPTHS.get(self.b):
            raise ValueError(
                f"{self.a} and {self.b} don't go together: the main loop applies blocks of one depth to both "
                "operands, and the epilogue tensorwise and rowwise scales"
            )
        return self

    @property
    def in_blocks(self) -> bool:
        return self.a in DEPTHS

    @property
    def depth(self) -> int:
        """How many consecutive k share a scale, or 0 if all do."""
        return DEPTHS.get(self.a, 0)

    @property
    def format(self) -> Format:
        return NARROW_SCALES.get(self.a, F32)


def scale_keys(scales: Any) -> Any:
    """One word is for both operands. `blockwise` is DeepSeek's pair."""
    if not isinstance(scales, str):
        return scales
    return {"a": "1x128", "b": "128x128"} if as_word(scales) == "blockwise" else {"a": scales, "b": scales}


def scale_shapes(scales: Scales, m: int, n: int, k: int) -> dict[str, tuple[int, int]]:
    """As torch._scaled_mm takes them: each is its operand's shape, with one element for each block."""

    def shape(kind: str, rows: int) -> tuple[int, int]:
        if scales.in_blocks:
            return ceil_div(rows, BLOCK_ROWS.get(kind, 1)), ceil_div(k, scales.depth)
        return rows if kind == "rowwise" else 1, 1

    return {"scale_a": shape(scales.a, m), "scale_b": shape(scales.b, n)[::-1]}


def all_scales() -> list[Scales]:
    """Every pair, the simplest first."""
    return [Scales(a=a, b=b) for a in KINDS for b in KINDS if DEPTHS.get(a) == DEPTHS.get(b)]
