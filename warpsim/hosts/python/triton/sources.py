"""Keeps the names of a Triton kernel's files true."""

import inspect
import linecache
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from triton.compiler import compiler
from triton.runtime.jit import JITFunction

from warpsim.hosts.python.patches import Patches


def install(patches: Patches) -> None:
    """Triton's cache knows a function by its text alone, though the PTX that it keeps names the function's file."""

    def with_files(original: Callable[..., str], source: Any, *args: Any, **kwargs: Any) -> str:
        roots = [source.fn, *source.constants.values()] if isinstance(source, compiler.ASTSource) else []
        files = [function.__code__.co_filename for function in _functions(roots)]
        return "-".join([original(source, *args, **kwargs), *files])

    patches.wrap(compiler, "get_cache_key", with_files)


def _functions(roots: Iterable[Any]) -> list[Callable[..., Any]]:
    """The Python functions behind the `triton.jit` functions in `roots`, and behind all that those refer to."""
    found, values = [], list(roots)
    while values:
        if isinstance(value := values.pop(), JITFunction) and value.fn not in found:
            found.append(value.fn)
            values += _named_by(value.fn)
    return found


def _named_by(function: Callable[..., Any]) -> list[Any]:
    """The values that a function refers to, directly or as a module's attributes."""
    scopes = [function.__globals__, inspect.getclosurevars(function).nonlocals]
    names = *function.__code__.co_names, *function.__code__.co_freevars
    values = []
    for scope in scopes:
        values += (named := [scope[name] for name in names if name in scope])
        modules = (vars(value) for value in named if inspect.ismodule(value))
        scopes += (module for module in modules if not any(module is seen for seen in scopes))
    return values


def with_cells_named(ptx: str) -> str:
    """A notebook's cell is called as in IPython's tracebacks, and Python's cache of lines has it by that name too."""
    if not (shell := "IPython" in sys.modules and sys.modules["IPython"].get_ipython()):
        return ptx

    def renamed(directive: re.Match[str]) -> str:
        file = str(Path(directive[2]))
        if not (label := shell.compile.format_code_name(file)) or file not in linecache.cache:
            return directive[0]
        name = str(Path(file).with_name(" ".join(label)))
        linecache.cache[name] = linecache.cache[file]
        return f'{directive[1]}"{name}"'

    return re.sub(r'(\.file\s+\d+\s+)"(.*?)"', renamed, ptx)
