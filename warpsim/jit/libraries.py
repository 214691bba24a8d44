"""From LLVM's IR to machine code, once for each entry. This uses Numba's private hooks.

Numba would link, optimise and assemble each helper for itself, and again inside each caller up the chain.
"""

from typing import Any

from llvmlite import binding as llvm
from numba.core import cgutils, codegen

MOST_MERGED = 5000
"""Instructions of a routine, with those merged into it, for it to be merged into its callers. LLVM would merge any
that has one caller, and its time grows faster than the size of a function."""


class HelperLibrary:
    """A helper's IR, which waits as text for the entries that reach it. It takes the place of a code library."""

    recorded_timings = None

    def __init__(self, target: Any) -> None:
        self.create_ir_module = target._create_empty_module
        self.codegen = self
        self._reload_init = set[Any]()
        self.callees: list[Any] = []
        """One for each call."""

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)

    def add_ir_module(self, module: Any) -> None:
        (function,) = (function for function in module.functions if function.blocks and not function.linkage)
        size = sum(len(block.instructions) for block in function.blocks)
        size += sum(callee.merged_size for callee in self.callees if isinstance(callee, HelperLibrary))
        if size > MOST_MERGED and "alwaysinline" not in function.attributes:
            function.attributes.add("noinline")
        self.merged_size: int = 0 if "noinline" in function.attributes else size
        self.symbol, self.text = function.name, cgutils.normalize_ir_text(str(module))

    def get_pointer_to_function(self, name: str) -> int:
        """Python cannot call a helper."""
        return 0

    def set_env(self, name: str, environment: Any) -> None:
        """Nor can a helper reach Python's objects."""

    def _ensure_finalized(self) -> None:
        pass

    def _get_module_for_linking(self) -> Any:
        return _with_callees([self])


def _with_callees(libraries: list[Any]) -> Any:
    """One module of all that they reach."""
    reached = list(dict.fromkeys(libraries))
    for library in reached:
        if isinstance(library, HelperLibrary):
            reached += [callee for callee in dict.fromkeys(library.callees) if callee not in reached]
    helpers = [library for library in reached if isinstance(library, HelperLibrary)]
    whole = _linked([llvm.parse_assembly(helper.text) for helper in helpers])
    for library in reached:
        if isinstance(library, HelperLibrary):
            whole.get_function(library.symbol).linkage = llvm.Linkage.linkonce_odr
        else:
            whole.link_in(library._get_module_for_linking(), preserve=True)
    return whole


def _linked(modules: list[Any]) -> Any:
    """Half by half, since each link takes time by the size of both sides."""
    if not (half := len(modules) // 2):
        return modules[0]
    whole = _linked(modules[:half])
    whole.link_in(_linked(modules[half:]))
    return whole


class EntryLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """An entry with its helpers, optimised in one pass. They are private to it, so LLVM may change their arguments."""

    widens_loops = True
    _linking_libraries: list[Any]

    def finalize(self) -> None:
        if helpers := [library for library in self._linking_libraries if isinstance(library, HelperLibrary)]:
            self._final_module.link_in(_with_callees(helpers))
            self._linking_libraries = [library for library in self._linking_libraries if library not in helpers]
        super().finalize()

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.loop_unrolling = self.widens_loops
        options.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class ScalarLibrary(EntryLibrary):
    widens_loops = False
