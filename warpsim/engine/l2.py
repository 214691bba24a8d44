"""L2's contents: which sectors each partition holds, with the least recently used lines evicted first.

Time is cut into epochs, each worth a small share of the capacity. A line belongs to the epoch of its last use, and a
full partition drops its oldest epoch whole, which costs nothing for each line.
"""

import numpy as np

from warpsim.engine.state import SECTOR_COUNTS
from warpsim.isa.intrinsics import trailing_zeros
from warpsim.jit import Record, i64, inline, record

EPOCHS = 1 << 12
EPOCHS_PER_CAPACITY = 256
MAX_PARTITIONS = 2
MAX_WEIGHT = np.iinfo(np.uint16).max

PARTITION = record(
    capacity=np.float64,  # in lines
    used=np.float64,
    oldest=np.int64,
    newest=np.int64,
    lines=(np.float64, EPOCHS),
    dirty_sectors=(np.float64, EPOCHS),
)
COPY = record(arrival=np.float64, epoch=np.int32, sectors=np.uint8, dirty=np.uint8, weight=np.uint16)
"""A line in one partition. Its weight is the number of lines that it stands for."""
ENTRY = record(line=np.int64, copies=(COPY, MAX_PARTITIONS))


@inline
def find(entries: np.ndarray, line: int) -> Record:
    """The line's entry. The table is several times the size of L2, so taking over another line's is rare."""
    size = len(entries)
    entry = entries[(line + (line >> trailing_zeros(size)) * 0x9E3779B1) & (size - 1)]
    if entry.line != line:
        entry.line = line
        for number in range(MAX_PARTITIONS):
            entry.copies[number].sectors = 0
    return entry


@inline
def use(partition: Record, copy: Record, weight: int) -> float:
    """Makes the copy the most recently used, and empty if it had been evicted. Returns the dirty sectors pushed out."""
    if copy.epoch == partition.newest:
        return 0.0
    if copy.epoch >= partition.oldest:
        _account(partition, copy, -1)
    else:
        copy.sectors, copy.dirty, copy.weight = 0, 0, weight
    copy.epoch = partition.newest
    _account(partition, copy, 1)
    if partition.lines[partition.newest % EPOCHS] * EPOCHS_PER_CAPACITY >= partition.capacity:
        partition.newest += 1
    return _evict(partition)


@inline
def make_dirty(partition: Record, copy: Record, sectors: int) -> None:
    partition.dirty_sectors[copy.epoch % EPOCHS] += SECTOR_COUNTS[sectors & ~copy.dirty] * copy.weight
    copy.sectors, copy.dirty = copy.sectors | sectors, copy.dirty | sectors


@inline
def _account(partition: Record, copy: Record, sign: int) -> None:
    lines = sign * i64(copy.weight)
    partition.used += lines
    partition.lines[copy.epoch % EPOCHS] += lines
    partition.dirty_sectors[copy.epoch % EPOCHS] += lines * SECTOR_COUNTS[copy.dirty]


@inline
def _evict(partition: Record) -> float:
    written = 0.0
    while partition.oldest < partition.newest and (
        partition.used > partition.capacity or partition.newest - partition.oldest >= EPOCHS
    ):
        epoch = partition.oldest % EPOCHS
        partition.used -= partition.lines[epoch]
        written += partition.dirty_sectors[epoch]
        partition.lines[epoch] = partition.dirty_sectors[epoch] = 0
        partition.oldest += 1
    return written
