"""What each of Nsight Compute's stalls means in one run."""

from collections import defaultdict
from itertools import pairwise

from warpsim.analysis.wording import mnemonic
from warpsim.engine.trace import Stall, Trace

_MEANINGS = {
    "selected": "issuing",
    "not_selected": "ready, while another warp issues",
    "wait": "a fixed latency",
    "math_pipe_throttle": "a busy math pipe",
    "mio_throttle": "a full queue to shared memory or to wgmma",
    "lg_throttle": "a full queue to global memory",
    "short_scoreboard": "data from shared memory",
    "long_scoreboard": "data from global memory",
    "barrier": "other warps at a barrier, or a wgmma",
    "drain": "stores that must land first",
    "gmma": "the rest of the warpgroup, before a wgmma",
    "no_instruction": "code on its way from memory",
    "membar": "a memory fence",
}
_WITHOUT_SHARED_MEMORY = {
    "mio_throttle": "a full queue to the load/store unit",
    "short_scoreboard": "a shuffle, a constant or the like",
}
_HOLDS = {
    "mbarrier.wait": "an mbarrier",
    "trap": "printf",
    "fence.proxy.async": "a proxy fence",
    "tcgen05.alloc": "an allocation of tensor memory",
    "acquire": "another block's lock",
}
"""These issue at once and then hold the warp, so their long_scoreboard is counted at the next instruction."""
BLOCKING = (*_HOLDS, "barrier.cluster.wait")
"""All instructions that do so. The last one's stall is `barrier`."""
LEAST_SHARE = 0.2
"""A second cause of a stall is named only if it accounts for this much of it."""


def stall_meanings(trace: Trace) -> dict[str, str]:
    uses_shared = trace.steps["pipe_wavefronts"].any() or trace.steps["wavefronts"].any()
    return _MEANINGS | ({} if uses_shared else _WITHOUT_SHARED_MEMORY) | {"long_scoreboard": _long_waits(trace)}


def stall_phrase(name: str, trace: Trace) -> str:
    return f"{name} ({stall_meanings(trace)[name]})"


def _long_waits(trace: Trace) -> str:
    """What the warps wait for in long_scoreboard, the longest first."""
    waits = defaultdict[str, float](float)
    cycles = trace.steps["stalls"][:, Stall.LONG_SCOREBOARD].tolist()
    for (before, text), waited in zip(pairwise(["", *trace.texts]), cycles, strict=True):
        if waited:
            waits[_cause(mnemonic(before), mnemonic(text))] += waited
    ranked = sorted(waits, key=lambda cause: -waits[cause])
    others = (cause for cause in ranked[1:] if waits[cause] >= LEAST_SHARE * sum(cycles))
    return ", or ".join([*ranked[:1], *others]) or _MEANINGS["long_scoreboard"]


def _cause(before: str, name: str) -> str:
    own = "a TMA store" if name.startswith("bulk.wait_group") else _MEANINGS["long_scoreboard"]
    return next((cause for holder, cause in _HOLDS.items() if before.startswith(holder)), own)
