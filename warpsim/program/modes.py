"""The variants of operations: what `Instruction.mode` and `Instruction.index` choose between."""

from enum import IntEnum, IntFlag

STACK_BYTES = 8192
"""Of a thread. CUDA's default is 1,024, in which a register takes half the room that it does here."""
HEAP_BYTES = 32 << 20
"""For all that is ever allocated. CUDA's default is 8 MB for what is allocated at once."""


class Rounding(IntEnum):
    NEAREST = 0
    ZERO = 1
    DOWN = 2
    UP = 3
    NEAREST_AWAY = 4


class Relation(IntFlag):
    LESS = 1
    EQUAL = 2
    GREATER = 4
    UNORDERED = 8


class Function(IntEnum):
    RCP = 0
    SQRT = 1
    RSQRT = 2
    EX2 = 3
    LG2 = 4
    SIN = 5
    COS = 6
    TANH = 7


class Shuffle(IntEnum):
    UP = 0
    DOWN = 1
    BFLY = 2
    IDX = 3


class Reduction(IntEnum):
    ADD = 0
    MIN = 1
    MAX = 2
    AND = 3
    OR = 4
    XOR = 5
    INC = 6
    DEC = 7
    EXCH = 8
    CAS = 9


class Repacking(IntEnum):
    """From or to the fragments of 16-bit matrices, of which lane 4g + t has bytes 4t to 4t + 3 of row g."""

    WIDENED = 0
    """ldmatrix.m8n16: each element gets a byte."""
    LOADED_TRANSPOSED = 1
    """ldmatrix.m16n16.trans."""
    TO_STORE_TRANSPOSED = 2
    """stmatrix.m16n8.trans."""


class Order(IntFlag):
    """What an access or a fence promises in PTX's memory model. A weak or a volatile access promises nothing."""

    NONE = 0
    RELAXED = 1
    ACQUIRE = 2
    RELEASE = 4
    WITHIN_BLOCK = 8


class Poll(IntEnum):
    """What a loop polls."""

    SHARED = 0
    GLOBAL = 1
    COUNTER = 2
    """A counter in global memory that it also adds to, which is how blocks share out work."""


UNALIGNED = 1
"""The mode of a barrier that is not `.aligned`."""

A, B, C = 0xF0, 0xCC, 0xAA
"""The truth tables of LOGIC's three sources. A function of these is that function's table."""
NEGATED, MAGNITUDE = A ^ B, A & ~B
"""The tables of neg and abs, whose second source has the sign bits."""


class Trap(IntEnum):
    """Why a thread stops for the host: the `index` of a TRAP."""

    ABORT = 0
    PRINTF = 1
    """The sources point at the format and at the values. The threads go on, with the count of values as the result."""
    ASSERTION = 2
    """The sources are those of __assertfail: the condition, the file, the line and the function."""
    STACK_OVERFLOW = 3
    BAD_CALL = 4
    HEAP_FULL = 5
