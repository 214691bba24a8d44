"""A PTX module, which is read once, and its kernels."""

import functools
import math
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import numpy as np

from warpsim.codegen.compiler import Compilation
from warpsim.codegen.emission import Emission
from warpsim.codegen.spilling import Spills
from warpsim.codegen.tracer import tally_for, tracer_for
from warpsim.errors import LaunchError
from warpsim.execute.executable import Executable
from warpsim.hardware.model import SCHEDULERS, Gpu
from warpsim.hardware.occupancy import MAX_REGISTERS, REGISTER_STEP, Grid, Launch, fit
from warpsim.isa.atoms import WARP_SIZE
from warpsim.layout.gemm import round_up
from warpsim.program.invocation import Invocation, number_at
from warpsim.program.program import Program
from warpsim.ptx.entry import check_target, checked_geometry, find_entry, in_blocks
from warpsim.ptx.headers import is_in_library
from warpsim.ptx.kernel import LoweredKernel, lower
from warpsim.ptx.lowering.emitter import Geometry
from warpsim.ptx.resources import NoAnswerError, Resources, ask_ptxas, without_other_kernels
from warpsim.ptx.sources import architecture
from warpsim.ptx.syntax import parse
from warpsim.runtime.kernel import Kernel

KEPT_MODULES, KEPT_KERNELS, KEPT_TRACERS = 16, 32, 8
MAX_REGISTER_BYTES = 1 << 31

Registers = int | Resources | None
"""A thread's number of registers; or all the resources, where they are already known; or None to ask ptxas."""


@functools.lru_cache(maxsize=KEPT_MODULES)
def load_module(text: str, gpu: Gpu, folder: Path | None = None) -> "Module":
    """`folder` is where the files that it was compiled from may be."""
    return Module(text, gpu, folder)


class Module:
    def __init__(self, text: str, gpu: Gpu, folder: Path | None) -> None:
        self.text = text
        self.gpu = gpu
        self.folder = folder
        self.syntax = parse(text)
        self._compiled = functools.lru_cache(KEPT_KERNELS)(self._compile)

    def kernel(self, entry: str | None, geometry: Geometry, grid: Grid, registers: Registers = None) -> "PtxKernel":
        """It is checked against the grid, and serves any other as well."""
        function = find_entry(self.syntax, entry)
        check_target(self.syntax.target, self.gpu)
        return self._compiled(function.name, checked_geometry(geometry, grid, function, self.gpu), registers)

    def _compile(self, name: str, geometry: Geometry, registers: Registers) -> "PtxKernel":
        lowered = lower(self.syntax, self.syntax.functions[name], self.gpu, geometry, self.folder)
        return PtxKernel(lowered, self, geometry, registers)


