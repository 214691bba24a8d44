"""A GPU model and a program, set up as the arrays that the compiled engine works on."""

import math
import mmap
from dataclasses import dataclass, replace

import numpy as np

from warpsim.engine.clock import Clock
from warpsim.engine.memory.l2 import ENTRY, L2Contents
from warpsim.engine.memory.setup import gpcs_of, least_l2_latency, new_memory, set_clock
from warpsim.engine.sampling.plan import Sampling
from warpsim.engine.sm.addresses import AddressTraces
from warpsim.engine.sm.decode import decode
from warpsim.engine.sm.fetch import fetch_figures, start_cycles
from warpsim.engine.sm.scheduler import CYCLE_SHIFT
from warpsim.engine.state import (
    CHIP,
    EVENT,
    MAX_QUANTUM,
    MAX_REQUESTS,
    NEVER,
    NOTICE,
    SM,
    WARPS_PER_SCHEDULER,
    Tables,
    countable,
)
from warpsim.engine.units.state import USUAL_COPIES
from warpsim.errors import WarpsimError
from warpsim.hardware.model import MAX_BLOCKS, MAX_WARPS, SCHEDULERS, Gpu
from warpsim.hardware.occupancy import l1_bytes
from warpsim.hardware.tensor_cores import column_cycles
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit.alignment import aligned
from warpsim.layout.gemm import ceil_div, round_up
from warpsim.layout.units import LINE_BYTES, SECTOR_BYTES
from warpsim.program.invocation import Invocation
from warpsim.program.machine_code import MachineCode
from warpsim.program.opcodes import OPTIONAL_UNITS, Op
from warpsim.program.program import PARAMETERS

L2_TABLE_SLACK = 4
SIGNALS_TO_ITSELF = (Op.CLUSTER_ARRIVE, Op.CLUSTER_COPY)
"""These go by the cluster's network even in a cluster of one block."""


@dataclass(frozen=True)
class Settings:
    """How a kernel is run, and what is kept of it."""

    fast: bool = False
    rough: bool = False
    """For a run that is only compared with others like it: the cheapest sample, with a last wave that is dealt evenly.

    Which SM gets a last block can turn on a few cycles, and that would swamp the comparison.
    """
    only: tuple[int, ...] = ()
    """The blocks or clusters to run, if not all. They wait for no lock."""
    clock_mhz: float | None = None
    warm_l2: bool = False
    """Whether L2 keeps its contents from launch to launch, and has the kernel's code."""
    traced_sms: tuple[int, ...] = (0,)
    window: tuple[int, int] | None = None
    max_events: int = 0
    quantum: int = MAX_QUANTUM
    """The most cycles by which an SM runs ahead of the others. It has no effect on the result."""


