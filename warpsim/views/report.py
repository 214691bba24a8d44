"""A run's report: the verdict, what ran, and where the warps' time went."""

from collections.abc import Iterator, Sequence

from warpsim.analysis.resources import Usage
from warpsim.analysis.run_data import RunData
from warpsim.analysis.source_lines import source_lines
from warpsim.analysis.stalls import stall_meanings
from warpsim.analysis.suggestions import Suggestion
from warpsim.analysis.verdict import Verdict
from warpsim.analysis.wording import counted, microseconds, setting
from warpsim.engine.trace import NOT_MODELLED, Trace
from warpsim.scenario.paths import TEXT
from warpsim.views.gallery import picture
from warpsim.views.listing import hottest_table, listing_page, source_table
from warpsim.views.page import Facts, Heading, Page, Paragraph, Table, listed

LEAST_STALL_SHARE = 0.005
SLOWEST_LINES = 5
Rows = Iterator[tuple[str, str]]


def title(run: RunData) -> str:
    return f"{run.gpu.title}: {run.workload.title}"


def report(run: RunData, verdict: Verdict | None, suggestions: Sequence[Suggestion]) -> Page:
    facts = Facts([*_kernel_rows(run), *_output_rows(run), *_basis_rows(run), *listed("Note", run.notes)])
    if not run.trace:
        return [facts]
    advice = [*_verdict_rows(verdict, Usage(run)), *_advice_rows(run, suggestions)] if verdict else []
    return [
        *([Paragraph(verdict.headline, "strong")] if verdict else []),
        Facts([_time_row(run), *advice]),
        facts,
        *_stalls(run.timed),
        *_slowest_lines(run.timed),
        picture(run, "timeline"),
    ]


def details(run: RunData) -> Page:
    """What follows the report in a file of its own."""
    if not run.trace:
        return [Heading("Metrics"), _metrics(run)]
    one_sm = [Heading("One SM"), *(picture(run, kind) for kind in ("warps", "instructions", "pipes"))]
    return [
        *(Heading("Stalls and roofline"), picture(run, "stalls"), picture(run, "roofline")),
        *(one_sm if len(run.trace.events) else ()),
        *(Heading("The instructions that warps waited for longest"), hottest_table(run.trace)),
        *listing_page(run.trace),
        *(Heading("Metrics"), _metrics(run)),
    ]


def _stalls(trace: Trace) -> Page:
    stalls, meanings = trace.stalls, stall_meanings(trace)
    total = sum(stalls.values())
    rows = [
        [name, f"{cycles / stalls['selected']:.2f}", f"{cycles / total:.1%}", meanings[name]]
        for name, cycles in sorted(stalls.items(), key=lambda item: -item[1])
        if cycles >= LEAST_STALL_SHARE * total
    ]
    return [
        Table(("Warp state", "Cycles per issue", "Share", "Meaning"), "<>><", rows),
        Paragraph(f"Not modelled: {', '.join(NOT_MODELLED)}.", "quiet"),
    ]


def _slowest_lines(trace: Trace) -> Page:
    lines = sorted(source_lines(trace), key=lambda line: -line.time)[:SLOWEST_LINES]
    return [source_table(lines)] if lines else []


def _metrics(run: RunData) -> Table:
    rows = [[name, f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"] for name, value in run.metrics.items()]
    return Table(("Metric", "Value"), "<>", rows, title=f"All {len(rows)} metrics")


def _time_row(run: RunData) -> tuple[str, str]:
    rate = f", {run.tflops:.4g} TFLOP/s" if run.tflops else ""
    return "Time", f"{run.cycles:,} cycles, {microseconds(run.seconds or 0)} at {run.timed.clock_mhz:.0f} MHz{rate}"


def _verdict_rows(verdict: Verdict, usage: Usage) -> Rows:
    if verdict.phases:
        yield "Phases", ", ".join(f"{name} {share:.0%}" for name, share in verdict.phases.items())
    yield "Busy", ", ".join(f"{usage.label(name)} {busy:.0%}" for name, busy in verdict.busy.items())
    if verdict.gains:
        yield "If 2x faster", ", ".join(f"{usage.label(name)} {gain:.2f}x" for name, gain in verdict.gains.items())
    yield from listed("Evidence", verdict.evidence)


def _advice_rows(run: RunData, suggestions: Sequence[Suggestion]) -> Rows:
    if run.workload.operations:
        texts = [str(suggestion) for suggestion in suggestions] or ["None of the changes that were tried is faster."]
        yield from listed("Simulated", texts)


def _kernel_rows(run: RunData) -> Rows:
    launch = run.launch
    yield "GPU", run.gpu.title
    yield from [("Kernel", run.workload.title)] if run.scenario.ptx == TEXT else run.workload.description
    block = f"{launch.threads} threads, {launch.registers} registers, {launch.shared_bytes} shared bytes"
    yield (
        "Launch",
        f"grid {setting('grid', launch.grid)}, {block}; {launch.blocks_per_sm} per SM, limited by {launch.limited_by}",
    )
    achieved = run.metrics.get("sm__warps_active.avg.pct_of_peak_sustained_active")
    occupancy = ("" if achieved is None else f"{achieved:.1f}% achieved, ") + f"{launch.occupancy:.1%} theoretical"
    yield "Occupancy", f"{occupancy}, {run.metrics['launch__waves_per_multiprocessor']:.2f} waves"


def _output_rows(run: RunData) -> Rows:
    if run.output_sha256:
        yield "Output", f"sha256 {run.output_sha256}"
    if error := run.output_error:
        sample = f" on {error.rows} rows" if run.output is not None and error.rows < run.output.shape[-2] else ""
        left_out = f"; {error.not_finite} elements are not finite" if error.not_finite else ""
        figures = f"{error.relative:.2e} relative, {error.max_absolute:.3g} at most"
        yield "Error", f"{figures}, against {error.reference}{sample}{left_out}"
        if error.out_of_range:
            beyond = f"{counted(error.out_of_range, 'element')} of D{sample} cannot fit in {run.scenario.types.c}"
            yield "Overflow", f"{beyond}: scale the operands down, or use a wider types.c"


def _basis_rows(run: RunData) -> Rows:
    if run.trace:
        yield "Basis", run.gpu.timing_basis
        yield "Accuracy", run.timing_accuracy or ""
