"""CUTLASS's persistent tile scheduler: which tiles each block takes, and in what order."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import Grid
from warpsim.kernels.buffers import declare_buffers
from warpsim.kernels.gemm import Gemm, raster_width
from warpsim.kernels.warp_specialized.config import Config
from warpsim.layout.gemm import ceil_div, round_up
from warpsim.program.builder import Builder, Operand, Value, index_arithmetic, slow_reads
from warpsim.program.instructions import Instruction, Label, Register, Scalar
from warpsim.program.opcodes import Op
from warpsim.program.program import Program
from warpsim.program.tensor_map import TensorMap

SMS_PER_GPC = 18  # as CUTLASS assumes
TILE_READS = 7


def clusters_that_fit(gpu: Gpu, cluster: tuple[int, int]) -> int:
    gpcs, rest = divmod(gpu.sm.count, SMS_PER_GPC)
    size = cluster[0] * cluster[1]
    return gpcs * (SMS_PER_GPC // size) + rest // size


class Tile(NamedTuple):
    """The corner of the tile at hand, and the stretch of its k-tiles that the block takes."""

    row: Value
    column: Value
    batch: Operand
    first_k_tile: Operand
    k_tiles: Operand


class TileScheduler:
    """Clusters of tiles are numbered along the shorter side first, `swizzle` abreast, and then through the batch.

    Cluster c of the grid takes numbers c, c + clusters, and so on: one in each wave.
    """

    outputs: tuple[str, ...] = ("c", "d")
    """The arrays of the epilogue."""
    instructions = 54
    """For each tile in nvcc 13.0's code, beyond the uniform ones here. Most are divisions, by multiplication."""
    unused_code = 0
    """Instructions that never run, and that put the producer's past the code that a launch preloads."""

    def __init__(self, gemm: Gemm, config: Config) -> None:
        self.gemm, self.config, self.tile, self.cluster = gemm, config, config.threadblock, config.cluster
        self.k_tiles = gemm.shape.tiles(self.tile).k
        """The most that a block takes of one tile."""
        tiles = [round_up(count, side) for count, side in zip(gemm.shape.tiles(self.tile), self.cluster, strict=False)]
        self.swizzle = raster_width(config.raster, min(tiles))
        self.extent = [round_up(ceil_div(t, side), self.swizzle) for t, side in zip(tiles, self.cluster, strict=True)]
        """In clusters, along m and n."""
        self.major = 0 if self.extent[1] * self.cluster[1] > self.extent[0] * self.cluster[0] else 1
        """The axis along which numbers advance first."""
        self.operand_batch = gemm.batch
        self.per_batch = self.extent[0] * self.extent[1]
        self.total = self.per_batch * gemm.batch
        self.room = clusters_that_fit(gemm.gpu, self.cluster)

    @property
    def clusters(self) -> int:
        return min(self.total, self.room)

    @property
    def grid(self) -> Grid:
        down, across = self.cluster
        return (down, across * self.clusters, 1) if self.major else (down * self.clusters, across, 1)

    def owner(self, row: int, column: int, batch: int = 0) -> tuple[Grid, int]:
        """The block that computes an element of D, and the wave in which it does."""
        m, x = divmod(row // self.tile.m, self.cluster[0])
        n, y = divmod(column // self.tile.n, self.cluster[1])
        along, (band, abreast) = (n, divmod(m, self.swizzle)) if self.major else (m, divmod(n, self.swizzle))
        number = batch * self.per_batch + (band * self.extent[self.major] + along) * self.swizzle + abreast
        wave, cluster = divmod(number, self.clusters)
        return (x, y + cluster * self.cluster[1], 0) if self.major else (x + cluster * self.cluster[0], y, 0), wave

    def declare(self, builder: Builder) -> None:
        """Adds the kernel's pointers."""
        declare_buffers(self.gemm, builder)

    def start(self, builder: Builder) -> None:
        """Emits what all of a block's warps work out once."""
        self.place = self.place_in_cluster(builder)
        self.first = (builder.block[self.major] // self.cluster[self.major]).named("cluster")
        names = "wave", "number", "more", "row", "column", "batch", "abreast"
        self.wave, self.number, self.more, self.row, self.column, self.batch, self.spare = map(builder.variable, names)
        self.corner = Tile(self.row, self.column, self.batch, 0, self.k_tiles)

    def place_in_cluster(self, builder: Builder) -> list[Value]:
        return [(builder.block[axis] % self.cluster[axis]).named(f"cluster.{'mn'[axis]}") for axis in (0, 1)]

    def dismiss_idle(self, builder: Builder) -> None:
        """Emits the exit of any block that has no tile."""

    def tensor_map(self, builder: Builder, name: str, tensor: TensorMap) -> Scalar:
        return builder.tensor_map(name, tensor)

    def prepare_maps(self, builder: Builder, count: int) -> None:
        """Emits what a warp does for a tile before it uses so many tensor maps."""

    def operands_of(self, corner: Tile) -> Tile:
        """Where the tile's A and B are."""
        return corner

    @contextmanager
    def finishing(self, builder: Builder, accumulators: list[Register] | None = None) -> Iterator[None]:
        """What is emitted inside runs in the block that writes the tile, with any `accumulators` complete."""
        yield

    def describe(self, program: Program) -> Program:
        """The program, with its cluster and the count of its tiles, which fast timing needs."""
        return replace(program, cluster=(*self.cluster, 1), persistent_tiles=self.total)

    @contextmanager
    def tiles(self, builder: Builder, period: int, first_wave: Operand = 0, step: int = 1) -> Iterator[Tile]:
        """A loop over the block's tiles. After `period` waves, every warp has been through it."""
        top, end = Label(), Label()
        builder.emit(self.wave.assign(Op.UMAD, first_wave, 1, 0), self._number())
        builder.emit(self.more.assign(Op.ULESS, self.total - 1, self.number), builder.branch(self.more, end))
        builder.place(top)
        builder.emit(self._number())
        self.locate(builder)
        yield self.corner
        builder.emit(self.wave.advance(step), self._number(), self.more.assign(Op.ULESS, self.number, self.total))
        builder.emit(builder.next_wave(self.more, top, self.wave, period))
        builder.place(end)

    def _number(self) -> Instruction:
        return self.number.assign(Op.UMAD, self.wave, self.clusters, self.first)

    def locate(self, builder: Builder) -> None:
        """Finds the corner of the tile with this `number`, which it uses up."""
        builder.extend(self.find_cluster())
        for axis, value in enumerate((self.row, self.column)):
            builder.emit(value.assign(Op.UMAD, value, self.cluster[axis], self.place[axis]))
            builder.emit(value.assign(Op.UMAD, value, self.tile[axis], 0))
        builder.extend(index_arithmetic(self.instructions, "tile scheduler", chain_every=2))
        builder.extend(slow_reads(TILE_READS, "its divisors"))

    def find_cluster(self) -> Iterator[Instruction]:
        batch, number, abreast = self.batch, self.number, self.spare
        along, band = (self.column, self.row) if self.major else (self.row, self.column)
        yield batch.assign(Op.UDIV, number, self.per_batch)
        yield number.assign(Op.UREM, number, self.per_batch)
        yield abreast.assign(Op.UREM, number, self.swizzle)
        yield number.assign(Op.UDIV, number, self.swizzle)
        yield along.assign(Op.UREM, number, self.extent[self.major])
        yield band.assign(Op.UDIV, number, self.extent[self.major])
        yield band.assign(Op.UMAD, band, self.swizzle, abreast)

    def cluster_at(self, number: int) -> tuple[int, int]:
        """The (row, column) that `find_cluster` gives this number, worked out on the host for one matrix."""
        band, along = divmod(number // self.swizzle, self.extent[self.major])
        abreast = number % self.swizzle
        return (band * self.swizzle + abreast, along) if self.major else (along, band * self.swizzle + abreast)
