"""What to tell the user when a program does something undefined."""

import numpy as np

from warpsim.errors import KernelFaultError
from warpsim.execute.sanitizer.checks import Checks
from warpsim.execute.state import ACCEPTABLE, FIRST_MBARRIER_AGENT, MAX_WARPS, NO_PC, Access, Fault, Status
from warpsim.execute.units.rules import BROKEN, Rule
from warpsim.execute.units.state import FIRST_REMOTE_AGENT, Cluster
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction
from warpsim.program.invocation import Buffer
from warpsim.program.listing import place_of, unmet
from warpsim.program.opcodes import COLLECTIVES, Op, Unit
from warpsim.program.program import LOCAL_MEMORY, PARAMETERS, Program
from warpsim.program.scalars import MAX_MBARRIERS
from warpsim.program.tensor_memory import LANE_SHIFT

NULL_PAGE = 2048
FAR = 1 << 28
"""Bytes. An access that misses its array by more than this hardly has a merely wrong index."""
LONGEST_INDEXED = 1 << 40
"""In bytes: 2^32 elements of a large struct."""
_LIVELINESS = (Status.RUNNING, Status.GATHERING, Status.POLLING, Status.AT_BARRIER, Status.EXITED)
_BETWEEN_WARPS = (Fault.READ_RACES_WRITE, Fault.WRITE_RACES_READ, Fault.WRITE_RACES_WRITE)
_CAUSES = {
    Fault.OUT_OF_RANGE: "out-of-range access: {outside}",
    Fault.MISALIGNED: "misaligned access: {place} is not a multiple of {width}",
    Fault.UNINITIALISED: "uninitialised read: {unwritten}",
    Fault.COPY_NOT_AWAITED: "missing cp.async wait: {other}'s copy to {place} may still be in flight",
    Fault.READ_RACES_WRITE: "{race}: it reads {place}, which {other} wrote, with {lack}",
    Fault.WRITE_RACES_READ: "{race}: it writes {place}, which {other} read, with {lack}",
    Fault.WRITE_RACES_WRITE: "{race}: it writes {place}, which {other} wrote, with {lack}",
    Fault.NOT_ACQUIRED: (
        "{race}: it reads {place}, which {other} wrote and released, with no fence or acquire after its wait; "
        "its L1 may still hold the old value"
    ),
    Fault.NO_PROXY_FENCE: "missing fence.proxy.async: it reads {place}, which {other} wrote with an ordinary store",
    Fault.NO_MBARRIER: "uninitialised mbarrier: there is none at {place}, or a wait names another block's",
    Fault.TOO_MANY_MBARRIERS: f"a block may have up to {MAX_MBARRIERS} mbarriers",
    Fault.EXTRA_ARRIVAL: "too many arrivals: the mbarrier at {place} has had all that its phase expects",
    Fault.LANE_RACES_LANE: "{race}: it reads {place}, which lane {lane} of its warp wrote, with no __syncwarp between",
    Fault.LANES_COLLIDE: "{race}: it and another lane of its warp write different values to {place}",
    Fault.OUTSIDE_MASK: "wrong mask: this thread's own lane is not in the mask {mask} that it gives",
    Fault.MASKS_DIFFER: "wrong mask: this thread's mask {mask} names lane {lane}, which gives a different one",
    Fault.SOURCE_OUTSIDE_MASK: "wrong mask: it shuffles a value from lane {lane}, which is not in its mask {mask}",
    Fault.BARRIER_SKIPPED: "divergent barrier: this thread never reaches the barrier at which others of its block wait",
    Fault.BAD_METADATA: (
        "undefined sparsity metadata: this thread has the nibble 0b{value:04b} for values of A that are not zero. Its "
        "two indices must differ, and with ::ordered_metadata the low one must be less; tf32 takes 0b0100 or 0b1110"
    ),
    Fault.CELL_UNWRITTEN: (
        "uninitialised read: nothing has written {cell} yet; if an MMA or another warp is meant to, a wait is missing"
    ),
    Fault.MMA_NOT_AWAITED: "missing wait: {other} may still use {cell}; wait for the mbarrier of its tcgen05.commit",
    Fault.STORE_NOT_AWAITED: "missing tcgen05.wait::st: {other}'s store to {cell} may still be in flight",
    Fault.LOAD_NOT_AWAITED: "missing tcgen05.wait::ld: {other}'s load from {cell} may still be in flight",
    Fault.CELL_RACE: "tensor-memory race: it and {other} use {cell}, and one writes, with no barrier between",
    Fault.NO_FENCE_BEFORE: (
        "missing tcgen05.fence::before_thread_sync: {other} used {cell}, and that warp needs the fence between there "
        "and its barrier or arrival"
    ),
    Fault.NO_FENCE_AFTER: (
        "missing tcgen05.fence::after_thread_sync: {other} used {cell}, and this warp needs the fence between its "
        "barrier or wait and here"
    ),
    Fault.TRACE_FULL: "a warp has too many branches and accesses to time: use fast timing, or a smaller problem",
}


