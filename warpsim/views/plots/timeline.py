"""The whole GPU over time: blocks on SMs, how busy each resource is, and what the resident warps are doing."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from warpsim.analysis.resources import MEMORIES, Usage, pipe_title
from warpsim.analysis.run_data import RunData
from warpsim.engine.trace import PIPE_NAMES, STALL_NAMES, Trace
from warpsim.views.plots.style import INK, RESOURCE_COLOURS, caption, cycle_axis, legend, new_figure, stall_colours
from warpsim.views.report import title

COLUMNS = 1200
BLOCK_COLOURS = ("#2b6ca3", "#9cc7e8")
NOTABLY_BUSY = 0.15
LEAST_STALL_SHARE = 0.002


def plot_timeline(run: RunData) -> Figure:
    figure = new_figure(title(run), 8.5)
    blocks, busy, warps = figure.subplots(3, sharex=True, height_ratios=(2, 1, 1.25))
    _draw_blocks(blocks, run.timed)
    _draw_busy(busy, Usage(run))
    _draw_warps(warps, run)
    cycle_axis(warps, 0, run.timed.cycles)
    return figure


def plot_blocks(run: RunData) -> Figure:
    figure = new_figure(title(run), 6.5)
    _draw_blocks(axes := figure.subplots(), run.timed)
    cycle_axis(axes, 0, run.timed.cycles)
    return figure


def plot_occupancy(run: RunData) -> Figure:
    figure = new_figure(title(run), 4)
    _draw_warps(axes := figure.subplots(), run)
    cycle_axis(axes, 0, run.timed.cycles)
    return figure


def _draw_blocks(axes: Axes, trace: Trace) -> None:
    """An image with a row for each slot of each SM, so that the time to draw it does not grow with the blocks."""
    rows = np.sort(trace.block_rows, order=["sm", "slot", "start"])
    slots = rows["slot"].max() + 1
    image, cycles = (
        np.zeros((trace.sm_count * slots, COLUMNS), int),
        (np.arange(COLUMNS) + 0.5) / COLUMNS * trace.cycles,
    )
    for blocks in np.split(rows, np.flatnonzero(np.diff(rows["sm"] * slots + rows["slot"])) + 1):
        turn = np.searchsorted(blocks["start"], cycles, side="right") - 1
        running = (turn >= 0) & (cycles < blocks["end"][turn])
        image[blocks["sm"][0] * slots + blocks["slot"][0]] = np.where(running, 1 + turn % 2, 0)
    colours = np.array([to_rgb(colour) for colour in ("white", *BLOCK_COLOURS)], np.float32)
    pixels = colours[image].reshape(trace.sm_count, slots, COLUMNS, 3).mean(axis=1)
    axes.imshow(pixels, aspect="auto", interpolation="nearest", extent=(0, trace.cycles, trace.sm_count - 0.5, -0.5))
    axes.set(ylabel="SM")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    caption(axes, "Blocks on SMs" + (f", with each SM's {slots} slots blended" if slots > 1 else ""))
    legend(axes, {"1st, 3rd, ... block of a slot": BLOCK_COLOURS[0], "2nd, 4th, ...": BLOCK_COLOURS[1]})


def _draw_busy(axes: Axes, usage: Usage) -> None:
    timeline, busy = usage.trace.timeline, usage.busy
    edges = np.append(timeline["start"], usage.trace.cycles)
    shown = [pipe for pipe in PIPE_NAMES if busy.get(pipe_title(pipe), 0) >= NOTABLY_BUSY or pipe == "lsu"]
    if "tensor" not in shown and busy[pipe_title("tensor")]:
        shown.append("tensor")
    lines = {pipe_title(pipe): timeline[f"pipe_{pipe}"].to_numpy() for pipe in shown}
    for name in MEMORIES:
        moved = (timeline[f"{name.lower()}_read_bytes"] + timeline[f"{name.lower()}_write_bytes"]).to_numpy()
        peak_per_cycle = usage.traffic[name] / (busy[name] or 1) / (usage.sm_cycles / usage.trace.sm_count)
        lines[name] = moved / np.diff(edges) / (peak_per_cycle or 1)
    for name in sorted(lines, key=lambda name: -busy[name]):
        axes.stairs(
            100 * lines[name], edges, baseline=None, label=name, color=RESOURCE_COLOURS.get(name), linewidth=1.2
        )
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
