"""What a model file says about a GPU. Every number is a physical quantity, with its unit in its name."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from warpsim.documents import Section

Count = Annotated[int, Field(gt=0, le=1 << 40)]
Size = Annotated[int, Field(ge=0, le=1 << 30)]
Cycles = Annotated[int, Field(gt=0, le=10_000)]
Rate = Annotated[float, Field(ge=0.01, le=1e9)]
Share = Annotated[float, Field(ge=0.01, le=1)]
Nanoseconds = Annotated[float, Field(ge=0, le=1e6)]
Slowdown = Annotated[int, Field(ge=1, le=64)]
"""How many of its pipe's intervals an instruction takes."""

SCHEDULERS = 4
BARRIERS = 16
"""The named barriers of one block."""
MAX_GPCS = 16
MAX_PENDING_READS = 4096
MAX_DRAM_BANKS = 1 << 14
MAX_SLICES, MAX_WAITING_ATOMICS = 512, 65_000
MAX_SMS = 1024
MAX_WARPS = 64
MAX_BLOCKS = 32
MAX_PRODUCTS = 64
MAX_QUEUE = 32
MAX_BUFFER_CYCLES = 100
"""With the queues, it bounds the requests that an SM can send in one of the engine's quanta."""


class Clock(Section):
    boost_mhz: Rate
    tensor_mhz: Rate
    """What an SM holds while it runs a few tensor instructions."""
    tensor_droop: float = Field(ge=0, le=0.9)
    """The share of that which it loses when all the chip's tensor cores run at their peak."""
    mma_droop_share: float = Field(ge=0, le=1)
    """The part of that loss which mma.sync can cause, where only wgmma or tcgen05.mma reaches the peak."""


class Gpc(Section):
    """A group of SMs with one port to L2, whose width is given in cycles of the boost clock."""

    count: int = Field(gt=0, le=MAX_GPCS)
    pending_reads: int = Field(gt=0, le=MAX_PENDING_READS)
    """How many of its latest reads later ones can merge with."""
    merged_reads: int = Field(gt=0, le=255)
    """The most that merge into one."""
    unshared_row_bytes: Size
    """The answer to rows this short crosses the port once for each reader, even if their reads merged."""
    sms_per_tpc: Count
    instruction_cache_bytes: Count
    read_bytes_per_cycle: Rate
    write_bytes_per_cycle: Rate


class Sm(Section):
    count: int = Field(gt=0, le=MAX_SMS)
    max_warps: int = Field(gt=0, le=MAX_WARPS)
    max_blocks: int = Field(gt=0, le=MAX_BLOCKS)
    registers: Count
    shared_bytes: Size
    shared_bytes_per_block: Size
    shared_bytes_reserved: Size
    """Taken by the system for each block."""
    shared_bytes_unit: Count
    l1_and_shared_bytes: Count
    carve_outs_kb: tuple[Size, ...]
    """The amounts of shared memory, short of `shared_bytes`, that an SM can be set to. L1 gets the rest."""
    barriers_per_block_slot: Count | None = None
    """Times `max_blocks`, the named barriers that resident blocks share. None if they never limit occupancy."""
    barrier_cycles: Cycles
    """From the last warp's arrival until the release, with `barrier_cycles_per_warp` more for each of the block's."""
    barrier_cycles_per_warp: Size
    defers_barriers: bool
    """Whether a warp goes on past a barrier until it touches memory or branches."""
    issue_width: int = Field(ge=1, le=2)
    """The warps from which a scheduler can issue in one cycle."""
    port_slack_cycles: Size
    """How far the register file's ports may fall behind before FMAs wait for them."""
    special_read_cycles: Cycles
    """The latency of reading a special register or a parameter."""
    guard_cycles: Cycles
    """From a comparison to an instruction or a branch that it guards."""
    instruction_bytes: Count
    instruction_cache_bytes: Count
    branch_cycles: Cycles
    """From a taken branch to the warp's next instruction."""

    @model_validator(mode="after")
    def _nests(self) -> Self:
        if self.shared_bytes > self.l1_and_shared_bytes:
            raise ValueError(f"shared_bytes is more than l1_and_shared_bytes, {self.l1_and_shared_bytes}: set both")
        return self


class Pipe(Section):
    """One scheduler's share of an arithmetic unit."""

    latency_cycles: Cycles
    interval_cycles: Cycles


class AluPipe(Pipe):
    shift_slowdown: Slowdown = 1
    """For shifts, comparisons, minima and maxima."""


class FmaPipe(Pipe):
    integer_slowdown: Slowdown = 1
    wide_port_cycles: int = Field(gt=0, le=255)
    """The time for which a 64-bit multiply keeps MMAs from the register file."""


class Fp16Pipe(Pipe):
    bf16_slowdown: Slowdown = 1


