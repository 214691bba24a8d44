"""The kinds of fault, each with its wording, and how the executor notes one."""

from enum import IntEnum
from typing import Self

from warpsim.execute.state import NO_PC
from warpsim.jit import Record, routine
from warpsim.program.scalars import MAX_MBARRIERS


class Worded(IntEnum):
    """Its members count from 0, and each is defined by the text of its `cause`. faults.py fills in the blanks."""

    cause: str

    def __new__(cls, cause: str) -> Self:
        member = int.__new__(cls, len(cls.__members__))
        member._value_, member.cause = int(member), cause
        return member


class Fault(Worded):
    NONE = ""
    DEADLOCK = ""
    BAD_OPERAND = ""
    """It breaks one of the rules in units/rules.py."""
    TRAP = ""
    CLAIM_REFUSED = ""
    """No fault of the kernel's: the launch starts again on one thread."""
    OUT_OF_RANGE = "out-of-range access: {outside}"
    MISALIGNED = "misaligned access: {place} is not a multiple of {width}"
    NO_MBARRIER = "uninitialised mbarrier: there is none at {place}, or a wait names another block's"
    TOO_MANY_MBARRIERS = f"a block may have up to {MAX_MBARRIERS} mbarriers"
    EXTRA_ARRIVAL = "too many arrivals: the mbarrier at {place} has had all that its phase expects"
    BARRIER_SKIPPED = "divergent barrier: this thread never reaches the barrier at which others of its block wait"
    TRACE_FULL = "a warp has too many branches and accesses to time: use fast timing, or a smaller problem"
    OUTSIDE_MASK = "wrong mask: this thread's own lane is not in the mask {mask} that it gives"
    MASKS_DIFFER = "wrong mask: this thread's mask {mask} names lane {lane}, which gives a different one"

    # From here on they leave a value in doubt, and no more. A run can go on past them.
    UNINITIALISED = "uninitialised read: {unwritten}"
    COPY_NOT_AWAITED = "missing cp.async wait: {other}'s copy to {place} may still be in flight"
    READ_RACES_WRITE = "{race}: it reads {place}, which {other} wrote, with {lack}"
    WRITE_RACES_READ = "{race}: it writes {place}, which {other} read, with {lack}"
    WRITE_RACES_WRITE = "{race}: it writes {place}, which {other} wrote, with {lack}"
    NO_PROXY_FENCE = "missing fence.proxy.async: it reads {place}, which {other} wrote with an ordinary store"
    LANE_RACES_LANE = "{race}: it reads {place}, which lane {lane} of its warp wrote, with no __syncwarp between"
    LANES_COLLIDE = "{race}: it and another lane of its warp write different values to {place}"
    SOURCE_OUTSIDE_MASK = "wrong mask: it shuffles a value from lane {lane}, which is not in its mask {mask}"
    NOT_ACQUIRED = (
        "{race}: it reads {place}, which {other} wrote and released, with no fence or acquire after its wait; "
        "its L1 may still hold the old value"
    )
    BAD_METADATA = (
        "undefined sparsity metadata: this thread has the nibble 0b{value:04b} for values of A that are not zero. Its "
        "two indices must differ, and with ::ordered_metadata the low one must be less; tf32 takes 0b0100 or 0b1110"
    )
    CELL_UNWRITTEN = (
        "uninitialised read: nothing has written {cell} yet; if an MMA or another warp is meant to, a wait is missing"
    )
    MMA_NOT_AWAITED = "missing wait: {other} may still use {cell}; wait for the mbarrier of its tcgen05.commit"
    STORE_NOT_AWAITED = "missing tcgen05.wait::st: {other}'s store to {cell} may still be in flight"
    LOAD_NOT_AWAITED = "missing tcgen05.wait::ld: {other}'s load from {cell} may still be in flight"
    CELL_RACE = "tensor-memory race: it and {other} use {cell}, and one writes, with no barrier between"
    NO_FENCE_BEFORE = (
        "missing tcgen05.fence::before_thread_sync: {other} used {cell}, and that warp needs the fence between there "
        "and its barrier or arrival"
    )
    NO_FENCE_AFTER = (
        "missing tcgen05.fence::after_thread_sync: {other} used {cell}, and this warp needs the fence between its "
        "barrier or wait and here"
    )


FIRST_ACCEPTABLE = Fault.UNINITIALISED.value


@routine
def raise_fault(block: Record, warp: Record, kind: Fault, lane: int, address: int, shared: bool) -> None:
    """Notes the first fault. The executor stops after this instruction."""
    fault = block.fault
    acceptable = kind.value >= FIRST_ACCEPTABLE
    if fault.kind != Fault.NONE or (acceptable and block.accepts):
        return
    if acceptable and shared and block.forgives_shared:
        if block.forgiven_pc == NO_PC:
            block.forgiven_pc, block.forgiven_in = warp.pc, block.cluster
    else:
        fault.kind, fault.warp, fault.lane, fault.pc = kind.value, warp.number, lane, warp.pc
        fault.address, fault.shared = address, shared
