"""Special registers."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from warpsim.hardware.tensor_cores import HOPPER
from warpsim.isa.atoms import WARP_SIZE
from warpsim.program.flags import Flag
from warpsim.program.instructions import Address, Register
from warpsim.program.opcodes import Op
from warpsim.program.program import CLUSTERS, DYNAMIC_SHARED_BYTES, GRID, LAUNCH_NUMBER, SHARED_BYTES, Symbol
from warpsim.ptx.lowering.capabilities import require_capability
from warpsim.ptx.lowering.emitter import SPECIAL_REGISTERS, Emitter
from warpsim.ptx.lowering.words import LONG

POLLING_STEPS = 3
"""A loop that polls the clock reads it, subtracts and compares, each in turn."""
GRID_WORKSPACE = "the grid's workspace"
GROUP_SCRATCH_BYTES = 288

_BY_THREAD: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "%laneid": lambda thread: thread % WARP_SIZE,
    "%warpid": lambda thread: thread // WARP_SIZE,
    "%lanemask_eq": lambda thread: 1 << (thread % WARP_SIZE),
    "%lanemask_lt": lambda thread: (1 << (thread % WARP_SIZE)) - 1,
    "%lanemask_le": lambda thread: (2 << (thread % WARP_SIZE)) - 1,
    "%lanemask_ge": lambda thread: -(1 << (thread % WARP_SIZE)),
    "%lanemask_gt": lambda thread: -(2 << (thread % WARP_SIZE)),
}


def _by_thread(formula: Callable[[np.ndarray], np.ndarray], e: Emitter) -> Register:
    return e.per_thread(formula(np.arange(e.geometry.threads)))


def _thread_index(axis: int, e: Emitter) -> Register:
    block = e.geometry.block
    return _by_thread(lambda thread: thread // math.prod(block[:axis]) % block[axis], e)


def _block_index(axis: int, e: Emitter) -> Register:
    return e.compute(Op.FROM_UNIFORM, uniform_src=(e.builder.block[axis].register,))


def _by_cluster(op: Op, axis: int, e: Emitter) -> Register:
    return e.compute(op, _block_index(axis, e), e.literal(e.geometry.cluster[axis]))


def rank_in_cluster(e: Emitter) -> Register:
    rank, cluster = e.literal(0), e.geometry.cluster
    for axis in range(3):
        if cluster[axis] > 1:
            rank = e.compute(Op.FMA, _by_cluster(Op.REM, axis, e), e.literal(math.prod(cluster[:axis])), rank)
    return rank


def _time(ticks_per_cycle: float, e: Emitter) -> Register:
    """Values come before timing. So a thread's clock moves only when it is read, by a trip of a polling loop.

    The step is volatile, so that such a loop is not taken for one that counts.
    """
    e.notes.append("%clock and %globaltimer count how often a thread reads them, so they can't time its code")
    if ticks_per_cycle not in e.clocks:
        e.clocks[ticks_per_cycle] = e.new()
        with e.in_prologue(), e.guarded(None):
            e.emit(Op.MOV, [e.clocks[ticks_per_cycle]], [e.zero], LONG)
    clock = e.clocks[ticks_per_cycle]
    trip = e.gpu.sm.branch_cycles + POLLING_STEPS * e.gpu.pipes.alu.latency_cycles
    e.emit(Op.ADD, [clock], [clock, e.literal(math.ceil(trip * ticks_per_cycle))], LONG, flags=Flag.VOLATILE)
    return e.compute(Op.MOV, clock, kind=LONG)


def _clock(e: Emitter) -> Register:
    return _time(1, e)


def _timer(e: Emitter) -> Register:
    return _time(1e3 / e.gpu.clock.boost_mhz, e)


def _half(read: Callable[[Emitter], Register], high: bool, e: Emitter) -> Register:
    return e.compute(Op.BFE, read(e), e.literal(32 * high), e.literal(32), kind=LONG)


def _sm_number(e: Emitter) -> Register:
    e.notes.append("%smid is the block's number modulo the SMs, wherever the block is timed")
    number = _block_index(2, e)
    for axis in 1, 0:
        number = e.compute(Op.FMA, number, e.given(Symbol(GRID[axis])), _block_index(axis, e))
    return e.compute(Op.REM, number, e.literal(e.gpu.sm.count))


def _grid_workspace(e: Emitter) -> Register:
    """Cooperative groups keep the grid's barrier there."""
    return e.given(Symbol(e.storage.reserve(GRID_WORKSPACE, "global", "u32", 2).symbol))


