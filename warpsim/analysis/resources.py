"""What a run's time went on: how busy each resource was, and how much of it was spent on nothing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from warpsim.analysis.run_data import RunData
from warpsim.engine.trace import PHASE_NAMES, PIPE_NAMES, Trace
from warpsim.hardware.model import SCHEDULERS
from warpsim.layout.gemm import round_up

TENSOR, SHARED, ISSUE, L2, DRAM = "tensor pipe", "shared memory", "instruction issue", "L2", "DRAM"
LOAD_STORE = "load/store unit"
"""What a report calls SHARED where it serves little but L1."""
PIPE_TITLES = {"tensor": TENSOR, "lsu": SHARED, "uniform": "uniform pipe"}
MEMORIES = (L2, DRAM)
NOTABLY_BUSY = 0.3
STRAY_TENSOR_USE = 0.05
"""ptxas sends some moves to the tensor pipe. Up to this share of the busiest other math pipe's load, that is all."""
LARGE_STALL = 0.2
LITTLE_SHARED = 0.25  # of the load/store unit's work


def pipe_title(pipe: str) -> str:
    return PIPE_TITLES.get(pipe, f"{pipe.upper()} pipe")


@dataclass(frozen=True)
class Usage:
    """Every fraction is of the whole run, launch overhead included, unless it says otherwise."""

    run: RunData

    @property
    def trace(self) -> Trace:
        return self.run.timed

    @property
    def seconds(self) -> float:
        return self.run.metrics["gpu__time_duration.sum"] * 1e-9

    @property
    def sm_cycles(self) -> float:
        """Of all SMs together."""
        return self.run.metrics["gpc__cycles_elapsed.avg"] * self.trace.sm_count

    def label(self, resource: str) -> str:
        """As a table or a legend names it."""
        if resource != SHARED:
            return resource
        shared_cycles = self.trace.steps["wavefronts"].sum() * self.run.gpu.lsu.wavefront_cycles
        is_little = shared_cycles <= LITTLE_SHARED * self.busy[SHARED] * self.sm_cycles
        return LOAD_STORE if is_little else SHARED

    def titled(self, resource: str) -> str:
        """As a sentence names it."""
        label = self.label(resource)
        return f"the {label}" if label.endswith(("pipe", "unit")) else label

    @cached_property
    def busy(self) -> dict[str, float]:
        """By resource, as a fraction of its peak."""
        metrics = self.run.metrics
        pipes = zip(PIPE_NAMES, self.trace.samples[-1]["pipes"].tolist(), strict=True)
        return {
            pipe_title(pipe): cycles / self.sm_cycles / (1 if pipe == "lsu" else SCHEDULERS)
            for pipe, cycles in pipes
            if pipe != "control"
        } | {
            ISSUE: metrics["smsp__inst_executed.sum"] / self.sm_cycles / SCHEDULERS,
            L2: metrics["l2_busy_pct"] / 100,
            DRAM: metrics["dram__throughput.avg.pct_of_peak_sustained_elapsed"] / 100,
        }

    @cached_property
    def busy_at_most(self) -> dict[str, float]:
        """`busy` where it is highest: a memory's while the kernel runs, and an SM's resource's in the busiest SMs."""
        running = 1 - self.overhead
        in_busiest_sms = min(self.active, self.balance * running) if self.busiest_sm_ends_last else self.active
        return {
            name: min(1, busy / (running if name in MEMORIES else in_busiest_sms)) for name, busy in self.busy.items()
        }

    @cached_property
    def stall_shares(self) -> dict[str, float]:
        """Of the warps' time."""
        stalls = self.trace.stalls
        return {name: cycles / sum(stalls.values()) for name, cycles in stalls.items()}

    @property
    def main_stall(self) -> tuple[str, float]:
        """Its name and its share of the warps' time. Every issue brings some `wait`, so other large stalls go first."""
        shares = self.stall_shares
        telling = (name for name in shares if name not in ("selected", "not_selected", "wait"))
        name = max(telling, key=shares.__getitem__)
        name = "wait" if shares[name] < min(LARGE_STALL, shares["wait"]) else name
        return name, shares[name]

    @property
    def notable(self) -> list[str]:
        """The resources that a reader looks for, and any other that is busy. The busiest comes first."""
        usual = (self.math_pipe, SHARED, *MEMORIES)
        names = (name for name, busy in self.busy.items() if name in usual or busy >= NOTABLY_BUSY)
        return sorted(names, key=lambda name: -self.busy[name])

    @property
    def traffic(self) -> dict[str, float]:
        """Bytes, read and written."""
        totals = self.trace.samples[-1]
        return {
            name: float(totals[f"{name.lower()}_read_bytes"] + totals[f"{name.lower()}_write_bytes"])
            for name in MEMORIES
        }

    @property
    def overhead(self) -> float:
        """The time before the first instruction and after the last."""
        return 1 - self.trace.cycles * self.trace.sm_count / self.sm_cycles

    @property
    def active(self) -> float:
        """For how long the average SM has a block."""
        return self.trace.active_cycles / self.sm_cycles

    @property
    def idle(self) -> float:
        """For how long the average SM waits for the others to finish."""
        return max(0.0, 1 - self.overhead - self.active)

    @property
    def idle_in_kernel(self) -> float:
        """`idle` as a fraction of the kernel's cycles, which leave out the launch."""
        return self.idle / (1 - self.overhead)

    @property
    def work(self) -> int:
        """How many tiles or blocks are dealt to the SMs."""
        return self.run.workload.shares or self.run.launch.blocks

    @property
    def balance(self) -> float:
        """The average SM's share of the work over the busiest's, when it is dealt as evenly as it can be."""
        if self.run.workload.shares is None:
            return 1.0
        return self.work / round_up(self.work, self.trace.sm_count)

    @property
    def busiest_sm_ends_last(self) -> bool:
        """Whether the run ends on an SM that took more blocks than the average."""
        rows = self.trace.block_rows
        counts = np.bincount(rows["sm"], minlength=self.trace.sm_count)
        return bool(counts[rows["sm"][rows["end"].argmax()]] > counts.mean())

    @property
    def phases(self) -> dict[str, float]:
        """How the warps' time divides."""
        return {name.replace("_", " "): self.run.metrics[f"{name}_pct"] / 100 for name in PHASE_NAMES}

    @property
    def math_pipe(self) -> str:
        """The pipe that does the kernel's multiplying."""
        others = max(map(pipe_title, ("fma", "fp16", "fp64")), key=self.busy.__getitem__)
        return TENSOR if self.busy[TENSOR] > STRAY_TENSOR_USE * self.busy[others] else others
