"""What to tell the user when a program does something undefined."""

import numpy as np

from warpsim.errors import KernelFaultError
from warpsim.execute.sanitizer.checks import Checks
from warpsim.execute.sanitizer.kinds import FIRST_ACCEPTABLE, Fault
from warpsim.execute.state import FIRST_MBARRIER_AGENT, MAX_WARPS, NO_PC, Access, Status
from warpsim.execute.units.rules import Rule
from warpsim.execute.units.state import FIRST_REMOTE_AGENT, Cluster
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction
from warpsim.program.invocation import Buffer
from warpsim.program.listing import place_of, unmet
from warpsim.program.opcodes import COLLECTIVES, Op, Unit
from warpsim.program.program import LOCAL_MEMORY, PARAMETERS, Program
from warpsim.program.tensor_memory import LANE_SHIFT

NULL_PAGE = 2048
FAR = 1 << 28
"""Bytes. An access that misses its array by more than this hardly has a merely wrong index."""
LONGEST_INDEXED = 1 << 40
"""In bytes: 2^32 elements of a large struct."""
_LIVELINESS = (Status.RUNNING, Status.GATHERING, Status.POLLING, Status.AT_BARRIER, Status.EXITED)
_BETWEEN_WARPS = (Fault.READ_RACES_WRITE, Fault.WRITE_RACES_READ, Fault.WRITE_RACES_WRITE, Fault.NOT_ACQUIRED)


class OutOfRangeError(KernelFaultError):
    address: int | None = None
    """If it is in global memory. It may be the host's, which differs from run to run, so the message has an offset."""
    has_buffer = False
    """Whether it is known which buffer the pointer came from. If not, the message guesses at the nearest."""

    def place_in(self, memory: str) -> None:
        """Rewords it, given what the address is in, such as an allocation that has been freed."""
        cause, _, thread = self.args[0].partition("\n")
        if self.has_buffer:
            cause = f"{cause}. It lands in {memory}"
        else:
            cause = Fault.OUT_OF_RANGE.cause.format(outside=f"the address is in {memory}")
        self.args = (f"{cause}\n{thread}",)


class MisalignedError(KernelFaultError):
    """A load, a store or an atomic has an address that is no multiple of its width."""


class FailedAssertionError(KernelFaultError):
    """The condition of an `assert` in the kernel is false."""


def fault_error(checks: Checks, blocks: np.ndarray, rank: int, cluster: Cluster) -> KernelFaultError:
    program, block = checks.program, blocks[rank]
    fault, kind = block["fault"], Fault(block["fault"]["kind"])
    if kind == Fault.DEADLOCK:
        return KernelFaultError("\n".join(line for block in blocks for line in _waits(program, block, cluster)))
    cause = Rule(fault["other_agent"]).cause if kind == Fault.BAD_OPERAND else kind.cause
    cause = cause.format(**_where(checks, fault), **_who(checks, block))
    error = error_at_fault(cause, program, block, _error_class(fault))
    if isinstance(error, OutOfRangeError) and kind == Fault.OUT_OF_RANGE and not fault["shared"]:
        error.address = int(fault["address"])
        error.has_buffer = bool(checks.meant_for(fault["pc"]))
    return error


def _where(checks: Checks, fault: Record) -> dict[str, object]:
    """The blanks of a cause that come from the fault's address, which for some causes is another number."""
    instruction = checks.program.instructions[fault["pc"]]
    address = int(fault["address"])
    buffers, launch = checks.invocation.buffers, checks.invocation.launch
    buffer = _around(buffers, address)
    byte = f"byte {address - buffer.address} of {buffer.name}" if buffer and buffer.name != LOCAL_MEMORY else None
    pointer = f"the address of {byte}" if byte else f"address {address:#x}"
    if fault["shared"]:
        place = f"shared address {address:#x}"
        outside = f"{place} is outside the block's {launch.shared_bytes} bytes"
    else:
        place = (pointer if fault["kind"] == Fault.MISALIGNED else byte) if byte else f"global address {address:#x}"
        outside = _outside(checks.meant_for(fault["pc"]), buffers, instruction, address)
    return {
        "value": address,
        "mask": f"{address:#010x}",
        "cell": "lane {}, column {} of tensor memory".format(*divmod(address, 1 << LANE_SHIFT)),
        "place": place,
        "pointer": pointer,
        "outside": outside,
        "unwritten": _unwritten(place, fault["shared"], buffer),
        "width": instruction.width,
    }


