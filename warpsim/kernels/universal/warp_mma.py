"""A warp's share of the product: its fragments, and the math of one step along k."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from warpsim.codegen.interleaving import by_first_use
from warpsim.errors import WarpsimError
from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.formats import TF32_HALF_ULP, Format, Tf32Rounding, Type
from warpsim.kernels.elementwise import accumulate, chunks
from warpsim.kernels.fragment_loads import fragment_loads
from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.operand_tiles import SharedTile
from warpsim.layout.gemm import GemmCoord, GemmShape, Operand, ceil_div
from warpsim.program.builder import Builder, Value, index_arithmetic
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction, Register
from warpsim.program.opcodes import Op
from warpsim.scenario.arrays import as_array

Fragment = tuple[Register, ...]
Cell = tuple[int, int]


class Fragments(NamedTuple):
    a: list[Register]
    b: list[Register]


@dataclass(frozen=True)
class WarpMma:
    """A grid of instructions over the warp's tile. Cell (m, n) multiplies A's m-th fragment by B's n-th."""

    atom: Atom
    warp: GemmShape

    def offsets(self, operand: Operand) -> Sequence[int]:
        """Where each fragment of A or B starts, along m or n."""
        return range(0, self.warp.to_coord().of(operand)[0], self.atom.shape.to_coord().of(operand)[0])

    def fragment(self, operand: Operand) -> np.ndarray:
        """[lane, value] -> coordinates, in the first cell."""
        return self.atom.coordinates(operand.value)

    def format(self, operand: Operand) -> Format:
        return self.atom.format(operand.value)

    @cached_property
    def count(self) -> GemmShape:
        return GemmShape(len(self.offsets(Operand.A)), len(self.offsets(Operand.B)))

    def cells(self) -> list[Cell]:
        """In the order of their accumulators: down the columns."""
        return [(m, n) for n in range(self.count.n) for m in range(self.count.m)]

    def order(self) -> list[Cell]:
        """In the order of issue: snaking down the columns, so that neighbours share an operand."""
        return [(m, n) for n in range(self.count.n) for m in range(self.count.m)[:: -1 if n % 2 else 1]]

    def instructions(self, a: Fragment, b: Fragment, c: Fragment) -> list[Instruction]:
        """The math of one cell."""
        return [Instruction(Op.MMA, c, a + b + c, atom=self.atom)]

    def coordinates(self, operand: Operand) -> np.ndarray:
        """[lane, value] -> (m, k), (n, k) or (m, n) in the warp's tile, for one step, in register order."""
        if operand == Operand.C:
            rows, columns = self.offsets(Operand.A), self.offsets(Operand.B)
            corners = [(rows[m], columns[n]) for m, n in self.cells()]
        else:
            corners = [(x, 0) for x in self.offsets(operand)]
        return (self.fragment(operand)[:, None] + np.array(corners)[:, None]).reshape(WARP_SIZE, -1, 2)

    def distribute(self, tile: Any) -> np.ndarray:
        """[accumulator, lane]: the warp's tile of C, as the instructions leave it in the registers."""
        if (tile := as_array(tile, "the tile")).shape != self.warp[:2]:
            raise WarpsimError(f"the tile should have the warp's shape, {self.warp[:2]}, not {tile.shape}")
        rows, columns = self.coordinates(Operand.C).T
        return tile[rows, columns]

    def registers(self, operand: Operand) -> int:
        return self.coordinates(operand).shape[1] // self.format(operand).per_register

    def init_code(self, accumulators: list[Register], zero: Register) -> list[Instruction]:
        """Zeroes the accumulators, two at a time as CS2R does."""
        return [Instruction(Op.MOV, pair, (zero,) * len(pair)) for pair in chunks(accumulators, 2)]

    def multiply_accumulate_code(self, fragments: Fragments, accumulators: list[Register]) -> list[Instruction]:
        tile_a = _split(fragments.a, self.count.m)
        tile_b = _split(fragments.b, self.count.n)
        tile_c = dict(zip(self.cells(), _split(accumulators, self.count.mn), strict=True))
        return [part for m, n in self.order() for part in self.instructions(tile_a[m], tile_b[n], tile_c[m, n])]


