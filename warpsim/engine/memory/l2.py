"""L2's contents: which sectors each partition holds, with the least recently used lines evicted first.

Time is cut into epochs, each worth a small share of the capacity. A line belongs to the epoch of its last use, and a
full partition drops its oldest epoch whole, which costs nothing for each line.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from warpsim.engine.state import GOLDEN_32, SECTOR_COUNTS
from warpsim.jit import Record, i64, inline, record
from warpsim.jit.intrinsics import trailing_zeros

EPOCHS = 1 << 12
EPOCHS_PER_CAPACITY = 256
MAX_PARTITIONS = 2
MAX_WEIGHT = np.iinfo(np.uint16).max

PARTITION = record(
    capacity=np.float64,  # in lines
    used=np.float64,
    dirty_limit=np.float64,  # in sectors
    dirty=np.float64,
    oldest=np.int64,
    oldest_dirty=np.int64,
    newest=np.int64,
    lines=(np.float64, EPOCHS),
    dirty_sectors=(np.float64, EPOCHS),
)
COPY = record(arrival=np.uint32, epoch=np.int32, weight=np.uint16, sectors=np.uint8, dirty=np.uint8, wave=np.uint16)
"""A line in one partition. Its weight is the number of lines that it stands for."""
ENTRY = record(line=np.int64, copies=(COPY, MAX_PARTITIONS))


class L2Contents(NamedTuple):
    """What one launch leaves to the next."""

    entries: np.ndarray
    partitions: np.ndarray
    scale: int

    def copy_to(self, entries: np.ndarray) -> None:
        """Into an empty table of any size. All that was on its way has arrived."""
        held = self.entries[self.entries["copies"]["epoch"].any(axis=1)]
        held["copies"]["arrival"] = 0
        entries[cast(Any, _index).py_func(held["line"], len(entries).bit_length() - 1)] = held


@inline
def _index(line: int, bits: int) -> int:
    """In a table of 2^bits entries. Neighbouring lines stay neighbours."""
    return (line + (line >> bits) * GOLDEN_32) & ((1 << bits) - 1)


@inline
def place_of(entries: np.ndarray, line: int) -> Record:
    return entries[_index(line, trailing_zeros(len(entries)))]


@inline
def find(entries: np.ndarray, line: int) -> Record:
    """The line's entry. The table is several times the size of L2, so taking over another line's is rare."""
    entry = place_of(entries, line)
    if entry.line != line:
        entry.line = line
        for number in range(MAX_PARTITIONS):
            entry.copies[number].epoch = entry.copies[number].wave = 0
    return entry


@inline
def use(partition: Record, copy: Record, weight: int, wave: int) -> float:
    """Makes the copy the most recently used, and empty if it had been evicted. Returns the dirty sectors pushed out.

    Weighted lines age the cache as the skipped trips would have, but those come later: they evict nothing that blocks
    of one `wave` share. It is 0 for a line that stands only for itself.
    """
    if copy.epoch < partition.oldest_dirty:
        copy.dirty = 0
    if copy.epoch >= partition.oldest:
        _account(partition, copy, -1)
    elif copy.wave != wave or wave == 0:
        copy.sectors, copy.arrival, copy.weight = 0, 0, weight
    copy.epoch, copy.wave = partition.newest, wave
    _account(partition, copy, 1)
    if partition.lines[partition.newest % EPOCHS] * EPOCHS_PER_CAPACITY >= partition.capacity:
        partition.newest += 1
    return _evict(partition)


@inline
def make_dirty(partition: Record, copy: Record, sectors: int, waves: float) -> None:
    """The write stands for one in each of so many waves. The skipped ones use up room until write-backs begin."""
    fresh = SECTOR_COUNTS[sectors & ~copy.dirty] * copy.weight
    _add_dirty(partition, copy, fresh)
    copy.sectors, copy.dirty = copy.sectors | sectors, copy.dirty | sectors
    if partition.oldest_dirty == partition.oldest and partition.dirty < partition.dirty_limit:
        partition.dirty_limit = max(partition.dirty, partition.dirty_limit - fresh * (waves - 1))


@inline
def _account(partition: Record, copy: Record, sign: int) -> None:
    lines = sign * i64(copy.weight)
    partition.used += lines
    partition.lines[copy.epoch % EPOCHS] += lines
    if copy.dirty:
        _add_dirty(partition, copy, lines * SECTOR_COUNTS[copy.dirty])


@inline
def _add_dirty(partition: Record, copy: Record, sectors: int) -> None:
    partition.dirty_sectors[copy.epoch % EPOCHS] += sectors
    partition.dirty += sectors


@inline
def _evict(partition: Record) -> float:
    """Dirty lines are written back when they are evicted, or sooner if there are too many."""
    while partition.oldest < partition.newest and (
        partition.used > partition.capacity or partition.newest - partition.oldest >= EPOCHS
    ):
        partition.used -= partition.lines[partition.oldest % EPOCHS]
        partition.lines[partition.oldest % EPOCHS] = 0
        partition.oldest += 1
    before = partition.dirty
    while partition.oldest_dirty < (partition.newest if partition.dirty > partition.dirty_limit else partition.oldest):
        partition.dirty -= partition.dirty_sectors[partition.oldest_dirty % EPOCHS]
        partition.dirty_sectors[partition.oldest_dirty % EPOCHS] = 0
        partition.oldest_dirty += 1
    return before - partition.dirty
