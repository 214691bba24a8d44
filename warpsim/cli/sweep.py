"""`warpsim sweep`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import warpsim
from warpsim.cli import options
from warpsim.cli.options import Axes, Jobs, Scheduler, TimingChoice, ValuesChoice, chosen, parse_axes
from warpsim.cli.output import print_rows
from warpsim.files import checked_suffix

if TYPE_CHECKING:
    from warpsim.documents import Document

PLOT_DPI = 110


@options.takes_scenario
def sweep(
    scenario: "Document",
    axes: Axes = None,
    values: options.Values = ValuesChoice.NONE,
    timing: options.Timing = TimingChoice.FAST,
    metrics: Annotated[
        list[str] | None, typer.Option("--metric", metavar="NAME", help="Add a column, such as l2_busy_pct.")
    ] = None,
    no_bound: Annotated[bool, typer.Option("--no-bound", help="Skip the verdict, to save time.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="CSV", help="Write each row here as it finishes.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="PNG", help="Draw the times as lines.")] = None,
    heatmap: Annotated[Path | None, typer.Option(metavar="PNG", help="Draw the times as a heat map.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Run a scenario at many points. After Ctrl-C or a kill, the same command resumes."""
    from warpsim.api.display import PICTURE_SUFFIXES
    from warpsim.api.exports import check_exportable, exported

    pictures = {kind: path for kind, path in (("lines", plot), ("heatmap", heatmap)) if path}
    for path in pictures.values():
        checked_suffix(path, PICTURE_SUFFIXES)
        check_exportable(path)
    frame = warpsim.sweep(
        scenario,
        parse_axes(axes) if axes else None,
        timing=chosen(timing),
        values=chosen(values),
        metrics=metrics or (),
        bound=not no_bound,
        out=out,
        jobs=jobs,
        client=scheduler,
    )
    if as_json or not out:
        print_rows(frame, as_json)
    if failures := frame["error"].count():
        logging.getLogger("warpsim").warning("%d of %d points could not run: see `error`.", failures, len(frame))
    for kind, path in pictures.items():
        figure = warpsim.plot_sweep(frame, "seconds" if chosen(timing) else "occupancy", kind=kind)  # type: ignore[arg-type]
        with exported(path) as draft:
            figure.savefig(draft, dpi=PLOT_DPI)
    if written := [str(path) for path in (out, *pictures.values()) if path]:
        logging.getLogger("warpsim").info("Wrote %s", ", ".join(written))
