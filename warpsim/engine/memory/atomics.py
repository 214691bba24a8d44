"""Atomics in L2. Each slice does those of its own lines, a sector at a time, so a busy word is a queue."""

from warpsim.engine.memory.state import ATOMIC_STEPS, ATOMICS_PER_STEP
from warpsim.engine.state import SECTOR_COUNTS, hashed
from warpsim.jit import Record, i64, inline


@inline
def modify(atomics: Record, line: int, sectors: int, request: Record) -> float:
    """When it is done. One on a lone sector is taken to be on the same word as the last one there."""
    own = _slice_of(atomics, line)
    count = SECTOR_COUNTS[sectors]
    follows = own.line == line and own.sectors == sectors
    same_word = request.turns - 1 + (follows and count == 1)
    cycles = max(count * atomics.sector_cycles, same_word * atomics.same_word_cycles[i64(request.on_floats)])
    own.free_at = max(own.free_at, request.cycle) + cycles
    own.line = line
    own.sectors = sectors
    atomics.served += max(count, same_word)
    atomics.drained_at = max(atomics.drained_at, own.free_at)
    atomics.step_ends[atomics.served // ATOMICS_PER_STEP % ATOMIC_STEPS] = atomics.drained_at
    return own.free_at


@inline
def room_at(atomics: Record) -> float:
    """When the latest can leave its SM, which need not wait for it if nothing comes back."""
    return atomics.step_ends[(atomics.served // ATOMICS_PER_STEP + ATOMIC_STEPS - atomics.waiting_steps) % ATOMIC_STEPS]


@inline
def backlog_at(atomics: Record, line: int, now: float) -> float:
    """A read waits behind the atomics that have come to its slice before it."""
    return _slice_of(atomics, line).free_at if atomics.drained_at > now else 0.0


@inline
def _slice_of(atomics: Record, line: int) -> Record:
    """Neighbouring stretches are dealt evenly, so that those of a small table don't share one."""
    return atomics.slices[hashed(line >> atomics.slice_shift, atomics.slice_count)]
