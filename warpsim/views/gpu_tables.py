"""GPU models, as tables for the terminal."""

from rich.console import Group
from rich.table import Column, Table

from warpsim.documents import flattened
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
    numbers = gpu.model_dump(exclude={"name", "title", "timing_basis", "sources"}, exclude_none=True)
    for key, value in flattened(numbers).items():
        text = f"{value:.10g}" if isinstance(value, float) else str(value)
        table.add_row(key, text, gpu.sources.get(key, "the default"))
    return Group(f"{gpu.name}: {gpu.title}", gpu.timing_basis, "", table)
