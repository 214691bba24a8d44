"""Numba's compiler, with the work left out that warpsim's code gains nothing from. This uses its private hooks."""

import copy
import functools
from typing import Any

from llvmlite import binding as llvm
from numba import types
from numba.core import codegen, compiler

_IDLE_PASSES = {
    "dump_parfor_diagnostics",
    "find_literally",
    "inline_closure_likes",
    "inline_inlinables",
    "literal_unroll",
    "LiteralPropagation",
    "make_function_op_code_to_jit_function",
    "nopython_rewrites",
    "rewrite_semantic_constants",
    "with_lifting",
}
"""For closures, `with`, array expressions and `literal_unroll`, of which helpers have none."""


class _HelperLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A helper's code, left for its entry to optimise.

    Numba would optimise and assemble it for itself, and again inside each caller up the chain, which took most of the
    time to compile. All that it needs to load is the helper's environment variable.
    """

    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        code = self._final_module
        environments = [str(variable) for variable in code.global_variables if "NumbaEnv" in variable.name]
        self._final_module = llvm.parse_assembly("\n".join(environments))
        super()._finalize_final_module()
        self._environments, self._final_module = self._final_module, code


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
        self.state.typingctx = _remembering(self.state.typingctx)
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [(step, text) for step, text in pipeline.passes if step.name() not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]


class _EntryLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """An entry with its helpers, optimised in one pass. They are private to it, so LLVM may change their arguments."""

    widens_loops = True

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


class _ScalarLibrary(_EntryLibrary):
    widens_loops = False


class EntryCompiler(compiler.Compiler):  # type: ignore[misc]
    library = _EntryLibrary

    def define_pipelines(self) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class ScalarCompiler(EntryCompiler):
    library = _ScalarLibrary
