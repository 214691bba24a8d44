"""The way from a lane's accumulators to D, as tables over a block's tile, for each family of kernels."""

from typing import Any, NamedTuple

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.isa.atoms import WARP_SIZE
from warpsim.kernels.gemm import GemmKernel
from warpsim.kernels.universal.kernel import UniversalKernel
from warpsim.kernels.universal.warp_mma import warp_origins
from warpsim.kernels.warp_specialized.config import WARPGROUP_THREADS
from warpsim.kernels.warp_specialized.kernel import WarpSpecializedKernel
from warpsim.layout.gemm import GemmShape, Operand

BY_TMA = -1


class Routes(NamedTuple):
    """Each is [row, column] of the tile."""

    thread: np.ndarray
    accumulator: np.ndarray
    iteration: np.ndarray
    slot: np.ndarray
    shared_address: np.ndarray
    storing_thread: np.ndarray


class Owner(NamedTuple):
    """The block that finishes a tile. The fields are arrays if the tile's coordinates are."""

    x: Any
    y: Any
    z: Any
    turn: Any = 0
    """How many tiles a persistent block has taken before it."""


def owner(kernel: GemmKernel, batch: Any, row: Any, column: Any) -> Owner:
    """Of an element of the kernel's own D."""
    if kernel.gemm.groups:
        raise WarpsimError(
            "an element can't be followed through groups: leave them out, which keeps the same lanes and banks"
        )
    if kernel.scenario.kernel.split_k_mode == "stream_k":
        raise WarpsimError(
            "stream-K's blocks share tiles: leave split_k_mode out, which keeps the same lanes and banks"
        )
    if isinstance(kernel, WarpSpecializedKernel):
        block, wave = kernel.scheduler.owner(row, column, batch)
        return Owner(*block, wave)
    assert isinstance(kernel, UniversalKernel)
    tiling, tile = kernel.tiling, kernel.config.threadblock
    y, across = divmod(column // tile.n, tiling.width)
    return Owner(row // tile.m * tiling.width + across, y, batch + tiling.tiles.k - 1)


def routes(kernel: GemmKernel, turn: int) -> Routes:
    if isinstance(kernel, WarpSpecializedKernel):
        return _staged_for_tma(kernel, turn)
    assert isinstance(kernel, UniversalKernel)
    return _staged_by_rows(kernel)


def _staged_for_tma(kernel: WarpSpecializedKernel, turn: int) -> Routes:
    """An iteration is a piece, and takes the ring's next buffer. Ping-pong's two consumers take alternate tiles."""
    layout, config = kernel.epilogue, kernel.config
    if not layout.stages:
        raise WarpsimError("these stages leave no room for a staging tile, so D is stored directly: use fewer of them")
    tables, slots = _blank(config.threadblock), np.arange(layout.values)
    first_thread = WARPGROUP_THREADS * (1 + turn % 2 * config.pingpong)
    for number, piece in enumerate(layout.pieces):
        place = layout.coordinates[..., 0] + piece.row, layout.coordinates[..., 1] + piece.column
        buffer = kernel.storage.ring + (turn * len(layout.pieces) + number) % layout.stages * layout.piece_bytes
        tables.thread[place] = first_thread + np.arange(len(layout.coordinates))[:, None]
        tables.accumulator[place] = piece.first_value + slots
        tables.slot[place] = slots
        tables.iteration[place] = number
        tables.shared_address[place] = buffer + layout.offsets
    tables.storing_thread[...] = BY_TMA
    return tables


def _staged_by_rows(kernel: UniversalKernel) -> Routes:
    config, epilogue = kernel.config, kernel.epilogue
    tables, threads = _blank(config.threadblock), np.arange(config.threads)
    origin = warp_origins(config)
    held = np.tile(kernel.mma.coordinates(Operand.C), (config.threads // WARP_SIZE, 1, 1))
    for iteration in epilogue.iterator:
        values = epilogue.fragment(iteration)
        place = held[:, values, 0] + origin.m[:, None], held[:, values, 1] + origin.n[:, None]
        tables.thread[place], tables.accumulator[place] = threads[:, None], values
        tables.iteration[place] = iteration.index
        tables.slot[place] = np.arange(len(values)) // iteration.values_per_slot
        tables.shared_address[place] = epilogue.fragment_offsets
        for within in range(epilogue.vector):
            stored = epilogue.output_rows(iteration.index), epilogue.thread_map.columns + within
            tables.storing_thread[stored] = threads[:, None]
    return tables


def _blank(tile: GemmShape) -> Routes:
    return Routes(*np.zeros((len(Routes._fields), tile.m, tile.n), int))
