"""Kernels without tensor cores: each lane multiplies its own tile, with FMA, dp4a or dp2a."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from warpsim.codegen.loop_plan import END, Batch, LoopPlan, Span
from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.catalogue import find_atom
from warpsim.isa.formats import Format
from warpsim.kernels.gemm import Multiplicand
from warpsim.kernels.universal.config import WORD_DEPTH, Config
from warpsim.kernels.universal.cores.core import MmaCore
from warpsim.kernels.universal.fragment_iterator import FragmentIterator, MatrixShape
from warpsim.kernels.universal.thread_maps import StripminedThreadMap, ThreadMap
from warpsim.kernels.universal.warp_mma import Cell, Fragment, WarpMma
from warpsim.layout.cute import Layout
from warpsim.layout.gemm import GemmShape, Operand, round_up
from warpsim.layout.swizzle import Interleaved, PitchLinear, TileLayout, tensor_op_multiplicand
from warpsim.layout.units import LINE_BYTES, VECTOR_BYTES
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Op


@dataclass(frozen=True)
class SimtPolicy:
    """The lanes form a grid, and own small blocks of the warp's tile, dealt round-robin."""

    warp: GemmShape
    lane_grid: MatrixShape
    lane_mma_shape: MatrixShape
    """One block."""
    interleave: int
    """Neighbouring lanes lie in this many rows of the grid."""
    by_columns: bool = False
    """Whether the lanes are numbered with the grid's rows and columns swapped."""

    @classmethod
    def choose(cls, warp: GemmShape, element: Format, by_columns: bool) -> "SimtPolicy":
        grid = MatrixShape(8, 4) if warp.m > warp.n else MatrixShape(4, 8)
        tile = warp.m // grid.row, warp.n // grid.column
        block = MatrixShape(*(math.gcd(side, VECTOR_BYTES // element.bytes) for side in tile))
        return cls(warp, grid, block, 2 if min(tile) > 4 else 1, by_columns)

    @property
    def lane_coords(self) -> np.ndarray:
        """[lane] -> (row, column) in the grid."""
        across = self.lane_grid.row if self.by_columns else self.lane_grid.column
        band, within = np.divmod(np.arange(WARP_SIZE), across * self.interleave)
        major = band * self.interleave + within % self.interleave
        minor = within // self.interleave
        return np.stack([minor, major] if self.by_columns else [major, minor], axis=-1)

    def owned(self, axis: int) -> np.ndarray:
        """The rows (axis 0) or the columns of the warp's tile that the first lane owns."""
        block = self.lane_mma_shape[axis]
        delta = self.lane_mma_shape[axis] * self.lane_grid[axis]
        blocks = Layout((block, self.warp[axis] // delta), (1, delta))
        return blocks(np.arange(blocks.size))


@dataclass(frozen=True, repr=False)
class FragmentIteratorSimt(FragmentIterator):
    """One row of each lane's tile an iteration, stored one element at a time."""

    policy: SimtPolicy

    @property
    def elements_per_access(self) -> int:
        return 1

    @property
    def padding(self) -> int:
        """Odd, so that the grid's rows fall in different banks."""
        return 4 * self.policy.lane_mma_shape.column + 1

    @cached_property
    def gather(self) -> np.ndarray:
        return np.arange(self.warp.mn // WARP_SIZE).reshape(len(self.policy.owned(0)), -1)

    @property
    def staging(self) -> np.ndarray:
        row, column = self.policy.lane_coords.T[..., None]
        return np.stack(np.broadcast_arrays(row, column * self.policy.lane_mma_shape.column + self.policy.owned(1)), -1)

    @property
    def output_rows(self) -> np.ndarray:
        return self.policy.owned(0)[:, None] + np.arange(self.policy.lane_grid.row) * self.policy.lane_mma_shape.row


@dataclass(frozen=True)
class MmaSimt(WarpMma):
    """A cell is one element in each lane. A step takes one k with FMA, and a word of four with dp4a and dp2a."""

    policy: SimtPolicy
    swapped: bool
    """Whether the GEMM's A is the instruction's B, as when dp2a's problem is transposed."""

    def offsets(self, operand: Operand) -> Sequence[int]:
        return self.policy.owned(0 if operand == Operand.A else 1).tolist()

    def fragment(self, operand: Operand) -> np.ndarray:
        corners = self.policy.lane_coords * self.policy.lane_mma_shape
        if operand == Operand.C:
            return corners[:, None]
        k = np.arange(1 if self.atom.op == "simt" else WORD_DEPTH)
        return np.stack(np.broadcast_arrays(corners[:, 0 if operand == Operand.A else 1, None], k), axis=-1)

    def format(self, operand: Operand) -> Format:
        if operand == Operand.C:
            return self.atom.c
        return self.atom.a if (operand == Operand.A) != self.swapped else self.atom.b

    def cells(self) -> list[Cell]:
        return list(product(range(self.count.m), range(self.count.n)))

    def instructions(self, a: Fragment, b: Fragment, c: Fragment) -> list[Instruction]:
        if self.atom.op == "simt":
            return [Instruction(Op.FMA, c, a + b + c, self.atom.c.type)]
        a, b = (b, a) if self.swapped else (a, b)
        return [Instruction(Op.MMA, c, (word, *b, *c), atom=atom) for word, atom in zip(a, self._atoms, strict=True)]

    @cached_property
    def _atoms(self) -> list[Atom]:
        """dp2a takes two of B's four bytes, so a word needs `.lo` and then `.hi`."""
        return [self.atom, find_atom(self.atom.ptx.replace(".lo", ".hi"))] if self.atom.op == "dp2a" else [self.atom]


LOADS_IN_FLIGHT, LAST_LOADS_IN_FLIGHT = 8, 4
HAS_HFMA2_MMA = (80, 90)  # compute capabilities
PATCH = WORD_DEPTH * WORD_DEPTH
"""The elements that a thread of a dp4a kernel loads together."""


def _dot_product_plan(loads: int) -> LoopPlan:
    """With many loads, ptxas awaits the first patch early to free its registers."""
    first = (Batch(Span(0.25, 0.3), Span(0.44, 0.44), (0,)),) if loads > 2 * LOADS_IN_FLIGHT else ()
    return LoopPlan((*first, Batch(Span(0.2, 0.38), Span(0.8, 0.8))), Span(-1.4, -0.6), barrier=0.86, instructions=19)


def _fma_plan(config: Config, loads: int, transposes_most: bool) -> LoopPlan:
    """The loads end the first step. With 64 accumulators ptxas keeps few of them in flight, and the others follow in
    rounds, each of which waits for memory anew.
    """
    step, accumulators = 1 / config.steps, config.warp.mn // WARP_SIZE
    early = Span(step / 2, step)
    awaited = max(step, 0.25 if accumulators > 64 else 0.64)
    first = Batch(early, Span(awaited, min(1, awaited + 0.04)))
    if accumulators != 64:
        return LoopPlan((first,), Span(-1.6, -1), barrier=1 - 0.75 * step, instructions=19)
    plan = LoopPlan((first,), Span(-2.5, -1.9), instructions=19)
    if loads <= LOADS_IN_FLIGHT:
        return plan._replace(barrier=0.69)
    if loads > 2 * LOADS_IN_FLIGHT and not transposes_most:
        held_back = () if config.warp.m > config.warp.n else (Batch(Span(0.88, 0.91), END),)
        most = Batch(early, Span(0.87, 0.9), range(1, loads - 2 * len(held_back)))
        return plan._replace(batches=(Batch(Span(0, 0.02), Span(0.38, 0.38), (0,)), most, *held_back))
    is_square = config.threadblock.m == config.threadblock.n
    one, two = (LOADS_IN_FLIGHT, 12) if config.warp.m > config.warp.n else (5, 13) if is_square else (6, 10)
    patches = range(loads)
    rounds = [first._replace(patches=patches[:one]), Batch(Span(0.7, 0.8), END, patches[one:two])]
    rounds += [Batch(END, END, patches[n : n + LAST_LOADS_IN_FLIGHT]) for n in patches[two::LAST_LOADS_IN_FLIGHT]]
    return plan._replace(batches=tuple(rounds))


class SimtCore(MmaCore):
    shared_layout = "padded"
    depth_bytes = 32
    accumulator_registers = 64
    warp_unit_name = "the lanes' smallest tile"

    @property
    def has_multistage(self) -> bool:
        return self.atom.op == "simt"

    @property
    def warp_unit(self) -> GemmShape:
        return GemmShape(8, 8, self.default_alignment)

    @property
    def default_alignment(self) -> int:
        return 1 if self.atom.op == "simt" else WORD_DEPTH

    def default_warps(self, threadblock: GemmShape) -> int:
        usual = super().default_warps(threadblock)
        patches = math.gcd(threadblock.mk, threadblock.kn) // PATCH
        return math.gcd(usual, patches // WARP_SIZE) if self.atom.op == "dp4a" else usual

    def output_vector(self, alignment: int) -> int:
        return 1

    def pointer_registers(self, config: Config) -> int:
        """ptxas leaves gaps among the accumulators of FMAs, to keep their operands in different banks."""
        is_tall = config.warp.m > config.warp.n
        if self.atom.op != "simt":
            return 12 if is_tall else 20
        if config.warp.mn < 64 * WARP_SIZE:
            return 20
        loads_all_at_once = config.threadblock.m >= 4 * config.threadblock.n and not self.gemm.a.k_major
        return 12 if is_tall and loads_all_at_once else 32

    def check(self, config: Config) -> None:
        transposes = self.gemm.a.k_major or self.gemm.b.k_major
        message = "cp.async transposes a K-major operand one element at a time: use alignment 1, or 2 stages"
        self.gemm.require(config.stages == 2 or config.alignment == 1 or not transposes, "kernel.alignment", message)

    def notes(self, config: Config) -> tuple[str, ...]:
        tile, together = config.threadblock, config.threads * PATCH
        note = (
            f"CUTLASS would not compile this kernel: its threads load {together} elements at a time, and the tiles "
            f"of A and B have {tile.mk} and {tile.kn}. Use a larger k or fewer warps."
        )
        return (note,) if self.atom.op == "dp4a" and math.gcd(tile.mk, tile.kn) % together else ()

    def loop_plan(self, config: Config) -> LoopPlan:
        loads = sum(len(self.thread_map(matrix, config).vectors) for matrix in (self.gemm.a, self.gemm.b))
        if self.atom.op != "simt":
            return _dot_product_plan(loads)
        plan = _fma_plan(config, loads, self._larger_operand(config).k_major)
        in_rounds = plan.batches[-1].stores == END and loads > LOADS_IN_FLIGHT  # so CS2R cannot clear two at once
        return plan._replace(zeroes_on_tensor_pipe=in_rounds and self.gemm.gpu.compute_capability in HAS_HFMA2_MMA)

    def _larger_operand(self, config: Config) -> Multiplicand:
        return self.gemm.a if config.threadblock.m >= config.threadblock.n else self.gemm.b

    def layout(self, matrix: Multiplicand, config: Config) -> TileLayout:
        """m or n is contiguous. Only a tile that is transposed on its way in is padded."""
        element = matrix.format
        x, depth = config.threadblock.to_coord().of(matrix.name)
        word, line = element.per_register, LINE_BYTES // element.bytes
        extent = x * word, config.stages * depth // word
        if config.shared_layout == "swizzled":
            rows = self.swizzled(matrix, config, *extent)
        else:
            padding = round_up(line // depth * word, VECTOR_BYTES // element.bytes)
            rows = PitchLinear(*extent, padding if config.shared_layout == "padded" and matrix.k_major else 0)
        return Interleaved(rows, word, matrix.k_major)

    def swizzled(self, matrix: Multiplicand, config: Config, contiguous: int, strided: int) -> TileLayout:
        line = LINE_BYTES // matrix.format.bytes
        return tensor_op_multiplicand(matrix.format.bits, line, round_up(contiguous, line), strided)

    def thread_map(self, matrix: Multiplicand, config: Config) -> ThreadMap:
        """With dp4a and dp2a a thread takes 4 x 4 elements, which are whole words whichever way they lie."""
        side = self.default_alignment
        return StripminedThreadMap(matrix, config, max(side, config.alignment), rows=side)

    def mma(self, warp: GemmShape) -> WarpMma:
        return MmaSimt(self.atom, warp, self._policy(warp), swapped=self.gemm.a.format != self.atom.a)

    def fragment_iterator(self, warp: GemmShape) -> FragmentIterator:
        return FragmentIteratorSimt(warp, self.atom.c, self._policy(warp))

    def _policy(self, warp: GemmShape) -> SimtPolicy:
        return SimtPolicy.choose(warp, self.atom.c, by_columns=self.atom.op != "simt")