class OutOfRangeError(KernelFaultError):
    address: int | None = None
    """If it is in global memory. It may be the host's, which differs from run to run, so the message has an offset."""


class MisalignedError(KernelFaultError):
    """A load, a store or an atomic has an address that is no multiple of its width."""


class FailedAssertionError(KernelFaultError):
    """The condition of an `assert` in the kernel is false."""


def fault_error(checks: Checks, blocks: np.ndarray, rank: int, cluster: Cluster) -> KernelFaultError:
    program, block = checks.program, blocks[rank]
    fault, kind = block["fault"], Fault(block["fault"]["kind"])
    if kind == Fault.DEADLOCK:
        return KernelFaultError("\n".join(line for block in blocks for line in _waits(program, block, cluster)))
    instruction, address, shared = program.instructions[fault["pc"]], int(fault["address"]), fault["shared"]
    buffers = checks.invocation.buffers
    around = None if shared or kind == Fault.OUT_OF_RANGE else _around(buffers, address)
    place = f"{'shared' if shared else 'global'} address {address:#x}"
    if around and around.name != LOCAL_MEMORY:
        place = "the address of " * (kind == Fault.MISALIGNED) + f"byte {address - around.address} of {around.name}"
    elsewhere = not shared and kind in (*_BETWEEN_WARPS, Fault.NOT_ACQUIRED) and fault["other_block"] != block["number"]
    race = f"{'shared' if shared else 'global'}-memory race"
    if checks.table["access"][fault["pc"]] == Access.VOLATILE and Flag.VOLATILE in instruction.flags:
        race = f"volatile in place of a {'fence' if elsewhere else 'barrier'}, which is a {race}"
    cause = (BROKEN[Rule(fault["other_agent"])] if kind == Fault.BAD_OPERAND else _CAUSES[kind]).format(
        value=address,
        place=place,
        cell="lane {}, column {} of tensor memory".format(*divmod(address, 1 << LANE_SHIFT)),
        outside=f"{place} is outside the block's {checks.invocation.launch.shared_bytes} bytes"
        if shared
        else _outside(checks.meant_for(fault["pc"]), buffers, instruction, address),
        unwritten=_unwritten(place, shared, around),
        width=instruction.width,
        race=race,
        other=_agent_name(fault["other_agent"], program)
        + (f" of {_block_name(block, fault['other_block'])}" * bool(elsewhere)),
        lack="nothing to order them, such as a fence and then an atomic or a flag"
        if elsewhere
        else "no barrier between",
        lane=fault["other_agent"],
        mask=f"{address:#010x}",
    )
    error = error_at_fault(cause, program, block, _error_class(fault))
    if isinstance(error, OutOfRangeError) and kind == Fault.OUT_OF_RANGE and not shared:
        error.address = address
    return error


def _error_class(fault: Record) -> type[KernelFaultError]:
    rule = Rule(fault["other_agent"]) if fault["kind"] == Fault.BAD_OPERAND else None
    if fault["kind"] == Fault.OUT_OF_RANGE or rule in (Rule.STORE_OVERRUN, Rule.UNALLOCATED):
        return OutOfRangeError
    return MisalignedError if fault["kind"] == Fault.MISALIGNED else KernelFaultError


def error_at_fault(
    cause: str, program: Program, block: Record, error_class: type[KernelFaultError] = KernelFaultError
) -> KernelFaultError:
    fault = block["fault"]
    lines = [cause, f"{_thread_name(block, fault['warp'], fault['lane'])}, at {place_of(program, fault['pc'])}"]
    if ACCEPTABLE >> int(fault["kind"]) & 1 and (origin := program.instructions[fault["pc"]].origin):
        lines.append(f"If that is harmless, accept_races=[{origin.source or origin.line!r}] goes on past it.")
    return error_class("\n  ".join(lines))


def hang_error(
    program: Program, blocks: np.ndarray, cluster: Cluster, waiting: int, unstarted: int
) -> KernelFaultError:
    """`blocks` is the first of the clusters that wait."""
    cause = "deadlock: the kernel would hang, since its threads poll for a change that no thread will make"
    if unstarted:
        cause = (
            f"deadlock: the kernel would hang, since all {waiting * len(blocks)} blocks that fit on the GPU at once "
            f"wait, and the other {unstarted * len(blocks)} can't start until one of those ends"
        )
    return KernelFaultError("\n".join([cause, *(line for block in blocks for line in _waits(program, block, cluster))]))


def endless_error(program: Program, block: Record, limit: int) -> KernelFaultError:
    warp = min(block["warps"][: block["warp_count"]], key=lambda warp: _LIVELINESS.index(warp["status"]))
    active, pc = int(warp["active"]) or 1, min(warp["pc"], len(program.instructions) - 1)
    return KernelFaultError(
        f"endless loop: a block is past the limit of {limit} warp instructions. If it ends, raise max_instructions."
        f"\n  {_thread_name(block, warp['number'], (active & -active).bit_length() - 1)}, at {place_of(program, pc)}"
    )


