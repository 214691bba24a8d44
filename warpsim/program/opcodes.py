"""The operations of a warp program. They are numbered in groups, by the unit that carries them out."""

from enum import IntEnum, IntFlag

GROUP_SHIFT = 6


class Group(IntEnum):
    UNIFORM = 0
    CONTROL = 1
    ARITHMETIC = 2
    MEMORY = 3
    MATRIX = 4


class Op(IntEnum):
    # On the warp's uniform registers, which hold 64-bit integers: dst = f(a, b, c).
    UMAD = Group.UNIFORM << GROUP_SHIFT
    """a * b + c."""
    UDIV = UMAD + 1
    UREM = UMAD + 2
    UMIN = UMAD + 3
    ULESS = UMAD + 4
    USELECT = UMAD + 5
    """b if a else c."""
    URING = UMAD + 6
    """a + b, or 0 if that reaches c: the next place in a ring buffer."""

    BRANCH = Group.CONTROL << GROUP_SHIFT
    """The lanes that pass the guard go to `target`."""
    UBRANCH = BRANCH + 1
    """The warp goes to `target` if a uniform register is not 0.

    A `count` marks a steady loop, whose register holds the trips left. Fast timing may skip a multiple of `count`.
    """
    EXIT = BRANCH + 2
    BARRIER = BRANCH + 3
    """Wait at barrier `index` for `count` warps, or with a count of 0 for the whole block."""
    COMMIT = BRANCH + 4
    """Close a group of the asynchronous operations in queue `index`."""
    WAIT = BRANCH + 5
    """Wait until at most `count` groups of queue `index` are pending."""
    ACQUIRE = BRANCH + 6
    """Poll until lock a, in global memory, holds b. Both are uniform registers."""
    RELEASE = BRANCH + 7
    """Set lock a to b."""

    # Lane by lane, in the instruction's type.
    INDEX = Group.ARITHMETIC << GROUP_SHIFT
    """The compiler's index and predicate arithmetic. It takes its time; the lane patterns already hold its results."""
    MOV = INDEX + 1
    MUL = INDEX + 2
    FMA = INDEX + 3
    CVT = INDEX + 4
    """Convert element `index` of each source, and pack the results into one register."""

    LOAD = Group.MEMORY << GROUP_SHIFT
    """`width` bytes a lane, from shared or global memory. A lane that is out of bounds gets zeros."""
    STORE = LOAD + 1
    CP_ASYNC = LOAD + 2
    """Global to shared memory, in the background. A lane that is out of bounds writes zeros."""
    LDMATRIX = LOAD + 3

    MMA = Group.MATRIX << GROUP_SHIFT
    """The sources are the registers of A, then B's, then C's."""


class Queue(IntEnum):
    """The kinds of asynchronous work that a warp commits and waits for in groups."""

    CP_ASYNC = 0


class Flag(IntFlag):
    NONE = 0
    PACKED = 1
    """Both halves of each register."""
    WRAP = 2
    """An integer conversion drops high bits instead of clamping."""
    TRANSPOSE = 4
    BYPASS_L1 = 8
    PREFETCH_LINE = 16
    """A miss in L2 fetches all 128 bytes."""
    NEGATE_GUARD = 32
    CHAINED = 64
    """Index arithmetic that needs the result of the index arithmetic before it."""
