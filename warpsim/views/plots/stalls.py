"""Where the warps' time went."""

import numpy as np
from matplotlib.figure import Figure

from warpsim.analysis.run_data import RunData
from warpsim.analysis.stalls import stall_meanings
from warpsim.engine.trace import PHASE_NAMES, STALL_NAMES
from warpsim.views.plots.style import caption, legend, new_figure
from warpsim.views.report import title

PHASE_COLOURS = ("#9cc7e8", "#2b6ca3", "#f08a24")


def plot_stalls(run: RunData) -> Figure:
    """Warp cycles for each instruction issued, as in Nsight Compute's Warp State Statistics, split by phase."""
    steps, stalls = run.timed.steps, run.timed.stalls
    names = sorted((name for name in stalls if stalls[name]), key=stalls.__getitem__)
    figure = new_figure(title(run), 1.3 + 0.3 * len(names))
    axes, ends = figure.subplots(), np.zeros(len(names))
    for phase in np.unique(steps["phase"]):
        cycles = steps["stalls"][steps["phase"] == phase].sum(axis=0)[[STALL_NAMES.index(name) for name in names]]
        label = PHASE_NAMES[phase].replace("_", " ")
        lengths = cycles / stalls["selected"]
        bars = axes.barh(range(len(names)), lengths, left=ends, color=PHASE_COLOURS[phase], label=label)
        ends = ends + lengths
    axes.bar_label(bars, [f"{end / ends.sum():.1%}" for end in ends], padding=3, fontsize=9)
    meanings = stall_meanings(run.timed)
    labels = [f"{name}: {meanings[name]}" for name in names]
    axes.set_yticks(range(len(names)), labels, fontsize=9)
    axes.set(xlabel="Warp cycles for each instruction issued", xlim=(0, 1.12 * ends.max()))
    caption(axes, "Warp states")
    if run.workload.has_phases:
        legend(axes)
    return figure
