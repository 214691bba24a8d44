"""How warpsim compiles: four decorators over Numba, and the records that compiled code keeps its state in.

Compiled code allocates nothing, so it runs without reference counting. It checks no bounds either, unless
NUMBA_BOUNDSCHECK=1.
"""

import gc
import logging
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from warpsim.jit.fingerprints import of_module
from warpsim.jit.hooks import (
    DISK_CACHE,
    LEAN_HELPERS,
    NO_REFERENCE_COUNTS,
    ONE_PASS,
    SCALAR_LOOPS,
    Hook,
    attach,
    try_waiting,
)

Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads and writes its fields as attributes."""

i64: Callable[[Any], int] = cast(Any, np.int64)
f64: Callable[[Any], float] = np.float64
"""Casts for compiled code, which the type checker sees as plain numbers."""

Function = TypeVar("Function", bound=Callable[..., Any])

_array_types: dict[Hashable, Any] = {}
_specialised: dict[Hashable, Any] = {}
_compiled: set[Any] = set()


def record(**fields: Any) -> np.dtype:
    """A structured type. A field is a type, or (type, length) for an array."""
    return np.dtype(list(fields.items()), align=True)


def inline(function: Function) -> Function:
    """A small helper for compiled code, merged into its callers."""
    return _compile(function, LEAN_HELPERS, forceinline=True)


def routine(function: Function) -> Function:
    """A helper for compiled code, which LLVM merges into its callers where that pays."""
    return _compile(function, LEAN_HELPERS, forceinline=False)  # left out, it would be that of its first caller


def entry(function: Function) -> Function:
    """Compiled code that Python calls. It releases the GIL and is cached on disk."""
    return _compile(function, ONE_PASS, DISK_CACHE, nogil=True)


def scalar_entry(function: Function) -> Function:
    """An entry whose loops are too short to gain from being unrolled or vectorised."""
    return _compile(function, SCALAR_LOOPS, DISK_CACHE, nogil=True)


def _compile(function: Function, *hooks: Hook, **options: Any) -> Function:
    """A stock Numba function, with those of the hooks that fit this release of Numba."""
    compiled = numba.njit(function, error_model="numpy", **options)
    _compiled.add(compiled)
    of_module(function.__module__)  # read now, while the files are still those that were imported
    for hook in (NO_REFERENCE_COUNTS, *hooks):
        attach(hook, compiled)
    return cast(Function, compiled)


def specialise(function: Function, *examples: Any) -> Function:
    """An entry's machine code for arguments of exactly these types. Calling it skips Numba's slow type dispatch."""
    if (key := (function, _kind(examples))) not in _specialised:
        _specialised[key] = cast(Any, function).compile(tuple(map(type_of, examples)))
    return cast(Function, _specialised[key])


def _kind(value: Any) -> Hashable:
    """All that a value's Numba type depends on. It is much quicker to find."""
    if isinstance(value, tuple):
        return type(value), *map(_kind, value)
    if isinstance(value, np.void):
        return value.dtype
    return (value.dtype, value.ndim, value.flags.num) if isinstance(value, np.ndarray) else numba.typeof(value)


def type_of(value: Any) -> Any:
    """Numba takes milliseconds over a large record, so the types of records and arrays are remembered."""
    if not isinstance(value, np.ndarray | np.void):
        return numba.typeof(value)
    if (key := _kind(value)) not in _array_types:
        _array_types[key] = numba.typeof(value)
    return _array_types[key]


class _WhileCompiling(event.Listener):  # type: ignore[misc]
    """Explains the pause and tries the hooks. It rests the garbage collector, which would search Numba in vain."""

    depth, explained, was_collecting = 0, False, False

    def on_start(self, started: Any) -> None:
        if not self.depth and started.data["dispatcher"] in _compiled:
            if not self.explained:
                message = "Compiling %s, which warpsim has not needed on this machine before."
                logging.getLogger("warpsim").warning(message, started.data["dispatcher"].__name__)
            self.depth, self.explained, self.was_collecting = 1, True, gc.isenabled()
            gc.disable()
            try_waiting()
        elif self.depth:
            self.depth += 1

    def on_end(self, ended: Any) -> None:
        if self.depth == 1 and self.was_collecting:
            gc.enable()
        self.depth = max(0, self.depth - 1)


event.register("numba:compile", _WhileCompiling())
