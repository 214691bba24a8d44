"""Whether a traced kernel's blocks are alike, which must be found out before some stand for others."""

from typing import NamedTuple

import numpy as np

from warpsim.engine.sm.addresses import AddressTraces
from warpsim.jit import scalar_entry
from warpsim.layout.units import LINE_BYTES
from warpsim.program.address_trace import split_global, split_shared
from warpsim.program.opcodes import Op, Unit

LEAST_SKIPPING_WAVES = 7
SAMPLES_PER_WAVE, MOST_SAMPLES = 4, 256
LONGEST_BLOCK = 1.5  # of the mean
STRETCHES, UNEVEN_STRETCHES = 7, 0.25  # of the sample, and by how much of the mean their usual blocks may differ
UNEVEN_WAVES = 0.04  # by which a wave's work may differ from the mean


class Tally(NamedTuple):
    """The work on each block's path, in instructions."""

    longest: np.ndarray
    """Of any one of its threads."""
    total: np.ndarray

    def are_alike(self, wave: int) -> bool:
        """No block is much longer than the others, and the waves between the first and the last have equal work."""
        for work in self:
            waves = work[: len(work) // wave * wave].reshape(-1, wave).mean(axis=1)[1:-1]
            if work.max() > LONGEST_BLOCK * work.mean() or np.ptp(waves) > 2 * UNEVEN_WAVES * waves.mean():
                return False
        return True


def instructions_if_alike(traces: AddressTraces, code: np.ndarray, blocks: int, wave: int, warps: int) -> float | None:
    """What a block issues, if a few from each wave issue about as much, and ask as much of the caches and of DRAM."""
    count = min(SAMPLES_PER_WAVE * blocks // wave, MOST_SAMPLES, blocks)
    walks, places, addresses = [], [], np.zeros(warps * traces.warp_words, np.int64)
    for block in ((np.arange(count) + np.random.default_rng(0).random(count)) * (blocks / count)).astype(int).tolist():
        *walk, accesses = _walk(code, traces.words, traces.record(block), traces.warp_words, warps, addresses)
        walks.append(walk)
        places.append(np.unique(addresses[:accesses] // LINE_BYTES))
        traces.release(block)
    costs = np.column_stack([walks, _own_lines(places)])
    mean, stretches = costs.mean(axis=0), [np.median(part, axis=0) for part in np.array_split(costs, STRETCHES)]
    are_alike = (costs.max(axis=0) <= LONGEST_BLOCK * mean) & (np.ptp(stretches, axis=0) <= UNEVEN_STRETCHES * mean)
    return float(mean[0]) if are_alike.all() else None


def _own_lines(places: list[np.ndarray]) -> list[int]:
    """Of each block's lines, those that few others touch, and that are therefore likely to miss."""
    lines, blocks = np.unique(np.concatenate(places), return_counts=True)
    return [int((blocks[np.searchsorted(lines, own)] <= len(places) // STRETCHES).sum()) for own in places]


@scalar_entry
def _walk(
    code: np.ndarray, trace: np.ndarray, start: int, warp_words: int, warps: int, addresses: np.ndarray
) -> tuple[int, int, int]:
    """A block's instructions, its global runs and shared wavefronts together, and how many `addresses` it has noted."""
    instructions = passes = accesses = 0
    for warp in range(warps):
        pc, cursor = 0, start + warp * warp_words
        while code[pc].op != Op.EXIT:
            i, pc, instructions = code[pc], pc + 1, instructions + 1
            if i.has_global and i.global_.lanes >= 0:
                addresses[accesses], pattern = split_global(trace[cursor])
                passes, accesses, cursor = passes + trace[pattern], accesses + 1, cursor + 1
            if i.has_shared:
                passes, cursor = passes + split_shared(trace[cursor])[0], cursor + 1
            if i.unit == Unit.MBARRIER or (i.unit == Unit.TMA and i.op != Op.PROXY_FENCE):
                cursor += 1
            if i.op == Op.BRANCH:
                pc, cursor = trace[cursor], cursor + 1
    return instructions, passes, accesses
