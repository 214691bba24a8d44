"""The clock that a kernel sustains. L2 and DRAM have clocks of their own, so in SM cycles they move with it."""

from dataclasses import dataclass

from warpsim.hardware.model import Gpu
from warpsim.isa.formats import F64
from warpsim.program.opcodes import Unit
from warpsim.program.program import Program


@dataclass(frozen=True)
class Clock:
    """It falls in proportion to the work that the chip's tensor cores do."""

    light_mhz: float
    droop: float = 0
    """The share that it loses while every tensor pipe is busy."""

    @classmethod
    def of(cls, program: Program, gpu: Gpu, locked_mhz: float | None) -> "Clock":
        atoms = [atom for atom in program.atoms if atom.threads > 1 and atom.a != F64]
        has_tcgen05 = Unit.TCGEN05 in program.units
        if locked_mhz or not (atoms or has_tcgen05):
            return cls(locked_mhz or gpu.clock.boost_mhz)
        share = 1 if has_tcgen05 or any(atom.op == "wgmma" for atom in atoms) else gpu.clock.mma_droop_share
        return cls(gpu.clock.tensor_mhz, gpu.clock.tensor_droop * share)

    def mhz(self, tensor_activity: float) -> float:
        return self.light_mhz * (1 - self.droop * min(tensor_activity, 1))
