"""The executor's loop: a warp runs until it blocks, and then the next one has its turn."""

from typing import NamedTuple

import numpy as np

from warpsim.execute.alu.arithmetic import run_arithmetic
from warpsim.execute.control import exit_warp, run_control
from warpsim.execute.gen5.allocation import check_freed
from warpsim.execute.gen5.launch_control import launch
from warpsim.execute.gen5.state import Gen5
from warpsim.execute.lanes import give_way, reconverge, start_lanes, wake
from warpsim.execute.lsu.memory import run_memory
from warpsim.execute.sanitizer.hazards import start_epochs
from warpsim.execute.sanitizer.kinds import Fault
from warpsim.execute.sanitizer.ordering import acquire_from_cluster, release_to_cluster, start_ordering
from warpsim.execute.state import Code, Memory, Outcome, SharedMemory, Status
from warpsim.execute.tracing import end_trace, run_tracing, start_trace
from warpsim.execute.units.state import Cluster, start_member
from warpsim.execute.waiting import end_round, start_polls
from warpsim.execute.warp import run_across_lanes
from warpsim.hardware.model import BARRIERS
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, entry, inline, routine
from warpsim.jit.intrinsics import clear_bytes
from warpsim.jit.linking import call_at
from warpsim.jit.vectors import lanes_less, load, splat, store
from warpsim.program.clusters import block_of
from warpsim.program.flags import NEGATE_GUARD
from warpsim.program.opcodes import Op, Unit
from warpsim.program.uniform import run_uniform, start_uniforms

LONGEST_ROUND = 50_000
"""Instructions of one block, after which the first warp has its turn again."""


class Links(NamedTuple):
    """The addresses of the parts that are compiled apart from the interpreter. One that a kernel doesn't use is 0."""

    tensor_core: int
    units: int
    gen5: int


@entry
def advance(
    blocks: np.ndarray,
    registers: np.ndarray,
    code: Code,
    memory: Memory,
    shared: SharedMemory,
    cluster: Cluster,
    gen5: Gen5,
    links: Links,
    stop: int,
    until: int,
    patience: int,
) -> int:
    """Runs clusters in launch order, up to number `stop`, a fault, a count of `until` instructions, or one that waits.

    It returns an `Outcome`. A cluster waits once its warps have polled in vain for `patience` rounds. The next call
    goes on just where this one stopped, so the order of the warps owes nothing to `until`.
    """
    first = blocks[0]
    while first.cluster < stop:
        if links.gen5 and not first.started and not launch(gen5, first.cluster):
            _move_on(blocks)
            continue
        if not first.started:
            _start_cluster(registers, code, memory, cluster, links.units != 0)
        while first.turn < len(blocks) * first.warp_count:
            rank, number = divmod(first.turn, first.warp_count)
            block = blocks[rank]
            warp = blocks[rank].warps[number]
            before = blocks[rank].instructions
            own = SharedMemory(shared.bytes[rank], shared.writes[rank], shared.reads[rank])
            pause = min(until, block.earlier_instructions + block.max_instructions + 1)
            limit = min(pause, block.new_round_at)
            _run_warp(block, warp, registers[rank, number], code, memory, own, cluster, gen5, links, limit)
            first.round_has_run |= block.instructions > before
            _pass_turn(first, block, warp)
            if links.gen5 and block.live_warps == 0:
                check_freed(gen5, block)
            if block.fault.kind != Fault.NONE or block.instructions >= pause:
                return Outcome.RAN.value
        has_run, first.turn, first.round_has_run = first.round_has_run, 0, False
        if _have_exited(blocks):
            _move_on(blocks)
        else:
            outcome = end_round(blocks, has_run, patience)
            if outcome != Outcome.RAN or first.fault.kind != Fault.NONE:
                return outcome
    return Outcome.RAN.value


@inline
def _pass_turn(first: Record, block: Record, warp: Record) -> None:
    """A warp that can go on keeps it, but not for ever, since it may be waiting in a way that doesn't show."""
    if block.instructions >= block.new_round_at:
        first.turn, block.new_round_at = 0, block.instructions + LONGEST_ROUND
    elif warp.status != Status.RUNNING:
        first.turn += 1


@inline
def _have_exited(blocks: np.ndarray) -> bool:
    live_warps = 0
    for rank in range(len(blocks)):
        live_warps += blocks[rank].live_warps
    return live_warps == 0


@inline
def _move_on(blocks: np.ndarray) -> None:
    for rank in range(len(blocks)):
        blocks[rank].cluster, blocks[rank].started = blocks[rank].cluster + 1, False


@inline
def _start_cluster(registers: np.ndarray, code: Code, memory: Memory, cluster: Cluster, has_units: bool) -> None:
    for rank in range(len(cluster.blocks)):
        block = cluster.blocks[rank]
        if has_units:
            start_member(cluster, block)
        _start(block, code.uniforms, memory)
        _clear(block, registers[rank], code.cleared, cluster.shared.bytes[rank], memory.origin)


