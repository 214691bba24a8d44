"""The report that `warpsim run` prints."""

from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from warpsim.analysis.run_data import RunData
from warpsim.engine.trace import Trace
from warpsim.engine.vocabulary import NOT_MODELLED

BAR_WIDTH = 30
Rows = Iterator[tuple[str, str]]


def report(run: RunData) -> RenderableType:
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="bold", no_wrap=True)
    facts.add_column(overflow="fold")
    for label, value in (*_kernel_rows(run), *_output_rows(run), *_time_rows(run)):
        facts.add_row(label, Text(value))
    return Group(
        facts, *(("", _stall_table(run.trace)) if run.trace else ()), *(Text(f"Note: {note}") for note in run.notes)
    )


def as_text(renderable: RenderableType) -> str:
    console = Console(width=110, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(renderable)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _kernel_rows(run: RunData) -> Rows:
    scenario, launch = run.scenario, run.launch
    yield "GPU", run.gpu.title
    if problem := scenario.problem:
        types, layouts = scenario.types, scenario.layouts
        batch = f", batch {problem.batch}" if problem.batch > 1 else ""
        yield (
            "Problem",
            (
                f"{problem.m} x {problem.n} x {problem.k}{batch}; A {types.a} {layouts.a}, B {types.b} {layouts.b}, "
                f"C {types.c} {layouts.c}, {types.accumulator} accumulators"
            ),
        )
        choices = scenario.kernel.model_dump(exclude_none=True).items()
        yield "Kernel", ", ".join(f"{key} {'x'.join(map(str, v)) if isinstance(v, tuple) else v}" for key, v in choices)
    yield (
        "Launch",
        (
            f"grid {'x'.join(map(str, launch.grid))}, {launch.threads} threads, {launch.registers} registers, "
            f"{launch.shared_bytes} shared bytes; {launch.blocks_per_sm} per SM, limited by {launch.limited_by}"
        ),
    )


def _output_rows(run: RunData) -> Rows:
    if run.output_sha256:
        yield "Output", f"sha256 {run.output_sha256}"
    if error := run.error:
        sample = f" on {error.rows} rows" if run.scenario.problem and error.rows < run.scenario.problem.m else ""
        left_out = f"; {error.not_finite} elements are not finite" if error.not_finite else ""
        yield (
            "Error",
            f"{error.relative:.2e} relative, {error.max_absolute:.3g} at most, "
            f"against {error.reference}{sample}{left_out}",
        )


def _time_rows(run: RunData) -> Rows:
    metrics = run.metrics
    if not (run.trace and run.seconds):
        yield "Occupancy", f"{run.launch.occupancy:.1%} theoretical"
        return
    rate = f", {run.tflops:.4g} TFLOP/s" if run.tflops else ""
    yield "Time", f"{run.cycles:,} cycles, {run.seconds * 1e6:,.1f} us at {run.trace.clock_mhz:.0f} MHz{rate}"
    yield (
        "Occupancy",
        (
            f"{metrics['sm__warps_active.avg.pct_of_peak_sustained_active']:.1f}% achieved, {run.launch.occupancy:.1%} "
            f"theoretical, {metrics['launch__waves_per_multiprocessor']:.2f} waves"
        ),
    )
    yield (
        "Busy",
        (
            f"tensor {metrics['sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed']:.0f}%, "
            f"shared memory and L1 {metrics['lsu_busy_pct_elapsed']:.0f}%, L2 {metrics['l2_busy_pct']:.0f}%, "
            f"DRAM {metrics['dram__throughput.avg.pct_of_peak_sustained_elapsed']:.0f}%"
        ),
    )
    yield "Basis", run.gpu.timing_basis


def _stall_table(trace: Trace) -> RenderableType:
    stalls = trace.stalls
    total = sum(stalls.values())
    table = Table("Warp state", box=None, pad_edge=False)
    table.add_column("Cycles per issue", justify="right")
    table.add_column("Share", justify="right")
    for name, cycles in sorted(stalls.items(), key=lambda item: -item[1]):
        table.add_row(
            name, f"{cycles / stalls['selected']:.2f}", f"{cycles / total:.1%}", "#" * round(BAR_WIDTH * cycles / total)
        )
    return Group(table, Text(f"Not modelled: {', '.join(NOT_MODELLED)}.", style="dim"))
