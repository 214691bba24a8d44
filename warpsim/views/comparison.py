"""What `compare` says."""

from collections.abc import Iterator

import numpy as np

from warpsim.analysis.comparison import Differences
from warpsim.analysis.output_difference import Parting
from warpsim.analysis.run_data import RunData
from warpsim.analysis.wording import amount, element_name, microseconds, setting
from warpsim.views.gallery import deferred
from warpsim.views.page import Facts, Page, Paragraph, Picture, Table, listed

MOST_METRICS = 14
UNPRINTED_SPEEDUP = 0.005  # less would print as 1.00x
LEAST_STALL_RATIO, LEAST_PERCENT = 0.1, 3


def comparison_page(found: Differences, every_metric: bool) -> Page:
    changes = [f"{key}: {setting(key, one)} -> {setting(key, other)}" for key, (one, other) in found.changes.items()]
    rows = [*listed("Changed", changes), *_time_rows(found), *listed("Why", found.causes), *_output_rows(found)]
    page: Page = [Paragraph(_headline(found), "strong"), Facts(rows)]
    if found.outputs and not found.speedup and not every_metric:
        return page  # the question was about the bits
    metrics = list(found.metrics.items())
    shown = metrics if every_metric else [metric for metric in metrics if _matters(*metric)][:MOST_METRICS]
    if table := [[name, amount(a), amount(b), f"{b / a:.3g}x" if a else ""] for name, (a, b) in shown]:
        page.append(Table(("Metric", "First", "Second", "Ratio"), "<>>>", table))
    if left_out := len(metrics) - len(shown):
        page.append(Paragraph(f"{left_out} more metrics moved.", "quiet"))
    if found.speedup:
        page.append(Picture("comparison", deferred("comparison", "plot_comparison", found.one, found.other)))
    return page


def _matters(name: str, pair: tuple[float, float]) -> bool:
    """A large ratio of two small shares says little."""
    return max(pair) >= (LEAST_STALL_RATIO if name.endswith(".ratio") else LEAST_PERCENT if "pct" in name else 0)


def speed_sentence(speedup: float) -> str:
    if abs(speedup - 1) < UNPRINTED_SPEEDUP:
        return "The two take the same time."
    slower, faster = ("first", "second") if speedup > 1 else ("second", "first")
    return f"The {slower} takes {max(speedup, 1 / speedup):.2f}x as long as the {faster}."


def _headline(found: Differences) -> str:
    sentences = [speed_sentence(found.speedup)] if found.speedup else []
    if outputs := found.outputs:
        differ = f"{outputs.differing:,} of {outputs.total:,} outputs differ."
        sentences.append(differ if outputs.differing else "The outputs are identical.")
    return " ".join(sentences) or "The two have neither times nor outputs in common."


def _time_rows(found: Differences) -> Iterator[tuple[str, str]]:
    for label, run in ("First", found.one), ("Second", found.other):
        if isinstance(run, np.ndarray):
            yield label, f"an array of {run.dtype}, of shape {run.shape}"
            continue
        time = (
            f"{run.cycles:,} cycles, {microseconds(run.seconds)}, {run.timing} timing" if run.seconds else "not timed"
        )
        yield label, f"{run.gpu.title}: {time}"


def _output_rows(found: Differences) -> Iterator[tuple[str, str]]:
    one, other, outputs = found.one, found.other, found.outputs
    if outputs and outputs.worst:
        sizes = f"by at most {outputs.max_absolute:.3g}, at {element_name(outputs.worst, outputs.array)}"
        share = outputs.differing / outputs.total
        yield "Outputs", f"{share:.2%} differ, {sizes}, and by at most {outputs.max_ulps:,.0f} ULPs"
    elif not outputs and isinstance(one, RunData) and isinstance(other, RunData):
        yield from _uncompared_rows(one, other)
    if found.parting:
        yield "Parting", f"{element_name(found.parting.element)}: {_parting(found.parting)}"


def _uncompared_rows(one: RunData, other: RunData) -> Iterator[tuple[str, str]]:
    if one.output is not None and other.output is not None:
        yield "Outputs", f"cannot be compared: their shapes are {one.output.shape} and {other.output.shape}"
    elif one.output_sha256 and other.output_sha256:
        same = one.output_sha256 == other.output_sha256
        yield "Outputs", "have the same digest" if same else "have different digests"


def _parting(parting: Parting) -> str:
    values = "{!r} against {!r}".format(*parting.values)
    agree = "" if parting.agree_until is None else f"the accumulators agree up to k = {parting.agree_until}, and "
    if parting.values[0] == parting.values[1]:
        return f"both give {parting.values[0]!r}"
    return {
        "operands": f"the runs have different operands, and give {values}",
        "sum": f"{agree}the sums first differ after k = {parting.k}: {values}",
        "order": f"{agree}the runs then split k differently, and give {values}",
        "epilogue": f"{agree}the epilogues give {values}",
    }[parting.cause]
