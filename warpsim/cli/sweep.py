"""`warpsim sweep`."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import warpsim
from warpsim.cli import options
from warpsim.cli.options import TimingChoice, ValuesChoice, chosen
from warpsim.errors import WarpsimError
from warpsim.files import checked_suffix

if TYPE_CHECKING:
    import pandas as pd

    from warpsim.documents import Document

PLOT_DPI = 110

Axes = Annotated[
    list[str] | None,
    typer.Option(
        "--over",
        metavar="KEY=VALUES",
        help="An axis, such as kernel.stages=3,4,5 or problem.m=128:4096:128. They replace the file's sweep block.",
    ),
]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Processes to use. By default, one for each core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")]


@options.takes_scenario
def sweep(
    scenario: "Document",
    axes: Axes = None,
    values: options.Values = ValuesChoice.NONE,
    timing: options.Timing = TimingChoice.FAST,
    metrics: Annotated[list[str] | None, typer.Option("--metric", metavar="NAME", help="One more column.")] = None,
    no_bound: Annotated[bool, typer.Option("--no-bound", help="Save time: leave `bound` empty.")] = False,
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


def print_rows(frame: "pd.DataFrame", as_json: bool) -> None:
    """A table for a terminal, and CSV for a pipe."""
    from warpsim.api.sweep_file import as_csv

    if as_json:
        print(f'{{"rows": {frame.to_json(orient="records", double_precision=15)}}}')
    elif sys.stdout.isatty():
        printable = frame.replace(r"[\x00-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", regex=True)
        print(printable.to_string(index=False, na_rep="", float_format="{:.7g}".format))
    else:
        sys.stdout.buffer.write(as_csv(frame))


def parse_axes(axes: list[str]) -> dict[str, Any]:
    """The values are read as the items of a YAML list."""
    from warpsim.yaml_text import parse_value

    parsed = {}
    for axis in axes:
        key, _, values = axis.partition("=")
        if not key or not values:
            raise WarpsimError(f"--over takes KEY=VALUES, such as kernel.stages=3,4,5, not {axis!r}")
        if key in parsed:
            raise WarpsimError(f"{key} is swept twice")
        items = parse_value(f"[{values}]", f"--over {key}")
        parsed[key] = items[0] if len(items) == 1 and isinstance(items[0], list) else items
    return parsed
