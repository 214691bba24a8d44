"""The whole kernel. What it doesn't say is as on Hopper."""

from functools import cached_property

from warpsim.hardware.occupancy import Launch
from warpsim.isa.atoms import Atom
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.sm100.config import FAMILY, Sm100Config, configure
from warpsim.kernels.sm100.epilogue import TensorMemoryLayout, suits_direct_epilogue
from warpsim.kernels.sm100.roles import Sm100Roles
from warpsim.kernels.sm100.tensor_memory import TensorMemory
from warpsim.kernels.sm100.tile_scheduler import LaunchControlScheduler, ResponseRing
from warpsim.kernels.warp_specialized.blackwell import as_compiled
from warpsim.kernels.warp_specialized.config import Config
from warpsim.kernels.warp_specialized.kernel import WarpSpecializedKernel
from warpsim.program.program import Program
from warpsim.program.recipe import LinearCombination

MOST_STAGES = 32


class Sm100Kernel(WarpSpecializedKernel):
    family = FAMILY
    config: Sm100Config
    epilogue: TensorMemoryLayout
    scheduler: LaunchControlScheduler

    def __init__(self, gemm: Gemm) -> None:
        """It stores a column-major D as it is, so the problem is taken anew, with `op` known."""
        super().__init__(Gemm.of(gemm.scenario.with_kernel_keys(op=FAMILY), gemm.gpu))

    @staticmethod
    def configure(gemm: Gemm) -> tuple[Config, Atom]:
        return configure(gemm)

    def lay_out(self, config: Config) -> None:
        """Stages that leave no room for the epilogue's ring get the direct epilogue."""
        assert isinstance(config, Sm100Config)
        memory = TensorMemory(self.gemm, config)
        self.responses = ResponseRing(memory.barriers_end)
        for is_direct in (False, True) if suits_direct_epilogue(self.gemm) else (False,):
            self.epilogue = TensorMemoryLayout(self.gemm, config, self.atom, memory, is_direct)
            if self.fill_shared_memory(config, MOST_STAGES, self.responses.end):
                break

    def make_scheduler(self) -> LaunchControlScheduler:
        return LaunchControlScheduler(self.batched, self.config, self.responses)

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    @cached_property
    def program(self) -> Program:
        return Sm100Roles(self.gemm, self.config, self.atom, self.storage, self.scheduler, self.output_op).program()

    def make_launch(self) -> Launch:
        return self.gemm.fit(self.config.threads, self.config.registers, self.storage.bytes, self.scheduler.grid)

    def linear_combination(self) -> LinearCombination:
        return as_compiled(self.gemm, super().linear_combination())
