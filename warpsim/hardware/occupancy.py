"""How many blocks of a kernel fit on an SM, as CUDA's occupancy calculator counts them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from warpsim.errors import LaunchError
from warpsim.hardware.model import SCHEDULERS, Gpu
from warpsim.isa.atoms import WARP_SIZE
from warpsim.layout.gemm import ceil_div, round_up

MAX_THREADS = 1024
MAX_REGISTERS = 255
MAX_GRID = (2**31 - 1, 65535, 65535)
REGISTER_UNIT = 256  # a warp's registers are allocated in multiples of this
REGISTER_STEP = REGISTER_UNIT // WARP_SIZE

Grid = tuple[int, int, int]


def as_grid(sizes: Sequence[int]) -> Grid:
    """A side that is left out is 1."""
    x, y, z = (*sizes, 1, 1, 1)[:3]
    return x, y, z


@dataclass(frozen=True)
class Launch:
    """A kernel's resources, and how many of its blocks an SM holds."""

    threads: int
    registers: int
    shared_bytes: int
    grid: Grid
    blocks_per_sm: int
    occupancy: float
    """Resident warps as a fraction of the most that an SM holds."""
    limited_by: str
    """`registers`, `shared_mem`, `warps`, `blocks` or `barriers`."""
    limits: dict[str, int] = field(hash=False)
    """The blocks per SM that each of those allows."""
    static_shared_bytes: int = 0
    """The part of `shared_bytes` that the kernel declares. The rest is dynamic."""
    spill_bytes: int = 0
    """That a thread stores to local memory, for want of registers."""

    @property
    def warps(self) -> int:
        return ceil_div(self.threads, WARP_SIZE)

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)


class _Demand(NamedTuple):
    needed: int
    limit: int
    what: str
    cure: str


def fit(gpu: Gpu, threads: int, registers: int, shared_bytes: int, grid: Grid, barriers: int = 0) -> Launch:
    """The launch, or an error that says what is needed and what the limit is.

    `barriers` is one more than the highest number of a named barrier that the kernel uses.
    """
    warps = ceil_div(threads, WARP_SIZE)
    warp_registers = round_up(WARP_SIZE * registers, REGISTER_UNIT)
    block_registers = warp_registers * round_up(warps, SCHEDULERS)
    most_shared = gpu.sm.shared_bytes_per_block
    _require(
        gpu,
        _Demand(threads, MAX_THREADS, "threads a block", "use a larger warp tile or a smaller block"),
        _Demand(registers, MAX_REGISTERS, "registers a thread", "it would spill, so use a smaller warp tile"),
        _Demand(block_registers, gpu.sm.registers, "registers a block", "use a smaller block"),
        _Demand(shared_bytes, most_shared, "bytes of shared memory", "use fewer stages or a smaller tile"),
        *(_Demand(grid[i], MAX_GRID[i], f"blocks along {axis}", "use larger tiles") for i, axis in enumerate("xyz")),
    )
    limits = {
        "registers": SCHEDULERS * (gpu.sm.registers // SCHEDULERS // warp_registers) // warps,
        "shared_mem": gpu.sm.shared_bytes // max(1, allocated_shared_bytes(gpu, shared_bytes)),
        "warps": gpu.sm.max_warps // warps,
        "blocks": gpu.sm.max_blocks,
    }
    if barriers and gpu.sm.barriers_per_block_slot:
        limits["barriers"] = gpu.sm.barriers_per_block_slot * gpu.sm.max_blocks // barriers
    limited_by = min(limits, key=limits.__getitem__)
    blocks = limits[limited_by]
    if not blocks:
        raise LaunchError(f"not one block of the kernel fits on an SM of {gpu.name}, for want of {limited_by}")
    return Launch(threads, registers, shared_bytes, grid, blocks, blocks * warps / gpu.sm.max_warps, limited_by, limits)


def _require(gpu: Gpu, *demands: _Demand) -> None:
    if unmet := [demand for demand in demands if demand.needed > demand.limit]:
        needs = (f"{demand.needed} {demand.what}, and the limit on {gpu.name} is {demand.limit}" for demand in unmet)
        raise LaunchError(f"the kernel needs {'; and '.join(needs)}: {'; '.join(demand.cure for demand in unmet)}")


def sms_by_gpc(gpu: Gpu) -> tuple[int, list[int]]:
    """The lone SMs, which are all in GPC 0, and each GPC's others."""
    sms = [0] * gpu.gpc.count
    for sm in range(gpu.sm.count):
        sms[-1 - sm // gpu.gpc.sms_per_tpc % gpu.gpc.count] += 1
    lone = min(gpu.cluster.lone_sms if gpu.cluster else 0, sms[0])
    return lone, [sms[0] - lone, *sms[1:]]


def l1_bytes(gpu: Gpu, launch: Launch) -> int:
    """What is left by the smallest carve-out that holds an SM's blocks."""
    needed = launch.blocks_per_sm * allocated_shared_bytes(gpu, launch.shared_bytes)
    carved_out = min([gpu.sm.shared_bytes, *(kb << 10 for kb in gpu.sm.carve_outs_kb if kb << 10 >= needed)])
    return gpu.sm.l1_and_shared_bytes - carved_out


def allocated_shared_bytes(gpu: Gpu, shared_bytes: int) -> int:
    return round_up(shared_bytes + gpu.sm.shared_bytes_reserved, gpu.sm.shared_bytes_unit)
