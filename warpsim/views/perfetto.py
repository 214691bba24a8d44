"""A trace in Chrome's trace event format, which ui.perfetto.dev opens.

The GPU is a process with counters. Each SM is a process, with a track for each slot for a block and, if it was traced,
for each warp. Times are real, rounded to the nanoseconds that Perfetto keeps, and cycles are in each span's arguments.
An issue that follows another within a nanosecond has no length, and shows as an instant.
"""

import gzip
import json
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from warpsim.analysis.launches import ProfileData
from warpsim.analysis.run_data import RunData
from warpsim.analysis.spans import SmEvents
from warpsim.analysis.wording import mnemonic
from warpsim.engine.trace import STALL_NAMES, Stall, Trace

GPU_PID, FIRST_SM_PID = 1, 2
FIRST_WARP_TRACK = 100
TRACKS_PER_SM = 1000
LEAST_STALL_CYCLES = 4
EVENTS_AT_ONCE = 10_000
Event = dict[str, Any]


def write_events(events: Iterator[Event], path: Path, suffix: str) -> None:
    """In pieces, since a long trace would not fit in memory as one."""
    with gzip.open(path, "wb", compresslevel=3) if suffix == ".gz" else path.open("wb") as file:
        file.write(f'{{"displayTimeUnit":"ns","traceEvents":[{json.dumps(next(events))}'.encode())
        while piece := list(islice(events, EVENTS_AT_ONCE)):
            file.write(f",\n{json.dumps(piece, separators=(',', ':'))[1:-1]}".encode())
        file.write(b"]}")


def launch_events(profile: ProfileData) -> Iterator[Event]:
    """A whole program has one track, with a span for each launch."""
    yield _name("process_name", GPU_PID, 0, profile.gpu)
    yield _name("thread_name", GPU_PID, 0, "launches")
    names = profile.names
    edges = np.round(1e9 * np.cumsum([0, *(row.seconds or 0 for row in profile.rows)])).tolist()
    for row, (start, end) in zip(profile.rows, pairwise(edges), strict=True):
        place = {"pid": GPU_PID, "tid": GPU_PID, "ts": start / 1e3}
        yield place | {
            "ph": "X",
            "dur": (end - start) / 1e3,
            "name": names[row.kernel, row.code],
            "args": row._asdict(),
        }
        for name, share in ("pipe_tensor", row.tensor_pct), ("dram", row.dram_pct):
            yield place | {"ph": "C", "name": name, "args": {"%": share or 0}}


def run_events(run: RunData) -> Iterator[Event]:
    trace = run.timed
    yield _name("process_name", GPU_PID, 0, run.gpu.title)
    yield from _counters(trace)
    yield from _blocks(trace)
    for sm in np.unique(trace.events["sm"]).tolist():
        yield from _warps(SmEvents.of(trace, sm), " (skipped cycles left out)" if run.timing == "fast" else "")


def _counters(trace: Trace) -> Iterator[Event]:
    timeline = trace.timeline
    starts = (_nanoseconds(trace, np.append(timeline["start"], trace.cycles)) / 1e3).tolist()
    seconds = (timeline["end"] - timeline["start"]) / (trace.clock_mhz * 1e6)
    for column, values in timeline.drop(columns=["start", "end"]).items():
        name = str(column)
        unit = "warps per SM" if str(column).startswith("stall_") else "%"
        if name.endswith("_bytes"):
            name = name.removesuffix("_bytes")
            unit = "GB/s"
            values = values / seconds / 1e9
        if values.any():
            for start, value in zip(starts, [*values * (100 if unit == "%" else 1), 0], strict=True):
                yield {"ph": "C", "pid": GPU_PID, "name": name, "ts": start, "args": {unit: round(value, 3)}}


def _blocks(trace: Trace) -> Iterator[Event]:
    rows = trace.block_rows
    for sm in np.unique(rows["sm"]).tolist():
        yield _name("process_name", FIRST_SM_PID + sm, 0, f"SM {sm:03}")
        for slot in np.unique(rows["slot"][rows["sm"] == sm]).tolist():
            yield _name("thread_name", *_track(sm, slot), f"blocks, slot {slot}")
    for row, span in zip(
        rows[["block", "sm", "slot"]].tolist(), _spans(trace, rows["start"], rows["end"]), strict=True
    ):
        pid, tid = _track(*row[1:])
        yield span | {"pid": pid, "tid": tid, "cat": "block", "name": f"block {row[0]}"}


def _warps(events: SmEvents, remark: str) -> Iterator[Event]:
    """An instruction's span includes the wait for its issue. A stall lies under it, unless it is very short."""
    trace = events.trace
    names = [mnemonic(text) for text in trace.texts]
    for slot in events.slots:
        pid, tid = _track(events.sm, FIRST_WARP_TRACK + slot)
        yield _name("thread_name", pid, tid, f"warp {slot:02}{remark}")
        start, end, pcs = events.instructions(slot)
        for pc, span in zip(pcs.tolist(), _spans(trace, start, end), strict=True):
            span["args"]["pc"] = pc
            yield span | {"pid": pid, "tid": tid, "cat": "instruction", "name": names[pc]}
        start, end, stalls = events.states(slot)
        kept = (end - start >= LEAST_STALL_CYCLES) & (stalls != Stall.WAIT)
        for stall, span in zip(stalls[kept].tolist(), _spans(trace, start[kept], end[kept]), strict=True):
            yield span | {"pid": pid, "tid": tid, "cat": "stall", "name": STALL_NAMES[stall]}


def _spans(trace: Trace, start: np.ndarray, end: np.ndarray) -> Iterator[Event]:
    """Both ends are rounded, and not the length, so that spans which nest in cycles nest in nanoseconds."""
    first, last = _nanoseconds(trace, start), _nanoseconds(trace, end)
    columns = (first / 1e3, (last - first) / 1e3, start, end - start)
    for ts, dur, cycle, cycles in zip(*(column.tolist() for column in columns), strict=True):
        yield {"ph": "X", "ts": ts, "dur": dur, "args": {"cycle": cycle, "cycles": cycles}}


def _nanoseconds(trace: Trace, cycles: np.ndarray) -> np.ndarray:
    return np.round(cycles * 1e3 / trace.clock_mhz)


def _track(sm: int, number: int) -> tuple[int, int]:
    """(pid, tid). Perfetto takes thread numbers to be unique among all processes."""
    return FIRST_SM_PID + sm, (FIRST_SM_PID + sm) * TRACKS_PER_SM + number


def _name(kind: str, pid: int, tid: int, name: str) -> Event:
    return {"ph": "M", "name": kind, "pid": pid, "tid": tid or pid, "args": {"name": name}}
