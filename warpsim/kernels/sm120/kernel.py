"""The whole kernel. What it doesn't say is as on Hopper."""

from functools import cached_property

from warpsim.isa.atoms import Atom
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.sm120.config import FAMILY, Sm120Config, configure
from warpsim.kernels.sm120.consumer import FragmentConsumer
from warpsim.kernels.warp_specialized.blackwell import as_compiled
from warpsim.kernels.warp_specialized.config import Config
from warpsim.kernels.warp_specialized.epilogue_layout import PIECE_COLUMNS, EpilogueLayout
from warpsim.kernels.warp_specialized.kernel import MOST_STAGES, WarpSpecializedKernel
from warpsim.kernels.warp_specialized.roles import Roles
from warpsim.program.builder import Operand
from warpsim.program.program import Program
from warpsim.program.recipe import LinearCombination


class Sm120Layout(EpilogueLayout):
    """Shared memory is scarce, so the pieces are narrow and the ring is short."""

    def piece_width(self) -> int:
        return PIECE_COLUMNS // self.config.abreast

    def count_stages(self) -> int:
        return self.outputs + bool(self.gemm.scenario.epilogue.beta)


class Sm120Roles(Roles):
    config: Sm120Config

    def consumer(self, number: Operand) -> FragmentConsumer:
        return FragmentConsumer(self.builder, self.config, self.atom, self.storage)


class Sm120Kernel(WarpSpecializedKernel):
    family = FAMILY
    config: Sm120Config

    @staticmethod
    def configure(gemm: Gemm) -> tuple[Config, Atom]:
        return configure(gemm)

    def lay_out(self, config: Config) -> None:
        self.epilogue = Sm120Layout(self.gemm, config, self.atom)
        self.fill_shared_memory(config, MOST_STAGES)

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    def linear_combination(self) -> LinearCombination:
        return as_compiled(self.gemm, super().linear_combination())

    @cached_property
    def program(self) -> Program:
        return Sm120Roles(self.gemm, self.config, self.atom, self.storage, self.scheduler, self.output_op).program()
