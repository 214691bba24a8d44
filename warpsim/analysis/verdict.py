"""What bounds a kernel, and the evidence. docs/internals/searches.md states the rules."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from warpsim.analysis.experiments import EPILOGUE, MEMORY_LATENCY, Experiments
from warpsim.analysis.resources import DRAM, L2, MEMORIES, SHARED, Usage
from warpsim.analysis.source_lines import source_lines
from warpsim.analysis.stalls import stall_phrase
from warpsim.analysis.wording import amount, capitalised, counted, joined, microseconds, mnemonic, settings
from warpsim.layout.gemm import ceil_div

PARTIAL_WAVE, TAIL, PADDING, LATENCY, NOTHING_ALONE = "partial wave", "tail", "padding", "latency", "nothing alone"

LEAST_GAIN = 1.08
"""A resource is named as the bound only if doubling it gains more than this."""
SATURATED, BUSY = 0.8, 0.65
NOTABLE_LOSS, LARGE_LOSS, LONG_LAUNCH = 0.05, 0.15, 0.35
MOST = 0.5
"""A resource that is named as the bound, though it is busy for less of the run than this, needs an explanation."""


@dataclass(frozen=True)
class Verdict:
    bound: str
    """In a word or two: a resource, "latency", "epilogue", "partial wave", "tail", "padding" or "nothing alone"."""
    headline: str
    evidence: list[str]
    busy: dict[str, float]
    """The main resources, each as a fraction of its peak over the whole run."""
    phases: dict[str, float]
    """A GEMM's prologue, main loop and epilogue, as fractions of the warps' time."""
    gains: dict[str, float] = field(default_factory=dict)
    """How many times as fast the run was simulated to be with each resource twice as fast, the largest first."""

    def __str__(self) -> str:
        return self.headline


class Finding(NamedTuple):
    bound: str
    subject: str
    """What follows "Bound by"."""
    detail: str
    loss: float = 0.0
    """The fraction of the run that it costs, where that can be counted."""

    @property
    def headline(self) -> str:
        return f"Bound by {self.subject}: {self.detail}."


def diagnose(experiments: Experiments) -> Verdict:
    usage, gains = experiments.usage, experiments.all_gains()
    main = main_finding(experiments)
    others = [loss for loss in (_launch(usage), *_losses(usage)) if loss != main and loss.loss >= NOTABLE_LOSS]
    return Verdict(
        main.bound,
        main.headline,
        [*_remarks(experiments, main), *(f"{capitalised(loss.detail)}." for loss in others)],
        {name: usage.busy[name] for name in usage.notable},
        usage.phases if usage.run.workload.has_phases else {},
        gains,
    )


def main_finding(experiments: Experiments) -> Finding:
    """What bounds the run. It simulates only the experiments that it needs.

    Idle SMs and padding are counted, not guessed. They waste an SM's own resources, so they come first unless a memory
    or the epilogue costs more. What lies past an edge is never fetched, so padding cannot make a kernel wait.
    """
    usage = experiments.usage
    if (launch := _launch(usage)).loss >= LONG_LAUNCH:
        return launch
    worst, _ = losses = _losses(usage)
    is_large = worst.loss >= LARGE_LOSS and worst.bound != PADDING
    if is_large and not experiments.best(1 / (1 - worst.loss / 2), among=(*MEMORIES, EPILOGUE)):
        return worst
    best = experiments.best(LEAST_GAIN)
    waits = best in (*MEMORIES, MEMORY_LATENCY, EPILOGUE, None)
    rival = 2 * (1 - 1 / experiments.gain(best)) if best and best in (*MEMORIES, EPILOGUE) else 0
    for loss in losses:
        if loss.loss >= max(LARGE_LOSS, rival) and not (loss.bound == PADDING and waits):
            return loss
    return _resource(usage, best, experiments.gain(best)) if best else _nothing_alone(usage)


def _resource(usage: Usage, name: str, gain: float) -> Finding:
    faster = f"the run would be {gain:.2f} times as fast"
    if name == MEMORY_LATENCY:
        return Finding(LATENCY, name, f"with half of it {faster}, since {_warps(usage)} on an SM cannot hide it")
    if name == EPILOGUE:
        detail = f"warps spend {usage.phases[EPILOGUE]:.0%} of their time there, and at twice its speed {faster}"
        return Finding(EPILOGUE, "the epilogue", detail)
    title, busy = usage.titled(name), usage.busy[name]
    limited = 2 * (1 - 1 / gain)  # the share of the run that doubling it halves
    load, doubled = _load(usage, name), f"at twice its speed {faster}"
    if busy >= MOST:
        return Finding(name, title, f"{load}, and {doubled}")
    if busy < limited / 2 and (name in MEMORIES or limited >= MOST):
        subject, reason = _hidden_limit(usage, name)
        return Finding(name, subject, f"{reason}, so although {load}, {doubled}")
    rest = f"The rest goes on the launch ({usage.overhead:.0%}) and on smaller limits"
    return Finding(name, f"{title} for only part of the run", f"{load}, and {doubled}. {rest}")


def _load(usage: Usage, name: str) -> str:
    busy = usage.busy[name]
    if name in MEMORIES:
        return f"it moves {amount(usage.traffic[name] / usage.seconds, 'B/s')}, {busy:.0%} of its peak"
    if usage.label(name) == SHARED:
        return f"the load/store unit, which also serves L1, is busy for {busy:.0%} of the run"
    return f"it is busy for {busy:.0%} of the run" + (", taking accesses through L1" if name == SHARED else "")


def _hidden_limit(usage: Usage, name: str) -> tuple[str, str]:
    """What binds, and why, where a resource limits the run for far longer than it looks busy.

    L2's speed is that of its tags too, which take as long over a request for one sector as over a larger one.
    """
    title, totals = usage.titled(name), usage.trace.samples[-1]
    if usage.busy_at_most[name] >= MOST and name not in MEMORIES:
        return f"{title} in the busiest SMs", "the others have less to do"
    if name == L2 and totals["l2_write_bytes"] > totals["l2_read_bytes"]:
        return "L2's rate of writes", "a write takes it longer than a read"
    if name == L2:
        return "L2's rate of requests", "many small ones keep it busy"
    if name == DRAM:
        return title, "the accesses are small or come in bursts"
    return title, f"with {_warps(usage)} on an SM, it is waited for but seldom full"


def _warps(usage: Usage) -> str:
    """On the average SM."""
    return counted(round(sum(usage.trace.stalls.values()) / usage.trace.active_cycles), "warp")


def _nothing_alone(usage: Usage) -> Finding:
    busy = [f"{usage.titled(name)} ({share:.0%})" for name, share in usage.busy.items() if share >= BUSY]
    stall, share = usage.main_stall
    cause = f"{share:.0%} of the warps' time goes on {stall_phrase(stall, usage.trace)}"
    if busy:
        cause = f"{joined(busy)} {'are' if busy[1:] else 'is'} busy"
    return Finding(
        NOTHING_ALONE, "no one resource", f"doubling any one gains {LEAST_GAIN - 1:.0%} at most, and {cause}"
    )


def _launch(usage: Usage) -> Finding:
    time = microseconds(usage.overhead * usage.seconds)
    return Finding(
        LATENCY, "launch latency", f"the launch itself takes {time}, {usage.overhead:.0%} of the run", usage.overhead
    )


def _losses(usage: Usage) -> list[Finding]:
    """The largest first."""
    padding = usage.run.workload.padding
    overhang = f"tiles overhang the problem, so {padding:.0%} of the multiply-adds are of zeros"
    zeros = Finding(PADDING, PADDING, overhang, padding * usage.phases["main loop"] * usage.active)
    return sorted([_idle_sms(usage), zeros], key=lambda finding: -finding.loss)


def _idle_sms(usage: Usage) -> Finding:
    """An uneven share of the tiles costs time even if no SM is idle, if those with more are busy and end last."""
    sms = usage.trace.sm_count
    per_sm = usage.run.launch.blocks_per_sm
    count = usage.work
    work = usage.run.workload.shares_phrase
    idle = f"the average SM is idle for {usage.idle_in_kernel:.0%} of the kernel's cycles"
    if count < sms:
        return Finding(PARTIAL_WAVE, "a partial wave", f"{work} cannot fill {sms} SMs, so {idle}", usage.idle)
    if usage.balance > 1 - NOTABLE_LOSS:
        return Finding(TAIL, "a long tail", f"some SMs finish before others, so {idle}", usage.idle)
    kept_busy = max(busy for name, busy in usage.busy_at_most.items() if name not in MEMORIES) >= BUSY
    uneven = (1 - usage.balance) * (1 - usage.overhead)
    loss = max(usage.idle, uneven if kept_busy and usage.busiest_sm_ends_last else min(uneven, NOTABLE_LOSS))
    shares = f"{work} on {sms} SMs are {count / sms:.2f} for each, so the busiest gets at least {ceil_div(count, sms)}"
    waves = f"An SM holds {per_sm} at a time, which makes {count / (sms * per_sm):.2f} waves"
    return Finding(PARTIAL_WAVE, "a partial last wave", f"{shares}. {waves}", loss)


def _remarks(experiments: Experiments, main: Finding) -> Iterator[str]:
    usage, best = experiments.usage, experiments.best(LEAST_GAIN)
    math = usage.math_pipe
    stall, share = usage.main_stall
    full = main.bound == math and usage.busy_at_most[math] >= SATURATED
    if full:
        yield "That is good news: a full pipe is the aim, though warps that wait for it count as stalled."
    elif main.bound == PARTIAL_WAVE and usage.run.workload.operations:
        yield f"In the busiest SMs, the {math} is busy for about {usage.busy_at_most[math]:.0%} of the time."
    if main.bound == L2:
        yield f"{usage.run.metrics['l2_read_hit_pct']:.0f}% of L2's reads hit."
    if stall not in main.detail and not full:
        yield f"The main stall is {stall_phrase(stall, usage.trace)}, at {share:.0%} of the warps' time."
    yield from _excess(usage, "wavefronts", "Bank conflicts add {:.0%} to the shared-memory wavefronts")
    yield from _excess(usage, "sectors", "Scattered or narrow global accesses add {:.0%} to the sectors touched")
    if best and (changes := experiments.planned[best].changes):
        trial = "half the memory latency" if best == MEMORY_LATENCY else f"{usage.titled(best)} at twice its speed"
        yield f"To try {trial} yourself: {settings(changes)}"


def _excess(usage: Usage, counter: str, message: str) -> Iterator[str]:
    steps = usage.trace.steps
    excess = steps[counter] - steps[f"ideal_{counter}"]
    ideal = steps[f"ideal_{counter}"].sum()
    if ideal and excess.sum() >= NOTABLE_LOSS * ideal:
        names, groups = np.unique([mnemonic(text) for text in usage.trace.texts], return_inverse=True)
        lines = [
            (getattr(line, counter) - getattr(line, f"ideal_{counter}"), line.line)
            for line in source_lines(usage.trace)
        ]
        culprit = f"{names[np.bincount(groups, excess).argmax()]}" + (f" at {max(lines)[1]}" if lines else "")
        yield f"{message.format(excess.sum() / ideal)}, mostly in {culprit}."