def _who(checks: Checks, block: Record) -> dict[str, object]:
    """The blanks that name the other party to a race, and what is missing between the two."""
    program, fault = checks.program, block["fault"]
    other = _agent_name(fault["other_agent"], program)
    lack = "no barrier between"
    cure = "barrier"
    if not fault["shared"] and fault["kind"] in _BETWEEN_WARPS and fault["other_block"] != block["number"]:
        other += f" of {_block_name(block, fault['other_block'])}"
        lack, cure = "nothing to order them, such as a fence and then an atomic or a flag", "fence"
    race = "shared-memory race" if fault["shared"] else "global-memory race"
    is_volatile = Flag.VOLATILE in program.instructions[fault["pc"]].flags
    if is_volatile and checks.table["access"][fault["pc"]] == Access.VOLATILE:
        race = f"volatile in place of a {cure}, which is a {race}"
    return {"race": race, "other": other, "lack": lack, "lane": fault["other_agent"]}


def _error_class(fault: Record) -> type[KernelFaultError]:
    rule = Rule(fault["other_agent"]) if fault["kind"] == Fault.BAD_OPERAND else None
    if fault["kind"] == Fault.OUT_OF_RANGE or rule in (Rule.STORE_OVERRUN, Rule.UNALLOCATED):
        return OutOfRangeError
    return MisalignedError if fault["kind"] == Fault.MISALIGNED else KernelFaultError


def error_at_fault(
    cause: str, program: Program, block: Record, error_class: type[KernelFaultError] = KernelFaultError
) -> KernelFaultError:
    fault = block["fault"]
    thread = _thread_name(block, fault["warp"], fault["lane"])
    error = error_class(f"{cause}\n  {thread}, at {place_of(program, fault['pc'])}")
    if fault["kind"] >= FIRST_ACCEPTABLE and (origin := program.instructions[fault["pc"]].origin):
        error.acceptable = origin.source or origin.line
    return error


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
    active = int(warp["active"]) or 1
    pc = min(warp["pc"], len(program.instructions) - 1)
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
        return f"{stray}: the pointer is null" if 0 <= address < NULL_PAGE else stray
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
    steps = [(1 << (32 + shift)) * (1 if offset < 0 else -1) for shift in range(max(width, 1).bit_length())]
    if meant := [offset + step for step in steps if 0 <= offset + step < size and abs(offset) > FAR]:
        return f". Its index has overflowed 32 bits: in 64 it would be byte {meant[0]}"
    if abs(offset) > LONGEST_INDEXED:
        return ". No index of 32 bits reaches so far, so the pointer itself may be wrong, or the host's"
    return "" if -FAR <= offset <= size + FAR else ". So far off, its index has probably overflowed 32 bits"


def _thread_name(block: Record, warp: int, lane: int) -> str:
    return f"thread {warp * WARP_SIZE + lane} (warp {warp}) of {_block_name(block)}"


def _block_name(block: Record, number: int | None = None) -> str:
    """Its own, or that of another in its grid."""
    x, y, _ = block["grid"]
    number = block["number"] if number is None else number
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
    cause = " a wrong mask names lanes that never come" if wrong_mask and not block["polls"]["futile_trips"] else ""
    return [f"deadlock in {_block_name(block)}:{cause}", *lines] if lines else []


def _groups(warp: Record) -> dict[int, int]:
    """The masks of the lanes at each pc."""
    groups = dict[int, int]()
    for lane, parked in enumerate(warp["parked"].tolist()):
        if (pc := int(warp["pc"]) if (warp["active"] >> lane) & 1 else parked) != NO_PC:
            pc -= int(warp["status"] == Status.AT_BARRIER)
            groups[pc] = groups.get(pc, 0) | (1 << lane)
    return dict(sorted(groups.items()))
