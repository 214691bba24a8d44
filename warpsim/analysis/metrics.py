"""A run's counters, under Nsight Compute's name wherever the definition is the same."""

import numpy as np

from warpsim.engine.trace import PHASE_NAMES, Trace
from warpsim.hardware.model import SCHEDULERS, Gpu
from warpsim.hardware.occupancy import Launch
from warpsim.layout.units import SECTOR_BYTES
from warpsim.program.opcodes import Op, Pipe

STALL_METRIC = "smsp__average_warps_issue_stalled_{}_per_issue_active.ratio"
TRAFFIC_COUNTS = (
    *(f"l1tex__t_sectors_pipe_lsu_mem_{space}_op_{op}.sum" for space in ("global", "local") for op in ("ld", "st")),
    *(f"lts__t_sectors_srcunit_tex_op_{way}.sum" for way in ("read", "write")),
    *(f"dram__bytes_{way}.sum" for way in ("read", "write")),
)
"""A sample of a run can be far off in these, since they turn on the tiles' edges and on what the caches hold."""

Metrics = dict[str, float]


def kernel_seconds(trace: Trace, gpu: Gpu) -> float:
    return (trace.cycles + trace.drain_cycles) / (
        trace.clock_mhz * 1e6
    ) + trace.launches * gpu.dispatch.kernel_ns * 1e-9


def launch_metrics(launch: Launch, gpu: Gpu) -> Metrics:
    return {
        "launch__grid_size": launch.blocks,
        "launch__block_size": launch.threads,
        "launch__registers_per_thread": launch.registers,
        "launch__shared_mem_per_block_static": launch.static_shared_bytes,
        "launch__shared_mem_per_block_dynamic": launch.shared_bytes - launch.static_shared_bytes,
        "launch__waves_per_multiprocessor": launch.blocks / (launch.blocks_per_sm * gpu.sm.count),
        **{f"launch__occupancy_limit_{name}": blocks for name, blocks in launch.limits.items()},
        "sm__maximum_warps_per_active_cycle_pct": 100 * launch.occupancy,
    }


def trace_metrics(trace: Trace, gpu: Gpu) -> Metrics:
    seconds = kernel_seconds(trace, gpu)
    elapsed = seconds * trace.clock_mhz * 1e6
    metrics = {
        "gpu__time_duration.sum": seconds * 1e9,
        "gpc__cycles_elapsed.avg": elapsed,
        "sm__cycles_active.max": trace.cycles,
        "sm__cycles_active.sum": trace.active_cycles,
        "clock_mhz": trace.clock_mhz,
        **_issue_metrics(trace),
        **_pipe_metrics(trace, elapsed),
        **_l1_metrics(trace),
        **_memory_metrics(trace, gpu, seconds),
    }
    return {name: float(value) for name, value in metrics.items() if not (trace.sampled and name in TRAFFIC_COUNTS)}


def _issue_metrics(trace: Trace) -> Metrics:
    stalls = trace.stalls
    issued, resident = stalls["selected"], sum(stalls.values())
    slots = SCHEDULERS * trace.active_cycles
    phases = np.bincount(trace.steps["phase"], trace.steps["stalls"].sum(axis=1), len(PHASE_NAMES))
    return {
        "smsp__inst_executed.sum": issued,
        "smsp__issue_active.avg.per_cycle_active": issued / slots,
        "smsp__warps_eligible.avg.per_cycle_active": (issued + stalls["not_selected"]) / slots,
        "sm__warps_active.avg.pct_of_peak_sustained_active": 100 * resident / (trace.active_cycles * trace.max_warps),
        "smsp__average_warp_latency_per_inst_issued.ratio": resident / issued,
        **{STALL_METRIC.format(name): cycles / issued for name, cycles in stalls.items()},
        **{f"{name}_pct": 100 * cycles / resident for name, cycles in zip(PHASE_NAMES, phases, strict=True)},
    }


def _pipe_metrics(trace: Trace, elapsed: float) -> Metrics:
    busy, metrics = trace.samples[-1]["pipes"], {}
    for span, cycles in ("active", trace.active_cycles), ("elapsed", elapsed * trace.sm_count):
        for pipe in Pipe.TENSOR, Pipe.ALU, Pipe.FMA, Pipe.FP64:
            name = f"sm__pipe_{pipe.name.lower()}_cycles_active.avg.pct_of_peak_sustained_{span}"
            metrics[name] = 100 * busy[pipe] / (SCHEDULERS * cycles)
        metrics[f"lsu_busy_pct_{span}"] = 100 * busy[Pipe.LSU] / cycles
    return metrics


def _l1_metrics(trace: Trace) -> Metrics:
    steps = trace.steps
    loads = np.isin(steps["op"], (Op.LOAD, Op.LDMATRIX))
    stores = steps["op"] == Op.STORE
    conflicts = steps["wavefronts"] - steps["ideal_wavefronts"]
    return {
        "memory_l1_wavefronts_shared": (steps["wavefronts"] + steps["row_wavefronts"]).sum(),
        "memory_l1_wavefronts_shared_ideal": steps["ideal_wavefronts"].sum(),
        "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum": steps["pipe_wavefronts"].sum(),
        "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum": steps["wavefronts"][loads].sum(),
        "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum": steps["wavefronts"][stores].sum(),
        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum": conflicts.sum(),
        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum": conflicts[loads].sum(),
        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum": conflicts[stores].sum(),
        **{
            f"l1tex__t_sectors_pipe_lsu_mem_{space}_op_{op}.sum": steps["sectors"][in_space & of_op].sum()
            for space, in_space in (("global", ~steps["local"]), ("local", steps["local"]))
            for op, of_op in (("ld", loads | (steps["op"] == Op.CP_ASYNC)), ("st", stores))
        },
    }


def _memory_metrics(trace: Trace, gpu: Gpu, seconds: float) -> Metrics:
    totals = trace.samples[-1]
    l2_bytes = totals["l2_read_bytes"] + totals["l2_write_bytes"]
    link_bytes = totals["l2_link_bytes"] / gpu.l2.partitions  # each way
    dram_bytes = totals["dram_read_bytes"] + totals["dram_write_bytes"]
    most_dram_bytes = gpu.dram.peak_gb_per_s * 1e9 * seconds
    return {
        "lts__t_sectors_srcunit_tex_op_read.sum": totals["l2_read_bytes"] / SECTOR_BYTES,
        "lts__t_sectors_srcunit_tex_op_write.sum": totals["l2_write_bytes"] / SECTOR_BYTES,
        "l2_read_hit_pct": 100 * (1 - totals["l2_missed_bytes"] / max(totals["l2_read_bytes"], 1)),
        "l2_busy_pct": 100 * max(l2_bytes / gpu.l2.gb_per_s, link_bytes / gpu.l2.link_gb_per_s) / (1e9 * seconds),
        "dram__bytes_read.sum": totals["dram_read_bytes"],
        "dram__bytes_write.sum": totals["dram_write_bytes"],
        "dram__throughput.avg.pct_of_peak_sustained_elapsed": 100 * dram_bytes / most_dram_bytes,
    }
