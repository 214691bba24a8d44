"""D's errors, and one element's sum step by step."""

from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from warpsim.analysis.numerics import RELATIVE_EDGES, ULP_EDGES, Errors
from warpsim.analysis.sum_steps import EPILOGUE, SUM, SumSteps
from warpsim.analysis.wording import amount, element_name
from warpsim.views.plots.style import ACCENT, INK, caption, legend, new_figure

COLOUR = "#2b6ca3"
MOST_TICKS = 7


def plot_errors(errors: Errors) -> Figure:
    figure = new_figure(f"D against a {errors.reference} product", 5)
    axes = figure.subplot_mosaic([["ulps", "map"], ["relative", "map"]], width_ratios=(1, 1.1))
    _draw_histogram(
        axes["ulps"], errors.ulp_counts, [amount(e) if e < 1e3 else f"$2^{{{np.log2(e):.0f}}}$" for e in ULP_EDGES[1:]]
    )
    axes["ulps"].set(xlabel="Error in ULPs of D's type, up to")
    labels = [f"{edge:.0e}".replace("e-0", "e-").replace("e+0", "e") for edge in RELATIVE_EDGES[1:]]
    _draw_histogram(axes["relative"], errors.relative_counts, labels)
    axes["relative"].set(xlabel="Relative error of the inexact elements, up to")
    _draw_map(axes["map"], errors)
    return figure


def _draw_histogram(axes: Axes, counts: np.ndarray, labels: list[str]) -> None:
    used = np.flatnonzero(counts)
    bins = range(used.min(), used.max() + 1) if len(used) else range(1)
    axes.bar(bins, counts[bins], color=COLOUR)
    ticks = bins[:: 1 + len(bins) // (MOST_TICKS + 1)]
    axes.set_xticks(ticks, [labels[tick] for tick in ticks])
    axes.set(ylabel="Elements", ylim=(0.5, 2 * max(counts.max(), 5)), yscale="log")


def _draw_map(axes: Axes, errors: Errors) -> None:
    """The colours stop short of the few patches where the products cancel, which would wash out the rest."""
    rows, columns = errors.shape[-2:]
    finite = errors.map[np.isfinite(errors.map)]
    top = (np.quantile(finite, 0.98) or finite.max()) if finite.any() else 1
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    image = axes.imshow(np.minimum(errors.map, 2 * top), "magma_r", vmin=0, vmax=top, aspect="auto", extent=extent)
    axes.figure.colorbar(image, ax=axes, extend="max", format="{x:.2g}")
    axes.set(xlabel="Column", ylabel="Row")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(6, integer=True))
    caption(axes, f"Relative error of each {'element' if errors.map.shape == (rows, columns) else 'patch'}")


def plot_steps(sums: SumSteps) -> Figure:
    figure = new_figure(f"{element_name(sums.index)}, step by step", 5)
    values, dropped = figure.subplots(2, sharex=True)
    steps = [step for step in sums.steps if step.kind != EPILOGUE]
    additions = [step for step in steps if step.kind == SUM]
    marker = "." if len(additions) <= 128 else ""
    for _, group in groupby(additions, key=lambda step: step.slice):
        values.plot(*np.transpose([(step.last_k, step.value) for step in group]), color=COLOUR, marker=marker)
    caption(values, "The accumulator")
    k = [step.last_k for step in steps]
    losses = np.nan_to_num([step.dropped for step in steps], posinf=0, neginf=0)
    dropped.vlines(k, 0, losses, color=COLOUR, label="by each step")
    dropped.plot(k, np.cumsum(losses), color=ACCENT, drawstyle="steps-post", label="so far")
    dropped.axhline(0, color=INK, linewidth=0.6)
    dropped.set(xlabel="k")
    dropped.yaxis.set_major_formatter("{x:.2g}")
    caption(dropped, "What was dropped before the epilogue: the exact sum less the result")
    legend(dropped)
    return figure