class Machine:
    """`traces` is for code whose paths or addresses depend on its lanes' registers. `l2` is what it starts with."""

    def __init__(
        self,
        code: MachineCode,
        invocation: Invocation,
        gpu: Gpu,
        settings: Settings,
        sampling: Sampling,
        traces: AddressTraces | None = None,
        l2: L2Contents | None = None,
    ) -> None:
        self.program, self.invocation, self.launch = code.program, invocation, invocation.launch
        self.gpu = _with_scaled_latencies(gpu)
        self.settings = settings
        self.traces = traces
        self.decoding = decode(code)
        self.cluster_size = math.prod(code.program.cluster)
        self.clock = Clock.of(self.program, gpu, settings.clock_mhz)
        self.l2_latency = max(1, round(self.cycles(self.gpu.l2.latency_ns)))
        self.fence_cycles = round(self.cycles(gpu.l2.fence_ns))
        self.lookahead = self._lookahead()
        self.quantum = min(settings.quantum, self.lookahead)
        self.sampling = replace(sampling, memory_scale=l2.scale) if l2 else sampling
        self.tables, self.chips = self._tables(), self._chip()
        self.copies = [(self.chips, self.tables)]
        """Of what an SM writes outside itself, for each thread that has had work."""
        self.sms = self._sms(len(self.sampling.groups))
        gpcs = gpcs_of(gpu, sum(self.sampling.groups), self.cluster_size)
        self.memories = new_memory(gpu, self.sampling.memory_scale, gpcs)
        self.l2_entries = self._l2_entries()
        set_clock(self.memories[0], self.gpu, self.clock.light_mhz)
        self.memories["drift"] = self.sampling.drift
        if l2:
            l2.copy_to(self.l2_entries)
            self.memories["partitions"] = l2.partitions

    def cycles(self, nanoseconds: float) -> float:
        return nanoseconds * self.clock.light_mhz / 1e3

    def copies_for(self, threads: int) -> list[tuple[np.ndarray, Tables]]:
        while len(self.copies) < threads:
            own = {"decoded": self.decoding.decoded.copy(), "notices": np.zeros_like(self.tables.notices)}
            self.copies.append((self.chips.copy(), self.tables._replace(**own)))
        return self.copies[:threads]

    @property
    def l2(self) -> L2Contents:
        return L2Contents(self.l2_entries, self.memories["partitions"].copy(), self.sampling.memory_scale)

    def _lookahead(self) -> int:
        """The least time in which one SM can affect another."""
        gpu = self.gpu
        delays = [MAX_QUANTUM, least_l2_latency(gpu, self.clock.mhz(1)), gpu.dispatch.block_cycles]
        signals = self.cluster_size > 1 or np.isin(self.decoding.instructions["op"], SIGNALS_TO_ITSELF).any()
        if signals and gpu.cluster and gpu.mbarrier:
            delays.append(gpu.cluster.signal_cycles + gpu.mbarrier.wake_cycles)
        return min(delays)

    def _tables(self) -> Tables:
        decoding = self.decoding
        launch = self.launch
        uniforms = self.invocation.uniforms(self.program)
        sms, followers = len(self.sampling.groups), max(self.sampling.groups) - 1
        parameters = np.frombuffer(bytearray(self.invocation.parameters), np.uint8)
        return Tables(
            decoded=decoding.decoded.copy(),
            instructions=decoding.instructions,
            uniforms=uniforms,
            footprints=decoding.footprints,
            spans=decoding.spans,
            events=np.empty(self.settings.max_events, EVENT),
            notices=np.zeros(sms * (MAX_WARPS * 2 + MAX_BLOCKS * 2), NOTICE),
            followers=np.zeros((sms, launch.blocks_per_sm * launch.warps, followers, len(uniforms)), np.int64),
            shifts=np.zeros((sms, MAX_REQUESTS + 2 * USUAL_COPIES, followers), np.int64),
            scalars=decoding.scalars,
            tensor_maps=self.traces.words.view(np.uint8) if self.traces else parameters,
            address_trace=self.traces.words if self.traces else np.zeros(0, np.int64),
        )

    def _chip(self) -> np.ndarray:
        gpu = self.gpu
        launch = self.launch
        cold = not self.settings.warm_l2
        chips = np.zeros(1, CHIP)
        _fill(
            chips[0],
            grid=launch.grid,
            warps_per_block=launch.warps,
            trace_words=self.traces.warp_words if self.traces else 0,
            blocks_per_sm=launch.blocks_per_sm,
            barrier_cycles=gpu.sm.barrier_cycles + gpu.sm.barrier_cycles_per_warp * launch.warps,
            branch_cycles=gpu.sm.branch_cycles,
            queue_depth=gpu.lsu.queue_instructions,
            shared_latency=gpu.lsu.shared_latency_cycles,
            l1_latency=gpu.lsu.l1_latency_cycles,
            l2_latency=self.l2_latency,
            address_cycles=gpu.lsu.address_cycles,
            start_cycles=start_cycles(self.program, gpu, self.invocation, self.clock.light_mhz, cold),
            frames=self._frames.start,
            frame_bytes=self._frames.step,
            float_atomic_cycles=gpu.lsu.float_atomic_cycles,
            buffer_cycles=gpu.lsu.buffer_cycles,
            wavefront_cycles=gpu.lsu.wavefront_cycles,
            conflict_latency=gpu.lsu.conflict_latency_cycles,
            tag_banks=gpu.lsu.tag_banks,
            fill_sectors=gpu.lsu.fill_sectors,
            fence_cycles=self.fence_cycles,
            cold_constant_cycles=self.cycles(self.gpu.l2.latency_ns + (self.gpu.dram.latency_ns if cold else 0)),
            printf_cycles=self.cycles(gpu.dispatch.printf_ns),
            first_printf_cycles=self.cycles(gpu.dispatch.first_printf_ns),
            packet_cycles=self._packet_cycles,
            l1_lines=max(1, l1_bytes(gpu, launch) // LINE_BYTES),
            most_sectors_in_flight=gpu.lsu.read_bytes_in_flight // SECTOR_BYTES,
            write_cycles_per_sector=SECTOR_BYTES / gpu.lsu.write_bytes_per_cycle,
            store_buffer_cycles=gpu.lsu.store_buffer_bytes / gpu.lsu.write_bytes_per_cycle,
            window_trips=self.sampling.window_trips,
            first_wave=self.sampling.persistent_waves.first,
            last_wave=self.sampling.persistent_waves.last,
            skipped_waves=self.sampling.persistent_waves.skipped,
            cluster_size=self.cluster_size,
        )
        chips["events_from"], chips["events_until"] = self.settings.window or (0, NEVER)
        _fill(chips["constant"], **dict(gpu.constant))
        _fill(chips["fetch"], **fetch_figures(self.program, gpu, cold))
        return chips

    def _sms(self, count: int) -> np.ndarray:
        if missing := [sm for sm in self.settings.traced_sms if sm >= self.gpu.sm.count]:
            raise WarpsimError(
                f"trace.sms: {self.gpu.name} has SMs 0 to {self.gpu.sm.count - 1}, and no SM {missing[0]}"
            )
        sms = _sparse_zeros(count, SM)
        sms["number"] = np.arange(count)
        sms["rank"] = sms["number"] % self.cluster_size
        sms["sm_step"] = self.cluster_size
        before = np.cumsum(self.sampling.groups) - self.sampling.groups
        sms["first_sm"] = before[sms["number"] - sms["rank"]] + sms["rank"]
        for name in (unit.name.lower() for unit in OPTIONAL_UNITS):
            _fill(sms["units"][name], **dict(getattr(self.gpu, name) or {}))
        sms["units"]["column_cycles"] = countable(column_cycles(self.gpu))
        sms["units"]["maps_address"] = 0 if self.traces else self.invocation.symbols[PARAMETERS]
        sms["traced"] = np.isin(sms["first_sm"], self.settings.traced_sms)
        sms["lead_cycles"] = np.where(sms["traced"], 0, self._lead_cycles())
        sms["next_issue"] = NEVER << CYCLE_SHIFT
        warps = self.launch.blocks_per_sm * self.launch.warps
        sms["warps"]["counted_until"][:, : warps + SCHEDULERS] = NEVER
        _fill(
            sms["schedulers"],
            number=np.arange(SCHEDULERS),
            warps=[ceil_div(warps - first, SCHEDULERS) for first in range(SCHEDULERS)],
            width_shift=self.gpu.sm.issue_width - 1,
            port_slack=self.gpu.sm.port_slack_cycles,
            throttle_cycles=self.gpu.lsu.throttle_cycles,
            ready_at=NEVER,
            oldest_first=np.arange(WARPS_PER_SCHEDULER),
        )
        return sms

    def _lead_cycles(self) -> int:
        """The least time in which one warp can wake another. Fast timing reads where warps are, so none may lead."""
        if self.sampling.window_trips:
            return 0
        gpu, delays = self.gpu, [self.chips[0]["barrier_cycles"]]
        if gpu.mbarrier:
            delays.append(gpu.mbarrier.wake_cycles)
        if gpu.wgmma and Op.WGMMA_FENCE in self.tables.instructions["op"]:
            delays.append(gpu.wgmma.issue_cycles)
        if gpu.tcgen05 and Op.TMEM_FREE in self.tables.instructions["op"]:
            delays.append(gpu.tcgen05.allocate_cycles)
        return int(min(delays))

    @property
    def _packet_cycles(self) -> float:
        """The SMs that have blocks share the network between them."""
        cluster = self.gpu.cluster
        busy_share = min(1, self.launch.blocks / self.gpu.sm.count)
        return max(cluster.packet_cycles, cluster.crowded_packet_cycles * busy_share) if cluster else 0

    @property
    def _frames(self) -> range:
        """Each slot for a block has local memory of its own, after all the buffers."""
        start = round_up(
            max((buffer.place + buffer.bytes for buffer in self.invocation.buffers), default=0), LINE_BYTES
        )
        size = round_up(self.program.local_bytes * self.program.warps * WARP_SIZE * self.cluster_size, LINE_BYTES)
        return range(start, start + size * self.gpu.sm.count * self.launch.blocks_per_sm, max(size, 1))

    def _l2_entries(self) -> np.ndarray:
        lines = min(self._frames.stop, L2_TABLE_SLACK * self.gpu.l2.bytes) // LINE_BYTES // self.sampling.memory_scale
        return aligned((1 << lines.bit_length(),), ENTRY)


def _with_scaled_latencies(gpu: Gpu) -> Gpu:
    if (scale := gpu.l2.latency_scale) == 1:
        return gpu
    l2 = {key: getattr(gpu.l2, key) * scale for key in ("latency_ns", "latency_spread_ns", "far_latency_ns")}
    dram = gpu.dram.model_copy(update={"latency_ns": gpu.dram.latency_ns * scale})
    return gpu.model_copy(update={"l2": gpu.l2.model_copy(update=l2), "dram": dram})


def _sparse_zeros(count: int, kind: np.dtype) -> np.ndarray:
    """For records that stay mostly unused. NumPy would ask for huge pages, and the system would clear them all."""
    return np.frombuffer(mmap.mmap(-1, count * kind.itemsize, access=mmap.ACCESS_COPY), kind)


def _fill(records: np.ndarray, **fields: object) -> None:
    for name, value in fields.items():
        records[name] = value
