"""What a GEMM kernel computes, without how: all that the whole-matrix path needs to give the same bits."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from warpsim.isa.atoms import Scaling
from warpsim.isa.formats import Format, Tf32Rounding, Type
from warpsim.isa.sparsity import Sparsity
from warpsim.isa.summation import Summation
from warpsim.program.instructions import Register
from warpsim.program.program import Program

PADDING = -1
BLOCK_SCALES = ("scale_m", "scale_n")
"""Of the kernel's own A and B, for each block of k."""

Broadcasts = Mapping[str, np.ndarray]
"""A bias and scales, by name, each spread over the kernel's (batch, m, n). Block scales have a last axis along k."""


class Activation(IntEnum):
    IDENTITY = 0
    RELU = 1
    """A negative sum, or -0, becomes +0. A NaN stays."""
    GELU = 2
    GELU_TANH = 3
    SILU = 4


@dataclass(frozen=True, eq=False)
class Formula:
    """The kernel's own instructions for one element. Any branch among them only takes time."""

    program: Program
    inputs: dict[str, Register]
    result: Register


def k_tiles(k: int, depth: int) -> np.ndarray:
    """[tile, depth] -> k. The last tile is filled up with PADDING."""
    return np.append(np.arange(k), np.full(-k % depth, PADDING)).reshape(-1, depth)


class LinearCombination(NamedTuple):
    """D = alpha * accumulator + beta * C. The scalars are bit patterns of the `compute` type."""

    accumulator: Type
    compute: Type
    output: Type
    alpha: int
    beta: int
    reads_source: bool
    fuses_alpha: bool
    """Whether beta * C is rounded and alpha's product fused into the sum, or the other way round."""
    wraps: bool
    """Whether an integer too large for the output wraps, or clamps."""
    adds_zero: bool = False
    """Whether the sum is still made when C is not read, with +0 in its place."""
    activation: Activation = Activation.IDENTITY
    scales_in_turn: bool = False
    """Whether B's scale multiplies the sum and then A's does, or their product."""
    fuses_bias: bool = True


class Pass(NamedTuple):
    """One accumulation from zero, and its epilogue. After the first pass, the source is the D of the one before."""

    k: np.ndarray
    """The k that each instruction takes, one instruction after another. PADDING stands for zeros."""
    epilogue: LinearCombination
    formula: Formula | None = None
    """The epilogue, if it has more than a ReLU: from the `sum`, the `source` and the broadcasts to an element of D."""


class SharedRegion(NamedTuple):
    """A part of D whose k is split among several blocks."""

    rows: slice
    columns: slice
    parts: list[np.ndarray]
    """Each block's k, as in a Pass."""


class SplitSums(NamedTuple):
    """Blocks add their partial sums up in order, by way of a workspace, and the epilogue then runs once."""

    regions: list[SharedRegion]
    workspace: Format
    from_zero: bool = False
    """Whether the first part is added to zero, or taken as it is."""
    atomic: bool = False
    """Whether the parts between the first and the last are added by atomics, which flush f32 subnormals."""


class Dequantization(NamedTuple):
    """The kernel's A is narrow weights. They are converted, which is exact, and then perhaps scaled."""

    formula: Formula | None
    """From the `weight` and its group's broadcasts, which have a last axis along k, to what is multiplied."""
    group_size: int


@dataclass(frozen=True)
class Recipe:
    a: Format
    b: Format
    output: Format
    summation: Summation
    passes: list[Pass]
    promotion_depth: int = 0
    """After this many entries of a pass's k, the sums are added to separate totals and start again from zero."""
    promotion_lead: int = 0
    """How many entries early the first promotion comes, and so each one after it."""
    tf32_rounding: Tf32Rounding = "truncate"
    """What happens to f32 operands before the tensor core drops their low bits."""
    split: SplitSums | None = None
    promotion: Formula | None = None
    """With block scales: from the `total`, the `sum` and the scales to the new total."""
    sparsity: Sparsity | None = None
    """Of A, which still has its zeros. So has the summation."""
    dequantization: Dequantization | None = None
    scaling: Scaling | None = None
    """The block scales that each instruction applies itself."""
