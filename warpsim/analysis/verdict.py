"""What bounds a kernel, and the evidence. docs/reports.md states the rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpsim.analysis.resources import L2, MEMORIES, SHARED, Usage
from warpsim.analysis.run_data import RunData
from warpsim.analysis.wording import amount, counted, microseconds, mnemonic, stall_phrase
from warpsim.layout.gemm import ceil_div

PARTIAL_WAVE, PADDING, EPILOGUE, LATENCY = "partial wave", "padding", "epilogue", "latency"

SATURATED = 0.8
"""A resource this busy over the whole run bounds it, whatever else is lost."""
BUSY = 0.65
"""If nothing is this busy even while the SMs have blocks, the kernel is waiting."""
LARGE_LOSS, NOTABLE_LOSS = 0.15, 0.05
LONG_PHASE = 0.35


@dataclass(frozen=True)
class Verdict:
    bound: str
    """In a word or two: a resource, "latency", "partial wave", "padding" or "epilogue"."""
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


def diagnose(run: RunData) -> Verdict:
    usage = Usage(run)
    losses = sorted(_losses(usage), key=lambda finding: -finding.loss)
    main = _main_finding(usage, losses)
    others = [f"{_capitalised(loss.detail)}." for loss in losses if loss != main and loss.loss >= NOTABLE_LOSS]
    return Verdict(
        main.bound,
        f"Bound by {main.subject}: {main.detail}.",
        [*_remarks(usage, main), *others],
        {name: usage.busy[name] for name in usage.notable},
        usage.phases if usage.problem else {},
    )


def _main_finding(usage: Usage, losses: list[Finding]) -> Finding:
    """Padding wastes only an SM's own resources: what lies past an edge is never fetched."""
    busy = usage.busy
    busiest = max(busy, key=busy.__getitem__)
    if busy[busiest] >= SATURATED:
        losses = [loss for loss in losses if loss.bound == PADDING and busiest not in MEMORIES]
    else:
        busiest = max(busy, key=lambda name: _busy_while_running(usage, name))
    waiting = _busy_while_running(usage, busiest) < BUSY
    for loss in losses:
        hidden = loss.bound == PADDING and (waiting or busiest in MEMORIES)
        if loss.loss >= (LARGE_LOSS if loss.bound in (PARTIAL_WAVE, PADDING) else LONG_PHASE) and not hidden:
            return loss
    return _latency(usage) if waiting else _resource(usage, busiest)


def _busy_while_running(usage: Usage, name: str) -> float:
    """An SM's resource while the SM has blocks, and a memory while any has."""
    return usage.busy[name] / (1 - usage.overhead if name in MEMORIES else usage.active)


def _resource(usage: Usage, name: str) -> Finding:
    busy, metrics = usage.busy[name], usage.run.metrics
    detail = f"it is busy for {busy:.0%} of the run"
    if name in MEMORIES:
        size = usage.traffic[name]
        detail = f"it moves {amount(size, 'B')} at {amount(size / usage.seconds, 'B/s')}, {busy:.0%} of its peak"
    if name == L2:
        detail += f", and {metrics['l2_read_hit_pct']:.0f}% of reads hit"
    if name == SHARED:
        detail = f"the load/store unit, which also serves L1, is busy for {busy:.0%} of the run"
    return Finding(name, f"the {name}" if name.endswith("pipe") else name, detail)


def _latency(usage: Usage) -> Finding:
    stall, share = _main_stall(usage)
    subject = "memory latency" if stall == "long_scoreboard" else LATENCY
    warps = counted(round(sum(usage.trace.stalls.values()) / usage.trace.active_cycles), "warp")
    detail = f"nothing is full, and with {warps} on an SM, {share:.0%} of their time goes on {stall_phrase(stall)}"
    return Finding(LATENCY, subject, detail)


