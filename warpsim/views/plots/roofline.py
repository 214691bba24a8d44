"""The roofline."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from warpsim.analysis.roofline import roofline
from warpsim.analysis.run_data import RunData
from warpsim.analysis.wording import amount
from warpsim.views.plots.style import INK, RESOURCE_COLOURS, caption, legend, new_figure
from warpsim.views.report import title

MARGIN = 5


def plot_roofline(run: RunData) -> Figure:
    roof, figure = roofline(run), new_figure(title(run), 4.5)
    axes = figure.subplots()
    ridges = {name: roof.peak / bandwidth for name, bandwidth in roof.bandwidths.items()}
    marks = [*ridges.values(), *roof.intensities.values()] or [1.0]
    left, right = min(marks) / MARGIN, max(marks) * MARGIN
    peak = f"{roof.ceiling}: {amount(roof.peak, f'{roof.unit}/s')}"
    axes.plot([min(ridges.values(), default=left), right], [roof.peak] * 2, color=INK, label=peak)
    for name, bandwidth in roof.bandwidths.items():
        colour = RESOURCE_COLOURS[name]
        slope = np.array([left, ridges[name]])
        intensity = roof.intensities[name]
        axes.plot(slope, slope * bandwidth, color=colour, label=f"{name}: {amount(bandwidth, 'B/s')}")
        axes.plot(intensity, roof.rate, "o", color=colour, label=f"this run, by {name} traffic")
    axes.axhline(roof.rate, color=INK, linestyle=":", linewidth=0.8)
    lowest = min(roof.rate / 2, roof.peak / 10)
    axes.set(xscale="log", yscale="log", xlim=(left, right), ylim=(lowest, 1.6 * roof.peak))
    axes.set(xlabel=f"Intensity ({roof.unit}/byte)", ylabel=f"{roof.unit}/s")
    for axis, (low, high) in (axes.xaxis, (left, right)), (axes.yaxis, (lowest, roof.peak)):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
        axis.set_major_formatter(EngFormatter(sep="") if high > 1000 else "{x:g}")
        axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    achieved = f"{amount(roof.rate, f'{roof.unit}/s')}, {roof.rate / roof.peak:.0%} of the peak"
    caption(axes, f"Roofline at {run.timed.clock_mhz:.0f} MHz: {achieved}")
    legend(axes)
    return figure
