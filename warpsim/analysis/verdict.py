"""What bounds a kernel, and the evidence. docs/reports.md states the rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpsim.analysis.resources import L2, MEMORIES, SHARED, Usage, titled
from warpsim.analysis.run_data import RunData
from warpsim.analysis.source_lines import source_lines
from warpsim.analysis.wording import amount, capitalised, counted, microseconds, mnemonic, stall_phrase
from warpsim.layout.gemm import ceil_div

PARTIAL_WAVE, TAIL, PADDING, EPILOGUE, LATENCY = "partial wave", "tail", "padding", "epilogue", "latency"

SATURATED = 0.8
"""A resource this busy over the whole run bounds it, whatever else is lost."""
BUSY = 0.65
"""If nothing is this busy even in the busiest SM, the kernel is waiting."""
NOTABLE_LOSS, LARGE_LOSS, LONG_PHASE = 0.05, 0.15, 0.35
MATH_PIPE_MARGIN = 0.05
"""Another resource is blamed only if it is this much busier."""


@dataclass(frozen=True)
class Verdict:
    bound: str
    """In a word or two: a resource, "latency", "partial wave", "tail", "padding" or "epilogue"."""
    headline: str
    evidence: list[str]
    busy: dict[str, float]
    """The main resources, each as a fraction of its peak over the whole run."""
    phases: dict[str, float]
    """A GEMM's prologue, main loop and epilogue, as fractions of the warps' time."""

    def __str__(self) -> str:
        return self.headline


class Finding(NamedTuple):
    bound: str
    subject: str
    """What follows "Bound by"."""
    detail: str
    loss: float = 0.0
    """The fraction of the run that it costs."""
    decisive_loss: float = LARGE_LOSS
    """What it must cost to be the verdict."""


def diagnose(run: RunData) -> Verdict:
    usage = Usage(run)
    losses = sorted([_launch(usage), _idle_sms(usage), *_gemm_losses(usage)], key=lambda finding: -finding.loss)
    main = _main_finding(usage, losses)
    others = [f"{capitalised(loss.detail)}." for loss in losses if loss != main and loss.loss >= NOTABLE_LOSS]
    return Verdict(
        main.bound,
        f"Bound by {main.subject}: {main.detail}.",
        [*_remarks(usage, main), *others],
        {name: usage.busy[name] for name in usage.notable},
        usage.phases if usage.problem else {},
    )


def _main_finding(usage: Usage, losses: list[Finding]) -> Finding:
    """Padding wastes only an SM's own resources: what lies past an edge is never fetched."""
    if (launch := _launch(usage)).loss >= launch.decisive_loss:
        return launch
    saturated = max(usage.busy.values()) >= SATURATED
    busy = usage.busy if saturated else usage.busy_at_most
    busiest = max(busy, key=lambda name: busy[name] + MATH_PIPE_MARGIN * (name == usage.math_pipe))
    waiting = max(busy.values()) < BUSY
    for loss in losses:
        hidden = (waiting or busiest in MEMORIES) if loss.bound == PADDING else saturated
        if loss.loss >= loss.decisive_loss and not hidden:
            return loss
    return _latency(usage) if waiting else _resource(usage, busiest)


def _resource(usage: Usage, name: str) -> Finding:
    busy = usage.busy[name]
    detail = f"it is busy for {busy:.0%} of the run"
    if name in MEMORIES:
        size = usage.traffic[name]
        detail = f"it moves {amount(size, 'B')} at {amount(size / usage.seconds, 'B/s')}, {busy:.0%} of its peak"
    if name == L2:
        detail += f", and {usage.run.metrics['l2_read_hit_pct']:.0f}% of reads hit"
    if name == SHARED:
        detail = f"the load/store unit, which also serves L1, is busy for {busy:.0%} of the run"
    return Finding(name, titled(name), detail)


def _latency(usage: Usage) -> Finding:
    stall, share = usage.main_stall
    warps = counted(round(sum(usage.trace.stalls.values()) / usage.trace.active_cycles), "warp")
    detail = f"nothing is full, and with {warps} on an SM, {share:.0%} of their time goes on {stall_phrase(stall)}"
    return Finding(LATENCY, "memory latency" if stall == "long_scoreboard" else LATENCY, detail)


def _launch(usage: Usage) -> Finding:
    time = microseconds(usage.overhead * usage.seconds)
    detail = f"the launch itself takes {time}, {usage.overhead:.0%} of the run"
    return Finding(LATENCY, "launch latency", detail, usage.overhead, LONG_PHASE)


