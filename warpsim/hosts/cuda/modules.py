"""The modules that a program has loaded, with their kernels and variables."""

import ctypes
import functools
import math
import re
from collections.abc import Callable
from pathlib import Path

from warpsim.errors import LaunchError
from warpsim.hardware.occupancy import MAX_THREADS, Grid, allocated_shared_bytes, as_grid, fit
from warpsim.hosts.cuda.address_space import AddressSpace
from warpsim.hosts.cuda.fatbin import Ptx
from warpsim.hosts.cuda.handles import Handle
from warpsim.hosts.cuda.properties import most_threads
from warpsim.hosts.cuda.status import Status, UnsupportedError, require
from warpsim.isa.atoms import WARP_SIZE
from warpsim.program.invocation import Buffer
from warpsim.ptx.kernel import MAX_STATIC_SHARED_BYTES, lower_variables
from warpsim.ptx.linking import link
from warpsim.ptx.lowering.emitter import Geometry
from warpsim.ptx.lowering.symbols import lay_out, size_of
from warpsim.ptx.mangling import plain_name
from warpsim.ptx.syntax import Function as Entry
from warpsim.ptx.syntax import PtxError, parse
from warpsim.runtime.device import Device
from warpsim.runtime.kernel import Kernel
from warpsim.runtime.module import Module, PtxKernel

NO_CLUSTER = (1, 1, 1)
_MANAGED = re.compile(r"\.attribute\s*\(\s*\.managed\s*\)[^;=]*?([\w$]+)\s*[\[;=]")
_KEPT_GEOMETRIES = 16


class LoadedModule(Handle):
    """Its PTX is read when it is first needed, as under CUDA's lazy loading."""

    def __init__(self, read: Callable[[], list[Ptx]], device: Device, memory: AddressSpace) -> None:
        self._read, self.device, self._memory = read, device, memory
        self.functions: dict[str, Function] = {}
        self.managed_pointers: dict[str, int] = {}
        """Where the host code keeps the address of each __managed__ variable."""
        self._module: Module | None = None
        self._variables: dict[str, Buffer] = {}

    @functools.cached_property
    def ptx(self) -> Ptx:
        parts = self._read()
        return Ptx(link([part.text for part in parts]), max(part.most_registers or 0 for part in parts) or None)

    @property
    def module(self) -> Module:
        return self.load()

    def load(self) -> Module:
        """It also tells the host code where the __managed__ variables are."""
        if self._module:
            return self._module
        files = [Path(name) for name in parse(self.ptx.text).files.values()]
        main = next((file for file in files if file.suffix == ".cu"), files[0] if files else None)
        module = Module(self.ptx.text, self.device.gpu, main and main.parent)
        self._place(module, managed := _MANAGED.findall(self.ptx.text), managed)
        for name, pointer in self.managed_pointers.items():
            if name in self._variables:
                self._memory.host.write(pointer, bytes(ctypes.c_uint64(self._variables[name].address)))
        self._module = module
        return module

    @property
    def kernel_names(self) -> list[str]:
        return [name for name, function in self.module.syntax.functions.items() if function.is_entry and function.body]

    @property
    def constant_bytes(self) -> int:
        return sum(size_of(variable) for variable in self.module.syntax.variables if "const" in variable.qualifiers)

    def function(self, name: str) -> "Function":
        if name not in self.functions:
            self.functions[name] = Function(self, name)
        return self.functions[name]

    def variable(self, name: str, if_missing: Status = Status.SYMBOL_NOT_FOUND) -> Buffer:
        module = self.module
        if name not in self._variables:
            declared = (v for v in module.syntax.variables if v.name == name and "shared" not in v.qualifiers)
            require(any(declared), if_missing)
            self._place(module, [name], [])
        return self._variables[name]

    def reset(self) -> None:
        """Variables get their first values again, and kernels their first attributes."""
        was_loaded, self._module = self._module, None
        self._variables.clear()
        for function in self.functions.values():
            function.reset()
        if was_loaded and self.managed_pointers:
            self.load()  # the host code asks for its variables' addresses only once

    def _place(self, module: Module, names: list[str], managed: list[str]) -> None:
        if not names:
            return
        program, symbols = lower_variables(module.syntax, names, module.gpu)

        def allocate(symbol: str, size: int) -> Buffer:
            if symbol in (symbols[name] for name in managed):
                return self._memory.allocate_managed_variable(symbol, size)
            return self.device.memory.allocate(symbol, size)

        holder = Kernel(program, module.gpu, module)
        self._variables |= {name: self.device.variable(holder, symbols[name], allocate) for name in names}


