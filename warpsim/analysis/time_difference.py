"""Why one run takes longer than another."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from warpsim.analysis.resources import ISSUE, MEMORIES, SHARED, Usage
from warpsim.analysis.stalls import stall_phrase
from warpsim.analysis.wording import amount, capitalised, joined, microseconds, mnemonic, operation
from warpsim.engine.trace import Stall, Trace

SAME = 0.02
"""Quantities this close count as equal."""
LEAST_SHARE = 0.25
"""A cause is named only if it accounts for this much of the difference in time."""
LEAST_BUSY = 0.5
_ACCESSES = {"cp.async": "copies", "ld": "loads", "st": "stores"}


class Work(NamedTuple):
    """What one operation did in a run, in all of its forms."""

    executions: float = 0.0
    wavefronts: float = 0.0
    ideal_wavefronts: float = 0.0
    name: str = ""
    """Its most frequent mnemonic."""


def causes(slow: Usage, fast: Usage) -> list[str]:
    """Sentences about the slower run, the weightiest first. There are none if the two take the same time."""
    extra = slow.seconds - fast.seconds
    if extra <= SAME * fast.seconds:
        return []
    work = [*_busier(slow, fast, extra), *_idler(slow, fast)]
    clock = [*_clock(slow, fast)]
    from_clock = slow.seconds * (1 - slow.trace.clock_mhz / fast.trace.clock_mhz)
    found = clock + work if 2 * from_clock > extra else work + clock
    return [*found, *_stalled(slow, fast), *_unchanged(slow, fast)]


def _busier(slow: Usage, fast: Usage, extra: float) -> Iterator[str]:
    """A resource is to blame if it has much more to do, and is busy enough for that to matter."""
    for name in sorted(slow.busy, key=lambda name: -slow.busy[name]):
        after = slow.busy[name] * slow.seconds
        before = fast.busy[name] * fast.seconds
        if after - before >= LEAST_SHARE * extra and slow.busy[name] >= LEAST_BUSY * slow.active:
            subject = capitalised(slow.titled(name))
            times = f"{microseconds(after)} against {microseconds(before)}"
            yield f"{subject} is busy for {times}, {slow.busy[name]:.0%} of the run{_reason(name, slow, fast)}."


def _reason(resource: str, slow: Usage, fast: Usage) -> str:
    if resource in MEMORIES:
        return f": it moves {amount(slow.traffic[resource], 'B')} against {amount(fast.traffic[resource], 'B')}"
    padding, other = slow.run.workload.padding, fast.run.workload.padding
    if resource == slow.math_pipe and padding > other + SAME:
        return f": {padding:.0%} of the multiply-adds are padding, against {other:.0%}"
    if resource not in (SHARED, ISSUE):
        return ""
    ours, theirs = _work(slow.trace), _work(fast.trace)
    counter = "wavefronts" if resource == SHARED else "executions"
    name = max(ours, key=lambda name: getattr(ours[name], counter) - getattr(theirs[name], counter))
    after, before = ours[name], theirs[name]
    if getattr(after, counter) <= (1 + SAME) * getattr(before, counter):
        return ""
    runs = f"runs {amount(after.executions)} times against {amount(before.executions)}"
    if resource == ISSUE:
        return f": {'index arithmetic' if name == 'index' else after.name} {runs}"
    wavefronts = f"takes {amount(after.wavefronts)} shared-memory wavefronts against {amount(before.wavefronts)}"
    figures = wavefronts if after.executions == before.executions else f"{runs}, and {wavefronts}"
    return f". {_why_more_wavefronts(name, after, before)}: {after.name} {figures}"


def _why_more_wavefronts(name: str, after: Work, before: Work) -> str:
    ours, theirs = (int(found[1]) // 8 if (found := re.search(r"\.b(\d+)", w.name)) else 0 for w in (after, before))
    if 0 < ours < theirs:
        accesses = _ACCESSES.get(name) or _ACCESSES.get(name.split(".")[0], "accesses")
        return f"The cause is narrow {accesses}, of {ours} bytes a lane against {theirs}"
    conflicts = (after.wavefronts - after.ideal_wavefronts) - (before.wavefronts - before.ideal_wavefronts)
    mostly_conflicts = 2 * conflicts > after.wavefronts - before.wavefronts
    return f"The cause is {'bank conflicts' if mostly_conflicts else 'more accesses'}"


def _work(trace: Trace) -> dict[str, Work]:
    pcs = defaultdict(list)
    steps = trace.steps
    work = defaultdict[str, Work](Work)
    for pc, text in enumerate(trace.texts):
        pcs[operation(text)].append(pc)
    for name, members in pcs.items():
        executions = steps["stalls"][members, Stall.SELECTED]
        actual, ideal = (steps[counter][members].sum() for counter in ("wavefronts", "ideal_wavefronts"))
        work[name] = Work(executions.sum(), actual, ideal, mnemonic(trace.texts[members[np.argmax(executions)]]))
    return work


def _idler(slow: Usage, fast: Usage) -> Iterator[str]:
    """Idle time grows with any slowdown, so only a larger share of the kernel's cycles is a cause."""
    least = LEAST_SHARE * (1 - fast.seconds / slow.seconds)
    idle = (
        f"the average SM is idle for {slow.idle_in_kernel:.0%} of the kernel's cycles against {fast.idle_in_kernel:.0%}"
    )
    if 1 - slow.balance / fast.balance >= least:
        ours, theirs = (u.work / (u.trace.sm_count * u.run.launch.blocks_per_sm) for u in (slow, fast))
        yield f"It has a partial wave ({ours:.2f} waves against {theirs:.2f}), and {idle}."
    elif 1 - (1 - slow.idle_in_kernel) / (1 - fast.idle_in_kernel) >= least:
        yield f"Its SMs finish less evenly: {idle}."


def _clock(slow: Usage, fast: Usage) -> Iterator[str]:
    if slow.trace.clock_mhz < (1 - SAME) * fast.trace.clock_mhz:
        yield f"Its clock is {slow.trace.clock_mhz:.0f} MHz against {fast.trace.clock_mhz:.0f}."
    if slow.trace.sm_count < min(fast.trace.sm_count, fast.work):  # SMs without work gain nothing
        yield f"It has {slow.trace.sm_count} SMs against {fast.trace.sm_count}."


def _stalled(slow: Usage, fast: Usage) -> Iterator[str]:
    ours, theirs = slow.stall_shares, fast.stall_shares
    name = max(ours.keys() - {"selected", "not_selected"}, key=lambda name: (ours[name] - theirs[name], name))
    if ours[name] - theirs[name] > 2 * SAME:
        stall = stall_phrase(name, slow.trace)
        yield f"Its warps spend {ours[name]:.0%} of their time on {stall}, against {theirs[name]:.0%}."


def _unchanged(slow: Usage, fast: Usage) -> Iterator[str]:
    pairs = {f"{name} traffic": (slow.traffic[name], fast.traffic[name]) for name in MEMORIES}
    cycles = (usage.busy[slow.math_pipe] * usage.sm_cycles for usage in (slow, fast))
    pairs[f"the {slow.math_pipe}'s work"] = next(cycles), next(cycles)
    if same := [name for name, (ours, theirs) in pairs.items() if ours and abs(ours - theirs) <= 2 * SAME * ours]:
        yield f"Much the same in both: {joined(same)}."