def _idle_sms(usage: Usage) -> Finding:
    """An uneven share of the tiles costs time even if no SM is idle, if those with more are busy and end last."""
    sms, per_sm, count = usage.trace.sm_count, usage.run.launch.blocks_per_sm, usage.work
    slices = count // (usage.tile_count or count)
    work = counted(count // slices, "tile" if usage.tile_count else "block") + f" in {slices} slices" * (slices > 1)
    idle = f"the average SM is idle for {usage.idle / (1 - usage.overhead):.0%} of the kernel's cycles"
    if count < sms:
        return Finding(PARTIAL_WAVE, "a partial wave", f"{work} cannot fill {sms} SMs, so {idle}", usage.idle)
    if usage.balance > 1 - NOTABLE_LOSS:
        return Finding(TAIL, "a long tail", f"some SMs finish before others, so {idle}", usage.idle)
    kept_busy = max(busy for name, busy in usage.busy_at_most.items() if name not in MEMORIES) >= BUSY
    uneven = (1 - usage.balance) * (1 - usage.overhead)
    loss = max(usage.idle, uneven if kept_busy and usage.busiest_sm_ends_last else min(uneven, NOTABLE_LOSS))
    waves = f"{work} on {sms} SMs, {per_sm} at a time on each, make {count / (sms * per_sm):.2f} waves"
    shares = f"the busiest SM takes {ceil_div(count, sms)} or more where the average takes {count / sms:.2f}"
    return Finding(PARTIAL_WAVE, "a partial last wave", f"{waves}, so {shares}", loss)


def _gemm_losses(usage: Usage) -> Iterator[Finding]:
    if not (usage.problem and usage.tile):
        return
    phases = usage.phases
    padding = f"{usage.tile} tiles overhang the problem, so {usage.padding:.0%} of the multiply-adds are of zeros"
    yield Finding(PADDING, PADDING, padding, usage.padding * phases["main loop"] * usage.active)
    k_tiles = counted(ceil_div(usage.problem.k, usage.tile.k * (usage.run.scenario.kernel.split_k or 1)), "k-tile")
    for bound, phase in (EPILOGUE, "epilogue"), (LATENCY, "prologue"):
        if phases[phase] >= LARGE_LOSS:
            detail = f"warps spend {phases[phase]:.0%} of their time in the {phase}, for a main loop of {k_tiles}"
            subject = "the epilogue" if bound == EPILOGUE else "the prologue's latency"
            yield Finding(bound, subject, detail, phases[phase] * (1 - usage.overhead), LONG_PHASE)


def _remarks(usage: Usage, main: Finding) -> Iterator[str]:
    math, (stall, share) = usage.math_pipe, usage.main_stall
    full = main.bound == math and usage.busy_at_most[math] >= SATURATED
    if full:
        yield "That is good news: a full pipe is the aim, though warps that wait for it count as stalled."
    elif main.bound == math:
        yield "Nothing else is much busier, but the pipe is not full."
    elif main.bound == PARTIAL_WAVE and usage.problem:
        yield f"In the busiest SMs, the {math} is busy for about {usage.busy_at_most[math]:.0%} of the time."
    if stall not in main.detail and not full:
        yield f"The main stall is {stall_phrase(stall)}, at {share:.0%} of the warps' time."
    yield from _excess(usage, "wavefronts", "Bank conflicts add {:.0%} to the shared-memory wavefronts")
    yield from _excess(usage, "sectors", "Scattered or narrow global accesses add {:.0%} to the sectors touched")


def _excess(usage: Usage, counter: str, message: str) -> Iterator[str]:
    steps = usage.trace.steps
    excess, ideal = steps[counter] - steps[f"ideal_{counter}"], steps[f"ideal_{counter}"].sum()
    if ideal and excess.sum() >= NOTABLE_LOSS * ideal:
        names, groups = np.unique([mnemonic(text) for text in usage.trace.texts], return_inverse=True)
        lines = [
            (getattr(line, counter) - getattr(line, f"ideal_{counter}"), line.line)
            for line in source_lines(usage.trace)
        ]
        culprit = f"{names[np.bincount(groups, excess).argmax()]}" + (f" at {max(lines)[1]}" if lines else "")
        yield f"{message.format(excess.sum() / ideal)}, mostly in {culprit}."
