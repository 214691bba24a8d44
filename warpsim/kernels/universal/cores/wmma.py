"""WMMA: a grid of opaque fragments, padded tiles, and an epilogue of one row of fragments at a time."""

from warpsim.codegen.loop_plan import END, Batch, LoopPlan, Span
from warpsim.kernels.gemm import Multiplicand
from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.cores.core import MmaCore
from warpsim.kernels.universal.cores.tensor_op import tensor_op_layout
from warpsim.kernels.universal.cores.wmma_fragments import WmmaAccumulator
from warpsim.kernels.universal.fragment_iterator import FragmentIterator
from warpsim.kernels.universal.thread_maps import StripminedThreadMap, ThreadMap
from warpsim.layout.gemm import GemmShape
from warpsim.layout.swizzle import TileLayout
from warpsim.layout.units import VECTOR_BYTES


class WmmaCore(MmaCore):
    shared_layout = "padded"

    def loop_plan(self, config: Config) -> LoopPlan:
        """The loads fill the first step, and hold up the second step's fragments. The barrier comes last."""
        is_large = config.warp.mn >= 64 * 64
        stores = Span(0.63, 1) if config.steps > 2 else Span(0.77, 1) if is_large else END
        return LoopPlan(
            (Batch(Span(0, 1 / config.steps), stores),),
            Span(0, 0) if config.steps == 2 else Span(-0.8, -0.3),
            instructions=12,
            instructions_per_vector=5,
            instructions_per_fragment=1.5,
            setup_instructions=180,
        )

    def swizzled(self, matrix: Multiplicand, config: Config, contiguous: int, strided: int) -> TileLayout:
        return tensor_op_layout(matrix, config, contiguous, strided)

    def thread_map(self, matrix: Multiplicand, config: Config) -> ThreadMap:
        return StripminedThreadMap(matrix, config, VECTOR_BYTES // matrix.format.bytes)

    def mma(self, warp: GemmShape) -> WmmaAccumulator:
        return WmmaAccumulator(warp, instruction=self.atom, gpu=self.gemm.gpu)

    def fragment_iterator(self, warp: GemmShape) -> FragmentIterator:
        return self.mma(warp).fragment_iterator()
