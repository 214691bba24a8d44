"""Python runs this as it starts under `warpsim profile`. It waits for the program to import PyTorch or Triton.

It may be any Python, with or without warpsim, so this needs nothing but the standard library of an old one.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.util import find_spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class Watcher:
    """A finder that leaves the finding to the others."""

    def __init__(self) -> None:
        self.awaited = {"torch", "triton"}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.awaited:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec and spec.origin and spec.submodule_search_locations:
            spec.loader = Loader(spec)  # type: ignore[assignment]
        return spec


class Loader:
    def __init__(self, spec: ModuleSpec) -> None:
        self.spec, self.loader = spec, spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert self.loader
        self.spec.loader = module.__loader__ = self.loader
        self.loader.exec_module(module)
        if not find_spec("warpsim"):
            sys.exit(
                f"warpsim: the program imports {self.spec.name}, but its Python has no warpsim to give it a GPU. "
                f"Install warpsim there: {sys.executable} -m pip install warpsim"
            )
        import_module("warpsim.hosts.python.process").connect(self.spec.name)


def run_the_users_own() -> None:
    """An import gives whatever module then has this one's name."""
    here, own = os.path.dirname(__file__), sys.modules.pop(__name__)  # noqa: PTH120
    sys.path[:] = [folder for folder in sys.path if folder != here]
    sys.modules[__name__] = import_module(__name__) if find_spec(__name__) else own


sys.meta_path.insert(0, Watcher())
run_the_users_own()
