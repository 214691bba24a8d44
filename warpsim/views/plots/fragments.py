"""An atom's fragments, a warp's accumulators and an epilogue's iterations, cell by cell."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from warpsim.analysis.holders import Run, atom_holders
from warpsim.analysis.iterations import Iterations
from warpsim.isa.atoms import Atom
from warpsim.kernels.universal.cores.wmma_fragments import WmmaAccumulator
from warpsim.layout.gemm import ceil_div
from warpsim.views.fragments import KEY, STAGING, atom_remarks, grid_title
from warpsim.views.plots.style import FAINT, INK, THREAD_COLOURS, WIDTH_INCHES, caption, draw_box, new_figure

ROW_INCHES, RUN_INCHES, MARGIN_INCHES = 0.19, 0.72, 0.6
MOST_RUNS, MOST_BLOCKS = 12, 8
MOST_LABELLED_SLOTS, MOST_STAGED_ROWS = 32, 32


def plot_atom(atom: Atom) -> Figure:
    """The operands go side by side if they fit, and else one above another."""
    operands = atom_holders(atom)
    counts = [len(holders.runs(MOST_RUNS)[0]) for holders in operands.values()]
    widths = [max(3, count * RUN_INCHES + MARGIN_INCHES) for count in counts]
    heights = [len(holders.lane) * ROW_INCHES + MARGIN_INCHES for holders in operands.values()]
    beside = sum(widths) <= 1.1 * WIDTH_INCHES
    width, height = (sum(widths), max(heights)) if beside else (max(widths), sum(heights))
    figure = new_figure(atom.ptx, height + 1, max(width, 7))
    shape, ratios = ((1, len(widths)), {"width_ratios": widths}) if beside else ((len(widths), 1), {})
    rows: list[float] = [len(holders.lane) for holders in operands.values()]
    grid = figure.subplots(*shape, squeeze=False, gridspec_kw=ratios or {"height_ratios": rows})
    for axes, (title, holders), count in zip(grid.flat, operands.items(), counts, strict=True):
        draw_runs(axes, holders.runs(MOST_RUNS))
        caption(axes, grid_title(title, holders, MOST_RUNS).replace("; ", ";\n" if beside else "; "))
        if beside:
            axes.set_ylim(max(rows) - 0.5, -0.5)
        else:
            axes.set_xlim(right=(axes.get_xlim()[1] + 0.5) * max(counts) / count - 0.5)
    figure.supxlabel("\n".join([KEY, *atom_remarks(atom)]), fontsize=8.5)
    return figure


def draw_runs(axes: Axes, rows: list[list[Run]]) -> None:
    """A labelled cell for each run, in CuTe's way: eight colours, by lane."""
    runs = [run for row in rows for run in row]
    cells = [Rectangle((run.column - 0.5, run.row - 0.5), run.length, 1) for run in runs]
    colours = [THREAD_COLOURS[run.lane % len(THREAD_COLOURS)] for run in runs]
    axes.add_collection(PatchCollection(cells, facecolors=colours, edgecolors="white", linewidths=0.8))
    for run in runs:
        label = axes.text(run.column + (run.length - 1) / 2, run.row, run.label, ha="center", va="center", fontsize=7)
        label.set_in_layout(False)
    first, last = runs[0], runs[-1]
    axes.set(xlim=(first.column - 0.5, last.column + last.length - 0.5), ylim=(last.row + 0.5, first.row - 0.5))
    axes.set_xticks([run.column for run in runs[: len(rows[0])]])
    axes.set_yticks(range(first.row, last.row + 1))
    axes.tick_params(length=0, labelsize=7.5)
    axes.spines[:].set_visible(False)


