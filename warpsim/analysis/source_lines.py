"""A PTX kernel's counts, summed by the line of source that they come from."""

import re
from typing import NamedTuple

import numpy as np

from warpsim.engine.trace import STALL_NAMES, Stall, Trace

_REMARK = re.compile(r"line (\d+): (.*?)(?: \| (.+?:\d+)(?:: (.*))?)?")
_COUNTERS = ("wavefronts", "ideal_wavefronts", "sectors", "ideal_sectors")


class SourceLine(NamedTuple):
    line: str
    """A file and a line, or a line of the PTX where that doesn't say."""
    text: str
    instructions: float
    time: float
    """Its share of all warp cycles."""
    main_stall: str
    wavefronts: float
    ideal_wavefronts: float
    sectors: float
    ideal_sectors: float


def source_lines(trace: Trace) -> list[SourceLine]:
    """Those that ran, in the order of their files. A built kernel has none."""
    members: dict[tuple[str, str], list[int]] = {}
    for pc, note in enumerate(trace.notes.tolist()):
        if match := _REMARK.fullmatch(note):
            line, ptx, source, code = match.groups()
            members.setdefault((source, code or "") if source else (f"PTX line {line}", ptx), []).append(pc)
    lines = [_summed(*key, trace.steps[pcs], trace.steps["stalls"].sum()) for key, pcs in members.items()]
    return sorted((line for line in lines if line.instructions), key=_file_and_number)


def _summed(line: str, text: str, steps: np.ndarray, all_cycles: float) -> SourceLine:
    stalls = steps["stalls"].sum(axis=0)
    issued = float(stalls[Stall.SELECTED])
    time = float(stalls.sum() / all_cycles)
    stalls[Stall.SELECTED] = 0
    counts = (float(steps[name].sum()) for name in _COUNTERS)
    return SourceLine(line, text, issued, time, STALL_NAMES[stalls.argmax()] if stalls.any() else "", *counts)


def _file_and_number(line: SourceLine) -> tuple[str, int]:
    file = line.line.rstrip("0123456789")
    return file, int(line.line.removeprefix(file))
