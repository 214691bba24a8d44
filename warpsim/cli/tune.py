"""`warpsim tune`."""

import io
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from warpsim.cli import options
from warpsim.cli.options import Axes, Jobs, Scheduler, parse_axes
from warpsim.cli.output import print_rows
from warpsim.errors import WarpsimError
from warpsim.files import checked_suffix

if TYPE_CHECKING:
    import pandas as pd

    from warpsim.documents import Document


LISTED = 3


@options.takes_scenario
def tune(
    scenario: "Document",
    axes: Axes = None,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"How many kernels to list. By default, {LISTED}.")
    ] = None,
    effort: Annotated[float, typer.Option(metavar="X", help="Scales how many kernels are tried.")] = 1.0,
    out: Annotated[Path | None, typer.Option(metavar="YAML", help="Write the winners as a scenario here.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Find the fastest kernel for one problem or for many. The kernel keys that you give stay as they are."""
    from warpsim.api.exports import check_exportable, exported
    from warpsim.explore.problems import problems_of
    from warpsim.explore.tune import Tuner

    if out:
        checked_suffix(out, (".yaml", ".yml"))
        check_exportable(out, inputs=[scenario.path] if scenario.path else [])
    problems = problems_of(scenario, parse_axes(axes) if axes else None)
    labels = list(dict.fromkeys(key for problem in problems for key in problem.labels))
    if labels and top:
        raise WarpsimError("--top is for one problem, and these are many: each gets one row, with its best kernel")
    frame = Tuner(None, effort, top or LISTED, jobs, scheduler).table(problems)
    winners = _print_each(frame, labels, as_json) if labels else _print_ranking(frame.head(top or LISTED), as_json)
    if out:
        with exported(out) as draft:
            draft.write_text(_as_yaml(winners), encoding="utf-8")
        logging.getLogger("warpsim").info("Wrote %s", out)


def _print_each(frame: "pd.DataFrame", labels: list[str], as_json: bool) -> dict[str, Any]:
    """Returns a scenario that sweeps the winners."""
    tuned = frame[frame["error"].isna()]
    named = frame.assign(winner=tuned.assign(winner=list(_names(tuned)))["winner"])
    columns = [*labels, "seconds", "tflops", "timing", "bound", "winner", "notes", "error"]
    print_rows(frame if as_json else named[columns], as_json)
    if failures := len(frame) - len(tuned):
        logging.getLogger("warpsim").warning("%d of %d problems have no kernel: see `error`.", failures, len(frame))
    return _as_sweep(tuned)


def _as_sweep(winners: "pd.DataFrame") -> dict[str, Any]:
    """What they all share stands once, so one winner alone is a plain scenario."""
    first, *others = winners["scenario"]
    shared = {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}
    points = []
    for row in winners.to_dict("records"):
        label = {"name": row["name"]} if isinstance(row.get("name"), str) else {}
        points.append(label | {key: value for key, value in row["scenario"].items() if key not in shared})
    return shared | ({"sweep": {"points": points}} if others else {})


def _print_ranking(frame: "pd.DataFrame", as_json: bool) -> dict[str, Any]:
    """Returns the winner's scenario."""
    winner = frame.iloc[0]
    if as_json:
        print_rows(frame, as_json)
    else:
        print(*_ranking(frame), sep="\n")
        print(f"\nThe winner as a scenario:\n\n{_as_yaml(winner['scenario'])}")
        print(f"As a CUTLASS type:\n\n{winner['cutlass']}")
    return winner["scenario"]


def _ranking(frame: "pd.DataFrame") -> Iterator[str]:
    import textwrap

    from warpsim.views.terminal import WIDTH

    for place, (name, row) in enumerate(zip(_names(frame), frame.to_dict("records"), strict=True), start=1):
        yield f"{place}. {1e6 * row['seconds']:.2f} us, {row['tflops']:.1f} TFLOP/s ({row['timing']}): {name}"
        for text in row["reason"], row["notes"]:
            if isinstance(text, str):
                yield from textwrap.wrap(text, WIDTH, initial_indent="   ", subsequent_indent="   ")


def _names(frame: "pd.DataFrame") -> Iterator[str]:
    """Each kernel by its family, its tile with the keys that say how to read it, and those in which the list varies."""
    from warpsim.analysis.wording import setting

    kernels = [scenario["kernel"] for scenario in frame["scenario"]]
    varied = {key for kernel in kernels for key in kernel if any(o.get(key) != kernels[0].get(key) for o in kernels)}
    for kernel in kernels:
        shown = (varied - {"op", "threadblock", "instruction"}) | {"cta_group", "swap_ab"}
        keys = [key for key in kernel if key in shown]
        settings = [f"{key} {setting(key, kernel[key])}" for key in keys]
        yield ", ".join([f"{kernel['op']} {setting('threadblock', kernel['threadblock'])}", *settings])


def _as_yaml(scenario: dict[str, Any]) -> str:
    from ruamel.yaml import YAML

    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(scenario, text)
    return text.getvalue()