def plot_accumulator(grid: WmmaAccumulator) -> Figure:
    """A's fragments are to the left of their rows, and B's above their columns. A row's colour is its iteration's."""
    m, n, k = grid.atom.shape
    down = min(grid.blocks_y, MOST_BLOCKS)
    across = min(grid.blocks_x, MOST_BLOCKS)
    title = f"WmmaAccumulator: {grid.warp.m} x {grid.warp.n}, {grid.atom.c}"
    figure = new_figure(title, 0.75 * (down + 1) + 0.9, max(6, 1.1 * (across + 1)))
    axes = figure.subplots()
    colours = _iteration_colours(down)
    order = grid.order()
    for y in range(down):
        draw_box(axes, (-1.1, y), (1, 1), f"A, y = {y}\n{m} x {k}", FAINT)
    for x in range(across):
        draw_box(axes, (x, -1.1), (1, 1), f"B, x = {x}\n{k} x {n}", FAINT)
    for number, (y, x) in enumerate(grid.cells()):
        if y < down and x < across:
            draw_box(axes, (x, y), (1, 1), f"fragment {number}\ninstruction {order.index((y, x))}", colours[y])
    axes.set(xlim=(-1.1, across), ylim=(down, -1.1))
    axes.set_axis_off()
    part = f"\nThese are the first {down} x {across} of {grid.blocks_y} x {grid.blocks_x} fragments."
    key = "Instructions go down the columns, and the epilogue takes a row at a time."
    figure.supxlabel(key + part if down * across < grid.count.mn else key, fontsize=8.5)
    return figure


def _iteration_colours(count: int) -> np.ndarray:
    return colormaps["tab20"]((np.arange(count) * 2 + 1) % 20)


def plot_epilogue(epilogue: Iterations) -> Figure:
    count = len(epilogue.gather)
    staged = epilogue.staging.runs(MOST_RUNS)[:MOST_STAGED_ROWS]
    heights = (max(3.2, count * ROW_INCHES * 1.4), len(staged) * ROW_INCHES)
    title = "{}: {} x {}, {}".format(epilogue.name, *epilogue.tile.shape, epilogue.element)
    figure = new_figure(title, sum(heights) + 1.8)
    axes = figure.subplot_mosaic([["tile", "gather"], ["staging"] * 2], height_ratios=heights, width_ratios=(1, 1.7))
    colours = _iteration_colours(count)
    _draw_tile(axes["tile"], epilogue, colours)
    _draw_gather(axes["gather"], epilogue, colours)
    draw_runs(axes["staging"], staged)
    rows = f"; the first {len(staged)} rows" if len(staged) < len(epilogue.staging.lane) else ""
    caption(axes["staging"], grid_title(STAGING, epilogue.staging, MOST_RUNS) + rows)
    figure.supxlabel(epilogue.remark, fontsize=8.5, wrap=True)
    return figure


def _draw_tile(axes: Axes, epilogue: Iterations, colours: np.ndarray) -> None:
    image = colours[epilogue.tile]
    image[epilogue.first_lane] = to_rgba(INK)
    axes.imshow(image, aspect="auto", interpolation="nearest")
    axes.set(xlabel="Column", ylabel="Row")
    for axis, side in zip((axes.yaxis, axes.xaxis), epilogue.tile.shape, strict=True):
        axis.set_ticks(range(0, side, side // 4))
    caption(axes, "The tile by iteration. Black is lane 0's")


def _draw_gather(axes: Axes, epilogue: Iterations, colours: np.ndarray) -> None:
    gather = epilogue.gather[:, :MOST_LABELLED_SLOTS]
    count, slots = gather.shape
    axes.imshow(np.repeat(colours[:, None], slots, axis=1), aspect="auto", interpolation="nearest")
    for (iteration, slot), accumulator in np.ndenumerate(gather):
        label = axes.text(slot, iteration, str(accumulator), ha="center", va="center", fontsize=8)
        label.set(in_layout=False, rotation=90 if slots > MOST_LABELLED_SLOTS // 2 else 0)
    axes.set(xticks=range(0, slots, ceil_div(slots, 16)), yticks=range(0, count, ceil_div(count, 16)))
    axes.set(xlabel=f"Slot of the fragment, of {epilogue.gather.shape[1]}", ylabel="Iteration")
    caption(axes, f"The {epilogue.unit} that each slot gathers")
