"""A sweep as lines, or as a heat map."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from warpsim.errors import WarpsimError, suggestion
from warpsim.views.plots.style import Plot

MAX_LEGEND_LINES = 20
MAX_WRITTEN_CELLS = 150
MAX_TICKS = 24
MAX_PANELS = 12
UNITS = {"seconds": ("Time (\N{MICRO SIGN}s)", 1e6), "tflops": ("TFLOP/s", 1), "cycles": ("Cycles", 1)}


def plot_sweep(
    frame: pd.DataFrame, value: str = "seconds", *, x: str | None = None, kind: Literal["lines", "heatmap"] = "lines"
) -> Figure:
    """Plots a sweep's column `value` against the swept key `x`, by default the one with the most values.

    The other keys tell the lines apart. In a heat map the first of them runs down the side, and the rest tell the
    panels apart. A point that could not run is a gap.
    """
    keys = _varied_keys(frame)
    x = f"problem.{x}" if f"problem.{x}" in keys else x or keys[0]
    for name, choices in (value, frame.select_dtypes("number").columns), (x, frame.columns), (kind, _KINDS):
        if name not in choices:
            raise WarpsimError(f"cannot plot {name!r}; {suggestion(name, choices)}")
    label, scale = UNITS.get(value, (value, 1))
    figure = Plot(figsize=(9, 5.5), layout="constrained")
    others = _independent(frame, x, keys)
    _KINDS[kind](figure, frame[[x, *others]].assign(value=frame[value] * scale), x, others, label)
    return figure


def _varied_keys(frame: pd.DataFrame) -> list[str]:
    """The swept keys are the columns before `cycles`. Those with the most values come first."""
    if not isinstance(frame, pd.DataFrame) or "cycles" not in frame.columns[1:] or frame.empty:
        raise WarpsimError("this is not a sweep with rows to plot, as warpsim.sweep and warpsim.load return it")
    keys = list(frame.columns[: list(frame.columns).index("cycles")])
    return sorted(keys, key=lambda key: -frame[key].nunique(dropna=False))


def _independent(frame: pd.DataFrame, x: str, keys: list[str]) -> list[str]:
    """The keys that tell rows apart which `x` and the keys before them do not. A layer's name settles its sizes."""
    chosen = [x]
    for key in keys:
        if key != x and frame.duplicated([*chosen, key]).sum() < frame.duplicated(chosen).sum():
            chosen.append(key)
    return chosen[1:]


def _groups(frame: pd.DataFrame, keys: list[str]) -> list[tuple[str, pd.DataFrame]]:
    if not keys:
        return [("", frame)]
    return [(", ".join(map(_text, name)), rows) for name, rows in frame.groupby(keys, sort=False, dropna=False)]


def _lines(figure: Figure, frame: pd.DataFrame, x: str, others: list[str], label: str) -> None:
    axes, numeric = figure.subplots(), pd.api.types.is_numeric_dtype(frame[x])
    groups = _groups(frame.sort_values(x, kind="stable") if numeric else frame, others)
    for name, rows in groups:
        axes.plot(rows[x] if numeric else rows[x].map(_text), rows["value"], marker="o", markersize=3, label=name)
    axes.update_datalim([(0, 0)], updatex=False)  # so that the margin above the lines is a share of the whole axis
    axes.set(xlabel=_text(x), ylabel=label, ylim=(min(0, frame["value"].min()), None))
    axes.grid(alpha=0.3)
    if pd.api.types.is_integer_dtype(frame[x]):
        axes.locator_params("x", integer=True, min_n_ticks=1)
    if not numeric:
        for tick in axes.get_xticklabels():
            tick.set(rotation=30, horizontalalignment="right")
    if others and len(groups) <= MAX_LEGEND_LINES:
        figure.legend(title=_text(", ".join(others)), loc="outside right upper", frameon=False)


def _heatmap(figure: Figure, frame: pd.DataFrame, x: str, others: list[str], label: str) -> None:
    if not others:
        raise WarpsimError("a heat map needs two keys that are swept independently")
    y, *rest = others
    groups = _groups(frame, rest)
    if len(groups) > MAX_PANELS:
        raise WarpsimError(f"the heat map would have {len(groups)} panels, past the limit of {MAX_PANELS}: plot fewer")
    figure.set_figheight(2 + 3.5 * len(groups))
    panels = figure.subplots(len(groups), squeeze=False)[:, 0]
    for axes, (name, rows) in zip(panels, groups, strict=True):
        cells = rows.drop_duplicates([y, x]).pivot(index=y, columns=x, values="value")
        cells = cells.reindex(index=frame[y].unique(), columns=frame[x].unique())
        image = axes.imshow(cells, aspect="auto", origin="lower", vmin=frame["value"].min(), vmax=frame["value"].max())
        axes.set(xlabel=_text(x), ylabel=_text(y), title=name and f"{_text(', '.join(rest))}: {name}")
        _label_cells(axes, cells, middle=(frame["value"].min() + frame["value"].max()) / 2)
    figure.colorbar(image, ax=panels, label=label)


def _label_cells(axes: Axes, cells: pd.DataFrame, middle: float) -> None:
    for axis, names in (axes.xaxis, cells.columns), (axes.yaxis, cells.index):
        ticks = range(0, len(names), 1 + len(names) // MAX_TICKS)
        axis.set_ticks(ticks, [_text(names[tick]) for tick in ticks])
    if cells.size <= MAX_WRITTEN_CELLS:
        for (row, column), number in np.ndenumerate(cells.to_numpy()):
            text = "" if np.isnan(number) else f"{number:.4g}"
            colour = "white" if number < middle else "black"
            axes.text(column, row, text, color=colour, ha="center", va="center", fontsize="small")


def _text(value: object) -> str:
    """Matplotlib would read what lies between two dollar signs as mathematics."""
    return " ".join(str(value).split()).replace("$", r"\$")


_KINDS = {"lines": _lines, "heatmap": _heatmap}
