"""What a family supplies to the shared main loops and epilogue, as CUTLASS's DefaultMmaCore does."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from warpsim.codegen.loop_plan import LoopPlan
from warpsim.isa.atoms import Atom
from warpsim.kernels.gemm import Gemm, Multiplicand
from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.fragment_iterator import FragmentIterator
from warpsim.kernels.universal.thread_maps import ThreadMap
from warpsim.kernels.universal.warp_mma import WarpMma
from warpsim.layout.gemm import GemmShape
from warpsim.layout.swizzle import PitchLinear, TileLayout
from warpsim.layout.units import VECTOR_BYTES


@dataclass(frozen=True)
class MmaCore(ABC):
    gemm: Gemm
    atom: Atom

    shared_layout: ClassVar[str] = "swizzled"
    """The layout that CUTLASS gives this family's tiles in shared memory."""
    depth_bytes: ClassVar[int] = 64
    """The default k of a tile."""
    accumulator_registers: ClassVar[int] = 128
    """The most that a default warp tile gives a thread."""
    warp_unit_name: ClassVar[str] = "the instruction"

    @property
    def has_multistage(self) -> bool:
        return False

    @property
    def warp_unit(self) -> GemmShape:
        """What a warp's tile is a multiple of."""
        return self.atom.shape

    @property
    def default_alignment(self) -> int:
        """The alignment that a kernel gets where the problem's sizes allow it."""
        return VECTOR_BYTES // max(self.gemm.a.format.bytes, self.gemm.b.format.bytes)

    def default_warps(self, threadblock: GemmShape) -> int:
        """The warps of a block, unless its accumulators call for more."""
        return 4

    def output_vector(self, alignment: int) -> int:
        """Elements in each access to C and D."""
        return min(alignment, VECTOR_BYTES // self.gemm.c.bytes)

    def family(self, config: Config) -> str:
        return config.op

    def pointer_registers(self, config: Config) -> int:
        """What ptxas needs in two stages beside the values."""
        return 26

    def check(self, config: Config) -> None:  # noqa: B027
        """Refuses what only this family cannot do."""

    def notes(self, config: Config) -> tuple[str, ...]:
        """What a report should say about a kernel that runs all the same."""
        return ()

    def layout(self, matrix: Multiplicand, config: Config) -> TileLayout:
        """Of all the operand's stages. Without a swizzle it is as in global memory, padded by one vector or not."""
        extent = matrix.pitch_linear(matrix.side(config.threadblock), config.stages * config.threadblock.k)
        if config.shared_layout == "swizzled":
            return self.swizzled(matrix, config, *extent)
        return PitchLinear(*extent, VECTOR_BYTES // matrix.format.bytes if config.shared_layout == "padded" else 0)

    @abstractmethod
    def loop_plan(self, config: Config) -> LoopPlan:
        """Where ptxas puts the loads, stores and barrier in the two-stage main loop."""

    @abstractmethod
    def swizzled(self, matrix: Multiplicand, config: Config, contiguous: int, strided: int) -> TileLayout: ...

    @abstractmethod
    def thread_map(self, matrix: Multiplicand, config: Config) -> ThreadMap: ...

    @abstractmethod
    def mma(self, warp: GemmShape) -> WarpMma: ...

    @abstractmethod
    def fragment_iterator(self, warp: GemmShape) -> FragmentIterator: ...
