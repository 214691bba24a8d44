"""What the pictures share: a figure that Jupyter shows, and colours that mean the same in each."""

import io
import textwrap
from collections.abc import Mapping
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import EngFormatter

from warpsim.errors import printable

WIDTH_INCHES = 10
TITLE_LETTERS_PER_INCH = 9.5
PIXELS_PER_INCH = 100
SHARP_DPI = 150
INK, FAINT, ACCENT = "#222222", "#d9d9d9", "#d1262b"
PALETTE = [to_hex(colormaps["tab10"](number)) for number in (0, 1, 2, 3, 4, 5, 6, 8, 9)]
THREAD_COLOURS = [to_hex(colormaps["Set3"](number)) for number in (0, 1, 2, 3, 4, 5, 6, 7)]
RESOURCE_COLOURS = {
    "tensor pipe": "#3b7dd8",
    "FMA pipe": "#1b5e3b",
    "ALU pipe": "#8c8c8c",
    "shared memory": "#f08a24",
    "L2": "#8458b3",
    "DRAM": "#c9302c",
}
_STALL_COLOURS = {
    "selected": "#1b5e3b",
    "not_selected": "#74c69d",
    "wait": "#c8c8c8",
    "math_pipe_throttle": "#3b7dd8",
    "gmma": "#9ec5f2",
    "mio_throttle": "#f08a24",
    "short_scoreboard": "#fdd07a",
    "lg_throttle": "#f2a0b5",
    "long_scoreboard": "#c9302c",
    "barrier": "#8458b3",
    "drain": "#7a5230",
    "membar": "#b59b00",
    "no_instruction": "#444444",
}
_SPARE_COLOURS = ("#17becf", "#bcbd22", "#e377c2", "#006d77", "#8c8c8c")


class Plot(Figure):
    """A figure that needs no pyplot, and so no window and no closing."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return png(self), {"width": round(self.get_figwidth() * PIXELS_PER_INCH)}


def new_figure(title: str, height: float, width: float = WIDTH_INCHES) -> Figure:
    figure = Plot(figsize=(width, height), dpi=PIXELS_PER_INCH, layout="constrained")
    lines = textwrap.fill(printable(title), round(width * TITLE_LETTERS_PER_INCH))  # matplotlib's own wrapping parses $
    figure.suptitle(lines, parse_math=False, fontweight="bold", fontsize=11)
    return figure


def png(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=SHARP_DPI)
    return stream.getvalue()


def stall_colours(names: list[str]) -> dict[str, str]:
    spare = [name for name in names if name not in _STALL_COLOURS]
    return {name: _STALL_COLOURS.get(name) or _SPARE_COLOURS[spare.index(name) % len(_SPARE_COLOURS)] for name in names}


def caption(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", fontsize=10, parse_math=False)


def draw_box(axes: Axes, corner: tuple[float, float], size: tuple[float, float], text: str, colour: Any) -> None:
    axes.add_patch(Rectangle(corner, *size, facecolor=colour, edgecolor="white", linewidth=2))
    axes.text(corner[0] + size[0] / 2, corner[1] + size[1] / 2, text, ha="center", va="center", fontsize=9)


def legend(axes: Axes, colours: Mapping[str, Any] | None = None, **options: Any) -> None:
    """To the right of the axes: their own labelled lines, or else a swatch for each of `colours`."""
    if colours is not None:
        options["handles"] = [Patch(facecolor=colour, label=name) for name, colour in colours.items()]
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8.5, borderaxespad=0.2, **options)


def cycle_axis(axes: Axes, start: float, end: float) -> None:
    axes.set(xlim=(start, end), xlabel="Cycles")
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if end - start > 20_000 else "{x:,.0f}")
