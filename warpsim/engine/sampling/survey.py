"""Whether a traced kernel's blocks are alike, which must be found out before some stand for others."""

from typing import NamedTuple

import numpy as np

from warpsim.engine.sm.addresses import AddressTraces
from warpsim.engine.sm.decode import decode
from warpsim.jit import scalar_entry
from warpsim.layout.units import LINE_BYTES
from warpsim.program.address_trace import split_global, split_shared, words_of
from warpsim.program.machine_code import MachineCode
from warpsim.program.opcodes import Op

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


def instructions_if_alike(traces: AddressTraces, code: MachineCode, blocks: int, wave: int) -> float | None:
    """What a block issues, if a few from each wave issue about as much, and ask as much of the caches and of DRAM."""
    costs = _costs(traces, code, _sample(blocks, min(SAMPLES_PER_WAVE * blocks // wave, MOST_SAMPLES, blocks)))
    mean = costs.mean(axis=0)
    stretches = [np.median(part, axis=0) for part in np.array_split(costs, STRETCHES)]
    are_alike = (costs.max(axis=0) <= LONGEST_BLOCK * mean) & (np.ptp(stretches, axis=0) <= UNEVEN_STRETCHES * mean)
    return float(mean[0]) if are_alike.all() else None


def _sample(blocks: int, count: int) -> list[int]:
    """One block from each of so many equal stretches of the grid."""
    return ((np.arange(count) + np.random.default_rng(0).random(count)) * (blocks / count)).astype(int).tolist()


def _costs(traces: AddressTraces, code: MachineCode, blocks: list[int]) -> np.ndarray:
    """A row for each block: its instructions, its passes through the LSU, and its own lines."""
    warps, instructions = code.program.warps, decode(code).instructions
    words = np.array([words_of(i) for i in code.program.instructions], np.int64)
    addresses = np.zeros(warps * traces.warp_words, np.int64)
    walks, places = [], []
    for block in blocks:
        starts = traces.record(block) + traces.warp_words * np.arange(warps)
        *walk, accesses = _walk(instructions, words, traces.words, starts, addresses)
        walks.append(walk)
        places.append(np.unique(addresses[:accesses] // LINE_BYTES))
        traces.release(block)
    return np.column_stack([walks, _own_lines(places)])


def _own_lines(places: list[np.ndarray]) -> list[int]:
    """Of each block's lines, those that few others touch, and that are therefore likely to miss."""
    lines, blocks = np.unique(np.concatenate(places), return_counts=True)
    return [int((blocks[np.searchsorted(lines, own)] <= len(places) // STRETCHES).sum()) for own in places]


@scalar_entry
def _walk(
    code: np.ndarray, words: np.ndarray, trace: np.ndarray, starts: np.ndarray, addresses: np.ndarray
) -> tuple[int, int, int]:
    """A block's instructions, its global runs and shared wavefronts together, and how many `addresses` it has noted.

    Each warp's trace begins at one of the `starts`, and each instruction takes its `words`.
    """
    instructions = passes = accesses = 0
    for warp in range(len(starts)):
        pc, cursor = 0, starts[warp]
        while code[pc].op != Op.EXIT:
            i, end = code[pc], cursor + words[pc]
            if i.has_global and i.global_.lanes >= 0:
                addresses[accesses], pattern = split_global(trace[cursor])
                passes += trace[pattern]
                accesses += 1
            if i.has_shared:
                passes += split_shared(trace[end - 1])[0]
            pc = trace[cursor] if i.op == Op.BRANCH else pc + 1
            cursor = end
            instructions += 1
    return instructions, passes, accesses