def _around(buffers: list[Buffer], address: int) -> Buffer | None:
    return next((buffer for buffer in buffers if buffer.address <= address < buffer.end), None)


def _unwritten(place: str, shared: bool, buffer: Buffer | None) -> str:
    if shared:
        return (
            f"nothing in this block has written {place} yet; "
            "if another thread is meant to, a barrier or a wait is missing"
        )
    if buffer and buffer.name == LOCAL_MEMORY:
        return "the thread has not written that part of its local memory"
    return f"neither the host nor a kernel has written {place}"


def _outside(meant: list[Buffer], buffers: list[Buffer], instruction: Instruction, address: int) -> str:
    """By its offset in the buffer that it is `meant` for, or seems to be. A stray pointer has only its own value."""
    if Flag.LOCAL in instruction.flags:
        return f"the address is outside the thread's {instruction.count} bytes of local memory"
    choices = meant or [b for b in buffers if (b.bytes and b.name != PARAMETERS) or b.address == address]
    stray = f"global address {address:#x} is outside every buffer"
    if not choices or (address < NULL_PAGE and not meant):
        return stray + ": the pointer is null" * (0 <= address < NULL_PAGE)
    buffer = min(choices, key=lambda b: max(b.address - address, address - b.end))
    offset, other = address - buffer.address, _around(buffers, address)
    advice = _overflow(offset, buffer.bytes, instruction.width)
    if abs(offset) > LONGEST_INDEXED and not meant:
        return stray + advice
    landing = f", and lands in {other.name}" if other and other != buffer else ""
    byte = f"byte {offset} of {buffer.name}, which has {buffer.bytes}"
    return f"the address is outside its buffer: it is {byte}{landing}{advice}"


def _overflow(offset: int, size: int, width: int) -> str:
    """An index that has wrapped is off by 2^32 elements, and an element is no wider than the access."""
    steps = [(1 << 32 + shift) * (1 if offset < 0 else -1) for shift in range(max(width, 1).bit_length())]
    if meant := [offset + step for step in steps if 0 <= offset + step < size and abs(offset) > FAR]:
        return f". Its index has overflowed 32 bits: in 64 it would be byte {meant[0]}"
    if abs(offset) > LONGEST_INDEXED:
        return ". No index of 32 bits reaches so far, so the pointer itself may be wrong, or the host's"
    return ". So far off, its index has probably overflowed 32 bits" * (offset < -FAR or offset - size > FAR)


def _thread_name(block: Record, warp: int, lane: int) -> str:
    return f"thread {warp * WARP_SIZE + lane} (warp {warp}) of {_block_name(block)}"


def _block_name(block: Record, number: int | None = None) -> str:
    """Its own, or that of another in its grid."""
    (x, y, _), number = block["grid"], block["number"] if number is None else number
    return f"block ({number % x}, {number // x % y}, {number // (x * y)})"


def _agent_name(agent: int, program: Program) -> str:
    if agent >= FIRST_MBARRIER_AGENT:
        return "a TMA load" if agent < FIRST_REMOTE_AGENT else "another block of the cluster"
    queue, warp = divmod(agent, MAX_WARPS)
    mma = "tcgen05.mma or tcgen05.cp" if Unit.TCGEN05 in program.units else "wgmma"
    return f"warp {warp}" + ("", "", f"'s {mma}", "'s TMA store")[queue]


def _waits(program: Program, block: Record, cluster: Cluster) -> list[str]:
    lines, wrong_mask = [], False
    for warp in block["warps"][: block["warp_count"]]:
        groups = _groups(warp)
        for pc, lanes in groups.items():
            instruction, name = program.instructions[pc], f"warp {warp['number']}"
            who = f"{name} waits" if len(groups) == 1 else f"lanes {lanes:#010x} of {name} wait"
            lines.append(f"  {who} at {place_of(program, pc)}")
            wrong_mask |= instruction.op in COLLECTIVES and bool(lanes & warp["gathered"])
            if instruction.op == Op.MBARRIER_WAIT:
                lines[-1] += unmet(instruction.note, cluster.mbarriers[block["rank"], warp["barrier"]])
    cause = " a wrong mask names lanes that never come" * (wrong_mask and not block["polls"]["futile_trips"])
    return [f"deadlock in {_block_name(block)}:{cause}", *lines] if lines else []


def _groups(warp: Record) -> dict[int, int]:
    """The masks of the lanes at each pc."""
    groups = dict[int, int]()
    for lane, parked in enumerate(warp["parked"].tolist()):
        if (pc := int(warp["pc"]) if warp["active"] >> lane & 1 else parked) != NO_PC:
            pc -= int(warp["status"] == Status.AT_BARRIER)
            groups[pc] = groups.get(pc, 0) | 1 << lane
    return dict(sorted(groups.items()))