def _main_stall(usage: Usage) -> tuple[str, float]:
    stalls = usage.trace.stalls
    name = max((name for name in stalls if name not in ("selected", "not_selected")), key=stalls.__getitem__)
    return name, stalls[name] / sum(stalls.values())


def _losses(usage: Usage) -> Iterator[Finding]:
    yield _partial_wave(usage)
    overhead = (
        f"the launch itself takes {microseconds(usage.overhead * usage.seconds)}, {usage.overhead:.0%} of the run"
    )
    yield Finding(LATENCY, "launch latency", overhead, usage.overhead)
    if not (usage.problem and usage.tile):
        return
    phases = usage.phases
    padding = f"{usage.tile} tiles overhang the problem, so {usage.padding:.0%} of the multiply-adds are of zeros"
    yield Finding(PADDING, PADDING, padding, usage.padding * phases["main loop"] * usage.active)
    k_tiles = counted(ceil_div(usage.problem.k, usage.tile.k * (usage.run.scenario.kernel.split_k or 1)), "k-tile")
    for bound, subject, phase in (
        (EPILOGUE, "the epilogue", "epilogue"),
        (LATENCY, "the prologue's latency", "prologue"),
    ):
        if phases[phase] >= LARGE_LOSS:
            detail = f"warps spend {phases[phase]:.0%} of their time in the {phase}, for a main loop of {k_tiles}"
            yield Finding(bound, subject, detail, phases[phase] * (1 - usage.overhead))


def _partial_wave(usage: Usage) -> Finding:
    run, sms = usage.run, usage.trace.sm_count
    work, count = counted(run.launch.blocks, "block"), run.launch.blocks
    if usage.tiles and run.scenario.problem:
        tiles, slices = usage.tiles.mn * run.scenario.problem.batch, run.scenario.kernel.split_k or 1
        work, count = counted(tiles, "tile") + (f" in {slices} slices" if slices > 1 else ""), tiles * slices
    idle = f"the average SM is idle for {usage.idle:.0%} of the run"
    if count < sms:
        return Finding(PARTIAL_WAVE, "a partial wave", f"{work} cannot fill {sms} SMs, so {idle}", usage.idle)
    per_sm = run.launch.blocks_per_sm
    waves = f"{work} on {sms} SMs, {per_sm} at a time on each, make {count / (sms * per_sm):.2f} waves"
    return Finding(PARTIAL_WAVE, "a partial last wave", f"{waves}, and {idle}", usage.idle)


def _remarks(usage: Usage, main: Finding) -> Iterator[str]:
    math, (stall, share) = usage.math_pipe, _main_stall(usage)
    full = main.bound == math and _busy_while_running(usage, math) >= SATURATED
    if full:
        yield "That is good news: a full pipe is the aim, though warps that wait for it count as stalled."
    elif main.bound == math:
        yield "Nothing is busier, but the pipe is not full."
    elif main.bound == PARTIAL_WAVE and usage.run.scenario.problem:
        yield f"While an SM has blocks, its {math} is busy for {_busy_while_running(usage, math):.0%} of the time."
    if stall not in main.detail and not full:
        yield f"The main stall is {stall_phrase(stall)}, at {share:.0%} of the warps' time."
    yield from _excess(usage, "wavefronts", "Bank conflicts add {:.0%} to the shared-memory wavefronts")
    yield from _excess(usage, "sectors", "Scattered or narrow global accesses touch {:.0%} more sectors than they need")


def _excess(usage: Usage, counter: str, message: str) -> Iterator[str]:
    steps = usage.trace.steps
    excess, ideal = steps[counter] - steps[f"ideal_{counter}"], steps[f"ideal_{counter}"].sum()
    if ideal and excess.sum() >= NOTABLE_LOSS * ideal:
        names, groups = np.unique([mnemonic(text) for text in usage.trace.texts], return_inverse=True)
        yield f"{message.format(excess.sum() / ideal)}, mostly in {names[np.bincount(groups, excess).argmax()]}."


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