class Pipes(Section):
    alu: AluPipe
    fma: FmaPipe
    fp16: Fp16Pipe
    fp64: Pipe
    xu: Pipe
    uniform: Pipe


class Conversions(Section):
    """The pipe of each conversion that not all generations leave to the XU."""

    from_integer: Literal["alu", "xu"] = "alu"
    to_half: Literal["alu", "xu"] = "alu"
    from_half: Literal["fp16", "xu"] = "fp16"
    f64: Literal["fp64", "xu"] = "xu"


class FusedSum(Section):
    """The tensor core's rounding; see docs/arithmetic.md."""

    products: int = Field(gt=0, le=MAX_PRODUCTS)
    fraction_bits: int = Field(gt=0, le=40)
    min_exponent_f32: int = Field(ge=-300, le=0)
    min_exponent_f16: int = Field(ge=-300, le=0)
    rounding_f32: Literal["toward_zero", "nearest_even"] = "toward_zero"
    rounding_f16: Literal["toward_zero", "nearest_even"] = "nearest_even"


class Datapath(Section):
    """The tensor cores of one SM, for one operand type."""

    macs_per_cycle: Rate


class FusedDatapath(Datapath):
    sum: FusedSum | None = None


class GroupedSum(FusedSum):
    group: Literal[1, 2, 4, 8, 16]
    """Products that are added exactly, to make one term."""


class GroupedDatapath(Datapath):
    sum: GroupedSum | None = None


class WgmmaDatapaths(Section):
    """By operand type. `s8` and `s4` serve the unsigned types too, and `fp8` both e4m3 and e5m2."""

    f16: FusedDatapath | None = None
    bf16: FusedDatapath | None = None
    tf32: FusedDatapath | None = None
    fp8: FusedDatapath | None = None
    s8: Datapath | None = None


class Datapaths(WgmmaDatapaths):
    f64: Datapath | None = None
    s4: Datapath | None = None
    b1: Datapath | None = None
    m8n8k4: FusedDatapath | None = None
    """Volta's f16 instruction, where it differs from the others."""
    f64_m16: Datapath | None = None
    """The f64 shapes with 16 rows, where they differ from m8n8k4."""
    mxf8: FusedDatapath | None = None
    """kind::mxf8f6f4 with an fp8 operand. Without scales, fp6 and fp4 run on `fp8`."""
    mxf6: FusedDatapath | None = None
    """The same kind, with only fp6 and fp4 operands."""
    mxf4: GroupedDatapath | None = None


class Tcgen05Datapaths(Section):
    """By kind. `mxf4` serves mxf4nvf4 too."""

    f16: FusedDatapath | None = None
    tf32: FusedDatapath | None = None
    i8: Datapath | None = None
    f8f6f4: FusedDatapath | None = None
    mxf8f6f4: FusedDatapath | None = None
    mxf4: GroupedDatapath | None = None


class Tensor(Section):
    depth_cycles: Cycles
    least_interval_cycles: Cycles
    """Between two MMAs, however small."""
    latency_intervals: int = Field(default=2, ge=1, le=16)
    """An MMA's latency is the depth, plus this many times the cycles that its arithmetic takes."""
    f32_slowdown: float = Field(default=1, ge=1, le=64)
    """GeForce boards issue MMAs that accumulate in f32 at half the rate, unless they are block-scaled."""
    metadata_cycles: int = Field(default=0, ge=0, le=10_000)
    """What mma.sp adds to the issue interval of the dense instruction with half its k."""
    mma: Datapaths | None
    """For mma.sync and WMMA."""
    wgmma: WgmmaDatapaths | None = None
    tcgen05: Tcgen05Datapaths | None = None


class Lsu(Section):
    """The load/store unit, with shared memory and L1 behind it."""

    queue_instructions: int = Field(gt=0, le=MAX_QUEUE)
    """What each scheduler can have waiting for it."""
    interval_cycles: Cycles
    """Between two instructions of one scheduler."""
    wavefront_cycles: float = Field(default=1, ge=0.5, le=10_000)
    """For one pass through the banks, or one line of L1: 128 bytes."""
    buffer_cycles: int = Field(ge=0, le=MAX_BUFFER_CYCLES)
    """The work that it takes from those queues ahead of time."""
    throttle_cycles: Size
    """A warp that waits longer for room in its queue loses a place in its scheduler's order."""
    shared_latency_cycles: Cycles
    conflict_latency_cycles: Size
    """Added to that by each further wavefront."""
    float_atomic_cycles: Cycles
    """One trip of the compare-and-swap loop that adds floats in shared memory."""
    tag_banks: Literal[1, 2, 4]
    """L1 looks up a line a cycle in each."""
    fill_sectors: Count
    """So many sectors of a copy arrive in L1 at the cost of one wavefront."""
    l1_latency_cycles: Cycles
    address_cycles: Cycles
    """From a global access's turn until its address registers may be overwritten."""
    overtaking_cycles: Size
    """The most by which one of L1's misses is answered before an earlier one."""
    read_bytes_per_cycle: Rate
    """From L2 to one SM."""
    read_bytes_in_flight: Count
    """The most that one SM may have asked for, apart from TMA. Beyond that the LSU waits."""
    write_bytes_per_cycle: Rate
    store_buffer_bytes: Size
    """Stores on their way out. Beyond that they hold up the LSU."""


