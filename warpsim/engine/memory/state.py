"""The state of what the SMs share. Each resource is a queue that drains at its bandwidth."""

import numpy as np

from warpsim.engine.memory.l2 import MAX_PARTITIONS, PARTITION
from warpsim.engine.state import GOLDEN_32, LINE, MAX_QUANTUM
from warpsim.hardware.model import (
    MAX_DRAM_BANKS,
    MAX_GPCS,
    MAX_PENDING_READS,
    MAX_SLICES,
    MAX_SMS,
    MAX_WAITING_ATOMICS,
)
from warpsim.jit import Record, inline, record

MOST_LINES_PER_REQUEST = 128
MAX_CHANNELS = 1024

SERVER = record(cycles_each=np.float64, free_at=np.float64)
PENDING_READ = record(line=np.int64, ready=np.uint32, sectors=np.uint8, readers=np.uint8)
WAITING_ROWS = 4
DRAM_BANK = record(latest=np.int64, rows=(np.int64, WAITING_ROWS), opened_at=(np.float64, WAITING_ROWS))
"""A ring of the rows that it opens, in that order."""
GPC = record(partition=np.int64, reads=SERVER, writes=SERVER, pending=(PENDING_READ, MAX_PENDING_READS))
SLICE = record(free_at=np.float64, line=np.int64, sectors=np.int64)
"""With the latest atomic that it has had."""
ATOMICS_PER_STEP = 256
ATOMIC_STEPS = MAX_WAITING_ATOMICS // ATOMICS_PER_STEP + 2
ATOMICS = record(
    slice_count=np.int64,
    slice_shift=np.int64,  # from a line to the stretch that has one slice
    sector_cycles=np.float64,
    same_word_cycles=(np.float64, 2),  # of integers, and of floats
    waiting_steps=np.int64,
    served=np.int64,  # in sectors
    drained_at=np.float64,
    step_ends=(np.float64, ATOMIC_STEPS),  # a ring of when all those up to each step were done
    slices=(SLICE, MAX_SLICES),
)
HELD_READS = 1 << 14
HELD_READ = record(turn=np.float64, done=np.int64, sm=np.uint16, warp=np.uint8, scoreboard=np.uint8, sectors=np.uint32)
LINK = record(
    booked=SERVER,  # by all requests so far
    writes=SERVER,
    held=SERVER,  # by the writes, and the held reads that have had their turn
    unheld_sectors=np.int64,  # of the read at hand
    first=np.int64,
    last=np.int64,
    reads=(HELD_READ, HELD_READS),
)
VERSION = record(
    outside=np.bool_,  # whether it misses its matrix altogether
    lines=np.int64,
    widest=np.int64,  # in sectors
    first_kept=np.uint32,
    last_kept=np.uint32,
)
"""A request, as an SM or one of its followers makes it."""
MEMORY = record(
    scale=np.int64,  # the lines that each stands for
    drift=np.float64,  # of an SM from the leader that it follows, in each cycle
    partition_count=np.int64,
    l2_latency=np.float64,
    l2_spread=np.float64,
    far_latency=np.float64,
    pending_reads=np.int64,
    merged_reads=np.int64,
    unshared_sectors=np.int64,
    interleave_shift=np.int64,  # from a line to the stretch that has one home
    row_shift=np.int64,  # from a line to its row of DRAM
    fills_pairs=np.bool_,
    write_window=np.float64,
    merge_window=np.float64,
    dram_latency=np.float64,
    refresh=np.float64,
    refresh_period=np.float64,
    least_burst=np.float64,  # in sectors
    write_cost=np.float64,  # of a sector, in reads of one
    multicast_cost=np.float64,
    fill_cost=np.float64,  # of a row that TMA finds outside its tensor
    late_share=np.float64,
    read_cycles_per_sector=np.float64,
    tags=(SERVER, MAX_PARTITIONS),  # of lines; the others are of sectors
    banks=(SERVER, MAX_PARTITIONS),
    atomics=ATOMICS,
    dram=SERVER,
    channel_count=np.int64,
    channels=(SERVER, MAX_CHANNELS),
    write_stall=np.float64,
    write_share=np.float64,  # of DRAM's time, just before `written_at`
    written_at=np.float64,
    overtaking=np.int64,  # by which one of L1's misses may be answered before an earlier one
    row_cycle=np.float64,
    dram_bank_count=np.int64,
    dram_banks=(DRAM_BANK, MAX_DRAM_BANKS),
    last_write=np.float64,  # when it has left its SM
    read_sectors=np.float64,
    write_sectors=np.float64,
    missed_sectors=np.float64,
    crossed_sectors=np.float64,
    dram_read_sectors=np.float64,
    dram_write_sectors=np.float64,
    turns=(np.uint32, MAX_QUANTUM),  # of the requests issued in each cycle of the quantum
    versions=(VERSION, MAX_SMS),  # of the request at hand
    kept=(LINE, MAX_SMS * MOST_LINES_PER_REQUEST),  # of their lines, by the scale model
    gpc_of=(np.uint8, MAX_SMS),
    gpcs=(GPC, MAX_GPCS),
    links=(LINK, MAX_PARTITIONS),  # into each partition
    partitions=(PARTITION, MAX_PARTITIONS),
)


@inline
def queue(server: Record, amount: float, now: float) -> float:
    """When the server is done with it."""
    server.free_at = max(server.free_at, now) + amount * server.cycles_each
    return server.free_at


@inline
def scatter(number: int, salt: int) -> float:
    """Stands for NVIDIA's address hashes: a fraction that looks random, and is always the same for one number."""
    mixed = ((number + salt) * GOLDEN_32) & 0xFFFFFFFF
    return ((((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) >> 16) & 0xFFFF) / 0x10000
