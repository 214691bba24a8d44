"""The operations of a warp program, with the unit and the pipe of each."""

from enum import IntEnum


class Unit(IntEnum):
    """What carries an operation out. The executor and the engine each have a function for each."""

    UNIFORM = 0
    CONTROL = 1
    ARITHMETIC = 2
    MEMORY = 3
    MATRIX = 4
    WARP = 5
    TRACE = 6
    # A GPU has these if its model has a section of that name.
    MBARRIER = 7
    TMA = 8
    WGMMA = 9
    CLUSTER = 10
    TCGEN05 = 11
    LAUNCH_CONTROL = 12


FIRST_OPTIONAL_UNIT = Unit.MBARRIER.value
OPTIONAL_UNITS = tuple(unit for unit in Unit if unit >= FIRST_OPTIONAL_UNIT)


class Pipe(IntEnum):
    """Under Nsight Compute's names."""

    CONTROL = 0
    ALU = 1
    FMA = 2
    FP16 = 3
    FP64 = 4
    XU = 5
    UNIFORM = 6
    TENSOR = 7
    LSU = 8


class Op(IntEnum):
    """Each is a record: its unit, its usual pipe, and how a listing spells it if not by its name."""

    unit: Unit
    pipe: Pipe
    spelling: str

    def __new__(cls, unit: Unit, pipe: Pipe, spelling: str = "") -> "Op":
        op = int.__new__(cls, len(cls.__members__))
        op._value_, op.unit, op.pipe, op.spelling = int(op), unit, pipe, spelling
        return op

    # On the warp's uniform registers, which hold 64-bit integers: dst = f(a, b, c).
    UMAD = Unit.UNIFORM, Pipe.UNIFORM, "{} * {} + {}"
    """a * b + c."""
    UDIV = Unit.UNIFORM, Pipe.UNIFORM, "{} / {}"
    UREM = Unit.UNIFORM, Pipe.UNIFORM, "{} % {}"
    UMIN = Unit.UNIFORM, Pipe.UNIFORM, "min({}, {})"
    ULESS = Unit.UNIFORM, Pipe.UNIFORM, "{} < {}"
    USELECT = Unit.UNIFORM, Pipe.UNIFORM, "{} ? {} : {}"
    """b if a else c."""
    URING = Unit.UNIFORM, Pipe.UNIFORM, "({} + {}) wrapping at {}"
    """a + b, or 0 if that reaches c: the next place in a ring buffer."""

    BRANCH = Unit.CONTROL, Pipe.CONTROL
    """The lanes that pass the guard go to `target`."""
    UBRANCH = Unit.CONTROL, Pipe.CONTROL
    """The warp goes to `target` if a uniform register is not 0. It may end a `loop`."""
    EXIT = Unit.CONTROL, Pipe.CONTROL
    BARRIER = Unit.CONTROL, Pipe.CONTROL
    """Wait at barrier `index` for `count` warps, or with a count of 0 for the whole block.

    With a `mode` of UNALIGNED, the lanes of a warp may get there through different instructions.
    """
    COMMIT = Unit.CONTROL, Pipe.CONTROL
    """Close a group of the asynchronous operations in queue `index`."""
    WAIT = Unit.CONTROL, Pipe.CONTROL
    """Wait until at most `count` groups of queue `index` are pending."""
    ACQUIRE = Unit.CONTROL, Pipe.CONTROL
    """Poll until lock a, in global memory, holds b. Both are uniform registers."""
    RELEASE = Unit.CONTROL, Pipe.CONTROL
    """Add b to lock a."""
    BARRIER_ARRIVE = Unit.CONTROL, Pipe.CONTROL, "barrier.arrive"
    """Count towards barrier `index` of `count` warps, and go on."""
    RETRY = Unit.CONTROL, Pipe.CONTROL
    """A BRANCH back in a loop that polls, by the `Poll` in `mode`. Other threads get their turn.

    The sources are what was polled, and the destination keeps a digest of them from one trip to the next.
    """
    FENCE = Unit.CONTROL, Pipe.CONTROL
    """Orders accesses for the whole GPU, or with an `order` of WITHIN_BLOCK for the block."""
    TRAP = Unit.CONTROL, Pipe.CONTROL
    """Stop for the host, for the `Trap` in `index`."""

    # Lane by lane, in the instruction's type.
    INDEX = Unit.ARITHMETIC, Pipe.ALU
    """The compiler's index and predicate arithmetic. It takes its time; the lane patterns already hold its results."""
    MOV = Unit.ARITHMETIC, Pipe.ALU
    MUL = Unit.ARITHMETIC, Pipe.FMA
    FMA = Unit.ARITHMETIC, Pipe.FMA
    CVT = Unit.ARITHMETIC, Pipe.ALU
    """Convert element `index` of each source, and pack the results into one register."""
    ADD = Unit.ARITHMETIC, Pipe.ALU
    SUB = Unit.ARITHMETIC, Pipe.ALU
    MUL_HIGH = Unit.ARITHMETIC, Pipe.FMA
    DIV = Unit.ARITHMETIC, Pipe.ALU
    REM = Unit.ARITHMETIC, Pipe.ALU
    MIN = Unit.ARITHMETIC, Pipe.ALU
    MAX = Unit.ARITHMETIC, Pipe.ALU
    COMPARE = Unit.ARITHMETIC, Pipe.ALU
    """1 if a stands to b in one of the `Relation`s in `mode`."""
    SELECT = Unit.ARITHMETIC, Pipe.ALU
    """a if c else b."""
    LOGIC = Unit.ARITHMETIC, Pipe.ALU
    """Any function of three sources, bit by bit. `mode` is its truth table, as for lop3.

    In a float type it is neg or abs, which treat NaNs as other arithmetic does.
    """
    SHL = Unit.ARITHMETIC, Pipe.ALU
    SHR = Unit.ARITHMETIC, Pipe.ALU
    BFE = Unit.ARITHMETIC, Pipe.ALU
    """The c bits of a from bit b up."""
    BFI = Unit.ARITHMETIC, Pipe.ALU
    """b, with the low d bits of a put in from bit c up."""
    PRMT = Unit.ARITHMETIC, Pipe.ALU
    POPC = Unit.ARITHMETIC, Pipe.XU
    BFIND = Unit.ARITHMETIC, Pipe.XU
    BREV = Unit.ARITHMETIC, Pipe.XU
    FUNCTION = Unit.ARITHMETIC, Pipe.XU
    """The `Function` in `index`."""
    SAD = Unit.ARITHMETIC, Pipe.ALU
    """|a - b| + c."""
    SAD4 = Unit.ARITHMETIC, Pipe.ALU
    """c, plus |a - b| of each byte."""
    FNS = Unit.ARITHMETIC, Pipe.XU
    """The place of a's c-th set bit, counting from bit b."""

    LOAD = Unit.MEMORY, Pipe.LSU
    """`width` bytes a lane, from shared or global memory. A lane that is out of bounds gets zeros."""
    STORE = Unit.MEMORY, Pipe.LSU
    CP_ASYNC = Unit.MEMORY, Pipe.LSU
    """Global to shared memory, in the background. A lane that is out of bounds writes zeros."""
    LDMATRIX = Unit.MEMORY, Pipe.LSU
    STMATRIX = Unit.MEMORY, Pipe.LSU
    ATOMIC = Unit.MEMORY, Pipe.LSU
    """The `Reduction` in `mode`, lane after lane. A destination gets the old value."""

    MMA = Unit.MATRIX, Pipe.TENSOR
    """The sources are the registers of A, then B's, then C's. A sparse A is followed by its metadata, and `index` is
    the selector. With block scales, a register, a byte selector and a thread selector follow for A, and again for B."""

    # Their operands are `scalars`, listed here in order. Each lane that passes the guard acts, or with Flag.ELECTED
    # only the first.
    MBARRIER_INIT = Unit.MBARRIER, Pipe.LSU, "mbarrier.init"
    """(mbarrier, arrivals that end a phase)."""
    MBARRIER_ARRIVE = Unit.MBARRIER, Pipe.LSU, "mbarrier.arrive"
    """(mbarrier, arrivals, bytes to expect first, arrivals that later phases do without). Any count may be 0.

    A destination gets the phase's parity, and above that the arrivals that were pending.
    """
    MBARRIER_WAIT = Unit.MBARRIER, Pipe.LSU, "mbarrier.wait.parity"
    """(mbarrier, parity): block until the phase of that parity has ended. A destination gets 1."""
    TENSOR_LOAD = Unit.TMA, Pipe.LSU, "cp.async.bulk.tensor.shared.global"
    """(mbarrier, shared address, tensor map's address, mask of ranks or 0 for this block, *coordinates, offsets).

    `count` is the rank that the map must have, or 0 for any. `index` is IM2COL, FOUR_ROWS or 0. With Flag.PAIRED,
    each block's copy reports to the block of its pair that is on the mbarrier's side.
    """
    TENSOR_STORE = Unit.TMA, Pipe.LSU, "cp.async.bulk.tensor.global.shared"
    """The same operands, with no mbarrier and no mask. It joins the open group of Queue.BULK."""
    BULK_LOAD = Unit.TMA, Pipe.LSU, "cp.async.bulk.shared.global"
    """(mbarrier, shared address, global address, mask, bytes)."""
    BULK_STORE = Unit.TMA, Pipe.LSU, "cp.async.bulk.global.shared"
    TENSOR_REDUCE = Unit.TMA, Pipe.LSU, "cp.reduce.async.bulk.tensor.global.shared"
    """A store that combines by the `Reduction` in `mode`, in the map's type."""
    BULK_REDUCE = Unit.TMA, Pipe.LSU, "cp.reduce.async.bulk.global.shared"
    CLUSTER_COPY = Unit.TMA, Pipe.LSU, "cp.async.bulk.shared.shared"
    """A BULK_LOAD from the block's own shared memory, which combines by the `Reduction` in `mode`."""
    WGMMA = Unit.WGMMA, Pipe.TENSOR
    """(A's descriptor, B's descriptor, scale-d). It joins the open group of Queue.WGMMA.

    The sources are A's registers, if it is in registers, any metadata, and then the accumulators, which are also the
    destinations. `index` is the selector.
    """
    WGMMA_FENCE = Unit.WGMMA, Pipe.CONTROL, "wgmma.fence"
    PROXY_FENCE = Unit.TMA, Pipe.CONTROL, "fence.proxy.async"
    """Makes earlier stores to shared memory visible to TMA and wgmma."""
    CLUSTER_ARRIVE = Unit.CLUSTER, Pipe.CONTROL, "barrier.cluster.arrive"
    CLUSTER_WAIT = Unit.CLUSTER, Pipe.CONTROL, "barrier.cluster.wait"
    SETMAXNREG = Unit.CLUSTER, Pipe.CONTROL
    """Give up or take registers, to have `count` a thread. Every GPU with clusters has it."""

    # As LOAD, STORE and ATOMIC, in the shared memory of any block of the cluster. The last source is the address.
    CLUSTER_LOAD = Unit.CLUSTER, Pipe.LSU, "ld.shared::cluster"
    CLUSTER_STORE = Unit.CLUSTER, Pipe.LSU, "st.shared::cluster"
    CLUSTER_ATOMIC = Unit.CLUSTER, Pipe.LSU, "atom.shared::cluster"

    # Across the lanes of a warp. Those in COLLECTIVES wait for their `members`, a mask that is their last source.
    SHUFFLE = Unit.WARP, Pipe.LSU
    """(value, lane or offset, segment and bound, members), by the `Shuffle` in `mode`."""
    BALLOT = Unit.WARP, Pipe.ALU
    """(predicate, members)."""
    MATCH = Unit.WARP, Pipe.LSU
    """(value, members): the members that hold the same value."""
    REDUX = Unit.WARP, Pipe.LSU
    """(value, members), by the `Reduction` in `mode`."""
    ELECT = Unit.WARP, Pipe.ALU
    """(members). The first destination gets 1 in the first of them, and the second gets that lane's number."""
    ACTIVE_MASK = Unit.WARP, Pipe.ALU
    MOVMATRIX = Unit.WARP, Pipe.LSU
    FROM_PATTERN = Unit.WARP, Pipe.XU
    """Each thread's row in lane pattern `index`: its thread index, for one."""
    FROM_UNIFORM = Unit.WARP, Pipe.XU
    WARP_SYNC = Unit.WARP, Pipe.XU

    # They write the warp's path and addresses on its address trace, for the engine. See address_trace.py.
    TRACE_OPEN = Unit.TRACE, Pipe.CONTROL
    """Lanes enter the run whose draft is at `index`, at pc `width`. Its `count` places from `mode` on lie ahead."""
    TRACE_CLOSE = Unit.TRACE, Pipe.CONTROL
    """They leave it by its branch, which leads to the exit at pc `width` unless another record follows."""
    TRACE_BARRIER = Unit.TRACE, Pipe.CONTROL
    """Notes at place `index` whether the warp arrives through the barrier at pc `width`, or goes round it."""
    TRACE_ACCESS = Unit.TRACE, Pipe.CONTROL
    """Notes an access at place `index`."""
    TRACE_REMOTE = Unit.TRACE, Pipe.CONTROL
    """Notes at place `index` how much of the other blocks' shared memory its source points at."""
    TRACE_TALLY = Unit.TRACE, Pipe.CONTROL
    """Adds `count` to its block's work, and `width` for each lane. The trace is then two words for each block."""
    TRACE_SCALARS = Unit.TRACE, Pipe.CONTROL
    """Notes from place `index` on how many lanes act, and their scalars. With a `mode`, one leads to a tensor map.

    With a `count`, it follows a wait.
    """

    REPACK = Unit.MATRIX, Pipe.ALU
    """Deals the matrices in its registers out again, in place, by the `Repacking` in `mode`. It takes no time.

    With LDMATRIX or STMATRIX it makes their forms for bytes. A source element has `width` bits.
    """

    # Their operands are `scalars`, and program/tensor_memory.py has the formats. With Flag.PAIRED they are for both
    # blocks of a pair. MMAs and copies join the open group of Queue.WGMMA.
    TCGEN05_MMA = Unit.TCGEN05, Pipe.TENSOR, "tcgen05.mma"
    """(instruction descriptor, D, A, B, whether to add to D, A's scales, B's scales, metadata).

    `mode` is the kind, `count` the scales of a row, and D counts 2**-`index` times. The sources mask lanes of D.
    """
    TCGEN05_COPY = Unit.TCGEN05, Pipe.TENSOR, "tcgen05.cp"
    """(address, matrix descriptor): `width` bytes to each lane, from the `count` rows that `mode` deals out."""
    TCGEN05_COMMIT = Unit.TCGEN05, Pipe.CONTROL, "tcgen05.commit"
    """(mbarrier, mask of ranks or 0): closes the group, which arrives there once it is over."""
    TCGEN05_FENCE = Unit.TCGEN05, Pipe.CONTROL, "tcgen05.fence"
    """Before a thread sync, or with a `mode` after one."""
    TMEM_ALLOCATE = Unit.TCGEN05, Pipe.LSU, "tcgen05.alloc"
    """(columns). The destination gets their address."""
    TMEM_FREE = Unit.TCGEN05, Pipe.LSU, "tcgen05.dealloc"
    """(columns, address)."""
    TMEM_RELINQUISH = Unit.TCGEN05, Pipe.CONTROL, "tcgen05.relinquish_alloc_permit"
    TMEM_LOAD = Unit.TCGEN05, Pipe.LSU, "tcgen05.ld"
    """(address), in the shape `mode`, with the upper half-warp `index` columns on. Flag.PACKED takes 16 bits a cell."""
    TMEM_STORE = Unit.TCGEN05, Pipe.LSU, "tcgen05.st"
    TMEM_WAIT = Unit.TCGEN05, Pipe.CONTROL, "tcgen05.wait"
    """For the warp's loads, and with a `mode` for its stores too."""
    TRY_CANCEL = Unit.LAUNCH_CONTROL, Pipe.LSU, "clusterlaunchcontrol.try_cancel"
    """(mbarrier, shared address of the answer), in this block or with a `mode` in every block of the cluster."""

    # Machine code has these and PTX does not. They are timed, and never executed.
    SLOW_PATH = Unit.ARITHMETIC, Pipe.ALU, "skip_slow_path"
    """A branch: a correctly rounded quotient or root has a subroutine for awkward operands."""
    CONVERGE = Unit.ARITHMETIC, Pipe.UNIFORM
    """The warp's lanes meet again after a branch."""
    EMPTY_LOAD = Unit.WARP, Pipe.LSU
    """It has no lanes, and only keeps its place in the queue to shared memory."""


