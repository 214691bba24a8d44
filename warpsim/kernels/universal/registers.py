"""How many registers ptxas gives a thread. The constants are from nvcc 13.0's counts for sm_90."""

from typing import NamedTuple

from warpsim.hardware.occupancy import MAX_REGISTERS
from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.cores.core import Core
from warpsim.kernels.universal.operand_tiles import SharedTile
from warpsim.layout.gemm import Operand, ceil_div

BASE_REGISTERS = 22
REGISTERS_PER_COPY = 2  # a pointer for each vector that cp.async moves


class Demand(NamedTuple):
    accumulators: int
    values: int
    """Accumulators, both buffers of fragments, and in two stages the tile on its way."""
    pointers: int

    @property
    def spilled(self) -> int:
        """ptxas squeezes pointers into whatever is left, but values that don't fit go to local memory."""
        return max(0, self.values + BASE_REGISTERS - MAX_REGISTERS)

    @property
    def registers(self) -> int:
        """Past the limit only if not even the accumulators fit."""
        return max(self.accumulators + BASE_REGISTERS, min(self.values + self.pointers, MAX_REGISTERS))


def register_demand(core: Core, config: Config, tiles: list[SharedTile]) -> Demand:
    mma = core.mma(config.warp)
    a, b, c = (mma.registers(x) * ceil_div(mma.format(x).bits, 32) for x in (Operand.A, Operand.B, Operand.C))
    vectors = [(tile.thread_map, tile.matrix.format) for tile in tiles for _ in tile.thread_map.vectors]
    if config.stages > 2:
        return Demand(c, c + 2 * (a + b), BASE_REGISTERS + REGISTERS_PER_COPY * len(vectors))
    staged = sum(ceil_div(threads.vector * element.bits, 32) for threads, element in vectors)
    return Demand(c, c + 2 * (a + b) + staged, core.pointer_registers)
