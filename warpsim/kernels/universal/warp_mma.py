"""A warp's share of the product: its fragments, and the math of one step along k."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from warpsim.isa.atoms import WARP_SIZE, Atom, OperandName
from warpsim.kernels.fragment_loads import fragment_loads
from warpsim.kernels.scheduling import by_first_use
from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.operand_tiles import SharedTile
from warpsim.layout.gemm import GemmShape
from warpsim.program.builder import Builder, Value
from warpsim.program.instructions import Instruction, Register
from warpsim.program.opcodes import Op


class Fragments(NamedTuple):
    a: list[Register]
    b: list[Register]


class WarpMma(Protocol):
    def coordinates(self, operand: OperandName) -> np.ndarray:
        """[lane, value] -> (m, k), (n, k) or (m, n) in the warp's tile, for one step, in register order."""

    def registers(self, operand: OperandName) -> int: ...

    def multiply(self, fragments: Fragments, accumulators: list[Register]) -> list[Instruction]: ...


@dataclass(frozen=True)
class TensorOpMma:
    """CUTLASS's MmaTensorOp: a grid of mma.sync, whose accumulators are numbered down the columns."""

    atom: Atom
    warp: GemmShape

    @property
    def count(self) -> GemmShape:
        return self.warp.tiles(self.atom.shape)

    def _corners(self, operand: OperandName) -> list[tuple[int, int]]:
        rows, columns = range(0, self.warp.m, self.atom.shape.m), range(0, self.warp.n, self.atom.shape.n)
        if operand == "c":
            return [(row, column) for column in columns for row in rows]
        return [(x, 0) for x in (rows if operand == "a" else columns)]

    def coordinates(self, operand: OperandName) -> np.ndarray:
        inside = self.atom.coordinates(operand)
        return np.concatenate([inside + corner for corner in self._corners(operand)], axis=1)

    def registers(self, operand: OperandName) -> int:
        return len(self._corners(operand)) * self.atom.registers(operand)

    def multiply(self, fragments: Fragments, accumulators: list[Register]) -> list[Instruction]:
        """Snakes along each row of the grid in turn, so that neighbours share an operand."""
        a, b = _split(fragments.a, self.atom.registers("a")), _split(fragments.b, self.atom.registers("b"))
        c = _split(accumulators, self.atom.registers("c"))
        rows, columns, _ = self.count
        order = [(m, n) for m in range(rows) for n in range(columns)[:: -1 if m % 2 else 1]]
        return [Instruction(Op.MMA, c[m + n * rows], a[m] + b[n] + c[m + n * rows], atom=self.atom) for m, n in order]


def _split(registers: list[Register], size: int) -> list[tuple[Register, ...]]:
    return [tuple(registers[first : first + size]) for first in range(0, len(registers), size)]


def warp_corners(config: Config) -> dict[str, np.ndarray]:
    """The first row ("a") and column ("b") of each thread's warp tile. Warps are numbered along m first."""
    n, m = np.divmod(np.arange(config.threads) // WARP_SIZE, config.warps.m)
    return {"a": m * config.warp.m, "b": n * config.warp.n}


class WarpPipeline:
    """The double-buffered fragments: each step loads the next step's operands, and multiplies its own."""

    def __init__(self, builder: Builder, config: Config, mma: WarpMma, tiles: list[SharedTile]) -> None:
        self.builder, self.config, self.mma, self.tiles = builder, config, mma, tiles
        self.accumulators = builder.registers(mma.registers("c"))
        self.buffers = [Fragments(*(builder.registers(mma.registers(name)) for name in ("a", "b"))) for _ in range(2)]
        self.stages = [builder.variable(f"{tile.matrix.name}.read") for tile in tiles]

    def clear(self) -> list[Instruction]:
        """Zeroes the accumulators, two at a time as CS2R does."""
        zero = self.builder.constant(0)
        return [Instruction(Op.MOV, pair, (zero,) * len(pair)) for pair in _split(self.accumulators, 2)]

    def multiply(self, step: int) -> list[Instruction]:
        return self.mma.multiply(self.buffers[step % 2], self.accumulators)

    def load(self, step: int) -> list[Instruction]:
        parts = zip(self.tiles, self.buffers[step % 2], self.stages, strict=True)
        return by_first_use([load for part in parts for load in self._load(step, *part)], self.multiply(step))

    def next_stage(self) -> list[Instruction]:
        return [tile.next_stage(stage) for tile, stage in zip(self.tiles, self.stages, strict=True)]

    def _load(self, step: int, tile: SharedTile, registers: list[Register], stage: Value) -> list[Instruction]:
        name = tile.matrix.name
        x, k = np.tile(self.mma.coordinates("a" if name == "a" else "b"), (self.config.warps.mn, 1, 1)).transpose(
            2, 0, 1
        )
        offsets = tile.offsets(x + warp_corners(self.config)[name][:, None], k + step * self.config.instruction.k)
        loads = fragment_loads(self.builder, tile.matrix.format, offsets, registers, stage)
        for load in loads:
            load.note = f"{name.upper()} for step {step}"
        return loads
