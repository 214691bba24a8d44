"""CUTLASS's scheduler for a grouped GEMM, and the tensor maps that a block makes anew for each group."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from warpsim.isa.formats import U32
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.config import Config
from warpsim.kernels.warp_specialized.tile_scheduler import TileScheduler
from warpsim.layout.gemm import ceil_div
from warpsim.program.builder import Builder, Operand, Value, index_arithmetic
from warpsim.program.instructions import Address, Instruction, Scalar
from warpsim.program.modes import Reduction
from warpsim.program.opcodes import Op
from warpsim.program.tensor_map import TENSOR_MAP_BYTES, TensorMap

MAX_HEIGHTS = 40  # each takes a uniform register
SHAPE_BYTES, POINTER_BYTES = 12, 8
# Integer instructions in nvcc 13.0's code.
FIRST_SEARCH = 200
PER_MAP = 45


class Run(NamedTuple):
    """Groups that are equally many clusters high."""

    first_number: int
    first_group: int
    height: int


class GroupScheduler(TileScheduler):
    """Clusters are numbered along m, then along n, and then through the groups. `gemm` has those as its batch.

    A, C and D have a tensor map for each group, which ends at its last row. CUTLASS writes these as it goes, from
    shapes and pointers in global memory. Here they exist already, and those accesses only take their time.
    """

    def __init__(self, gemm: Gemm, config: Config) -> None:
        super().__init__(gemm, config)
        assert gemm.groups
        self.rows = gemm.groups.heights
        self.side = int(gemm.transposed)
        self.major = 0
        self.width = self.extent[1 - self.side]
        """The clusters along the side that all groups have in common."""
        self.runs, self.total, count = list[Run](), 0, 0
        for height, alike in groupby(
            ceil_div(rows, self.tile[self.side] * self.cluster[self.side]) for rows in self.rows
        ):
            self.runs.append(Run(self.total, count, height))
            members = len(list(alike))
            self.total = self.total + members * height * self.width
            count = count + members
        message = f"the groups have {len(self.runs)} heights in tiles, past the limit of {MAX_HEIGHTS}: use larger ones"
        gemm.require(len(self.runs) <= MAX_HEIGHTS, "kernel.threadblock", message)

    def tensor_map(self, builder: Builder, name: str, tensor: TensorMap) -> Scalar:
        if name == "ba"[self.side]:
            return builder.tensor_map(name, tensor)
        along, _, batch = tensor.sizes
        handle = builder.tensor_map(name, *(replace(tensor, sizes=(along, rows, batch)) for rows in self.rows))
        self.handles.append(Value(builder, handle.uniform))
        return handle

    def declare(self, builder: Builder) -> None:
        super().declare(builder)
        self.builder, self.handles, count = builder, list[Value](), len(self.rows)
        self.shapes = builder.pointer("shapes", count * SHAPE_BYTES)
        self.pointers = builder.pointer("pointers", count * POINTER_BYTES)
        self.maps = builder.pointer("maps", self.room * self.cluster[0] * self.cluster[1] * builder.threads * U32.bytes)

    def start(self, builder: Builder) -> None:
        super().start(builder)
        self.height, self.group, self.place_in_array = map(builder.variable, ("height", "group", "place"))
        self.stale = builder.variable("maps_stale", 1)
        block = builder.dot(builder.block[0], (builder.block[1], self.grid[0]))
        self.own_maps = block * (builder.threads * U32.bytes)
        self._await_load(self.shapes, 0, "the first shape")
        builder.extend(index_arithmetic(FIRST_SEARCH, "search for the first group", chain_every=2))

    def find_cluster(self) -> Iterator[Instruction]:
        """A run is packed into one number, which sorts by its first tile. Branches would misdirect fast timing."""
        number, batch, run, height, later = self.number, self.batch, self.spare, self.height, self.more
        heights, groups = self.runs[0].height + 1, len(self.rows)
        first, *others = ((each.first_number * groups + each.first_group) * heights + each.height for each in self.runs)
        yield run.assign(Op.UMAD, 0, 0, first)
        yield height.assign(Op.UMAD, number, groups * heights, groups * heights)
        for other in others:
            yield from (later.assign(Op.ULESS, other, height), run.assign(Op.USELECT, later, other, run))
        yield from (height.assign(Op.UREM, run, heights), run.assign(Op.UDIV, run, heights))
        yield from (batch.assign(Op.UREM, run, groups), run.assign(Op.UDIV, run, groups))
        yield from (number.assign(Op.UMAD, run, -1, number), run.assign(Op.UMAD, height, self.width, 0))
        yield from (later.assign(Op.UDIV, number, run), batch.advance(later), number.assign(Op.UREM, number, run))
        down = self.width if self.side else height
        yield from (self.row.assign(Op.UREM, number, down), self.column.assign(Op.UDIV, number, down))
        yield from (later.assign(Op.UMAD, self.group, -1, batch), self.group.advance(later), self.stale.advance(later))
        yield from (handle.assign(Op.UMAD, later, TENSOR_MAP_BYTES, handle) for handle in self.handles)

    def prepare_maps(self, builder: Builder, count: int) -> None:
        """TMA then fetches the new maps from L2."""
        self._await_load(self.shapes, SHAPE_BYTES, "the group's shape")
        builder.emit(self.spare.assign(Op.ULESS, self.stale, 1), self.stale.assign(Op.UMAD, 0, 0, 0))
        with builder.unless(self.spare):
            self._await_load(self.pointers, POINTER_BYTES, "its pointers and strides")
            builder.extend(index_arithmetic(count * PER_MAP, "tensor maps", chain_every=2))
            lanes = np.arange(builder.threads)
            maps = Address(self.own_maps.register, unit=U32.bytes, array=self.maps.register)
            place = builder.tile_address(maps, 0 * lanes, lanes)
            old = tuple(builder.registers(1))
            write = Instruction(Op.ATOMIC, old, (builder.constant(0),), mode=Reduction.ADD, note="tensor maps")
            builder.emit(replace(write, width=U32.bytes, global_=place))
            if count > 1:
                builder.emit(Instruction(Op.MOV, old, old), Instruction(Op.FENCE))

    def _await_load(self, array: Value, stride: Operand, note: str) -> None:
        builder, value = self.builder, tuple(self.builder.registers(1))
        builder.emit(self.place_in_array.assign(Op.UMAD, self.group, stride, 0))
        place = Address(self.place_in_array.register, array=array.register)
        builder.emit(
            Instruction(Op.LOAD, value, width=U32.bytes, global_=place, note=note), Instruction(Op.MOV, value, value)
        )
