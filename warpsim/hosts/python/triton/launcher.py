"""Launching one of Triton's compiled kernels."""

import math
import re
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from triton.runtime import _allocation

from warpsim.errors import LaunchError, WarpsimError
from warpsim.hardware.occupancy import Grid, Launch
from warpsim.hosts.python.session import Session, current
from warpsim.hosts.python.triton.arguments import Arguments
from warpsim.hosts.python.triton.sources import with_cells_named
from warpsim.isa.atoms import WARP_SIZE

if TYPE_CHECKING:
    from warpsim.hardware.model import Gpu
    from warpsim.runtime.module import Module, PtxKernel

trial_seconds = ContextVar[list[float] | None]("trial_seconds", default=None)
"""While it is a list, launches are only timed, and add their times to it."""

_MAKES_POINTERS = re.compile(r"tt\.int_to_ptr|tt\.ptr<!tt\.ptr|inline_asm|reinterpret_tensor_desc")

Hook = Callable[[Any], None] | None


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self.signature, self.metadata = source.signature, metadata
        self.is_gluon = source.language.name == "GLUON"
        """Only then is shared memory the user's to order."""
        self.folder = Path(source.fn.fn.__code__.co_filename).parent if hasattr(source, "fn") else None
        """Where its source is, for reports to quote. A kernel that was compiled from Triton's IR has none."""
        self._modules: dict[Gpu, Module] = {}

    def loaded(self, compiled: Any) -> None:
        self.ptx = with_cells_named(compiled.asm["ptx"])
        self.registers, self.spills = compiled.n_regs, compiled.n_spills
        self.makes_pointers = "ttgir" not in compiled.asm or bool(_MAKES_POINTERS.search(compiled.asm["ttgir"]))
        """Whether it may reach a tensor that is not among its arguments."""

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        function: int,
        packed_metadata: tuple,
        launch_metadata: Any,
        enter_hook: Hook,
        exit_hook: Hook,
        *values: Any,
    ) -> None:
        grid = (int(x) * self.metadata.num_ctas, int(y), int(z))
        arguments = self._arguments(values, math.prod(grid), stream)
        if enter_hook:
            enter_hook(launch_metadata)
        if math.prod(grid) > 0:
            session, launch = current(), partial(self._launch, grid, arguments)
            if session.capture is None or trial_seconds.get() is not None:
                launch()
            else:
                session.capture.append(launch)
        if exit_hook:
            exit_hook(launch_metadata)

    def _arguments(self, values: tuple, blocks: int, stream: int) -> Arguments:
        arguments, metadata = Arguments(self.metadata), self.metadata
        for (name, kind), value in zip(self.signature.items(), values, strict=True):
            arguments.add(str(name), kind, value)
        for allocator, size, alignment in (
            (_allocation._allocator, metadata.global_scratch_size, metadata.global_scratch_align),
            (_allocation._profile_allocator, metadata.profile_scratch_size, metadata.profile_scratch_align),
        ):
            scratch = allocator.get()(blocks * size, alignment, stream) if size else None
            arguments.add_pointer("Triton's scratch memory", scratch)
        return arguments

    def _launch(self, grid: Grid, arguments: Arguments) -> None:
        """A fault's traceback ends here, since the simulator's own frames say nothing about it."""
        with (session := current()).lock:
            try:
                self._run(session, grid, arguments)
            except WarpsimError as fault:
                session.faults.append(fault)
                raise fault.with_traceback(None) from None

    def _run(self, session: Session, grid: Grid, arguments: Arguments) -> None:
        profiler = session.profiler
        regions = arguments.regions
        times = trial_seconds.get()
        if self.makes_pointers or arguments.has_bare_address:
            regions = regions + session.storages.exposed()
        with session.storages.attached(profiler.memory, regions, keep=profiler.scenario.l2 == "warm"):
            try:
                kernel = self._kernel(profiler.gpu, grid, keep=times is None)
                call = kernel, self._fit(kernel, grid), self._parameters(kernel, arguments)
                if times is not None:
                    times.append(profiler.trial(*call))
                    return
            except WarpsimError as error:
                profiler.fail(f"{self.metadata.name}{'' if times is None else ', while autotuning'}: {error}")
                raise
            with profiler.timing_all() if session.benchmarks or session.has_events else nullcontext():
                profiler.launch(*call, self.metadata.name, forgives_shared=not self.is_gluon)

    def _kernel(self, gpu: "Gpu", grid: Grid, keep: bool) -> "PtxKernel":
        """ptxas need not be asked again about a kernel that doesn't spill, and has no wgmmas to serialise."""
        from warpsim.ptx.lowering.emitter import Geometry
        from warpsim.ptx.resources import Resources
        from warpsim.runtime.module import load_module

        module = self._modules.get(gpu) or load_module(self.ptx, gpu, self.folder)
        self._modules |= {gpu: module} if keep else {}
        geometry = Geometry((WARP_SIZE * self.metadata.num_warps, 1, 1), (self.metadata.num_ctas, 1, 1))
        registers = self.registers if self.spills or "wgmma" in self.ptx else Resources(self.registers)
        return module.kernel(self.metadata.name, geometry, grid, registers)

    def _fit(self, kernel: "PtxKernel", grid: Grid) -> Launch:
        launch = kernel.fit(grid, self.metadata.shared)
        if self.metadata.launch_cooperative_grid and launch.blocks > (
            most := launch.blocks_per_sm * kernel.gpu.sm.count
        ):
            raise LaunchError(f"too many blocks in cooperative launch: it has {launch.blocks}, and {most} fit at once")
        return launch

    def _parameters(self, kernel: "PtxKernel", arguments: Arguments) -> bytes:
        offsets = kernel.lowered.parameter_offsets
        parameters = bytearray(kernel.lowered.parameter_bytes)
        if len(offsets) != len(arguments.encoded):
            raise LaunchError(
                f"the kernel takes {len(offsets)} parameters, where warpsim expects {len(arguments.encoded)}: "
                "this version of Triton, or its instrumentation, is not supported"
            )
        for offset, encoded in zip(offsets, arguments.encoded, strict=True):
            parameters[offset : offset + len(encoded)] = encoded
        return bytes(parameters)
