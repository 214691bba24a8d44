"""A whole program's launches, and their sums by kernel."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from warpsim.analysis.resources import DRAM, TENSOR, Usage
from warpsim.analysis.run_data import RunData
from warpsim.hardware.occupancy import Grid


class Row(NamedTuple):
    """The figures of one launch. Launches that repeat it share the row."""

    kernel: str
    code: str
    """A digest, which tells apart kernels of one name."""
    run: int
    """The number of its result."""
    grid: Grid
    block: Grid
    registers: int
    spill_bytes: int
    shared_bytes: int
    cycles: int | None = None
    seconds: float | None = None
    instructions: int | None = None
    bank_conflicts: int | None = None
    tensor_pct: float | None = None
    dram_pct: float | None = None

    @classmethod
    def of(cls, data: RunData, code: str, run: int, block: Grid) -> "Row":
        launch = data.launch
        row = cls(
            data.workload.title,
            code,
            run,
            launch.grid,
            block,
            launch.registers,
            launch.spill_bytes,
            launch.shared_bytes,
        )
        if not data.trace:
            return row
        busy = Usage(data).busy
        return row._replace(
            cycles=data.cycles,
            seconds=data.seconds,
            instructions=round(data.metrics["smsp__inst_executed.sum"]),
            bank_conflicts=round(data.metrics["l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"]),
            tensor_pct=round(100 * busy[TENSOR], 1),
            dram_pct=round(100 * busy[DRAM], 1),
        )


class KernelTotal(NamedTuple):
    name: str
    """With "#2" and so on, where several were compiled under one name."""
    calls: int
    seconds: float | None
    slowest: Row
    """The first launch that took so long. It stands for the kernel."""


@dataclass(repr=False, eq=False)
class ProfileData:
    """The views read this, and `Profile` adds methods to it."""

    gpu: str
    """Its title."""
    timing: str | None
    basis: str
    accuracy: str
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    @property
    def seconds(self) -> float | None:
        """Of all launches, one after another."""
        return _total(self.rows)

    @property
    def names(self) -> dict[tuple[str, str], str]:
        """A unique name for each (kernel, code), in the order of first launches."""
        seen, names = Counter[str](), {}
        for name, code in dict.fromkeys((row.kernel, row.code) for row in self.rows):
            seen[name] += 1
            names[name, code] = name if seen[name] == 1 else f"{name} #{seen[name]}"
        return names

    @property
    def totals(self) -> list[KernelTotal]:
        """The longest first."""
        groups = defaultdict[tuple[str, str], list[Row]](list)
        for row in self.rows:
            groups[row.kernel, row.code].append(row)
        totals = [
            KernelTotal(name, len(groups[key]), _total(groups[key]), max(groups[key], key=lambda row: row.seconds or 0))
            for key, name in self.names.items()
        ]
        return sorted(totals, key=lambda total: -(total.seconds or 0))


def _total(rows: Sequence[Row]) -> float | None:
    return sum(row.seconds or 0 for row in rows) or None