class Constant(Section):
    """An SM's cache for constant memory."""

    latency_cycles: Cycles
    miss_cycles: Size
    """Added by a line that only the GPC's cache has."""
    word_cycles: Size
    """For each word, when a warp's lanes ask for different ones."""


class L2(Section):
    bytes: int = Field(ge=1 << 16, le=1 << 30)
    partitions: int = Field(ge=1, le=2)
    """An SM reads through its own partition, which keeps a copy of what it fetches from the other."""
    interleave_bytes: int = Field(ge=128, le=1 << 30)
    """So many neighbouring addresses have their home in one partition."""
    fill_bytes: Literal[32, 64]
    """The least that it fetches from DRAM."""
    usable_share: Share
    """The share of `bytes` that it holds before it begins to evict."""
    dirty_share: Share
    """The share of `bytes` that may wait to be written back."""
    persisting_share: float = Field(ge=0, le=1)
    """The share of `bytes` that a program is told it may set aside. Doing so changes nothing."""
    latency_ns: Nanoseconds
    latency_spread_ns: Nanoseconds
    """Between the nearest slice and the farthest."""
    latency_scale: float = Field(default=1, ge=0.25, le=100)
    """Multiplies the latencies of L2 and DRAM together, to ask what they cost."""
    merge_window_ns: Nanoseconds
    """For how long after a hit another SM of the same GPC can share its answer. A miss adds its own latency."""
    far_latency_ns: Nanoseconds
    """Added by a trip to the other partition."""
    fence_ns: Nanoseconds
    """For a fence over the whole GPU, once the stores before it have landed."""
    gb_per_s: Rate
    """The bandwidth of reads."""
    request_bytes: Rate
    """A request takes at least as long as so many bytes do."""
    write_share: Share
    """Writes' bandwidth, as a share of that."""
    link_gb_per_s: Rate
    """Between the partitions, each way."""
    slices: int = Field(ge=1, le=MAX_SLICES)
    slice_bytes: int = Field(ge=128, le=1 << 30)
    """So many neighbouring addresses have their home in one slice."""
    atomic_ns: Nanoseconds
    """The time for which each sector of an atomic occupies its slice."""
    same_integer_ns: Nanoseconds
    same_float_ns: Nanoseconds
    """From one atomic to the next on the same word."""
    waiting_atomics: int = Field(ge=256, le=MAX_WAITING_ATOMICS)
    """The sectors that can be on their way to the slices before SMs have to wait."""


class Dram(Section):
    bytes: Count
    """What a program can allocate."""
    bus_bits: Count
    """Only for programs that ask."""
    latency_ns: Nanoseconds
    """Added by a miss in L2."""
    peak_gb_per_s: Rate
    sustained_gb_per_s: Rate
    half_line_efficiency: Share
    """The share of that which scattered reads of 64 bytes reach."""
    write_stall_ns: Nanoseconds
    """Added to a read, times the share of DRAM's time that writes take."""
    write_window_cycles: Count
    """The time over which that share is taken."""
    channel_gb_per_s: Rate
    banks: int = Field(gt=0, le=MAX_DRAM_BANKS)
    row_bytes: int = Field(ge=128, le=1 << 20)
    row_cycle_ns: Nanoseconds
    """tRC: from opening one row of a bank to opening another."""
    refresh_ns: Nanoseconds
    refresh_period_ns: Rate
    """A bank stops for `refresh_ns`, once in this time."""

    @model_validator(mode="after")
    def _is_within_peak(self) -> Self:
        if self.sustained_gb_per_s > self.peak_gb_per_s:
            raise ValueError(f"sustained_gb_per_s, {self.sustained_gb_per_s:g}, is more than peak_gb_per_s: set both")
        return self


