"""A traced block's waits for others. Its trace has only the polls that the executor made, in an order of its own.

Two kinds of wait are told from their addresses. A lock is held from a compare-and-swap that a loop repeats until the
block writes that word again. A block that polls a word to which it has just added is at a barrier for the whole grid.
"""

from warpsim.engine.sm.control import notify
from warpsim.engine.sm.scheduler import hold
from warpsim.engine.state import NEVER, Notice, Role, Tables
from warpsim.engine.trace import Stall
from warpsim.jit import Record, inline, routine
from warpsim.program.address_trace import split_global


@inline
def drop_late_poll(sm: Record, warp: Record, tables: Tables) -> None:
    """Before a poll. Those of a barrier that the block has passed come of the executor's order, and lose all lanes."""
    if split_global(tables.address_trace[warp.cursor])[0] == sm.blocks[warp.block].passed:
        tables.address_trace[warp.cursor] = 0


@routine
def follow_wait(chip: Record, sm: Record, warp: Record, role: int, tables: Tables, now: int) -> None:
    """After an access that has a role."""
    block, word = sm.blocks[warp.block], tables.address_trace[warp.cursor - 1]
    address = split_global(word)[0] if word else NEVER
    if role == Role.LOCK and word and block.lock < 0:
        block.lock, block.locker = address, warp.slot
        notify(chip, sm, tables, Notice.LOCK, warp.slot, now).lock = address
        hold(warp, NEVER, Stall.LONG_SCOREBOARD)
    elif role == Role.POLL and address == block.counter:
        block.counter, block.passed = -1, address
        notify(chip, sm, tables, Notice.ARRIVE, warp.slot, now)
        hold(warp, NEVER, Stall.LONG_SCOREBOARD)
    elif role >= Role.WRITE and address == block.lock and not _is_waiting(sm.warps[block.locker]):
        block.lock = -1
        notify(chip, sm, tables, Notice.UNLOCK, warp.slot, now).lock = address
    elif role == Role.ADD and word:
        block.counter, block.passed = address, -1


@inline
def _is_waiting(warp: Record) -> bool:
    return warp.held_until == NEVER and warp.held_by == Stall.LONG_SCOREBOARD
