"""From measurements to a model's numbers. Each rule names what it needs, and applies if all of that was measured."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

from warpsim.calibration.measurements import Measurements
from warpsim.errors import WarpsimError
from warpsim.hardware.model import SCHEDULERS, Gpu

SOURCE = "microbenchmark"
CLOCK = "latency.clock.mhz"
"""The clock of a lightly loaded SM, at which the latencies were measured."""
PARTITIONS = "topology.partitions.sms"
BRANCH = "branch.loop_of_32.cycles", "pipe.fma.interval_cycles"
HIT = "latency.l2.deciles.cycles", "latency.sampled_l1.cycles", "latency.l1.cycles"
WAKE = "mbarrier.local.one_way_cycles", "shared.latency_cycles"
LOOP_LENGTH, LOOP_COUNTING = 32, 2  # instructions of branch.loop_of_32, besides the branch

Series = Sequence[float]


class Derived(NamedTuple):
    value: float
    source: str


class Rule:
    """The model's `key` is `formula` of the measurements in `needs`."""

    def __init__(self, key: str, formula: Callable[..., float], *needs: str) -> None:
        self.key, self.formula, self.needs = key, formula, needs

    def apply(self, measurements: Measurements) -> Derived:
        try:
            value = self.formula(*(measurements[name] for name in self.needs))
            value = value if isinstance(value, int) else _four_digits(value)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise WarpsimError(f"cannot work out {self.key} from {', '.join(self.needs)}: {error}") from None
        return Derived(value, f"{SOURCE} {self.needs[0]}")


def derive(measurements: Measurements, base: Gpu) -> dict[str, Derived]:
    """The numbers that the measurements settle, by dotted key. Of several rules for one key, the first that can."""
    derived: dict[str, Derived] = {}
    rules = [*_chip(base), *_pipes(), *_mma(base), *_wgmma(base), *_lsu(), *_l2(), *_dram(), *_dispatch()]
    for rule in [*rules, *_optional_units()] if base.wgmma and base.tma and base.cluster else rules:
        if rule.key not in derived and all(name in measurements for name in rule.needs):
            derived[rule.key] = rule.apply(measurements)
    return derived


def _chip(base: Gpu) -> Iterator[Rule]:
    yield Rule("clock.boost_mhz", min, "clock.ffma.all_sms.mhz", CLOCK)
    yield Rule("clock.tensor_mhz", float, "clock.mma.one_sm.mhz")
    for fastest in ("clock.wgmma", "clock.mma"):
        yield Rule("clock.tensor_droop", _droop, f"{fastest}.all_sms.sustained.mhz", f"{fastest}.one_sm.mhz")
    yield Rule("gpc.count", lambda gpcs: round(max(gpcs)) + 1, "topology.gpc_of_sm")
    for way in ("read", "write"):
        yield Rule(f"gpc.{way}_bytes_per_cycle", float, f"l2.gpc.segment_128.{way}.bytes_per_cycle")
    yield Rule("sm.count", round, "device.sms")
    four_warps = 4 * base.sm.barrier_cycles_per_warp  # which the engine adds again
    yield Rule("sm.barrier_cycles", lambda cycles: round(cycles) - four_warps, "barrier.warps_4.cycles")
    yield Rule("sm.branch_cycles", _branch, *BRANCH)


def _pipes() -> Iterator[Rule]:
    for pipe in ("alu", "fma", "fp16", "fp64", "xu"):
        for figure in ("latency_cycles", "interval_cycles"):
            yield Rule(f"pipes.{pipe}.{figure}", round, f"pipe.{pipe}.{figure}")
    intervals = "pipe.imad.interval_cycles", "pipe.fma.interval_cycles"
    yield Rule("pipes.fma.integer_slowdown", lambda imad, fma: round(imad / fma), *intervals)


def _mma(base: Gpu) -> Iterator[Rule]:
    """A datapath's rate is that into f16 or s32. Sums in f32 may be slower, by one factor for all types."""

    def interval(shape: str) -> str:
        return f"mma.{shape}.warps_2.cycles"

    def depth(latency: float, cycles: float) -> int:
        return round(latency - base.tensor.latency_intervals * cycles)

    def datapath(name: str, shape: str, macs: int, *slowdown: str) -> Iterator[Rule]:
        def rate(cycles: float, into_f32: float = 1, into_f16: float = 1) -> float:
            return SCHEDULERS * macs / round(cycles) * round(into_f32 / into_f16)

        if getattr(base.tensor.mma, name, None):
            yield Rule(f"tensor.mma.{name}.macs_per_cycle", rate, interval(shape), *slowdown)

    for k in (16, 8):
        half, single = f"f16_f16.m16n8k{k}", f"f16.m16n8k{k}"
        yield Rule("tensor.depth_cycles", depth, f"mma.{half}.latency_cycles", interval(half))
        yield Rule("tensor.f32_slowdown", lambda f32, f16: round(f32 / f16), interval(single), interval(half))
        yield from datapath("f16", half, 16 * 8 * k)
    yield from datapath("f16", "wmma_f16.m16n16k16", 16 * 16 * 16)
    slowdown = interval("f16.m16n8k16"), interval("f16_f16.m16n8k16")
    yield from datapath("bf16", "bf16.m16n8k16", 16 * 8 * 16, *slowdown)
    yield from datapath("tf32", "tf32.m16n8k8", 16 * 8 * 8, *slowdown)
    yield from datapath("s8", "s8.m16n8k32", 16 * 8 * 32)
    yield from datapath("s8", "s8.m8n8k16", 8 * 8 * 16)
    yield from datapath("f64", "f64.m8n8k4", 8 * 8 * 4)
    yield from datapath("f64_m16", "f64.m16n8k4", 16 * 8 * 4)


