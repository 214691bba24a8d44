"""What a kernel's start costs: its constants, and code that no cache holds yet."""

import math

from warpsim.hardware.model import Gpu
from warpsim.jit import Record, inline
from warpsim.program.invocation import Invocation
from warpsim.program.opcodes import TENSOR_COPIES
from warpsim.program.program import Program

ALL_FETCHED = 0xFFFFFFFF
STRAGGLER_INSTRUCTIONS = 1000
"""For which a model states `straggler_ns`."""


def start_cycles(program: Program, gpu: Gpu, invocation: Invocation, mhz: float, cold: bool) -> int:
    """Until the first blocks issue.

    The SM that is unluckiest with cold code ends the kernel, so its delay is charged to all. That is a sum of random
    waits, and grows as the root of their number. The worst among many SMs grows as the logarithm of theirs.
    """
    dispatch, nanoseconds = gpu.dispatch, gpu.dispatch.start_ns
    cycles = program.parameter_lines * dispatch.parameter_cycles
    if gpu.cluster and math.prod(program.cluster) > 1:
        cycles += gpu.cluster.start_cycles
    if cold and any(i.op in TENSOR_COPIES for i in program.instructions):  # TMA reads their maps from memory
        nanoseconds += gpu.l2.latency_ns + gpu.dram.latency_ns
    if cold:
        crowding = math.log1p(min(invocation.launch.blocks, gpu.sm.count) - 1) / math.log(gpu.sm.count + 1)
        nanoseconds += dispatch.straggler_ns * crowding * math.sqrt(len(program.instructions) / STRAGGLER_INSTRUCTIONS)
    return round(cycles + nanoseconds * mhz / 1e3)


def fetch_figures(program: Program, gpu: Gpu, cold: bool) -> dict[str, object]:
    """The fields of FETCH."""
    dispatch, size = gpu.dispatch, gpu.sm.instruction_bytes
    return {
        "is_cold": cold,
        "program": len(program.instructions),
        "preloaded": dispatch.preloaded_code_bytes // size,
        "sm_capacity": gpu.sm.instruction_cache_bytes // size,
        "gpc_capacity": gpu.gpc.instruction_cache_bytes // size,
        "gpc_cycles": dispatch.fetch_cycles,
        "l2_cycles": dispatch.l2_fetch_cycles,
        "dram_cycles": dispatch.dram_fetch_cycles,
        "jump_cycles": dispatch.jump_cycles,
        "lead_cycles": dispatch.fetch_lead_cycles,
    }


@inline
def start_fetching(chip: Record, warp: Record, is_first: bool, cycle: int) -> None:
    """An SM's later blocks find the program where its first ones have left it."""
    fetch = chip.fetch
    warp.cold_from = fetch.preloaded if is_first and fetch.is_cold else ALL_FETCHED
    warp.fetch_cycles = fetch.gpc_cycles if is_first and fetch.is_cold else _cycles_again(fetch, fetch.program)
    warp.fetched = 0 if warp.fetch_cycles else ALL_FETCHED
    warp.fetched_at = max(cycle, chip.start_cycles)


@inline
def fetch_next(chip: Record, warp: Record, now: int) -> None:
    """On a warp's first pass, instructions arrive at a steady rate and only a little ahead of their use."""
    if warp.pc > warp.fetched:
        fetch = chip.fetch
        each = fetch.dram_cycles if warp.pc >= warp.cold_from else warp.fetch_cycles
        cycles = min((warp.pc - warp.fetched) * each, max(each, fetch.jump_cycles))
        warp.fetched = warp.pc
        warp.fetched_at = max(warp.fetched_at, now - fetch.lead_cycles) + cycles


@inline
def go_round(chip: Record, warp: Record, end: int) -> None:
    """The warp has jumped back from `end`. A loop that outgrows the SM's cache is fetched on every trip."""
    if end - warp.pc > chip.fetch.sm_capacity:
        warp.fetched, warp.cold_from = warp.pc, max(warp.cold_from, end)
        warp.fetch_cycles = _cycles_again(chip.fetch, end - warp.pc)


@inline
def _cycles_again(fetch: Record, instructions: int) -> float:
    """For each of so many, when they have been run before."""
    if instructions <= fetch.sm_capacity:
        return 0.0
    return fetch.gpc_cycles if instructions <= fetch.gpc_capacity else fetch.l2_cycles