@routine
def _start(block: Record, uniforms: np.ndarray, memory: Memory) -> None:
    block.number = block_of(block.cluster, block.rank, block.grid, block.cluster_shape)
    block.started, block.live_warps, block.earlier_instructions = True, block.warp_count, block.instructions
    block.new_round_at = block.instructions + LONGEST_ROUND
    for barrier in range(BARRIERS):
        block.arrived[barrier] = 0
    for number in range(block.warp_count):
        warp = block.warps[number]
        warp.number, warp.status, warp.last_shared = number, Status.RUNNING.value, 0
        start_lanes(warp, min(WARP_SIZE, block.threads - number * WARP_SIZE))
        start_trace(block, warp, memory.address_trace)
        start_uniforms(warp.uniforms, uniforms, block.grid, block.number, number)
    start_epochs(block)
    start_ordering(block)
    start_polls(block)


@inline
def _clear(block: Record, registers: np.ndarray, cleared: np.ndarray, shared: np.ndarray, origin: np.ndarray) -> None:
    """A block finds nothing that another has left, so it doesn't matter which one ran before it."""
    for number in range(block.warp_count):
        for place in range(len(cleared)):
            store(registers[number, cleared[place]], splat(0, np.int64))
    clear_bytes(shared, 0, len(shared))
    for start in (block.frames, block.frame_flags):
        if start:
            clear_bytes(origin, start, block.frame_bytes)


@inline
def _run_warp(
    block: Record,
    warp: Record,
    registers: np.ndarray,
    code: Code,
    memory: Memory,
    shared: SharedMemory,
    cluster: Cluster,
    gen5: Gen5,
    links: Links,
    until: int,
) -> None:
    if warp.status == Status.POLLING:
        warp.status = Status.RUNNING.value
        if warp.asleep:
            wake(warp, warp.asleep)
    while warp.status == Status.RUNNING and block.fault.kind == Fault.NONE and block.instructions < until:
        if warp.active == 0 or warp.pc >= warp.rejoin:
            if not reconverge(warp):
                _exit(block, warp, memory)
            continue
        if warp.behind and code.rules[warp.pc].aligned:
            give_way(warp)
            continue
        i = code.instructions[warp.pc]
        lanes, unit = _guarded_lanes(i, warp, registers), i.unit
        if unit == Unit.ARITHMETIC:
            run_arithmetic(i, lanes, registers, code.operands, block.results[:])
        elif unit == Unit.UNIFORM:
            run_uniform(i, warp.uniforms)
        elif unit == Unit.TRACE:
            run_tracing(i, lanes, block, warp, registers, code, memory, len(shared.bytes))
        elif unit == Unit.WARP:
            run_across_lanes(i, lanes, block, warp, registers, code)
        elif unit == Unit.MEMORY:
            run_memory(i, lanes, block, warp, registers, code, memory, shared)
        elif unit != Unit.CONTROL:
            _run_linked(i, lanes, block, warp, registers, code, memory, cluster, gen5, links)
        warp.pc += 1
        if unit == Unit.CONTROL:
            run_control(i, lanes, block, warp, registers, code, memory.locks)
        if warp.status < Status.POLLING:
            block.instructions += 1
        elif warp.status == Status.GATHERING or block.polls.stalled:
            give_way(warp)


@inline
def _run_linked(
    i: Record,
    lanes: int,
    block: Record,
    warp: Record,
    registers: np.ndarray,
    code: Code,
    memory: Memory,
    cluster: Cluster,
    gen5: Gen5,
    links: Links,
) -> None:
    """An instruction of one of the parts that are compiled apart."""
    rule = code.rules[warp.pc]
    block.accepts = rule.accepted
    if rule.gen5:
        call_at(links.gen5, (i, lanes, block, warp, registers, code, cluster, gen5))
    elif i.unit == Unit.MATRIX or i.op == Op.WGMMA:
        if lanes:
            call_at(links.tensor_core, (i, lanes, block, warp, registers, code, cluster))
    else:
        if rule.releases and lanes:
            release_to_cluster(block, warp, memory)
        call_at(links.units, (i, lanes, block, warp, registers, code, memory, cluster))
        if rule.acquires and lanes and warp.status == Status.RUNNING:
            acquire_from_cluster(warp, memory)


@inline
def _exit(block: Record, warp: Record, memory: Memory) -> None:
    exit_warp(block, warp)
    if block.trace_words:
        end_trace(block, warp, memory.address_trace)


@inline
def _guarded_lanes(i: Record, warp: Record, registers: np.ndarray) -> int:
    if i.guard < 0:
        return warp.active
    passing = lanes_less(load(registers[i.guard]) << 63, 0)
    return warp.active & (~passing if i.flags & NEGATE_GUARD else passing)
