"""One SM over time: its warps and its pipes. Each picture shows all that was traced, above a close-up."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from warpsim.analysis.resources import Usage, pipe_title
from warpsim.analysis.run_data import RunData
from warpsim.analysis.spans import SmEvents, Spans
from warpsim.analysis.stalls import BLOCKING
from warpsim.analysis.wording import operation
from warpsim.engine.trace import PIPE_NAMES, STALL_NAMES
from warpsim.errors import WarpsimError
from warpsim.views.plots.style import FAINT, INK, PALETTE, caption, cycle_axis, legend, new_figure, stall_colours
from warpsim.views.report import title

COLUMNS = 1100
BUSY_COLOUR = "#17456e"
Window = tuple[int, int]
Rows = dict[str, Spans]


def plot_warps(run: RunData, sm: int | None = None, window: Window | None = None) -> Figure:
    """Each warp, coloured by its state."""
    events = SmEvents.of(run.timed, sm)
    rows = {f"warp {slot}": events.states(slot) for slot in events.slots}
    return _plot(run, events, window, rows, stall_colours(STALL_NAMES), "warps by state")


def plot_instructions(run: RunData, sm: int | None = None, window: Window | None = None) -> Figure:
    """Each warp, coloured by the instruction that it issues or waits to issue."""
    trace, events = run.timed, SmEvents.of(run.timed, sm)
    operations = [operation(text) for text in trace.texts]
    held = [before if before.startswith(BLOCKING) else name for before, name in pairwise(["", *operations])]
    names, kinds = np.unique(held, return_inverse=True)
    ranked = np.argsort(-np.bincount(kinds, trace.steps["stalls"].sum(axis=1)), kind="stable")
    colours = dict(zip(names[ranked].tolist(), PALETTE, strict=False)) | {"other": FAINT}
    codes = np.minimum(np.argsort(ranked), len(colours) - 1)[kinds]
    waits = {f"warp {slot}": events.instructions(slot) for slot in events.slots}
    rows = {label: spans._replace(kind=codes[spans.kind]) for label, spans in waits.items()}
    return _plot(run, events, window, rows, colours, "warps by the instruction that they wait at")


def plot_pipes(run: RunData, sm: int | None = None, window: Window | None = None) -> Figure:
    """Each scheduler's share of each pipe, and the load/store unit that they all use."""
    events, rows = SmEvents.of(run.timed, sm), {}
    for pipe in reversed(PIPE_NAMES):
        if pipe != "control":
            for scheduler, spans in events.pipe(pipe).items():
                rows[Usage(run).label(pipe_title(pipe)) + ("" if scheduler is None else f" {scheduler}")] = spans
    return _plot(run, events, window, rows, {"busy": BUSY_COLOUR}, "pipes, by scheduler")


def _plot(
    run: RunData, events: SmEvents, window: Window | None, rows: Rows, colours: dict[str, str], subject: str
) -> Figure:
    whole = events.extent
    window = window or events.steady_window()
    if not (window[0] < window[1] and window[0] < whole[1] and whole[0] < window[1]):
        raise WarpsimError(
            f"the window {window[0]} to {window[1]} has none of the traced cycles, {whole[0]} to {whole[1]}"
        )
    height = float(np.clip(0.17 * len(rows), 1.9, 5.5))
    figure = new_figure(f"{title(run)}. SM {events.sm}: {subject}", 1.6 + 2 * height)
    overview, close_up = figure.subplots(2)
    _draw(overview, rows, colours, whole)
    _draw(close_up, rows, colours, window)
    overview.axvspan(*window, fill=False, edgecolor=INK, linewidth=2, zorder=3)
    caption(overview, f"{_coverage(run)}. A pixel blends the cycles that it covers")
    overview.set(xlabel="")
    caption(close_up, "The cycles in the box")
    present = np.unique(np.concatenate([spans.kind[spans.end > spans.start] for spans in rows.values()]))
    legend(overview, {name: colour for kind, (name, colour) in enumerate(colours.items()) if kind in present})
    return figure


def _coverage(run: RunData) -> str:
    if run.timing == "fast":
        return "What fast timing simulated, without the cycles that it skipped"
    if not run.timed.events_complete:
        return f"The first {len(run.timed.events):,} instructions (trace.max_instructions)"
    return "The traced window" if run.scenario.trace.window else "The whole run"


def _draw(axes: Axes, rows: Rows, colours: dict[str, str], window: Window) -> None:
    edges = np.linspace(*window, min(COLUMNS, window[1] - window[0]) + 1)
    palette = np.array([to_rgb(colour) for colour in colours.values()])
    image = [_blended(spans, edges, palette) for spans in rows.values()]
    axes.imshow(image, aspect="auto", interpolation="nearest", extent=(*window, len(rows) - 0.5, -0.5))
    axes.hlines(np.arange(1, len(rows)) - 0.5, *window, color="white", linewidth=1.5 if len(rows) <= 32 else 0.5)
    every = 1 if len(rows) <= 32 else 4
    axes.set_yticks(range(0, len(rows), every), list(rows)[::every], fontsize=8)
    cycle_axis(axes, *window)


def _blended(spans: Spans, edges: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """[interval] -> RGB: each kind's colour by its share of the interval, on white."""
    ink = np.cumsum((spans.end - spans.start)[:, None] * (1 - palette[spans.kind]), axis=0)
    times = np.stack([spans.start, spans.end], axis=1).ravel()
    totals = np.vstack([np.zeros(3), np.repeat(ink, 2, axis=0)[:-1]])
    at_edges = np.stack([np.interp(edges, times, channel) for channel in totals.T], axis=1)
    return np.clip(1 - np.diff(at_edges, axis=0) / np.diff(edges)[:, None], 0, 1)
