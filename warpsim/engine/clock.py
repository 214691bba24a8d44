"""The clock that a kernel sustains. L2 and DRAM have clocks of their own, so in SM cycles they move with it."""

from dataclasses import dataclass

from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import datapath
from warpsim.isa.formats import F16, F64
from warpsim.program.instructions import Program


@dataclass(frozen=True)
class Clock:
    """It falls in proportion to the work that the chip's tensor cores do."""

    light_mhz: float
    droop: float = 0
    """The share that it loses while every tensor pipe is busy."""

    @classmethod
    def of(cls, program: Program, gpu: Gpu, locked_mhz: float | None) -> "Clock":
        atoms = [atom for atom in program.atoms if atom.threads > 1 and atom.a != F64]
        if locked_mhz or not atoms:
            return cls(locked_mhz or gpu.clock.boost_mhz)
        bits = max(datapath(gpu, atom).macs_per_cycle * atom.a.bits for atom in atoms)
        fastest = gpu.tensor.wgmma or gpu.tensor.mma
        peak = fastest.f16.macs_per_cycle * F16.bits if fastest and fastest.f16 else bits
        return cls(gpu.clock.tensor_mhz, gpu.clock.tensor_droop * min(1, bits / peak))

    def mhz(self, tensor_activity: float) -> float:
        return self.light_mhz * (1 - self.droop * min(tensor_activity, 1))
