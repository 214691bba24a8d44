"""GPU models, as tables for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Group
from rich.table import Column, Table

from warpsim.hardware.model import Gpu


def gpu_list(gpus: list[Gpu]) -> Group:
    numbers = [Column(title, justify="right") for title in ("sm", "SMs", "MHz", "L2 MiB", "GB/s")]
    boards = Table("Name", "Board", *numbers, box=None, pad_edge=False)
    bases = Table("Name", "Its timing rests on", box=None, pad_edge=False)
    for gpu in gpus:
        sizes = gpu.compute_capability, gpu.sm.count, gpu.clock.boost_mhz, gpu.l2.bytes / 2**20, gpu.dram.peak_gb_per_s
        boards.add_row(gpu.name, gpu.title, *(f"{size:g}" for size in sizes))
        bases.add_row(gpu.name, gpu.timing_basis)
    return Group(boards, "", bases)


def gpu_numbers(gpu: Gpu) -> Group:
    table = Table(Column("Key", no_wrap=True), Column("Value", justify="right"), "Origin", box=None, pad_edge=False)
    for key, value in _leaves(gpu.model_dump(exclude={"name", "title", "timing_basis", "sources"})):
        text = f"{value:.10g}" if isinstance(value, float) else str(value)
        table.add_row(key, text, gpu.sources.get(key, "the default"))
    return Group(f"{gpu.name}: {gpu.title}", gpu.timing_basis, "", table)


def _leaves(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, value
