"""A GEMM as its kernel sees it, and what every family of kernels offers."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from warpsim.errors import LaunchError
from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import Grid, Launch, fit
from warpsim.hardware.tensor_cores import HOPPER, VOLTA
from warpsim.isa.atoms import Atom
from warpsim.isa.formats import E4M3, E5M2, F32, FORMATS, Format, Tf32Rounding
from warpsim.isa.sparsity import Sparsity
from warpsim.layout.gemm import BatchedGemmCoord, GemmShape, Operand, ceil_div
from warpsim.layout.swizzle import VECTOR_BITS
from warpsim.program.program import Program
from warpsim.program.recipe import Activation, Recipe
from warpsim.scenario.groups import Groups
from warpsim.scenario.scales import BLOCK_ROWS
from warpsim.scenario.schema import Scenario, Types
from warpsim.scenario.weights import are_narrow

OUTPUT_TYPES = {"f32": ("f32", "f16", "bf16", "tf32"), "f16": ("f16", "f32"), "f64": ("f64",), "s32": ("s32", "s8")}
"""What each accumulator type can be stored as."""
USUAL_OPERANDS = {"simt": "f32", "dp4a": "s8", "dp2a": "s16"}
FIRST_CVT_TO_TF32 = HOPPER  # from which an instruction rounds to tf32, with ties to even
LEAST_TILES = {8: 6, 4: 3, 2: 2, 1: 1}
"""For each width of swizzle, the fewest tiles for which CUTLASS uses it."""
LOAD_COST = 32
"""In choosing a default tile, loading an element counts as this many multiply-adds."""


class Multiplicand(NamedTuple):
    """A or B, as a matrix of `extent` (m or n) by k."""

    name: Operand
    format: Format
    extent: int
    k: int
    """Half of the problem's, for a sparse A."""
    k_major: bool
    """Whether k is contiguous in memory: a row-major A, or a column-major B."""
    narrow: Format | None = None
    """What narrow weights are stored as. They are multiplied in `format`."""

    def pitch_linear(self, x: Any, k: Any) -> tuple[Any, Any]:
        """(contiguous, strided) for x along m or n. It is its own inverse."""
        return (k, x) if self.k_major else (x, k)

    @property
    def contiguous(self) -> int:
        return self.k if self.k_major else self.extent

    @property
    def vector(self) -> int:
        """The fewest elements that fill a whole number of 16 bytes."""
        return VECTOR_BITS // math.gcd(VECTOR_BITS, self.format.bits)

    @property
    def bytes(self) -> int:
        return self.extent * self.k * (self.narrow or self.format).bits // 8

    def side(self, shape: GemmShape) -> int:
        return shape.to_coord().of(self.name)[0]


class Broadcast(NamedTuple):
    """A bias or a scale in the epilogue. It runs `down` the kernel's D or `across` it, or is one number."""

    format: Format
    down: bool
    across: bool
    batched: bool

    def length(self, shape: GemmShape) -> int:
        return shape.m if self.down else shape.n if self.across else 1


