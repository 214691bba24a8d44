"""How warpsim compiles: four decorators over Numba, and the records that compiled code keeps its state in.

Compiled code allocates nothing, so it runs without reference counting. It checks no bounds either, unless
NUMBA_BOUNDSCHECK=1.
"""

import functools
import gc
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
from numba.core import event

from warpsim.jit.pipelines import Helper, ScalarCompiler

Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads and writes its fields as attributes."""

i64: Callable[[Any], int] = cast(Any, np.int64)
f64: Callable[[Any], float] = np.float64
"""Casts for compiled code, which the type checker sees as plain numbers."""

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_array_types: dict[tuple, Any] = {}
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (warpsim[\w.]*) import", re.MULTILINE)


def record(**fields: Any) -> np.dtype:
    """A structured type. A field is a type, or (type, length) for an array."""
    return np.dtype(list(fields.items()), align=True)


def inline(function: Function) -> Function:
    """A small helper for compiled code, merged into its callers."""
    return cast(Function, Helper(function, forceinline=True, **_OPTIONS))


def routine(function: Function) -> Function:
    """A helper for compiled code."""
    return cast(Function, Helper(function, **_OPTIONS))


def entry(function: Function) -> Function:
    """Compiled code that Python calls. It releases the GIL and is cached on disk."""
    return _cached(function)


def scalar_entry(function: Function) -> Function:
    """An entry whose loops are too short to gain from being unrolled or vectorised."""
    return _cached(function, pipeline_class=ScalarCompiler)


def _cached(function: Function, **options: Any) -> Function:
    """Numba's own cache misses edits to a callee in another file, so this one goes by a digest of all the imports."""
    compiled = numba.njit(function, nogil=True, **options, **_OPTIONS)
    users_folder = numba.config.CACHE_DIR
    root = Path(users_folder) if users_folder else platformdirs.user_cache_path("warpsim")
    numba.config.CACHE_DIR = str(root / _digest(function.__module__))
    with suppress(RuntimeError):  # nowhere to write: compile in every process
        compiled.enable_caching()
    numba.config.CACHE_DIR = users_folder
    return cast(Function, compiled)


def specialise(function: Function, *examples: Any) -> Function:
    """An entry's machine code for arguments of exactly these types. Calling it skips Numba's slow type dispatch."""
    return cast(Function, cast(Any, function).compile(tuple(map(type_of, examples))))


def type_of(value: Any) -> Any:
    """Numba takes milliseconds over a large record, so arrays' types are remembered."""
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


class _WhileCompiling(event.Listener):  # type: ignore[misc]
    """Explains the pause, once. It also rests the garbage collector, which would search Numba's objects in vain."""

    depth, explained, was_collecting = 0, False, False

    def on_start(self, started: Any) -> None:
        if not self.depth and started.data["dispatcher"].py_func.__module__.startswith("warpsim."):
            if not self.explained:
                logging.getLogger("warpsim").warning("Compiling warpsim for this machine. Later runs skip this step.")
            self.depth, self.explained, self.was_collecting = 1, True, gc.isenabled()
            gc.disable()
        elif self.depth:
            self.depth += 1

    def on_end(self, ended: Any) -> None:
        if self.depth == 1 and self.was_collecting:
            gc.enable()
        self.depth = max(0, self.depth - 1)


event.register("numba:compile", _WhileCompiling())
