"""One element of D, from the lane that computes it to the lane that stores it, and the other way round."""

from dataclasses import dataclass

import numpy as np

from warpsim.analysis.numerics import Index
from warpsim.analysis.routes import BY_TMA, Routes, owner, routes
from warpsim.errors import WarpsimError
from warpsim.hardware.occupancy import Grid
from warpsim.isa.atoms import WARP_SIZE
from warpsim.kernels.gemm import GemmKernel, tile_of
from warpsim.kernels.sm100.kernel import Sm100Kernel
from warpsim.kernels.warp_specialized.config import WARPGROUP_THREADS
from warpsim.layout.units import BANK_BYTES, BANKS
from warpsim.program.instructions import Phase
from warpsim.program.opcodes import Op

MAX_SEARCHED_TILES = 1 << 24


@dataclass(frozen=True, repr=False, eq=False)
class ElementPath:
    index: Index
    """Into D."""
    block: Grid
    """With split-K, the block of the last slice."""
    turn: int
    """How many tiles a persistent block takes before this one."""
    warp: int
    lane: int
    accumulator: int
    """Among the lane's."""
    register: int
    """As the listing numbers it."""
    iteration: int
    """Of the epilogue."""
    slot: int
    """In that iteration's fragment. For WMMA a slot is a whole WMMA fragment."""
    shared_address: int
    bank: int
    storing_warp: int | None
    storing_lane: int | None
    """None if TMA stores it."""
    cell: tuple[int, int] | None
    """The lane and the column of tensor memory in which it is summed. The warp and its lane then only read it."""
    _kernel: GemmKernel
    _routes: Routes
    _place: tuple[int, int]
    """In the block's tile, which is transposed if C is column-major."""


def follow(kernel: GemmKernel, index: Index) -> ElementPath:
    gemm, tile = kernel.gemm, tile_of(kernel)
    batch, row, column = (gemm.batch - 1, *index)[-3:]  # a split wgmma kernel takes its slices as a batch
    row, column = (column, row) if gemm.transposed else (row, column)
    x, y, z, turn = map(int, owner(kernel, batch, row, column))
    tables, place = routes(kernel, turn), (row % tile.m, column % tile.n)
    thread, accumulator, iteration, slot, address, storer = (int(table[place]) for table in tables)
    sums = (i for i in kernel.program.instructions if i.phase == Phase.MAIN_LOOP and (i.atom or i.op == Op.FMA))
    loads = [i for i in kernel.program.instructions if i.op == Op.TMEM_LOAD]
    first_register = min(register for i in loads or sums for register in i.dst)
    return ElementPath(
        index=index,
        block=(x, y, z),
        turn=turn,
        warp=thread // WARP_SIZE,
        lane=thread % WARP_SIZE,
        accumulator=accumulator,
        register=first_register + accumulator // gemm.accumulator.per_register,
        iteration=iteration,
        slot=slot,
        shared_address=address,
        bank=address // BANK_BYTES % BANKS,
        storing_warp=None if storer == BY_TMA else storer // WARP_SIZE,
        storing_lane=None if storer == BY_TMA else storer % WARP_SIZE,
        cell=_cell(kernel, turn, thread, iteration, slot),
        _kernel=kernel,
        _routes=tables,
        _place=place,
    )


def _cell(kernel: GemmKernel, turn: int, thread: int, iteration: int, slot: int) -> tuple[int, int] | None:
    if not isinstance(kernel, Sm100Kernel):
        return None
    layout, memory = kernel.epilogue, kernel.epilogue.memory
    lane, column = (int(table[thread % WARPGROUP_THREADS, slot]) for table in layout.cells)
    return lane, turn % memory.buffers * memory.pitch + layout.pieces[iteration].column + column


def held_by(kernel: GemmKernel, block: Grid, turn: int, warp: int | None, lane: int, accumulator: int) -> Index:
    """The index into D of one lane's accumulator. `warp` is by default the first that has any."""
    gemm, tables = kernel.gemm, routes(kernel, turn)
    warps = tables.thread // WARP_SIZE
    warp = warps.min() if warp is None else warp
    for name, number, table in (
        ("warp", warp, warps),
        ("lane", lane, tables.thread % WARP_SIZE),
        ("accumulator", accumulator, tables.accumulator),
    ):
        if number not in table:
            raise WarpsimError(f"{name} {number} has no part in the tile: choose from {table.min()} to {table.max()}")
    batch, *corner = _tile_taken(kernel, block, turn)
    within = np.argwhere((tables.thread == warp * WARP_SIZE + lane) & (tables.accumulator == accumulator))[0]
    row, column = (within + corner).tolist()
    index = (column, row) if gemm.transposed else (row, column)
    if row >= gemm.shape.m or column >= gemm.shape.n:
        raise WarpsimError(
            f"that accumulator is padding: it would be D[{index[0]}, {index[1]}], which is past the edge"
        )
    return (batch, *index) if gemm.batch > 1 and kernel.scenario.kernel.split_k_mode != "parallel" else index


def _tile_taken(kernel: GemmKernel, block: Grid, turn: int) -> tuple[int, ...]:
    """(batch, row, column) of its corner. All slices of split-K take the same tile."""
    gemm, tile = kernel.gemm, tile_of(kernel)
    if gemm.batch * gemm.shape.tiles(tile).mn > MAX_SEARCHED_TILES:
        raise WarpsimError(f"there are more than {MAX_SEARCHED_TILES} tiles to search: start from a row and a column")
    corners = np.ix_(range(gemm.batch), range(0, gemm.shape.m, tile.m), range(0, gemm.shape.n, tile.n))
    x, y, z, turns = np.broadcast_arrays(*owner(kernel, *corners), *corners)[:4]
    in_grid = 0 <= block[2] < kernel.launch.grid[2]
    found = np.argwhere(
        (x == block[0]) & (y == block[1]) & ((z == block[2]) | (z.min() > 0 and in_grid)) & (turns == turn)
    )
    if not len(found):
        at_turn = f" at turn {turn}" if turn else ""
        raise WarpsimError(f"block {block} has no tile{at_turn}; the grid is {kernel.launch.grid}")
    return tuple((found[0] * (1, tile.m, tile.n)).tolist())