@dataclass(frozen=True)
class Gemm:
    """It may be the transposed problem, with A and B swapped. By default that is so if it makes D row-major."""

    scenario: Scenario
    gpu: Gpu
    problem: BatchedGemmCoord
    a: Multiplicand
    b: Multiplicand
    c: Format
    accumulator: Format
    transposed: bool

    @classmethod
    def of(cls, scenario: Scenario, gpu: Gpu) -> "Gemm":
        assert scenario.problem
        types = _complete_types(scenario, gpu)
        scenario = scenario.model_copy(update={"types": Types(**types)})
        if groups := scenario.row_groups:
            scenario = scenario.model_copy(update={"groups": groups.rows})
        problem, layouts = scenario.problem, scenario.layouts
        assert problem
        a = Multiplicand(
            Operand.A, FORMATS[types["a"]], problem.m, problem.k // (2 if scenario.sparsity else 1), layouts.a == "row"
        )
        b = Multiplicand(Operand.B, FORMATS[types["b"]], problem.n, problem.k, layouts.b == "col")
        shape = GemmShape(problem.m, problem.n, problem.k)
        if are_narrow(types["a"], types["b"]):
            b = b._replace(format=a.format, narrow=b.format)
        if transposed := scenario.is_transposed:
            shape, a, b = shape.transpose(), b._replace(name=Operand.A), a._replace(name=Operand.B)
        extent = BatchedGemmCoord(*shape, problem.batch)
        return cls(scenario, gpu, extent, a, b, FORMATS[types["c"]], FORMATS[types["accumulator"]], transposed)

    @property
    def shape(self) -> GemmShape:
        return GemmShape(*self.problem.mnk())

    @property
    def batch(self) -> int:
        return self.problem.batch

    @property
    def row_major(self) -> bool:
        """Whether C and D are row-major as the kernel sees them, after any swap of A and B."""
        return self.transposed == (self.scenario.layouts.c == "col")

    @cached_property
    def groups(self) -> Groups | None:
        return self.scenario.row_groups

    @property
    def batched(self) -> "Gemm":
        """With any groups as a batch of matrices that are as tall as the tallest."""
        if not self.groups:
            return self
        m, n, k = self.shape
        rows = self.groups.heights[0]
        count = len(self.groups.heights)
        m, n = (m, rows) if self.transposed else (rows, n)
        a, b = self.a._replace(extent=m), self.b._replace(extent=n)
        return replace(self, problem=BatchedGemmCoord(m, n, k, count), a=a, b=b)

    @property
    def weights(self) -> Format | None:
        """The type of narrow weights."""
        return self.a.narrow or self.b.narrow

    def tiles(self, tile: GemmShape) -> GemmShape:
        """How many tiles one matrix has along each side, or all groups together."""
        return self.groups.tiles(self.shape, tile, self.transposed) if self.groups else self.shape.tiles(tile)

    @property
    def output_bytes(self) -> int:
        return self.batch * self.shape.mn * self.c.bytes

    @property
    def has_bias(self) -> bool:
        """Whether a bias takes C's place. One that is added beside C is among the `broadcasts`."""
        return self.scenario.epilogue.bias_as_c

    @property
    def activation(self) -> Activation:
        return Activation[self.scenario.epilogue.activation.upper()]

    @cached_property
    def broadcasts(self) -> dict[str, Broadcast]:
        """What the epilogue loads besides C."""
        scales, bias, found = self.scenario.scales, self.scenario.epilogue.bias, {}
        if scales and not scales.in_blocks:
            found["scale_a"] = Broadcast(F32, scales.a == "rowwise", False, batched=True)
            found["scale_b"] = Broadcast(F32, False, scales.b == "rowwise", batched=True)
        if element := self.scenario.types.bias:
            found["bias"] = Broadcast(FORMATS[element], bias == "per_row", bias == "per_col", batched=False)
        return {name: x._replace(down=x.across, across=x.down) if self.transposed else x for name, x in found.items()}

    @property
    def block_rows(self) -> tuple[int, ...]:
        """With Hopper's block scales, how many of the kernel's rows share one, and how many of its columns."""
        scales = self.scenario.scales
        rows = (BLOCK_ROWS[scales.a], BLOCK_ROWS[scales.b]) if scales and scales.a in BLOCK_ROWS else ()
        return rows[::-1] if self.transposed else rows

    @property
    def scale_depth(self) -> int:
        """The k that share a block's scale, or 0."""
        return self.scenario.scales.depth if self.scenario.scales else 0

    @property
    def scale_format(self) -> Format | None:
        """The type of the scales, if the instruction itself applies them."""
        scales = self.scenario.scales
        return scales.format if scales and scales.format != F32 else None

    @property
    def sparsity(self) -> Sparsity | None:
        return Sparsity.of(self.a.format) if self.scenario.sparsity else None

    @property
    def source_bytes(self) -> int:
        """Of C, or of the bias in its place."""
        if not self.has_bias:
            return self.output_bytes
        return (self.shape.m if self.transposed else self.shape.n) * self.c.bytes

    @property
    def accumulator_sets(self) -> int:
        """Promotion keeps totals beside the sums."""
        return 2 if self.promotes else 1

    @property
    def promotes(self) -> bool:
        """As in CUTLASS and PyTorch, fp8 sums are promoted unless fast accumulation is asked for."""
        return self.is_fp8 and self.scenario.kernel.promote_every != 0

    def promotion_interval(self, default: int) -> int | None:
        """`promote_every` as a complete scenario has it."""
        given = self.scenario.kernel.promote_every
        return default if given is None and self.is_fp8 else given

    @property
    def is_fp8(self) -> bool:
        return self.a.format in (E4M3, E5M2)

    @property
    def tf32_rounding(self) -> Tf32Rounding:
        """For a kernel that multiplies in tf32."""
        if self.scenario.kernel.tf32_rounding == "truncate":
            return "truncate"
        return "nearest_even" if self.gpu.compute_capability >= FIRST_CVT_TO_TF32 else "half_ulp"

    def require(self, holds: object, key: str, message: str) -> None:
        """Refuses the kernel unless `holds`, and blames the scenario's dotted `key`."""
        if not holds:
            raise LaunchError(self.scenario.blame(key, message), key)

    def fit(self, threads: int, registers: int, shared_bytes: int, grid: Grid) -> Launch:
        """The launch. If it is too large, the scenario's kernel is blamed."""
        try:
            return fit(self.gpu, threads, registers, shared_bytes, grid)
        except LaunchError as error:
            raise LaunchError(
                self.scenario.blame("kernel", str(error).replace("the kernel needs", "it needs"))
            ) from None

    def busiest_sm(self, tile: GemmShape) -> int:
        """What the SM with the most tiles has to multiply and to load, for each k."""
        blocks = self.tiles(tile).mn * self.batch * (self.scenario.kernel.split_k or 1)
        return ceil_div(blocks, self.gpu.sm.count) * (tile.mn + LOAD_COST * (tile.m + tile.n))


