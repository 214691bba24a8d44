"""The whole GPU over time: blocks on SMs, how busy each resource is, and what the resident warps are doing."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from warpsim.analysis.resources import MEMORIES, Usage, pipe_title
from warpsim.analysis.run_data import RunData
from warpsim.engine.dispatcher import MAX_TRACED_BLOCKS
from warpsim.engine.trace import PIPE_NAMES, STALL_NAMES, Trace
from warpsim.views.plots.style import INK, RESOURCE_COLOURS, caption, cycle_axis, legend, new_figure, stall_colours
from warpsim.views.report import title

COLUMNS = 1200
BLOCK_COLOURS = ("#2b6ca3", "#63b8a5")
BUSY_INTERVALS = 48
LEAST_STALL_SHARE = 0.002


def plot_timeline(run: RunData) -> Figure:
    figure = new_figure(title(run), 8.5)
    blocks, busy, warps = figure.subplots(3, sharex=True, height_ratios=(2, 1, 1.25))
    _draw_blocks(blocks, run.timed)
    _draw_busy(busy, Usage(run))
    _draw_warps(warps, run)
    _time_axis(warps, run)
    return figure


def plot_blocks(run: RunData) -> Figure:
    figure = new_figure(title(run), 6.5)
    _draw_blocks(axes := figure.subplots(), run.timed)
    _time_axis(axes, run)
    return figure


def plot_occupancy(run: RunData) -> Figure:
    figure = new_figure(title(run), 4)
    _draw_warps(axes := figure.subplots(), run)
    _time_axis(axes, run)
    return figure


def _time_axis(axes: Axes, run: RunData) -> None:
    cycle_axis(axes, 0, run.timed.cycles)
    if run.timing == "fast":
        axes.set_xlabel("Cycles. Fast timing stretches what it simulated over the loop trips and waves that it skipped")


def _draw_blocks(axes: Axes, trace: Trace) -> None:
    """An image with a row for each slot of each SM, so that the time to draw it does not grow with the blocks."""
    rows = np.sort(trace.block_rows, order=["sm", "slot", "start"])
    slots = rows["slot"].max() + 1
    cycles = (np.arange(COLUMNS) + 0.5) / COLUMNS * trace.cycles
    image = np.zeros((trace.sm_count, slots, COLUMNS), np.uint8)
    for blocks in np.split(rows, np.flatnonzero(np.diff(rows["sm"] * slots + rows["slot"])) + 1):
        turn = np.searchsorted(blocks["start"], cycles, side="right") - 1
        running = (turn >= 0) & (cycles < blocks["end"][turn])
        image[blocks["sm"][0], blocks["slot"][0]] = np.where(running, 1 + turn % 2, 0)
    colours = ListedColormap(["white", *BLOCK_COLOURS])
    extent = (0, trace.cycles, trace.sm_count - 0.5, -0.5)
    axes.imshow(image.reshape(-1, COLUMNS), colours, vmin=0, vmax=2, aspect="auto", extent=extent)
    axes.set(ylabel="SM")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    white = "White is idle" if len(rows) < MAX_TRACED_BLOCKS else f"The trace keeps only the first {len(rows):,}"
    caption(axes, f"Blocks on SMs{f', in {slots} slots on each' if slots > 1 else ''}. {white}")
    if image.max() > 1:
        legend(axes, {"waves 1, 3, ...": BLOCK_COLOURS[0], "waves 2, 4, ...": BLOCK_COLOURS[1]})


def _draw_busy(axes: Axes, usage: Usage) -> None:
    """Work is counted when it is asked for, so a burst can exceed an interval's capacity. It is cut off there."""
    samples, busy = usage.trace.samples, usage.busy
    totals = {pipe_title(pipe): column for pipe, column in zip(PIPE_NAMES, samples["pipes"].T, strict=True)}
    totals |= {
        name: samples[f"{name.lower()}_read_bytes"] + samples[f"{name.lower()}_write_bytes"] for name in MEMORIES
    }
    edges = np.linspace(0, usage.trace.cycles, BUSY_INTERVALS + 1)
    for name in usage.notable:
        if name in totals:
            cycles = busy[name] * usage.sm_cycles / usage.trace.sm_count
            asked = np.interp(edges, samples["cycle"], totals[name]) * cycles / (totals[name][-1] or 1)
            percent = 100 * np.minimum(np.diff(asked) / np.diff(edges), 1)
            colour = RESOURCE_COLOURS.get(name, INK)
            axes.stairs(percent, edges, baseline=None, label=usage.label(name), color=colour, linewidth=1.4)
    axes.set(ylabel="% of peak", ylim=(0, 105))
    caption(axes, "Busy, over the whole GPU")
    legend(axes)


def _draw_warps(axes: Axes, run: RunData) -> None:
    trace = run.timed
    timeline, totals = trace.timeline, trace.stalls
    colours = stall_colours(STALL_NAMES)
    names = [name for name in STALL_NAMES if totals[name]]
    layers = [np.append(timeline[f"stall_{name}"], timeline[f"stall_{name}"].iloc[-1]) for name in names]
    edges = np.append(timeline["start"], trace.cycles)
    axes.stackplot(edges, layers, colors=[colours[name] for name in names], step="post", linewidth=0)
    most = run.launch.occupancy * trace.max_warps
    axes.axhline(most, color=INK, linestyle="--", linewidth=0.8)
    axes.set(ylabel="Warps per SM", ylim=(0, 1.08 * most))
    caption(axes, f"Occupancy by warp state. Dashed: the theoretical {most:.0f} of {trace.max_warps} warps")
    visible = [name for name in reversed(names) if totals[name] >= LEAST_STALL_SHARE * sum(totals.values())]
    legend(axes, {name: colours[name] for name in visible}, labelspacing=0.25)
