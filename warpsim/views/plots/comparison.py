"""Two runs side by side."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from warpsim.analysis.resources import Usage
from warpsim.analysis.run_data import RunData
from warpsim.views.plots.style import caption, legend, new_figure

COLOURS = {"first": "#2b6ca3", "second": "#f08a24"}
LEAST_STALL_SHARE = 0.01


def plot_comparison(one: RunData, other: RunData) -> Figure:
    usages = Usage(one), Usage(other)
    figure = new_figure("Two runs", 4)
    resources, warps = figure.subplots(1, 2)
    # The label that fits both runs: "load/store unit" sorts before "shared memory".
    names = {min(u.label(name) for u in usages): name for name in usages[0].notable + usages[1].notable}
    times = [
        {"the whole run": u.seconds * 1e6} | {label: u.busy[name] * u.seconds * 1e6 for label, name in names.items()}
        for u in usages
    ]
    _draw_pairs(resources, times, list(times[0]))
    resources.set(xlabel="Microseconds")
    caption(resources, "How long each resource is busy")
    shares = [{name: 100 * share for name, share in u.stall_shares.items()} for u in usages]
    largest = {name: max(share[name] for share in shares) for name in shares[0]}
    shown = [name for name in sorted(largest, key=lambda n: -largest[n]) if largest[name] >= 100 * LEAST_STALL_SHARE]
    _draw_pairs(warps, shares, shown)
    warps.set(xlabel="% of the warps' time")
    caption(warps, "Warp states")
    legend(warps, COLOURS)
    return figure


def _draw_pairs(axes: Axes, runs: list[dict[str, float]], names: list[str]) -> None:
    for values, colour, shift in zip(runs, COLOURS.values(), (-0.2, 0.2), strict=True):
        axes.barh(np.arange(len(names)) + shift, [values[name] for name in names], 0.4, color=colour)
    axes.set_yticks(range(len(names)), names, fontsize=9)
    axes.invert_yaxis()
