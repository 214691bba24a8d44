"""The whole run in one picture: blocks on SMs, how busy the pipes are, and what the warps are doing."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from warpsim.engine.trace import STALL_NAMES, Trace

PIPES = {"tensor": "tensor", "lsu": "shared memory and L1", "alu": "ALU", "fma": "FMA"}


def plot_timeline(trace: Trace, title: str) -> Figure:
    figure = Figure(figsize=(11, 8), layout="constrained")
    blocks, pipes, stalls = figure.subplots(3, sharex=True, height_ratios=(2, 1, 1.3))
    figure.suptitle(title, parse_math=False)
    _blocks(blocks, trace)
    timeline = trace.timeline
    edges = [*timeline["start"], trace.cycles]
    for name, label in PIPES.items():
        pipes.stairs(100 * timeline[f"pipe_{name}"], edges, baseline=None, label=label)
    pipes.set(ylabel="Busy (%)", ylim=(0, 105))
    layers = [np.append(timeline[f"stall_{name}"], 0) for name in STALL_NAMES]
    stalls.stackplot(edges, layers, labels=STALL_NAMES, step="post")
    stalls.set(ylabel="Resident warps per SM", xlabel="Cycles", xlim=(0, trace.cycles))
    for axes in pipes, stalls:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return figure


def _blocks(axes: Axes, trace: Trace) -> None:
    """Each SM's row is split among its slots, and the colour follows the launch order."""
    rows = trace.block_rows
    height = 1 / (rows["slot"].max() + 1)
    top = rows["sm"] + rows["slot"] * height - 0.5
    corners = [(rows["start"], top), (rows["end"], top), (rows["end"], top + height), (rows["start"], top + height)]
    colours = colormaps["viridis"](rows["block"] / max(1, rows["block"].max()))
    axes.add_collection(PolyCollection(list(np.transpose(corners, (2, 0, 1))), facecolors=colours, linewidths=0))
    axes.set(ylabel="SM", ylim=(trace.sm_count - 0.5, -0.5), title="Blocks, coloured in launch order")
