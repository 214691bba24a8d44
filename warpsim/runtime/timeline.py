"""Several launches, one after another, as one trace."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate

import numpy as np

from warpsim.engine.trace import Trace


def one_after_another(launches: Sequence[tuple[Trace, int]]) -> Trace:
    """Each comes with the blocks of its grid, so that no two blocks get one number."""
    firsts = accumulate((blocks for _, blocks in launches), initial=0)
    return reduce(_joined, (_numbered_from(first, trace) for first, (trace, _) in zip(firsts, launches, strict=False)))


def _numbered_from(block: int, trace: Trace) -> Trace:
    if not block:
        return trace
    return replace(
        trace, block_rows=_shifted(trace.block_rows, block=block), events=_shifted(trace.events, block=block)
    )


def _joined(first: Trace, second: Trace) -> Trace:
    """The second's cycles and instructions are numbered on from the first's. The clock is their mean."""
    start, cycles = first.cycles, first.cycles + second.cycles
    blocks = _shifted(second.block_rows, start=start, end=start)
    totals = {name: first.samples[name][-1] for name in first.samples.dtype.names or ()}
    times = dict.fromkeys(("cycle", "stalled_since", "wait_until", "ready_at", "pipe_free_at"), start)
    events = _shifted(second.events, pc=len(first.steps), **times)
    return replace(
        first,
        cycles=cycles,
        clock_mhz=cycles / (first.cycles / first.clock_mhz + second.cycles / second.clock_mhz),
        launches=first.launches + second.launches,
        drain_cycles=first.drain_cycles + second.drain_cycles,
        active_cycles=first.active_cycles + second.active_cycles,
        block_rows=np.concatenate([first.block_rows, blocks]),
        samples=np.concatenate([first.samples, _shifted(second.samples[1:], **totals)]),
        steps=np.concatenate([first.steps, second.steps]),
        texts=np.concatenate([first.texts, second.texts]),
        notes=np.concatenate([first.notes, second.notes]),
        events=np.concatenate([first.events, events]),
        sampled=first.sampled or second.sampled,
        rough=first.rough and second.rough,
        collisions=np.concatenate([first.collisions, _shifted(second.collisions, pc=len(first.steps))]),
        events_complete=first.events_complete and second.events_complete,
    )


def _shifted(rows: np.ndarray, **offsets: object) -> np.ndarray:
    rows = rows.copy()
    for name, offset in offsets.items():
        rows[name] += offset
    return rows