def raster_width(raster: int, tiles: int) -> int:
    """The swizzle that CUTLASS takes when it is asked for `raster`, on a side that has so many tiles."""
    return next(width for width, least in LEAST_TILES.items() if width <= raster and tiles >= least)


def _complete_types(scenario: Scenario, gpu: Gpu) -> dict[str, str]:
    """Operands are f16, unless NVFP4's scales, the kernel's family or a GPU without tensor cores call for others."""
    types = scenario.types
    op = scenario.kernel.op or ("simt" if gpu.compute_capability < VOLTA else "")
    usual = "e2m1" if scenario.scales and scenario.scales.a == "1x16" else USUAL_OPERANDS.get(op, "f16")
    a = types.a or (types.b if op != "dp2a" else None) or usual
    b = types.b or ("s8" if a in ("s16", "u16") else a)
    accumulator = types.accumulator or ("f64" if a == "f64" else "f32" if FORMATS[a].is_float else "s32")
    c = types.c or (a if FORMATS[a].is_float and FORMATS[a].bits == 16 else accumulator)
    bias = {"bias": types.bias or ("f32" if c == "tf32" else c)} if scenario.epilogue.bias_beside_c else {}
    return {"a": a, "b": b, "c": c, "accumulator": accumulator} | bias


class GemmKernel(Protocol):
    """Making one checks that it can launch. The program and the recipe are built on first use."""

    @property
    def gemm(self) -> Gemm: ...

    @property
    def family(self) -> str: ...

    @property
    def scenario(self) -> Scenario:
        """The user's scenario with every choice filled in."""

    @property
    def atom(self) -> Atom: ...

    @property
    def notes(self) -> tuple[str, ...]:
        """What a report should say about this kernel."""

    @property
    def launch(self) -> Launch: ...

    @property
    def program(self) -> Program: ...

    @property
    def recipe(self) -> Recipe: ...


def tile_of(kernel: GemmKernel) -> GemmShape:
    """What one block computes."""
    assert kernel.scenario.kernel.threadblock
    return GemmShape(*kernel.scenario.kernel.threadblock)
