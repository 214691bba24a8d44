"""One instruction's lanes on the banks of shared memory."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from warpsim.analysis.conflicts import Conflict
from warpsim.analysis.wording import mnemonic
from warpsim.engine.coalescer import BANK_BYTES, BANKS
from warpsim.views.plots.style import ACCENT, FAINT, caption, legend, new_figure

OTHER_LANES = "#9cc7e8"


def plot_banks(conflict: Conflict) -> Figure:
    cost = f"{conflict.wavefronts} wavefronts, ideally {conflict.ideal_wavefronts}"
    figure = new_figure(f"{mnemonic(conflict.instruction)} at pc {conflict.pcs[0]}: {cost}", 6)
    axes, cells = figure.subplots(), np.zeros((len(conflict.addresses), BANKS))
    for lane, address in enumerate(conflict.addresses):
        if address is not None:
            banks = np.arange(address, address + conflict.width) // BANK_BYTES % BANKS
            cells[lane, banks] = 1 + (lane in conflict.lanes)
    edges = np.arange(BANKS + 1) - 0.5
    colours = ListedColormap(["white", OTHER_LANES, ACCENT])
    axes.pcolormesh(edges, edges, cells, cmap=colours, vmin=0, vmax=2, edgecolors=FAINT, linewidth=0.4)
    labels = [
        f"{lane}  ({address:#06x})" if address is not None else str(lane)
        for lane, address in enumerate(conflict.addresses)
    ]
    axes.set_yticks(range(len(labels)), labels, fontsize=7.5, family="monospace")
    axes.set_xticks(range(BANKS), map(str, range(BANKS)), fontsize=7.5)
    axes.set(xlabel="Bank", ylabel="Lane (address)", ylim=(len(labels) - 0.5, -0.5))
    caption(axes, f"The banks that each lane of warp {conflict.warp} needs")
    legend(axes, {f"served together, and\nmeet in bank {conflict.bank}": ACCENT, "other lanes": OTHER_LANES})
    return figure