def _split(registers: list[Register], parts: int) -> list[Fragment]:
    return chunks(registers, len(registers) // parts)


def warp_origins(config: Config) -> GemmCoord:
    """Where each thread's warp tile starts in the block's tile. Warps are numbered along m first."""
    n, m = np.divmod(np.arange(config.threads) // WARP_SIZE, config.warps.m)
    return GemmCoord(m, n) * config.warp


class WarpPipeline:
    """The fragments of one k-tile. Each step has registers of its own, so that its loads may run any way ahead."""

    def __init__(
        self,
        builder: Builder,
        config: Config,
        mma: WarpMma,
        tiles: list[SharedTile],
        rounding: Tf32Rounding,
        widens: bool,
    ) -> None:
        """`widens` is for fp8 where mma.sync has no datapath for it."""
        self.widens = widens
        self.builder, self.config, self.mma, self.tiles, self.rounding = builder, config, mma, tiles, rounding
        self.accumulators = builder.registers(mma.registers(Operand.C))
        self.sums = builder.registers(len(self.accumulators)) if config.promote_every else self.accumulators
        """What the instructions add to."""
        sizes = [mma.registers(tile.matrix.name) for tile in tiles]
        self.buffers = [Fragments(*map(builder.registers, sizes)) for _ in range(config.steps)]
        self.stages = [builder.variable(f"{tile.matrix.name}.read") for tile in tiles]

    def clear(self) -> list[Instruction]:
        return self.mma.init_code(list(dict.fromkeys(self.accumulators + self.sums)), self.builder.constant(0))

    def multiply(self, step: int) -> list[Instruction]:
        fragments = self.buffers[step]
        math = self.mma.multiply_accumulate_code(fragments, self.sums)
        if self.config.promote_every and step < 2:
            math = self._restarting(math) if step else self._promoting(math)
        return self._widened(math, fragments) if self.widens else self._to_tf32(fragments.a + fragments.b) + math

    def last_promotion(self) -> list[Instruction]:
        return accumulate(self.accumulators, self.sums, self.mma.atom.d) if self.config.promote_every else []

    def load(self, step: int) -> list[Instruction]:
        parts = zip(self.tiles, self.buffers[step], self.stages, strict=True)
        return by_first_use([load for part in parts for load in self._load(step, *part)], self.multiply(step))

    def next_stage(self) -> list[Instruction]:
        return [tile.next_stage(stage) for tile, stage in zip(self.tiles, self.stages, strict=True)]

    def _promoting(self, math: list[Instruction]) -> list[Instruction]:
        """CUTLASS promotes after a k-tile's first step. Each cell waits half a step, for its result to be ready."""
        lag, code = len(math) // 2, []
        for number, mma in enumerate(math):
            code += [mma, *self._promotion(math[number - lag])] if number >= lag else [mma]
        return code

    def _restarting(self, math: list[Instruction]) -> list[Instruction]:
        """The second step promotes the cells that the first has left, and starts each sum from zero."""
        lag, zero, code = len(math) // 2, self.builder.constant(0), []
        for number, mma in enumerate(math):
            code += self._promotion(math[number - lag]) if number < lag else []
            code.append(replace(mma, src=mma.src[: -len(mma.dst)] + (zero,) * len(mma.dst)))
        return code

    def _promotion(self, mma: Instruction) -> list[Instruction]:
        totals = [self.accumulators[self.sums.index(register)] for register in mma.dst]
        return accumulate(totals, mma.dst, self.mma.atom.d)

    def _widened(self, math: list[Instruction], fragments: Fragments) -> list[Instruction]:
        """ptxas makes two registers of f16 from each one, sums from zero, and adds the result to each accumulator."""
        conversions = ceil_div(2 * len(fragments.a + fragments.b), self.mma.count.mn)
        code = []
        for i in math:
            others = conversions + len(i.dst) if i.atom else 0
            code += [*index_arithmetic(others, "fp8 as f16", chain_every=2), i]
        return code

    def _to_tf32(self, values: list[Register]) -> list[Instruction]:
        """Before Hopper, a finite value gets half a unit added, and the tensor core then drops its low bits."""
        if self.rounding == "truncate":
            return []
        if self.rounding == "nearest_even":
            return [Instruction(Op.CVT, (value,), (value,), Type.TF32, Type.F32) for value in values]
        zero, one, half = map(self.builder.constant, (0, 1, TF32_HALF_ULP))
        pairs = list(zip(values, self.builder.registers(len(values)), strict=True))
        tests = [Instruction(Op.FMA, (test,), (x, zero, zero), Type.F32, note="0 if finite") for x, test in pairs]
        return tests + [
            Instruction(Op.FMA, (x,), (x, one, half), guard=test, flags=Flag.NEGATE_GUARD) for x, test in pairs
        ]

    def _load(self, step: int, tile: SharedTile, registers: list[Register], stage: Value) -> list[Instruction]:
        operand = tile.matrix.name
        x, k = np.tile(self.mma.coordinates(operand), (self.config.warps.mn, 1, 1)).transpose(2, 0, 1)
        first_x, _ = warp_origins(self.config).of(operand)
        offsets = tile.offsets(x + first_x[:, None], k + step * self.config.step_depth)
        loads = fragment_loads(self.builder, tile.matrix.format, offsets, registers, stage)
        for load in loads:
            load.note = f"{operand.upper()} for step {step}"
        return loads
