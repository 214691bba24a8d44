"""How warpsim compiles: three decorators over Numba, and the records that compiled code keeps its state in.

Compiled code allocates nothing, so it runs without reference counting. It checks no bounds either, unless
NUMBA_BOUNDSCHECK=1.
"""

import functools
import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import platformdirs
from llvmlite import binding as llvm
from numba.core import codegen, compiler, event

Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads and writes its fields as attributes."""

i64: Callable[[Any], int] = cast(Any, np.int64)
f64: Callable[[Any], float] = np.float64
"""Casts for compiled code, which the type checker sees as plain numbers."""

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_array_types: dict[tuple, Any] = {}
_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(r"^from (warpsim[\w.]*) import", re.MULTILINE)


def record(**fields: Any) -> np.dtype:
    """A structured type. A field is a type, or (type, length) for an array."""
    return np.dtype(list(fields.items()), align=True)


class _HelperLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A helper's code, left for its entry to optimise.

    Numba would optimise and assemble it for itself, and again inside each caller up the chain, which took most of the
    time to compile. All that it needs to load is the helper's environment variable.
    """

    _final_module: Any

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        code = self._final_module
        environments = [str(variable) for variable in code.global_variables if "NumbaEnv" in variable.name]
        self._final_module = llvm.parse_assembly("\n".join(environments))
        super()._finalize_final_module()
        self._environments, self._final_module = self._final_module, code


class _HelperCompiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


_HELPER_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}


def inline(function: Function) -> Function:
    """A small helper for compiled code, merged into its callers."""
    return cast(Function, numba.njit(function, forceinline=True, **_HELPER_OPTIONS))


def routine(function: Function) -> Function:
    """A helper for compiled code."""
    return cast(Function, numba.njit(function, **_HELPER_OPTIONS))


def entry(function: Function) -> Function:
    """Compiled code that Python calls. It releases the GIL and is cached on disk.

    Numba's own cache misses edits to a callee in another file, so each entry is cached under a digest of every
    module that its own imports.
    """
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    users_folder = numba.config.CACHE_DIR
    root = Path(users_folder) if users_folder else platformdirs.user_cache_path("warpsim")
    numba.config.CACHE_DIR = str(root / _digest(function.__module__))
    with suppress(RuntimeError):  # nowhere to write: compile in every process
        compiled.enable_caching()
    numba.config.CACHE_DIR = users_folder
    return cast(Function, compiled)


def specialise(function: Function, *examples: Any) -> Function:
    """An entry's machine code for arguments of exactly these types. Calling it skips Numba's slow type dispatch."""
    return cast(Function, cast(Any, function).compile(tuple(map(_type_of, examples))))


def _type_of(value: Any) -> Any:
    """Numba takes milliseconds over a large record, so arrays' types are remembered."""
    if isinstance(value, tuple):
        return numba.types.BaseTuple.from_types([_type_of(part) for part in value], type(value))
    if not isinstance(value, np.ndarray):
        return numba.typeof(value)
    key = value.dtype, value.ndim, value.flags.num
    if key not in _array_types:
        _array_types[key] = numba.typeof(value)
    return _array_types[key]


@functools.cache
def _source(module: str) -> str:
    path = _ROOT.joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8")


@functools.cache
def _digest(module: str) -> str:
    modules = [module]
    for name in modules:
        modules += sorted(set(_IMPORT.findall(_source(name))) - set(modules))
    text = "".join(map(_source, modules)) + f"bounds checks: {numba.config.BOUNDSCHECK}"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("warpsim."):
            self.given = True
            logging.getLogger("warpsim").warning("Compiling warpsim for this machine. Later runs skip this step.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
