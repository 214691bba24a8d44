"""The epilogue's bias and scales, as CUTLASS's Sm90RowBroadcast, Sm90ColBroadcast and Sm90ScalarBroadcast load them.

At the start of each tile's epilogue, a vector that runs across the tile goes to shared memory, from which each piece
reads its part. One that runs down it, or a single number, goes straight to registers.
"""

from collections.abc import Callable

import numpy as np

from warpsim.isa.formats import F32, Format
from warpsim.kernels.bias import vector_corner
from warpsim.kernels.elementwise import convert
from warpsim.kernels.gemm import Broadcast, Gemm
from warpsim.kernels.warp_specialized.config import Config, consumer_threads
from warpsim.kernels.warp_specialized.epilogue_layout import EpilogueLayout
from warpsim.kernels.warp_specialized.tile_scheduler import Tile
from warpsim.layout.gemm import round_up
from warpsim.program.builder import Builder, index_arithmetic
from warpsim.program.instructions import Address, Instruction, Register
from warpsim.program.opcodes import Op
from warpsim.program.tensor_map import GRANULE

PER_BROADCAST = 20  # integer instructions in nvcc 13.0's code, for its pointer and predicates


def load_each(
    builder: Builder,
    places: np.ndarray,
    element: Format,
    note: str,
    address: Callable[[np.ndarray], dict[str, Address]],
) -> list[Register]:
    """An f32 for each column of `places`, [thread, value] -> an index. Each is loaded once, and neighbours in pairs."""
    distinct, users = np.unique(places, axis=1, return_inverse=True)
    count = 2 if distinct.shape[1] % 2 == 0 and (distinct[:, 1::2] == distinct[:, ::2] + 1).all() else 1
    loaded = []
    for first in distinct.T[::count]:
        loaded.append(tuple(builder.registers(max(1, count // element.per_register))))
        builder.emit(Instruction(Op.LOAD, loaded[-1], width=count * element.bytes, note=note, **address(first)))  # type: ignore[arg-type]
    values = [value for registers in loaded for value in convert(builder, registers, count, element.type, F32.type)]
    return [values[user] for user in users.ravel()]


def staged_bytes(gemm: Gemm, config: Config) -> dict[str, int]:
    across = {name: vector.format for name, vector in gemm.broadcasts.items() if vector.across}
    return {name: round_up(config.threadblock.n * element.bytes, GRANULE) for name, element in across.items()}


class Broadcasts:
    """Those that are staged lie one after another from shared address `start`."""

    def __init__(self, builder: Builder, layout: EpilogueLayout, start: int) -> None:
        self.builder, self.gemm, self.config = builder, layout.gemm, layout.config
        self.rows, self.columns = layout.places[consumer_threads(self.config)].transpose(2, 0, 1)
        sizes = staged_bytes(self.gemm, self.config)
        self.starts = dict(zip(sizes, np.cumsum([start, *sizes.values()]).tolist(), strict=False))
        self.held: dict[str, list[Register]] = {}

    def begin(self, tile: Tile) -> None:
        """If any is staged, a barrier must follow."""
        for name, vector in self.gemm.broadcasts.items():
            self.builder.extend(index_arithmetic(PER_BROADCAST, f"{name}'s addresses", chain_every=2))
            corner = self._corner(name, vector, tile)
            if vector.across:
                self._stage(name, vector.format, corner)
            else:
                self.held[name] = self._load(name, vector, corner)

    def of(self, values: slice) -> dict[str, list[Register]]:
        """Each broadcast's registers, for this stretch of a thread's accumulators."""
        held = {name: registers[values] for name, registers in self.held.items()}
        return held | {name: self._read(name, values) for name in self.starts}

    def _corner(self, name: str, vector: Broadcast, tile: Tile) -> Address:
        first = tile.column if vector.across else tile.row if vector.down else 0
        batch = tile.batch if vector.batched else 0
        return vector_corner(self.builder, name, vector.format, vector.length(self.gemm.shape), first, batch)

    def _global(self, corner: Address, places: np.ndarray) -> Address:
        return self.builder.tile_address(corner, 0 * places, places)

    def _load(self, name: str, vector: Broadcast, corner: Address) -> list[Register]:
        places = self.rows * vector.down
        return load_each(self.builder, places, vector.format, name, lambda at: {"global_": self._global(corner, at)})

    def _stage(self, name: str, element: Format, corner: Address) -> None:
        """Copies a vector to shared memory. Each thread takes one element at a time."""
        builder = self.builder
        threads = consumer_threads(self.config)
        width = self.config.threadblock.n
        for first in range(0, width, threads.max() + 1):
            places = first + threads
            value = tuple(builder.registers(1))
            size = element.bytes
            source = builder.tile_address(corner, 0 * places, places, places < width)
            target = builder.shared_address(self.starts[name] + places * size, active=places < width)
            builder.emit(Instruction(Op.LOAD, value, width=size, global_=source, note=name))
            builder.emit(Instruction(Op.STORE, src=value, width=size, shared=target, note=name))

    def _read(self, name: str, values: slice) -> list[Register]:
        builder = self.builder
        start = self.starts[name]
        element = self.gemm.broadcasts[name].format

        def address(places: np.ndarray) -> dict[str, Address]:
            return {"shared": builder.shared_address(start + places * element.bytes)}

        return load_each(builder, self.columns[:, values], element, name, address)