def _group_scratch(e: Emitter) -> Register:
    """Cooperative groups' tiles of several warps meet there, and count on zeros. Here it is static shared memory."""
    threads = e.geometry.threads
    if e.group_scratch is None:
        e.group_scratch = start = e.storage.reserve("scratch", "shared", "b64", GROUP_SCRATCH_BYTES // 8).address
        with e.in_prologue(), e.guarded(None):
            for first in range(0, GROUP_SCRATCH_BYTES // 8, threads):
                words = e.per_thread(8 * np.minimum(first + np.arange(threads), GROUP_SCRATCH_BYTES // 8 - 1))
                e.emit(Op.STORE, (), [e.zero], LONG, shared=Address(offset=start, lanes=e.in_window(words)), width=8)
            e.emit(Op.BARRIER)
    return e.in_window(e.literal(e.group_scratch))


def _shared_bytes(e: Emitter) -> Register:
    """The block's shared memory, rounded up to the unit in which an SM allocates it."""
    unit = e.gpu.sm.shared_bytes_unit
    units = e.compute(Op.DIV, e.given(Symbol(SHARED_BYTES, unit - 1)), e.literal(unit))
    return e.compute(Op.MUL, units, e.literal(unit))


def _is_explicit_cluster(e: Emitter) -> Register:
    return e.literal(math.prod(e.geometry.cluster) > 1 or "reqnctapercluster" in e.directives)


def _on_hopper(name: str, read: Callable[[Emitter], Register], e: Emitter) -> Register:
    require_capability(name, HOPPER, e.gpu)
    return read(e)


_BY_AXIS: dict[str, Callable[[int, Emitter], Register]] = {
    "%tid": _thread_index,
    "%ctaid": _block_index,
    "%ntid": lambda axis, e: e.given(e.geometry.block[axis]),
    "%nctaid": lambda axis, e: e.given(Symbol(GRID[axis])),
    "%clusterid": partial(_by_cluster, Op.DIV),
    "%cluster_ctaid": partial(_by_cluster, Op.REM),
    "%cluster_nctaid": lambda axis, e: e.given(e.geometry.cluster[axis]),
    "%nclusterid": lambda axis, e: e.given(Symbol(CLUSTERS[axis])),
}
SPECIAL_REGISTERS.update(
    {name: partial(_by_thread, formula) for name, formula in _BY_THREAD.items()}
    | {f"{name}.{x}": partial(read, axis) for name, read in _BY_AXIS.items() for axis, x in enumerate("xyz")}
)
SPECIAL_REGISTERS.update(
    {
        "WARP_SZ": lambda e: e.literal(WARP_SIZE),
        "%nsmid": lambda e: e.given(e.gpu.sm.count),
        "%nwarpid": lambda e: e.given(e.gpu.sm.max_warps),
        "%dynamic_smem_size": lambda e: e.given(Symbol(DYNAMIC_SHARED_BYTES)),
        "%cluster_ctarank": rank_in_cluster,
        "%cluster_nctarank": lambda e: e.given(math.prod(e.geometry.cluster)),
        "%is_explicit_cluster": _is_explicit_cluster,
        "%total_smem_size": _shared_bytes,
        "%aggr_smem_size": lambda e: e.given(Symbol(SHARED_BYTES, e.gpu.sm.shared_bytes_reserved)),
        "%reserved_smem_offset_1": _group_scratch,
        "%smid": _sm_number,
        "%gridid": lambda e: e.given(Symbol(LAUNCH_NUMBER)),
        "%clock64": _clock,
        "%clock": partial(_half, _clock, False),
        "%clock_hi": partial(_half, _clock, True),
        "%globaltimer": _timer,
        "%globaltimer_lo": partial(_half, _timer, False),
        "%globaltimer_hi": partial(_half, _timer, True),
        "%envreg1": partial(_half, _grid_workspace, True),
        "%envreg2": partial(_half, _grid_workspace, False),
    }
)
SPECIAL_REGISTERS.update({f"%envreg{number}": partial(Emitter.given, value=0) for number in (0, *range(3, 32))})
SPECIAL_REGISTERS.update(
    {
        name: partial(_on_hopper, name, read)
        for name, read in SPECIAL_REGISTERS.items()
        if "cluster" in name or name == "%aggr_smem_size"
    }
)
