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
    Gpu,
)
from warpsim.hardware.occupancy import sms_by_gpc
from warpsim.jit import Record, inline, record
from warpsim.layout.units import LINE_BYTES, SECTOR_BYTES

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
    mixed = (number + salt) * GOLDEN_32 & 0xFFFFFFFF
    return ((mixed ^ mixed >> 15) * 0x2C1B3C6D >> 16 & 0xFFFF) / 0x10000


def new_memory(gpu: Gpu, scale: int, gpc_of: np.ndarray) -> np.ndarray:
    memories, l2 = np.zeros(1, MEMORY), gpu.l2
    memory = memories[0]
    memory["scale"], memory["partition_count"] = scale, l2.partitions
    memory["dram_bank_count"], memory["dram_banks"]["opened_at"] = max(1, gpu.dram.banks // scale), -np.inf
    memory["channel_count"] = np.clip(
        round(gpu.dram.peak_gb_per_s / gpu.dram.channel_gb_per_s / scale), 1, MAX_CHANNELS
    )
    memory["pending_reads"] = max(1, gpu.gpc.pending_reads // scale)
    memory["merged_reads"], memory["unshared_sectors"] = (
        gpu.gpc.merged_reads,
        gpu.gpc.unshared_row_bytes // SECTOR_BYTES,
    )
    memory["interleave_shift"] = (l2.interleave_bytes // LINE_BYTES).bit_length() - 1
    memory["row_shift"] = (gpu.dram.row_bytes // LINE_BYTES).bit_length() - 1
    memory["fills_pairs"], memory["write_window"] = l2.fill_bytes > SECTOR_BYTES, gpu.dram.write_window_cycles
    memory["least_burst"] = 2 / gpu.dram.half_line_efficiency
    memory["write_cost"] = 1 / l2.write_share
    memory["read_cycles_per_sector"] = SECTOR_BYTES / gpu.lsu.read_bytes_per_cycle
    memory["gpc_of"][: len(gpc_of)] = gpc_of
    if tma := gpu.tma:
        memory["multicast_cost"], memory["late_share"] = tma.multicast_cost, tma.late_share
        memory["fill_cost"] = l2.gb_per_s / SECTOR_BYTES / scale / tma.fill_rows_per_ns
    atomics = memory["atomics"]
    atomics["slice_count"], atomics["slice_shift"] = l2.slices, (l2.slice_bytes // LINE_BYTES).bit_length() - 1
    atomics["waiting_steps"] = l2.waiting_atomics // ATOMICS_PER_STEP
    memory["overtaking"] = gpu.lsu.overtaking_cycles
    memory["gpcs"]["partition"] = np.arange(MAX_GPCS) % l2.partitions
    memory["gpcs"]["pending"]["line"] = -1
    partitions = memory["partitions"]
    partitions["capacity"] = l2.bytes * l2.usable_share / scale / l2.partitions / LINE_BYTES
    partitions["dirty_limit"] = l2.bytes * l2.dirty_share / scale / l2.partitions / SECTOR_BYTES
    partitions["oldest"] = partitions["oldest_dirty"] = partitions["newest"] = 1
    return memories


def set_clock(memory: np.void, gpu: Gpu, clock_mhz: float) -> None:
    """Turns the model's nanoseconds and bandwidths into SM cycles."""
    l2, dram, per_ns = gpu.l2, gpu.dram, clock_mhz / 1e3
    nanoseconds = {
        "l2_spread": l2.latency_spread_ns,
        "far_latency": l2.far_latency_ns,
        "merge_window": l2.merge_window_ns,
        "dram_latency": dram.latency_ns,
        "write_stall": dram.write_stall_ns,
        "row_cycle": dram.row_cycle_ns,
        "refresh": dram.refresh_ns,
        "refresh_period": dram.refresh_period_ns,
    }
    for name, value in nanoseconds.items():
        memory[name] = value * per_ns
    memory["atomics"]["sector_cycles"] = l2.atomic_ns * per_ns
    memory["atomics"]["same_word_cycles"] = l2.same_integer_ns * per_ns, l2.same_float_ns * per_ns
    memory["l2_latency"] = least_l2_latency(gpu, clock_mhz)
    sector = SECTOR_BYTES * memory["scale"] * per_ns
    memory["tags"]["cycles_each"] = l2.request_bytes * per_ns * l2.partitions / l2.gb_per_s
    memory["banks"]["cycles_each"] = sector * l2.partitions / l2.gb_per_s
    for server in "booked", "writes", "held":
        memory["links"][server]["cycles_each"] = sector / l2.link_gb_per_s
    memory["dram"]["cycles_each"] = sector / dram.sustained_gb_per_s
    memory["channels"]["cycles_each"] = (
        sector * memory["channel_count"] / max(dram.peak_gb_per_s, dram.sustained_gb_per_s)
    )
    at_boost = sector * 1e3 / gpu.clock.boost_mhz  # a GPC's port does not slow down with its SMs
    memory["gpcs"]["reads"]["cycles_each"] = at_boost / gpu.gpc.read_bytes_per_cycle
    memory["gpcs"]["writes"]["cycles_each"] = at_boost / gpu.gpc.write_bytes_per_cycle


def least_l2_latency(gpu: Gpu, clock_mhz: float) -> int:
    """To the nearest slice, in cycles."""
    return max(1, round((gpu.l2.latency_ns - gpu.l2.latency_spread_ns / 2) * clock_mhz / 1e3))


def gpcs_of(gpu: Gpu, blocks: int, cluster_size: int) -> np.ndarray:
    """Clusters are dealt round the GPCs that still have room. Plain blocks are shared out alike, but in runs.

    Lone SMs are served first, unless the clusters are too large for them.
    """
    count, (lone, room) = gpu.gpc.count, sms_by_gpc(gpu)
    first = [0] * (lone // cluster_size if cluster_size <= gpu.gpc.sms_per_tpc else 0)
    rounds = [gpc for turn in range(max(room)) for gpc in range(count) if turn < room[gpc] // cluster_size]
    dealt = np.resize(np.array(first + rounds, np.int64), blocks // cluster_size)
    if cluster_size == 1:
        dealt[len(first) :] = (np.sort((dealt[len(first) :] - 1) % count) + 1) % count
    return np.repeat(dealt, cluster_size)
