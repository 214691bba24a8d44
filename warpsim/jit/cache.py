"""Machine code on disk, in place of Numba's cache, which trusts its files. This uses Numba's private hooks."""

import pickle
from typing import Any

from numba import types
from numba.core import caching, compiler, serialize, sigutils

from warpsim.jit.fingerprints import of_compiler, of_function
from warpsim.jit.first_run import compile_all
from warpsim.jit.store import read, write


class DiskCache(caching.NullCache):  # type: ignore[misc]
    """One entry's machine code: an item for each signature and CPU, so there is no index for processes to share."""

    def __init__(self, compiled: Any) -> None:
        self.compiled = compiled

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self.compiled.targetoptions.get("_nrt", True):
            context.refresh()  # it is slow, and all that loading needs of it is the runtime that counts references
        stored = read(key := self._key(signature, context.codegen()))
        if not stored and self._is_the_simulators():
            compile_all(_target(context.codegen()))
            stored = read(key)
        return compiler.CompileResult._rebuild(context, *pickle.loads(stored)) if stored else None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # addresses in this process
            write(self._key(signature, result.codegen), serialize.dumps(result._reduce()))

    def _key(self, signature: Any, codegen: Any) -> str:
        arguments, _ = sigutils.normalize_signature(signature)
        return f"{_target(codegen)} {of_function(self.compiled)} {[*map(_spelling, arguments)]}"

    def _is_the_simulators(self) -> bool:
        """Unlike the sample that hooks are tried on."""
        module: str = self.compiled.py_func.__module__
        return module.startswith("warpsim.") and not module.startswith("warpsim.jit.")


def _target(codegen: Any) -> str:
    return f"{of_compiler()} {codegen.magic_tuple()}"


def _spelling(kind: Any) -> str:
    """A type in full. A reference's name leaves out its target's types, and a named tuple's leaves out its fields."""
    if hasattr(kind, "target"):
        return f"&{_spelling(kind.target)}"
    if isinstance(kind, types.BaseNamedTuple):
        return f"{kind.instance_class} {kind.fields} {[*map(_spelling, kind)]}"
    return str([*map(_spelling, kind)] if isinstance(kind, types.BaseTuple) else kind)