def _wgmma(base: Gpu) -> Iterator[Rule]:
    for name, k in {"f16": 16, "bf16": 16, "tf32": 8, "s8": 32, "fp8": 32}.items():
        if getattr(base.tensor.wgmma, name, None):
            key = f"tensor.wgmma.{name}.macs_per_cycle"
            interval = f"wgmma.{name}.n256.ss.interval_cycles"
            yield Rule(key, lambda cycles, k=k: 64 * 256 * k / round(cycles), interval)


def _lsu() -> Iterator[Rule]:
    yield Rule("lsu.interval_cycles", int, "shared.lds_4.warps_1.cycles")  # the fraction is the loop's
    yield Rule("lsu.shared_latency_cycles", round, "shared.latency_cycles")
    yield Rule("lsu.l1_latency_cycles", round, "latency.l1.cycles")
    for way in ("read", "write"):
        yield Rule(f"lsu.{way}_bytes_per_cycle", round, f"l2.one_sm.segment_128.{way}.bytes_per_cycle")


def _l2() -> Iterator[Rule]:
    near, reads = "latency.l2.deciles.cycles", "l2.all_sms.segment_128.read.gb_per_s"
    yield Rule("l2.bytes", round, "device.l2.bytes")
    yield Rule("l2.partitions", len, PARTITIONS)
    yield Rule("l2.usable_share", _usable_share, "capacity.own.gb_per_s", "capacity.sixteenths")
    yield _in_ns("l2.latency_ns", _hit, *HIT)
    yield _in_ns("l2.latency_spread_ns", lambda deciles: deciles[-1] - deciles[0], near)
    yield _in_ns("l2.merge_window_ns", _merge_window, "merging.tpc.l2.cycles", "merging.lag.cycles")
    yield _in_ns("l2.far_latency_ns", _detour, "latency.l2_across.deciles.cycles")
    yield Rule("l2.gb_per_s", float, reads)
    yield Rule(
        "l2.request_bytes", lambda small, large: 32 * large / small, "l2.all_sms.segment_32.read.gb_per_s", reads
    )
    yield Rule("l2.write_share", _share, "l2.all_sms.segment_128.write.gb_per_s", reads)
    yield Rule("l2.link_gb_per_s", _link, "link.first_read.ns", "link.read.bytes")


def _dram() -> Iterator[Rule]:
    reads = "dram.segment_1024.read.gb_per_s"
    yield _in_ns("dram.latency_ns", _miss, "latency.dram.deciles.cycles", "latency.l2.deciles.cycles", PARTITIONS)
    yield Rule("dram.bus_bits", int, "device.memory.bus_bits")
    yield Rule("dram.peak_gb_per_s", _peak, "device.memory.mhz", "device.memory.bus_bits")
    yield Rule("dram.sustained_gb_per_s", float, reads)
    yield Rule("dram.half_line_efficiency", _share, "dram.segment_64.read.gb_per_s", reads)
    mixed = "loaded.read_dram.write_dram.cycles", "loaded.read_dram.write_l2.cycles", "loaded.warps"
    yield Rule("dram.write_stall_ns", _write_stall, *mixed, "device.sms", reads, CLOCK)
    yield _in_ns("dram.refresh_ns", float, "refresh.length.cycles")
    tail = "refresh.length.cycles", "latency.dram.mean.cycles", "latency.dram.deciles.cycles"
    yield _in_ns("dram.refresh_period_ns", _refresh_period, "refresh.period.cycles", *tail)
    yield _in_ns("dram.refresh_period_ns", float, "refresh.period.cycles")


def _dispatch() -> Iterator[Rule]:
    yield Rule("dispatch.parameter_cycles", lambda row: round(fmean(row[1:])), "fetch.parameters.each_64_bytes.cycles")
    yield Rule("dispatch.fetch_cycles", lambda line: line / 8, "fetch.code_16kb.cold.cycles_per_line")
    yield Rule("dispatch.interval_ns", float, "launch.block_interval.ns")
    yield Rule("dispatch.block_cycles", round, "launch.turnaround.after_0kb.cycles")


