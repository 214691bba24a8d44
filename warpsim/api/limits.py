"""Limits on a job's size, checked before anything large is allocated. docs/limits.md lists them."""

from warpsim.errors import WarpsimError
from warpsim.kernels.gemm import GemmKernel, tile_of
from warpsim.layout.gemm import GemmShape
from warpsim.program.instructions import Phase

MAX_OPERAND_BYTES = 1 << 33
MAX_MACS = {"matrix": 1 << 44, "lanes": 1 << 38, "detailed": 1 << 45}
MAX_INSTRUCTIONS = {"lanes": 10**10, "detailed": 10**11}
MAX_TIMED_TILES = 1 << 25


def check_limits(kernel: GemmKernel, values: str | None, timing: str | None) -> None:
    """One error for both parts, so that one more try is enough."""
    refusals = []
    if values and (excess := _too_much_memory(kernel, values) or _too_much_work(kernel, values)):
        fits = not (_too_much_memory(kernel, "matrix") or _too_much_work(kernel, "matrix"))
        cure = "--values matrix (values='matrix')" if fits else "--values none (values=None)"
        refusals.append(f"{excess} for {values} values: use {cure}")
    if timing and _tiles(kernel) > MAX_TIMED_TILES:
        excess = f"{_tiles(kernel)} tiles are past the limit of {MAX_TIMED_TILES}"
        refusals.append(f"{excess} for timing: use larger tiles, or --timing none (timing=None)")
    elif timing == "detailed" and (excess := _too_much_work(kernel, timing)):
        refusals.append(f"{excess} for detailed timing: use --timing fast (timing='fast')")
    if refusals:
        raise WarpsimError(kernel.scenario.blame("problem", "; and ".join(refusals)))


def _too_much_memory(kernel: GemmKernel, mode: str) -> str | None:
    gemm = kernel.gemm.batched if mode == "lanes" else kernel.gemm
    a, b = (matrix.extent * matrix.k * (matrix.narrow or matrix.format).bytes for matrix in (gemm.a, gemm.b))
    weights = (a if gemm.transposed else b) * (len(gemm.groups.rows) - 1) if gemm.groups and mode != "lanes" else 0
    size = gemm.batch * (a + b + 2 * gemm.shape.mn * gemm.c.bytes) + weights
    if size > MAX_OPERAND_BYTES:
        return f"A, B, C and D take {size / 2**30:.1f} GiB, past the limit of {MAX_OPERAND_BYTES >> 30} GiB"
    return None


def _too_much_work(kernel: GemmKernel, mode: str) -> str | None:
    macs = kernel.gemm.shape.mnk * kernel.gemm.batch
    if macs > MAX_MACS[mode]:
        return f"{macs:.3g} multiply-adds are past the limit of {MAX_MACS[mode]:.3g}"
    if mode in MAX_INSTRUCTIONS and (count := _warp_instructions(kernel)) > MAX_INSTRUCTIONS[mode]:
        return f"about {count:.2g} warp instructions are past the limit of {MAX_INSTRUCTIONS[mode]:.2g}"
    return None


def _tile_grid(kernel: GemmKernel) -> GemmShape:
    return kernel.gemm.tiles(tile_of(kernel))


def _tiles(kernel: GemmKernel) -> int:
    """Each slice of a split tile counts."""
    return _tile_grid(kernel).mn * kernel.gemm.batch * (kernel.scenario.kernel.split_k or 1)


def _warp_instructions(kernel: GemmKernel) -> int:
    """As if each warp ran the main loop once for every k-tile, and the rest once for every tile."""
    instructions = kernel.program.instructions
    looped = sum(instruction.phase == Phase.MAIN_LOOP for instruction in instructions)
    trips = _tile_grid(kernel).mnk * kernel.gemm.batch
    return kernel.launch.warps * (trips * looped + _tiles(kernel) * (len(instructions) - looped))
