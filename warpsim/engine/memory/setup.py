"""Turns a GPU's model into the memory system's records."""

import numpy as np

from warpsim.engine.memory.state import ATOMICS_PER_STEP, MAX_CHANNELS, MEMORY
from warpsim.hardware.model import (
    MAX_GPCS,
    Gpu,
)
from warpsim.hardware.occupancy import sms_by_gpc
from warpsim.layout.units import LINE_BYTES, SECTOR_BYTES


def new_memory(gpu: Gpu, scale: int, gpc_of: np.ndarray) -> np.ndarray:
    memories, l2 = np.zeros(1, MEMORY), gpu.l2
    memory = memories[0]
    memory["scale"], memory["partition_count"] = scale, l2.partitions
    memory["dram_bank_count"] = max(1, gpu.dram.banks // scale)
    memory["dram_banks"]["opened_at"] = -np.inf
    memory["channel_count"] = np.clip(
        round(gpu.dram.peak_gb_per_s / gpu.dram.channel_gb_per_s / scale), 1, MAX_CHANNELS
    )
    memory["pending_reads"] = max(1, gpu.gpc.pending_reads // scale)
    memory["merged_reads"] = gpu.gpc.merged_reads
    memory["unshared_sectors"] = gpu.gpc.unshared_row_bytes // SECTOR_BYTES
    memory["interleave_shift"] = (l2.interleave_bytes // LINE_BYTES).bit_length() - 1
    memory["row_shift"] = (gpu.dram.row_bytes // LINE_BYTES).bit_length() - 1
    memory["fills_pairs"] = l2.fill_bytes > SECTOR_BYTES
    memory["write_window"] = gpu.dram.write_window_cycles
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
    count = gpu.gpc.count
    lone, room = sms_by_gpc(gpu)
    first = [0] * (lone // cluster_size if cluster_size <= gpu.gpc.sms_per_tpc else 0)
    rounds = [gpc for turn in range(max(room)) for gpc in range(count) if turn < room[gpc] // cluster_size]
    dealt = np.resize(np.array(first + rounds, np.int64), blocks // cluster_size)
    if cluster_size == 1:
        dealt[len(first) :] = (np.sort((dealt[len(first) :] - 1) % count) + 1) % count
    return np.repeat(dealt, cluster_size)
