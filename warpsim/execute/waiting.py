"""Tells a loop that waits for another thread from one that gets somewhere.

A trip is futile if it has read the same as the one before. Then the block's other warps have their turn, then the
warp's other lanes, and last the other blocks. That only chooses who runs: any order is one that a GPU might take.
"""

import numpy as np

from warpsim.execute.lanes import park
from warpsim.execute.masks import has_lane
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import HASH_MULTIPLIER, Outcome, Status
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, routine
from warpsim.program.modes import Poll

MOST_RETRIES = 512
"""After so many, a loop is taken to wait even though it reads something new on each trip."""


@routine
def retry(i: Record, lanes: int, block: Record, warp: Record, registers: np.ndarray, operands: np.ndarray) -> None:
    """The lanes go round again, on the warp's next turn."""
    digests, differs, polls = registers[operands[i.dst]], False, block.polls
    for lane in range(WARP_SIZE):
        if has_lane(lanes, lane):
            digest = 1
            for place in range(i.src, i.end):
                digest = (digest + registers[operands[place], lane]) * HASH_MULTIPLIER
            differs = differs or digest != digests[lane]
            digests[lane] = digest
    warp.retries += 1
    if not differs:
        polls.futile, polls.futile_trips = True, polls.futile_trips + 1
    elif warp.retries > MOST_RETRIES:
        polls.futile, polls.has_news = True, False
    else:
        polls.fruitful, polls.has_news, polls.stalled = True, True, False
        polls.took_work = polls.took_work or i.mode == Poll.COUNTER
    park(warp, warp.active & ~lanes, warp.pc)
    warp.status, warp.pc = Status.POLLING.value, i.target


@routine
def end_round(blocks: np.ndarray, ran: bool, patience: int) -> int:
    """After each warp of a cluster has had its turn. It waits once it has polled in vain for `patience` rounds."""
    first, futile, fruitful, took_work = blocks[0], False, False, False
    for rank in range(len(blocks)):
        polls = blocks[rank].polls
        futile = futile or polls.futile
        fruitful = fruitful or polls.fruitful
        took_work = took_work or polls.took_work
    if ran and not (futile or fruitful):
        for rank in range(len(blocks)):
            blocks[rank].polls.stalled = False
        return Outcome.RAN.value
    if first.polls.stalled and not (futile or fruitful):
        raise_fault(first, first.warps[0], Fault.DEADLOCK, 0, 0, False)
    first.polls.idle_rounds = 0 if fruitful else first.polls.idle_rounds + 1
    for rank in range(len(blocks)):
        polls = blocks[rank].polls
        polls.stalled = not fruitful
        polls.futile = False
        polls.fruitful = False
        polls.took_work = False
    return _stop_polling(blocks) if took_work or (futile and first.polls.idle_rounds > patience) else Outcome.RAN.value


@routine
def _stop_polling(blocks: np.ndarray) -> int:
    has_news = False
    for rank in range(len(blocks)):
        block = blocks[rank]
        has_news = has_news or block.polls.has_news
        block.polls.has_news, block.polls.idle_rounds = False, 1
        for number in range(block.warp_count):
            block.warps[number].retries = 0
    return Outcome.WAITS.value if has_news else Outcome.STILL_WAITS.value


@routine
def start_polls(block: Record) -> None:
    polls = block.polls
    polls.stalled, polls.futile, polls.fruitful, polls.took_work, polls.idle_rounds = False, False, False, False, 0
    for number in range(block.warp_count):
        block.warps[number].retries = 0
