"""An epilogue's iterations, in the same terms for every family of kernels."""

from typing import NamedTuple

import numpy as np

from warpsim.analysis.holders import Holders
from warpsim.analysis.routes import routes
from warpsim.isa.formats import Format
from warpsim.kernels.gemm import GemmKernel
from warpsim.kernels.sm100.kernel import Sm100Kernel
from warpsim.kernels.universal.fragment_iterator import FragmentIterator
from warpsim.kernels.universal.kernel import UniversalKernel
from warpsim.kernels.warp_specialized.kernel import WarpSpecializedKernel


class Iterations(NamedTuple):
    name: str
    element: Format
    tile: np.ndarray
    """[row, column] -> the iteration in which it leaves."""
    first_lane: np.ndarray
    """[row, column] -> whether lane 0 holds it."""
    gather: np.ndarray
    """[iteration, slot] -> the accumulator, or for WMMA the whole fragment."""
    unit: str
    """What `gather` counts."""
    staging: Holders
    remark: str


def of_iterator(iterator: FragmentIterator, padding: int | None = None) -> Iterations:
    tile = np.zeros(iterator.warp[:2], int)
    first_lane = np.zeros(iterator.warp[:2], bool)
    tile[iterator.output_rows] = np.arange(len(iterator))[:, None, None]
    rows, columns = iterator.staging[0].T
    first_lane[iterator.output_rows[:, rows], columns] = True
    remark = f"The tile is one warp's. A staging row is padded by {iterator.padding if padding is None else padding}."
    remark += f" CUTLASS gets this tile wrong: {iterator.defect}." if iterator.defect else ""
    unit = "WMMA fragment" if iterator.values_per_slot > 1 else "accumulator"
    name, staging = type(iterator).__name__, Holders.of(iterator.staging)
    return Iterations(name, iterator.element, tile, first_lane, iterator.gather, unit, staging, remark)


def of_kernel(kernel: GemmKernel) -> Iterations:
    if isinstance(kernel, UniversalKernel):
        return of_iterator(kernel.epilogue.iterator, kernel.epilogue.padding)
    assert isinstance(kernel, WarpSpecializedKernel)
    layout, tables = kernel.epilogue, routes(kernel, turn=0)
    gather = np.add.outer([piece.first_value for piece in layout.pieces], np.arange(layout.values))
    remark = "The tile is the block's, and T counts its consumers' threads. TMA stores each staging tile."
    if isinstance(kernel, Sm100Kernel):
        width, shape = kernel.epilogue.columns, kernel.epilogue.shape
        remark = f"They come from {width} columns of tensor memory, by tcgen05.ld.{shape}. {remark}"
    fold, columns = np.divmod(layout.coordinates[..., 1], layout.fold_columns)
    staged = np.stack([layout.coordinates[..., 0], fold * layout.columns + columns], axis=-1)
    first_lane = tables.thread == tables.thread.min()
    staging = Holders.of(staged)
    element = kernel.gemm.accumulator
    return Iterations("The TMA epilogue", element, tables.iteration, first_lane, gather, "accumulator", staging, remark)
