"""Numba's compiler, with the work left out that warpsim's code gains nothing from. This uses its private hooks."""

import copy
import functools
from typing import Any

from numba import types
from numba.core import compiler, ir_utils, ssa, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager, register_pass

from warpsim.jit.libraries import EntryLibrary, HelperLibrary, ScalarLibrary
from warpsim.jit.lowering import HelperLowering

_IDLE_PASSES = {
    "annotate_types",
    "dump_parfor_diagnostics",
    "find_literally",
    "inline_closure_likes",
    "inline_inlinables",
    "ir_legalization",
    "ir_processing",
    "literal_unroll",
    "LiteralPropagation",
    "make_function_op_code_to_jit_function",
    "nopython_rewrites",
    "rewrite_semantic_constants",
    "with_lifting",
}
"""For closures, `with`, array expressions, `literal_unroll` and reference counts, of which helpers have none."""

_registered = register_pass(mutates_CFG=True, analysis_only=False)


@_registered
class _ReconstructSsa(untyped_passes.ReconstructSSA):  # type: ignore[misc]
    """Like the next, it leaves out the lifetimes of variables, which only reference counts need."""

    _name = "warpsim_reconstruct_ssa"

    def run_pass(self, state: Any) -> None:
        _replace_ir(state, ssa.reconstruct_ssa(state.func_ir))


@_registered
class _StripPhis(typed_passes.PreLowerStripPhis):  # type: ignore[misc]
    _name = "warpsim_strip_phis"

    def run_pass(self, state: Any) -> None:
        _replace_ir(state, self._strip_phi_nodes(state.func_ir))


@_registered
class _Lower(typed_passes.NativeLowering):  # type: ignore[misc]
    _name, lowering_class = "warpsim_lowering", HelperLowering


_IN_PLACE_OF = {lean.__base__: lean for lean in (_ReconstructSsa, _StripPhis, _Lower)}


def _replace_ir(state: Any, function: Any) -> None:
    function._definitions = ir_utils.build_definitions(function.blocks)
    state.func_ir = function


class _QuietPasses(PassManager):  # type: ignore[misc]
    """Numba would announce each pass, with every record's type spelled out."""

    def _runPass(self, index: int, step: Any, state: Any) -> None:
        step.run_pass(state)


@functools.cache
def _remembering(typing: Any) -> Any:
    """The same typing context, but it works out each call once. Numba tries dozens of overloads for every `+`."""
    remembered = functools.cache(lambda function, *args: typing.resolve_function_type(function, args, {}))

    def resolve(function: Any, args: Any, kws: Any) -> Any:
        if kws or not all(isinstance(arg, types.Type) for arg in args):
            return typing.resolve_function_type(function, args, kws)
        return remembered(function, *args)

    twin = copy.copy(typing)
    twin.resolve_function_type = resolve
    return twin


class HelperCompiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        if self.state.flags.nrt:
            raise NotImplementedError("a lean helper would never release its references")
        self.state.typingctx = _remembering(self.state.typingctx)
        self.state.library = HelperLibrary(self.state.targetctx.codegen())
        (stock,) = super().define_pipelines()
        lean = _QuietPasses("helper")
        needed = ((step, text) for step, text in stock.passes if step.name() not in _IDLE_PASSES)
        lean.passes = [(_IN_PLACE_OF.get(step, step), text) for step, text in needed]
        lean.finalize()
        return [lean]


class EntryCompiler(compiler.Compiler):  # type: ignore[misc]
    library = EntryLibrary

    def define_pipelines(self) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class ScalarCompiler(EntryCompiler):
    library = ScalarLibrary