class Dispatch(Section):
    kernel_ns: Nanoseconds
    """What a profiler counts before the first instruction and after the last."""
    start_ns: Nanoseconds
    """The life of an empty block."""
    parameter_cycles: Size
    """For an SM's first read of 64 bytes of parameters."""
    fetch_cycles: float = Field(ge=0, le=100)
    """For each instruction that is not in the SM's cache."""
    l2_fetch_cycles: float = Field(ge=0, le=100)
    """And for each that is not in its GPC's either."""
    preloaded_code_bytes: Size
    """How much of a kernel is on its way to the GPCs' caches when it starts."""
    dram_fetch_cycles: float = Field(ge=0, le=100)
    """For each instruction beyond that, the first time."""
    jump_cycles: Size
    """The most that a jump into code which the SM doesn't have costs."""
    fetch_lead_cycles: Size
    """How far such instructions can arrive ahead of their use."""
    straggler_ns: Nanoseconds
    """How much later than a lone SM the slowest of all gets through 1,000 cold instructions."""
    interval_ns: Nanoseconds
    """Between the starts of two blocks, anywhere on the chip."""
    block_cycles: Cycles
    """From a block's exit to the first instruction of the block that takes its place."""
    printf_ns: Nanoseconds
    """The time for which a call holds its warp."""
    first_printf_ns: Nanoseconds
    """Added for an SM's first call, whose code is cold."""


class Mbarrier(Section):
    poll_cycles: Cycles
    """The latency of a wait on an mbarrier whose phase has ended."""
    wake_cycles: Cycles
    """From the end of a phase to the next instruction of a warp that waited."""


class Cluster(Section):
    """The network between the SMs of a thread block cluster."""

    signal_cycles: Cycles
    """Added when an mbarrier is in another block."""
    start_cycles: Size
    """What the blocks of a cluster wait for each other at the start."""
    packet_cycles: Rate
    """For each sector that an SM moves to or from another block's shared memory, and each line that it asks for."""
    crowded_packet_cycles: Rate
    """The same, while all SMs do so."""
    lone_sms: Size
    """The SMs that only clusters of one or two blocks can use."""


class Tma(Section):
    """The tensor memory accelerator."""

    start_cycles: Cycles
    copy_cycles: int = Field(ge=8, le=10_000)
    """The least between two copies."""
    read_cycles: Cycles
    """From a store's last request until its buffer is free."""
    fence_cycles: Cycles
    """The latency of fence.proxy.async."""
    queue: int = Field(gt=0, le=MAX_QUEUE)
    """The copies that can wait in each direction."""
    load_bytes_per_cycle: Rate
    store_bytes_per_cycle: Rate
    unaligned_lookups: float = Field(ge=0, le=100)
    """Added in L2's tags by a row that starts inside a sector."""
    multicast_cost: Rate
    """The cost of a multicast line to L2 and to the GPC's port, in plain reads."""
    late_share: float = Field(ge=0, le=1)
    """Of the reads that could merge, those that don't while L2 or the port is behind."""
    fill_lines: Count
    """The few lines that are read in place of rows outside a tensor."""
    fill_rows_per_ns: Rate
    """Requests for such rows that the whole chip can answer."""


class Wgmma(Section):
    """The queue in front of the tensor cores. Their rates are in `tensor.wgmma`."""

    latency_cycles: Cycles
    """From the end of its turn on the tensor core to the end of a wait for it."""
    issue_cycles: Cycles
    queue: int = Field(gt=0, le=MAX_QUEUE)
    """What a warp can have unfinished, and still go on."""


class Tcgen05(Section):
    """Tensor memory, and the queue in front of the tensor cores. Their rates are in `tensor.tcgen05`."""

    issue_cycles: Cycles
    """The least between two MMAs or copies."""
    queue: int = Field(gt=0, le=MAX_QUEUE)
    """What an SM can have unfinished before the issuing warp waits."""
    pair_queue: int = Field(gt=0, le=MAX_QUEUE)
    latency_cycles: Cycles
    """From the end of an MMA until its commit arrives."""
    pair_cycles: Size
    """Added to that for a pair of blocks."""
    copy_cycles: Cycles
    """Added to it after a tcgen05.cp."""
    access_cycles: Cycles
    """The latency of tcgen05.ld and tcgen05.st, beyond their bytes."""
    access_bytes_per_cycle: Rate
    """For each scheduler."""
    allocate_cycles: Cycles


class LaunchControl(Section):
    """Cluster launch control, by which a cluster takes over the work of one that has not started."""

    latency_cycles: Cycles


class Gpu(Section):
    name: str
    title: str
    compute_capability: Count
    """80 for sm_80."""
    timing_basis: str
    """What the model's timing rests on. Every report repeats it."""
    clock: Clock
    gpc: Gpc
    sm: Sm
    pipes: Pipes
    conversions: Conversions = Conversions()
    tensor: Tensor
    lsu: Lsu
    constant: Constant
    l2: L2
    dram: Dram
    dispatch: Dispatch
    mbarrier: Mbarrier | None = None
    cluster: Cluster | None = None
    tma: Tma | None = None
    wgmma: Wgmma | None = None
    tcgen05: Tcgen05 | None = None
    launch_control: LaunchControl | None = None
    sources: dict[str, str] = Field(default_factory=dict, repr=False)
    """The origin of each number, by its dotted key."""

    def __hash__(self) -> int:
        return hash(self.name)
