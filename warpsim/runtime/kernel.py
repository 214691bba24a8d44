"""A kernel, compiled once and launched many times, and one call of it."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from warpsim.codegen.assembler import assemble, assembles_alike
from warpsim.errors import LaunchError
from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import Launch
from warpsim.program.invocation import UNLIMITED, Buffer, Invocation
from warpsim.program.machine_code import MachineCode
from warpsim.program.opcodes import OPTIONAL_UNITS
from warpsim.program.program import POINTER_BYTES, Program
from warpsim.program.tensor_map import TENSOR_MAP_BYTES
from warpsim.runtime.memory import GlobalMemory

if TYPE_CHECKING:
    from warpsim.execute.executable import Executable
    from warpsim.execute.sanitizer.checks import Accepted


class Kernel:
    """A program that is timed as it stands. Each form of it is made on first use."""

    copies_unwritten_locals = False
    """A debug build copies whole structs between stack slots, with their padding and their unused members."""

    def __init__(self, program: Program, gpu: Gpu, module: Hashable = None) -> None:
        """Kernels of one `module` share its variables."""
        self.program, self.gpu, self.module = program, gpu, module
        if lacking := [
            u.name.lower() for u in OPTIONAL_UNITS if u in program.units and not getattr(gpu, u.name.lower())
        ]:
            raise LaunchError(f"the kernel uses {' and '.join(lacking)}, which the model of {gpu.name} lacks")

    @cached_property
    def executable(self) -> "Executable":
        from warpsim.execute.executable import Executable  # slow to import, and a GEMM's timing needs none of it

        return Executable(self.program, self.gpu)

    @property
    def timed(self) -> Program:
        return self.program

    def machine_code(self, gpu: Gpu) -> MachineCode:
        """On a model with other pipes it keeps its order of instructions, and gets new stall counts."""
        return self._machine_code if assembles_alike(gpu, self.gpu) else assemble(self.timed, gpu)

    @cached_property
    def _machine_code(self) -> MachineCode:
        return assemble(self.timed, self.gpu)

    def tracer(self, invocation: Invocation, tally: bool = False) -> "Executable | None":
        """What writes the address trace, if the timed program reads one; or what only tallies each block's work."""
        return None

    def stays_within(self, invocation: Invocation) -> bool:
        """Whether it is sure to need no other buffers. A launch then costs nothing for the rest of memory."""
        return False

    @property
    def identity(self) -> Hashable:
        """Equal for kernels that were compiled from the same source in the same way."""
        return self


class Call(NamedTuple):
    kernel: Kernel
    launch: Launch
    parameters: bytes
    max_instructions: int = UNLIMITED
    """A block that runs more is taken to be in an endless loop."""
    accepted_races: "Accepted" = False
    forgives_shared: bool = False
    """Whether it goes on past races in shared memory, which a compiler and not the user has laid out."""


def with_own_arrays(
    launches: Sequence[tuple[Program, Launch]], gpu: Gpu, memory: GlobalMemory
) -> tuple[list[Call], dict[str, Buffer]]:
    """Calls of programs that state the arrays they need, with a buffer for each name."""
    sizes = {name: size for program, _ in launches for name, size in program.arrays.items()}
    buffers = {name: memory.allocate(name, size) for name, size in sizes.items()}
    calls = []
    for program, launch in launches:
        parameters = b"".join(buffers[name].address.to_bytes(POINTER_BYTES, "little") for name in program.arrays)
        for offset, (name, tensor) in program.tensor_maps.items():
            parameters = parameters.ljust(offset, b"\0") + bytes(replace(tensor, address=buffers[name].address))
        calls.append(Call(Kernel(program, gpu), launch, parameters.ljust(TENSOR_MAP_BYTES, b"\0")))
    return calls, buffers