class Function(Handle):
    """It serves as a CUfunction, a CUkernel and a cudaKernel_t."""

    def __init__(self, owner: LoadedModule, name: str) -> None:
        self.owner, self.name, self.gpu = owner, name, owner.device.gpu
        self.reset()

    def reset(self) -> None:
        self.settings: dict[str, int] = {}
        """The fields of cudaFuncAttributes that the program has set."""
        self.compiled = functools.lru_cache(_KEPT_GEOMETRIES)(self._compile)
        self._latest: PtxKernel | None = None

    @functools.cached_property
    def title(self) -> str:
        return plain_name(self.name)

    @functools.cached_property
    def entry(self) -> Entry:
        entry = self.owner.module.syntax.functions.get(self.name)
        if not (entry and entry.body):
            raise UnsupportedError(
                f"the program's PTX lacks the kernel {self.title}: build it for {self.gpu.name} alone"
            )
        return entry

    @functools.cached_property
    def parameters(self) -> list[tuple[int, int]]:
        """Each one's offset and size."""
        return list(zip(lay_out(self.entry.parameters)[0], map(size_of, self.entry.parameters), strict=True))

    @property
    def any_kernel(self) -> PtxKernel:
        """The kernel compiled for any block, for questions that don't depend on the block's shape."""
        block = self.required("reqntid") or self.required("maxntid") or (WARP_SIZE, 1, 1)
        return self._latest or self.compiled(Geometry(block, self.required("reqnctapercluster") or NO_CLUSTER))

    def required(self, directive: str) -> Grid | None:
        sides = self.entry.directives.get(directive)
        return as_grid(sides) if sides else None

    @property
    def required_cluster(self) -> Grid | None:
        sides = [self.settings.get(f"requiredCluster{side}", 0) for side in ("Width", "Height", "Depth")]
        return self.required("reqnctapercluster") or (as_grid(sides) if all(sides) else None)

    @property
    def declared_threads(self) -> int:
        return min(MAX_THREADS, math.prod(self.required("reqntid") or self.required("maxntid") or [MAX_THREADS]))

    @property
    def most_threads(self) -> int:
        return min(self.declared_threads, most_threads(self.gpu, self.any_kernel.resources.registers))

    @property
    def static_bytes(self) -> int:
        return self.any_kernel.lowered.static_shared_bytes

    @property
    def most_dynamic_bytes(self) -> int:
        return self.settings.get("maxDynamicSharedSizeBytes", max(0, MAX_STATIC_SHARED_BYTES - self.static_bytes))

    def carve_out(self, needed: int) -> int:
        """The shared memory of an SM: the smallest setting that meets the program's preference, and holds one block."""
        sm, percent = self.gpu.sm, self.settings.get("preferredShmemCarveout", -1)
        least = max(needed, sm.shared_bytes * percent // 100 if percent >= 0 else sm.shared_bytes)
        return min([sm.shared_bytes, *(kb << 10 for kb in sm.carve_outs_kb if kb << 10 >= least)])

    def blocks_per_sm(self, threads: int, dynamic_bytes: int) -> int:
        kernel, shared_bytes = self.any_kernel, self.static_bytes + dynamic_bytes
        try:
            launch = fit(self.gpu, threads, kernel.resources.registers, shared_bytes, NO_CLUSTER, kernel.barriers)
        except LaunchError:
            return 0
        needed = allocated_shared_bytes(self.gpu, shared_bytes)
        blocks = min(launch.blocks_per_sm, self.carve_out(needed) // needed) if needed else launch.blocks_per_sm
        return blocks if dynamic_bytes <= self.most_dynamic_bytes else 0

    def _compile(self, geometry: Geometry) -> PtxKernel:
        """Launch bounds override -maxrregcount."""
        module, limit = self.owner.module, self.owner.ptx.most_registers
        try:
            kernel = module.kernel(self.entry.name, geometry, geometry.cluster)
            if limit and kernel.resources.registers > limit and not self.required("maxntid"):
                kernel = module.kernel(self.name, geometry, geometry.cluster, limit)
        except PtxError as error:
            raise UnsupportedError(f"cannot run {self.title}: {error}") from None
        self._latest = kernel
        return kernel
