"""One instruction's lanes on the banks of shared memory."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from warpsim.analysis.conflicts import Conflict
from warpsim.analysis.wording import mnemonic
from warpsim.layout.units import BANK_BYTES, BANKS
from warpsim.views.plots.style import ACCENT, FAINT, INK, caption, legend, new_figure

NO_COLLISION = "#9cc7e8"


def plot_banks(conflict: Conflict) -> Figure:
    cost = f"{conflict.wavefronts:.3g} wavefronts, ideally {conflict.ideal_wavefronts:.3g}"
    figure = new_figure(f"{mnemonic(conflict.instruction)} at pc {conflict.pcs[0]}: {cost}", 6)
    axes = figure.subplots()
    words = np.full((len(conflict.addresses), BANKS), -1)
    for lane, address in enumerate(conflict.addresses):
        if address is not None:
            needed = np.arange(address, address + conflict.width) // BANK_BYTES
            words[lane, needed % BANKS] = needed
    together = np.equal.outer(conflict.groups, conflict.groups)[:, :, None]
    collides = (together & (words[None] >= 0) & (words[None] != words[:, None])).any(axis=1)
    cells = np.select([words < 0, collides], [0, 2], 1)
    axes.hlines(np.flatnonzero(np.diff(conflict.groups)) + 0.5, -0.5, BANKS - 0.5, color=INK, linewidth=1.2)
    edges = np.arange(BANKS + 1) - 0.5
    colours = ListedColormap(["white", NO_COLLISION, ACCENT])
    axes.pcolormesh(edges, edges, cells, cmap=colours, vmin=0, vmax=2, edgecolors=FAINT, linewidth=0.4)
    labels = [
        f"{lane}  ({address:#06x})" if address is not None else str(lane)
        for lane, address in enumerate(conflict.addresses)
    ]
    axes.set_yticks(range(len(labels)), labels, fontsize=7.5, family="monospace")
    axes.set_xticks(range(BANKS), map(str, range(BANKS)), fontsize=7.5)
    axes.set(xlabel="Bank", ylabel="Lane (address)", ylim=(len(labels) - 0.5, -0.5))
    caption(axes, f"The banks that warp {conflict.warp} needs. Lanes between black lines are served together")
    legend(axes, {"collides": ACCENT, "does not": NO_COLLISION})
    return figure