BULK_COPIES = (Op.BULK_LOAD, Op.BULK_STORE, Op.BULK_REDUCE)
TENSOR_COPIES = (Op.TENSOR_LOAD, Op.TENSOR_STORE, Op.TENSOR_REDUCE)
CLUSTER_ACCESSES = (Op.CLUSTER_LOAD, Op.CLUSTER_STORE, Op.CLUSTER_ATOMIC)
OPERAND_READERS = (Op.WGMMA, Op.TCGEN05_MMA, Op.TCGEN05_COPY)
"""They read shared memory through matrix descriptors."""
TIMED_SCALARS = {Op.TCGEN05_MMA: 1, Op.TCGEN05_COPY: 0, Op.TMEM_FREE: 1}
"""How many of their scalars, from the first on, have a say in their timing. Of other instructions all do."""
UNTRACED = (Op.WGMMA, Op.TMEM_LOAD, Op.TMEM_STORE)
"""Whole warps run them, and none of their scalars has a say, so they have no words on the address trace."""


COLLECTIVES = (Op.SHUFFLE, Op.BALLOT, Op.MATCH, Op.REDUX, Op.ELECT, Op.WARP_SYNC)


class Queue(IntEnum):
    """The kinds of asynchronous work that a warp commits and waits for in groups."""

    CP_ASYNC = 0
    WGMMA = 1
    """No GPU has both, so tcgen05's MMAs and copies use it too."""
    BULK = 2