def _optional_units() -> Iterator[Rule]:
    """These loops wait at the end of each trip, so a trip includes its branch."""

    def wgmma_latency(trip: float, interval: float, *branch: float) -> int:
        return round(trip - interval) - _branch(*branch)

    def wgmma_queue(issued_at: Series, interval: float) -> int:
        return round(len(issued_at) - issued_at[-1] / interval)

    def tma_start(trip: float, one_way: float, shared: float, deciles: Series, *l1: float) -> int:
        return max(1, round(trip - _difference(one_way, shared) - _hit(deciles, *l1)))

    wgmma, load, store = "wgmma.f16.n128.ss", "tma.load.rows_128.bytes_128", "tma.store.rows_128.bytes_128"
    interval, box_bytes = f"{wgmma}.interval_cycles", 128 * 128
    yield Rule("wgmma.latency_cycles", wgmma_latency, f"{wgmma}.latency_cycles", interval, *BRANCH)
    yield Rule("wgmma.queue", wgmma_queue, f"{wgmma}.issued_at.cycles", interval)
    yield Rule("cluster.lone_sms", lambda gpcs: gpcs.count(-1), "topology.gpc_of_sm")
    alone = "tma.load.rows_64.bytes_128.all_sms.cycles"
    yield Rule("tma.multicast_cost", lambda shared, own: shared / own, "tma.multicast.all_sms.cycles", alone)
    yield Rule("mbarrier.wake_cycles", _difference, *WAKE)
    yield Rule("cluster.signal_cycles", _difference, "mbarrier.remote.one_way_cycles", "mbarrier.local.one_way_cycles")
    yield Rule("tma.fence_cycles", lambda trip, *b: round(trip) - _branch(*b), "fence.after_stmatrix.cycles", *BRANCH)
    yield Rule("tma.start_cycles", tma_start, "tma.load.rows_1.bytes_128.latency_cycles", *WAKE, *HIT)
    yield Rule("tma.read_cycles", _difference, f"{store}.read_cycles", f"{store}.one_sm.cycles")
    for way, name in (("load", load), ("store", store)):
        yield Rule(f"tma.{way}_bytes_per_cycle", lambda t: round(box_bytes / t), f"{name}.one_sm.cycles")


def _in_ns(key: str, cycles: Callable[..., float], *needs: str) -> Rule:
    return Rule(key, lambda *measured: 1e3 * cycles(*measured[:-1]) / measured[-1], *needs, CLOCK)


def _four_digits(value: float) -> float:
    rounded = float(f"{value:.4g}")
    return int(rounded) if rounded.is_integer() else rounded


def _difference(whole: float, part: float) -> int:
    return round(whole - part)


def _share(part: float, whole: float) -> float:
    return min(part / whole, 1)


def _write_stall(mixed: Series, alone: Series, warps: Series, sms: float, gb_per_s: float, mhz: float) -> float:
    """From four warps on each SM, which leave DRAM far from full. Each trip of a warp writes 512 bytes."""
    run = warps.index(4)
    share = sms * warps[run] * 512 / (1e3 * mixed[run] / mhz) / gb_per_s
    return max(0.0, 1e3 * (mixed[run] - alone[run]) / mhz / share)


def _droop(busy_mhz: float, light_mhz: float) -> float:
    return 1 - _share(busy_mhz, light_mhz)


def _branch(trip: float, fma_interval: float) -> int:
    return round(trip) - LOOP_LENGTH * round(fma_interval) - LOOP_COUNTING


def _usable_share(rates: Series, sixteenths: Series) -> float:
    """The footprint at which reads have slowed half of the way from L2's rate to DRAM's."""
    halfway = (max(rates) + rates[-1]) / 2
    last = max(index for index, rate in enumerate(rates) if rate > halfway)
    beyond = (rates[last] - halfway) / (rates[last] - rates[last + 1])
    return _share(sixteenths[last] + beyond * (sixteenths[last + 1] - sixteenths[last]), 16)


def _hit(deciles: Series, sampled_l1: float, l1: float) -> float:
    """An L1 hit was timed both ways, which gives the cost of sampling."""
    return fmean(deciles) - (sampled_l1 - l1)


def _merge_window(followers: Series, lags: Series) -> float:
    """The lag from which a second reader no longer gains 2% on a lone one."""
    gains = [index for index, cycles in enumerate(followers) if cycles < 0.98 * followers[-1]]
    return lags[gains[-1] + 1] if gains else 0


def _detour(deciles: Series) -> float:
    """Half of the reads went to the other partition."""
    return fmean(deciles[5:]) - fmean(deciles[:5])


def _miss(dram: Series, l2: Series, partitions: Series) -> float:
    """Medians leave refresh out. With two partitions, only the faster half of the reads had their home near."""
    near = dram[: len(dram) // len(partitions)]
    return median(near) - median(l2)


def _refresh_period(gap: float, length: float, mean: float, deciles: Series) -> float:
    """The commonest gap between held-up reads can be several periods. What refresh adds to the mean says how many."""
    near, far = deciles[: len(deciles) // 2], deciles[len(deciles) // 2 :]
    added = mean - (median(near) + median(far)) / 2
    return gap / max(1, round(gap * 2 * added / length**2))


def _link(ns: Series, read_bytes: Series) -> float:
    """The slope leaves latency out. A quarter of the bytes cross each way."""
    return (read_bytes[1] - read_bytes[0]) / (ns[1] - ns[0]) / 4


def _peak(mhz: float, bus_bits: float) -> float:
    return 2 * mhz * bus_bits / 8 / 1e3
