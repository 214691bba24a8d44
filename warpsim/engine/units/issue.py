"""Hands each instruction of an optional unit to that unit."""

from warpsim.engine.sm.addresses import lane_groups, read_scalars, remote_access
from warpsim.engine.sm.lsu import take_turn
from warpsim.engine.sm.scheduler import complete, hold
from warpsim.engine.state import Tables
from warpsim.engine.trace import Stall
from warpsim.engine.units.mbarriers import arrive, check_cluster_barrier, find, initialise, signal, wait
from warpsim.engine.units.state import CLUSTER_BARRIER
from warpsim.engine.units.tcgen05 import issue_tcgen05
from warpsim.engine.units.tma import issue_cluster_copy, issue_copy
from warpsim.engine.units.wgmma import arrive_at_fence, issue_wgmma
from warpsim.jit import Record, i64, inline, routine
from warpsim.layout.units import BANK_BYTES
from warpsim.program.clusters import split_address
from warpsim.program.opcodes import Op, Unit
from warpsim.program.scalars import ARRIVALS, DROPPED, EXPECTED_BYTES, MBARRIER, PARITY


@routine
def issue_to_unit(chip: Record, sm: Record, scheduler: Record, warp: Record, tables: Tables, now: int) -> None:
    instruction = tables.instructions[warp.pc]
    op = instruction.op
    if op == Op.WGMMA:
        issue_wgmma(chip, sm, scheduler, warp, tables.decoded[warp.pc], now)
    elif op == Op.WGMMA_FENCE:
        arrive_at_fence(sm, warp, tables, now)
    elif op == Op.PROXY_FENCE:
        hold(warp, max(now, warp.dequeued_at) + sm.units.tma.fence_cycles, Stall.LONG_SCOREBOARD)
    elif op == Op.CLUSTER_ARRIVE:
        sm.units.warps[warp.slot].cluster_arrivals += 1
        sm.units.members[warp.block].at_cluster_barrier += 1
        check_cluster_barrier(chip, sm, warp, now)
    elif op == Op.CLUSTER_WAIT:
        arrivals = sm.units.warps[warp.slot].cluster_arrivals
        sm.units.members[warp.block].cluster_waits = arrivals
        wait(sm, warp, CLUSTER_BARRIER, arrivals - 1, Stall.BARRIER)
    elif op == Op.CLUSTER_LOAD or op == Op.CLUSTER_STORE or op == Op.CLUSTER_ATOMIC:
        _access_cluster(chip, sm, scheduler, warp, tables, now)
    elif instruction.unit == Unit.MBARRIER or instruction.unit == Unit.TMA:
        _through_lsu(chip, sm, scheduler, warp, op, tables, now)
    elif instruction.unit == Unit.TCGEN05 or instruction.unit == Unit.LAUNCH_CONTROL:
        issue_tcgen05(chip, sm, scheduler, warp, tables, now)


@inline
def _access_cluster(chip: Record, sm: Record, scheduler: Record, warp: Record, tables: Tables, now: int) -> None:
    """The LSU waits while the network takes its packets. A load asks by lines, and an atomic sends sectors each way."""
    instruction = tables.instructions[warp.pc]
    scoreboard = tables.decoded[warp.pc].signal
    sectors, lines = remote_access(warp, tables)
    packets = sectors
    if instruction.op != Op.CLUSTER_STORE:
        packets += lines if instruction.op == Op.CLUSTER_LOAD else sectors
    wavefronts = max(1, instruction.width // BANK_BYTES, i64(packets * chip.packet_cycles))
    start = take_turn(chip, sm, scheduler, warp, wavefronts, now)
    done = start + wavefronts + chip.shared_latency + 2 * sm.units.cluster.signal_cycles
    complete(warp, scoreboard, done)


@inline
def _through_lsu(chip: Record, sm: Record, scheduler: Record, warp: Record, op: int, tables: Tables, now: int) -> None:
    """mbarrier instructions and copies wait in the LSU's queue, for one turn for each group of lanes."""
    for group in range(lane_groups(warp, tables)):
        lanes = read_scalars(warp, tables, group, sm.units.scalars)
        take_turn(chip, sm, scheduler, warp, 1, now)
        if tables.instructions[warp.pc].unit == Unit.MBARRIER:
            _use_mbarrier(sm, warp, op, lanes, tables, now)
        elif op == Op.CLUSTER_COPY:
            issue_cluster_copy(sm, warp, lanes, now)
        else:
            repeats = 1 if op == Op.TENSOR_STORE or op == Op.BULK_STORE else lanes  # like stores go out as one
            for _ in range(repeats):
                issue_copy(sm, warp, op, tables, now)


@inline
def _use_mbarrier(sm: Record, warp: Record, op: int, lanes: int, tables: Tables, now: int) -> None:
    given = sm.units.scalars
    rank, address = split_address(given[MBARRIER], sm.rank)
    arrivals, expected = lanes * given[ARRIVALS], lanes * given[EXPECTED_BYTES]
    if op == Op.MBARRIER_INIT:
        initialise(find(sm.units.members[warp.block], address), given[ARRIVALS])
    elif op == Op.MBARRIER_WAIT:
        wait(sm, warp, address, given[PARITY], Stall.LONG_SCOREBOARD)
    elif rank == sm.rank and (arrivals or expected):
        if given[DROPPED]:
            find(sm.units.members[warp.block], address).arrivals -= lanes * given[DROPPED]
        arrive(sm, warp.block, address, arrivals, expected, warp.dequeued_at, tables)
    elif arrivals or expected:
        signal(sm, warp, 1 << rank, address, arrivals, expected, now)
        sm.requests[sm.request_count - 1].dropped = lanes * given[DROPPED]