class PtxKernel(Kernel):
    """It is executed as it was written, and timed as ptxas would compile it."""

    def __init__(self, lowered: LoweredKernel, module: Module, geometry: Geometry, registers: Registers) -> None:
        program = lowered.graph.program
        super().__init__(program, module.gpu, module)
        lanes = program.warps * math.prod(program.cluster) * WARP_SIZE
        if lanes * program.registers * np.int64().itemsize > MAX_REGISTER_BYTES:
            raise LaunchError(f"the kernel's {program.registers} virtual registers are too many for a block this large")
        self.lowered = lowered
        self.name = lowered.function.name
        self.notes = list(lowered.notes)
        self.text, self._syntax, self.geometry = module.text, module.syntax, geometry
        self.barriers, self.open_bits = lowered.barriers, lowered.open_bits
        self.copies_unwritten_locals = module.syntax.is_debug
        self.resources = self._resources(module.text, registers)
        self._tracer = functools.lru_cache(KEPT_TRACERS)(self._make_tracer)

    def fit(self, grid: Grid, dynamic_bytes: int = 0) -> Launch:
        static = self.lowered.static_shared_bytes
        grid = in_blocks(grid, self.lowered.function)
        shared = self.lowered.dynamic_shared_start + dynamic_bytes if dynamic_bytes else static
        try:
            launch = fit(self.gpu, self.program.threads, self.resources.registers, shared, grid, self.barriers)
        except LaunchError as error:  # its cure is for GEMMs
            raise LaunchError(str(error).partition(": ")[0]) from None
        return replace(launch, static_shared_bytes=shared - dynamic_bytes, spill_bytes=self.resources.spill_store_bytes)

    @functools.cached_property
    def executable(self) -> Executable:
        executable = Executable(self.program, self.gpu)
        executable.rules.reads_padding = functools.partial(is_in_library, self._syntax, self.name)
        return executable

    @property
    def timed(self) -> Program:
        return self._emission.program

    def tracer(self, invocation: Invocation, tally: bool = False) -> Executable:
        """It keeps the stores that its loads may meet, so it depends on which arguments point into one buffer."""
        numbers, pointers = dict[int, int](), []
        for register, given in self.program.givens.items():
            if (number := number_at(invocation.buffers, invocation.value(given))) is not None:
                pointers.append((register, numbers.setdefault(number, len(numbers))))
        return self._tracer(tuple(pointers), tally)

    def stays_within(self, invocation: Invocation) -> bool:
        executable = self.executable
        return not executable.hides_pointers and all(
            invocation.pointed_at(bases, self.program) for bases in executable.rules.uses
        )

    @property
    def identity(self) -> Hashable:
        return self.text, self.name, self.geometry, self.resources

    def _make_tracer(self, pointers: tuple, tally: bool) -> Executable:
        return Executable((tally_for if tally else tracer_for)(self._emission, dict(pointers)), self.gpu)

    @functools.cached_property
    def _compilation(self) -> Compilation:
        return Compilation(self.lowered.graph, self.gpu, self.text)

    @functools.cached_property
    def _emission(self) -> Emission:
        needs = self.resources
        spills = Spills(needs.spill_store_bytes, needs.spill_load_bytes)
        return Emission(self._compilation, needs.registers, spills, bool(needs.why_serial))

    def _resources(self, text: str, registers: Registers) -> Resources:
        """Given `registers`, ptxas is asked only whether so few would spill."""
        if isinstance(registers, Resources):
            return registers
        try:
            found = ask_ptxas(
                without_other_kernels(text, self._syntax, self.name), self.name, architecture(self.gpu), registers
            )
        except NoAnswerError as reason:
            if not registers:
                registers = self._estimated_registers()
                self.notes.append(f"The {registers} registers a thread are an estimate, since {reason}.")
            return Resources(registers)
        if found.spill_store_bytes or found.spill_load_bytes:
            self.notes.append(
                f"ptxas spills registers: with {found.registers} a thread, it has {found.spill_store_bytes} bytes of "
                f"spill stores and {found.spill_load_bytes} of spill loads."
            )
        if found.why_serial:
            self.notes.append(f"ptxas makes each wgmma wait for the one before it, due to {found.why_serial}.")
        return found._replace(registers=registers or found.registers)

    def _estimated_registers(self) -> int:
        """ptxas spills before it lets a block become too large to launch."""
        directives, program = self.lowered.function.directives, self.program
        threads = math.prod(directives.get("maxntid") or [program.threads])
        lanes = max([1, *directives.get("minnctapersm", [])]) * round_up(max(threads, 1), SCHEDULERS * WARP_SIZE)
        limits = [self.gpu.sm.registers // lanes // REGISTER_STEP * REGISTER_STEP, *directives.get("maxnreg", [])]
        registers = min(self._compilation.estimated_registers, *filter(None, limits), MAX_REGISTERS)
        if (excess := self._compilation.live_registers - registers) > 0:
            self.notes.append(f"Each thread would spill about {excess} registers, which is not timed.")
        return registers
