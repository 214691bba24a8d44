"""One element's way to D: its block, its warp and lane, its register, and its place in shared memory."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MultipleLocator

from warpsim.analysis.element_path import ElementPath
from warpsim.analysis.holders import Run
from warpsim.analysis.wording import element_name
from warpsim.isa.atoms import WARP_SIZE
from warpsim.kernels.gemm import tile_of
from warpsim.layout.units import BANK_BYTES, BANKS
from warpsim.views.plots.fragments import draw_runs
from warpsim.views.plots.style import ACCENT, FAINT, INK, THREAD_COLOURS, caption, new_figure

CLOSE_UP = (16, 8)
LINES = 16
MOST_GRID_LINES = 64
WARP_COLOUR, LANE_COLOUR = "#c6dff2", "#2b6ca3"


def plot_element(path: ElementPath) -> Figure:
    figure = new_figure(element_name(path.index), 8.2)
    (blocks, warps), (lanes, shared) = figure.subplots(2, 2)
    _draw_blocks(blocks, path)
    _draw_warps(warps, path)
    _draw_lanes(lanes, path)
    _draw_shared(shared, path)
    return figure


def _draw_blocks(axes: Axes, path: ElementPath) -> None:
    gemm, tile = path._kernel.gemm, tile_of(path._kernel)
    m, n, _ = gemm.shape
    row, column = path.index[-2:][:: -1 if gemm.transposed else 1]
    if max(gemm.shape.tiles(tile)[:2]) <= MOST_GRID_LINES:
        axes.hlines(np.arange(0, m, tile.m) - 0.5, -0.5, n - 0.5, color=FAINT, linewidth=0.8)
        axes.vlines(np.arange(0, n, tile.n) - 0.5, -0.5, m - 0.5, color=FAINT, linewidth=0.8)
    corner = column - path._place[1] - 0.5, row - path._place[0] - 0.5
    axes.add_patch(Rectangle(corner, tile.n, tile.m, color=WARP_COLOUR))
    axes.set(xlim=(-0.5, n - 0.5), ylim=(m - 0.5, -0.5))
    _mark(axes, row, column)
    caption(axes, f"1. D{' transposed' if gemm.transposed else ''}, and the tile of block {path.block}")


def _draw_warps(axes: Axes, path: ElementPath) -> None:
    threads = path._routes.thread
    warps = threads // WARP_SIZE
    colours = ListedColormap(["white", WARP_COLOUR, LANE_COLOUR])
    ours = (warps == path.warp).astype(int) + (threads == path.warp * WARP_SIZE + path.lane)
    axes.imshow(ours, colours, vmin=0, vmax=2, aspect="auto", interpolation="nearest")
    height, width = warps.shape
    axes.hlines(np.flatnonzero(np.diff(warps[:, 0])) + 0.5, -0.5, width - 0.5, color=INK, linewidth=0.6)
    axes.vlines(np.flatnonzero(np.diff(warps[0])) + 0.5, -0.5, height - 0.5, color=INK, linewidth=0.6)
    _mark(axes, *path._place)
    caption(axes, f"2. That tile: warp {path.warp}'s share, and lane {path.lane}'s")


def _draw_lanes(axes: Axes, path: ElementPath) -> None:
    row, column = path._place
    rows, columns = (
        range(side)[place // size * size :][:size]
        for side, place, size in zip(path._routes.thread.shape, (row, column), CLOSE_UP, strict=True)
    )
    lanes, values = path._routes.thread % WARP_SIZE, path._routes.accumulator
    draw_runs(axes, [[Run(r, c, 1, lanes[r, c], values[r, c]) for c in columns] for r in rows])
    _outline(axes, *path._place)
    caption(axes, f"3. Close up: lane T's accumulator V. This is V{path.accumulator}")


def _draw_shared(axes: Axes, path: ElementPath) -> None:
    """Shared memory as lines of 32 banks, with the lane that writes each word in this iteration."""
    routes, line = path._routes, path.shared_address // (BANKS * BANK_BYTES)
    staged, first = routes.iteration == path.iteration, line // LINES * LINES
    lines, banks = np.divmod(routes.shared_address[staged] // BANK_BYTES, BANKS)
    writers = np.full((max(lines.max() + 1, first + LINES), BANKS), np.nan)
    writers[lines, banks] = routes.thread[staged] % WARP_SIZE
    shown = writers[first : first + LINES]
    extent = -0.5, BANKS - 0.5, first + LINES - 0.5, first - 0.5
    axes.imshow(shown % 8, ListedColormap(THREAD_COLOURS), vmin=0, vmax=7, aspect="auto", extent=extent)
    for row, bank in np.argwhere(~np.isnan(shown)):
        label = axes.text(bank, first + row, f"{shown[row, bank]:.0f}", ha="center", va="center", fontsize=6)
        label.set_in_layout(False)
    ticks = range(first, first + LINES)
    axes.set_yticks(ticks, [hex(tick * BANKS * BANK_BYTES) for tick in ticks])
    axes.tick_params(labelsize=7.5)
    _outline(axes, line, path.bank)
    storer = "TMA" if path.storing_lane is None else f"warp {path.storing_warp}, lane {path.storing_lane}"
    axes.set_xticks(range(0, BANKS, 4))
    axes.set_xlabel(f"Bank. A cell names the lane that writes it.\nFrom here {storer} stores the element", fontsize=9)
    caption(axes, f"4. Shared memory in iteration {path.iteration}")


def _mark(axes: Axes, row: int, column: int) -> None:
    axes.plot(column, row, "o", markersize=11, markerfacecolor="none", color=ACCENT, markeredgewidth=2, clip_on=False)
    axes.set(xlabel="Column", ylabel="Row")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MultipleLocator(1 << int(np.ptp(axis.get_view_interval()) // 7).bit_length()))


def _outline(axes: Axes, row: int, column: int) -> None:
    axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, color=ACCENT, linewidth=2, clip_on=False))
