"""The libraries that are given a simulated GPU, and the versions of them that can be."""

import re
from importlib import import_module
from typing import NamedTuple

from warpsim.errors import WarpsimError
from warpsim.hosts.python.patches import Patches


class Library(NamedTuple):
    title: str
    oldest: tuple[int, int]


LIBRARIES = {"torch": Library("PyTorch", (2, 9)), "triton": Library("Triton", (3, 6))}


def install(name: str, patches: Patches) -> None:
    """Makes one of them see the GPU of whichever profile is open."""
    title, oldest = LIBRARIES[name]
    version = import_module(name).__version__
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < oldest:
        least = ".".join(map(str, oldest))
        raise WarpsimError(
            f"warpsim needs {title} {least} or later, and this is {version}: pip install '{name}>={least}'"
        )
    try:
        import_module(f"warpsim.hosts.python.{name}.hooks").install(patches)
    except (AttributeError, ImportError) as error:
        raise WarpsimError(
            f"{title} {version} is not supported, since it has changed what warpsim relies on ({error}): "
            f"install a newer warpsim or an older {title}"
        ) from error
