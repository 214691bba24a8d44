"""An instruction's modifiers."""

from enum import IntFlag

from warpsim.program.modes import Relation


class Flag(IntFlag):
    NONE = 0
    PACKED = 1
    """Every element that is packed in a word, or both words of an f32x2."""
    WRAP = 2
    """An integer conversion drops high bits instead of clamping."""
    TRANSPOSE = 4
    BYPASS_L1 = 8
    PREFETCH_LINE = 16
    """A miss in L2 fetches all 128 bytes."""
    NEGATE_GUARD = 32
    CHAINED = 64
    """Index arithmetic that needs the result of the index arithmetic before it."""
    FLUSH = 1 << 7
    """Subnormals count as zero."""
    SATURATE = 1 << 8
    """A float result is clamped between 0 and 1, and an integer sum to its type."""
    RELU = 1 << 9
    FINITE = 1 << 10
    """A float result is clamped to the largest finite number."""
    KEEP_NAN = 1 << 11
    """MIN and MAX give NaN if either source is one."""
    INTEGRAL = 1 << 12
    """A conversion rounds to a whole number."""
    APPROXIMATE = 1 << 13
    """The special-function unit's result, which is not rounded correctly."""
    MAY_FUSE = 1 << 14
    """A MUL or an ADD that ptxas may make into an FMA."""
    VOLATILE = 1 << 15
    """An access that other threads may race with."""
    LOCAL = 1 << 16
    """An access to the thread's own frame of local memory."""
    CONSTANT = 1 << 17
    """A load from memory that the kernel never writes."""
    UNIFORM = 1 << 18
    """The same in all lanes, so that the uniform datapath does it."""
    SLOW_READ = 1 << 19
    """Index arithmetic that reads a special register or a parameter."""
    PREDICATED = 1 << 20
    """A copy that is out of bounds is skipped by a predicate, so its zeros take no pass through the banks."""
    PAIRED = 1 << 21
    """.cta_group::2: two blocks whose ranks differ in the lowest bit act together."""
    SPARSE = 1 << 22
    A_IN_TENSOR_MEMORY = 1 << 23
    XOR_SIGN = 1 << 24
    """MIN and MAX go by magnitude, and the result has the sign of the sources' product."""
    OUT_OF_BOUNDS = 1 << 25
    """An FMA gives 0 if a factor is the NaN that TMA fills in."""
    TRANSPOSE_B = 1 << 26
    """wgmma's B is contiguous along n. TRANSPOSE says the same of A."""
    NEGATE_PRODUCT = 1 << 27
    ELECTED = 1 << 28
    """Only the first lane acts."""
    READ_ONLY = 1 << 29
    """A wait for bulk stores ends once they have read shared memory."""
    CONSTANT_BANK = 1 << 30
    """A load from constant memory or from the parameters, which have a cache of their own."""


# The same as plain integers, which is how compiled code tests them.
A_IN_TENSOR_MEMORY = Flag.A_IN_TENSOR_MEMORY.value
APPROXIMATE = Flag.APPROXIMATE.value
BYPASS_L1 = Flag.BYPASS_L1.value
ELECTED = Flag.ELECTED.value
FINITE = Flag.FINITE.value
FLUSH = Flag.FLUSH.value
INTEGRAL = Flag.INTEGRAL.value
KEEP_NAN = Flag.KEEP_NAN.value
LOCAL = Flag.LOCAL.value
NEGATE_GUARD = Flag.NEGATE_GUARD.value
NEGATE_PRODUCT = Flag.NEGATE_PRODUCT.value
OUT_OF_BOUNDS = Flag.OUT_OF_BOUNDS.value
PACKED = Flag.PACKED.value
PAIRED = Flag.PAIRED.value
PREDICATED = Flag.PREDICATED.value
PREFETCH_LINE = Flag.PREFETCH_LINE.value
RELU = Flag.RELU.value
SATURATE = Flag.SATURATE.value
SPARSE = Flag.SPARSE.value
TRANSPOSE = Flag.TRANSPOSE.value
TRANSPOSE_B = Flag.TRANSPOSE_B.value
VOLATILE = Flag.VOLATILE.value
WRAP = Flag.WRAP.value
XOR_SIGN = Flag.XOR_SIGN.value

LESS, EQUAL, GREATER, UNORDERED = (relation.value for relation in Relation)
