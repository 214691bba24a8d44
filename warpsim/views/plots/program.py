"""A whole program over time: which kernel runs, and how busy it keeps the tensor pipe and DRAM."""

from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from warpsim.analysis.launches import ProfileData
from warpsim.analysis.resources import DRAM, TENSOR
from warpsim.errors import printable
from warpsim.views.plots.style import PALETTE, RESOURCE_COLOURS, caption, legend, new_figure
from warpsim.views.profile import shortened, title

MOST_LANES = 16
LABEL_LETTERS = 32


def plot_program(profile: ProfileData) -> Figure:
    """Each kernel has a lane, in the order of first launches. The shortest share the last."""
    names = profile.names
    longest = {total.name for total in profile.totals[:MOST_LANES]}
    labels = [name for name in names.values() if name in longest]
    lane_of = {key: labels.index(name) if name in longest else len(labels) for key, name in names.items()}
    if len(names) > len(labels):
        labels.append("all others")
    lanes = np.array([lane_of[row.kernel, row.code] for row in profile.rows])
    edges = 1e6 * np.cumsum([0, *(row.seconds or 0 for row in profile.rows)])
    spans = np.column_stack([edges[:-1], np.diff(edges)])
    height = 0.6 + 0.28 * len(labels)

    figure = new_figure(title(profile), height + 2.8)
    kernels, busy = figure.subplots(2, sharex=True, height_ratios=(height, 1.4))
    outline = {"edgecolor": "white", "linewidth": 0.5} if len(spans) < 200 else {"linewidth": 0}
    for lane, colour in zip(range(len(labels)), cycle(PALETTE)):
        kernels.broken_barh(spans[lanes == lane], (lane - 0.4, 0.8), facecolor=colour, **outline)
    texts = [printable(shortened(label, LABEL_LETTERS)) for label in labels]
    kernels.set_yticks(range(len(labels)), texts, fontsize=8.5, parse_math=False)
    kernels.invert_yaxis()
    caption(kernels, "Launches, one after another")
    for resource, column in (TENSOR, "tensor_pct"), (DRAM, "dram_pct"):
        shares = [getattr(row, column) or 0 for row in profile.rows]
        busy.stairs(shares, edges, label=resource, color=RESOURCE_COLOURS[resource], baseline=None)
    busy.set(xlim=(0, edges[-1]), ylim=(-2, 102), xlabel="Microseconds", ylabel="% of peak")
    caption(busy, "Busy, on average over each launch")
    legend(busy)
    return figure
