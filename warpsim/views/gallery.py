"""A run's plots by name. matplotlib is imported only when one is drawn."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from warpsim.analysis.run_data import RunData
from warpsim.errors import WarpsimError, suggestion
from warpsim.views.page import Picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MODULES = {
    **dict.fromkeys(("timeline", "blocks", "occupancy"), "timeline"),
    **dict.fromkeys(("warps", "instructions", "pipes"), "sm"),
    "stalls": "stalls",
    "roofline": "roofline",
}


def plot(run: RunData, kind: str, sm: int | None = None, window: tuple[int, int] | None = None) -> "Figure":
    if kind not in _MODULES:
        raise WarpsimError(f"there is no plot called {kind!r}; {suggestion(str(kind), _MODULES)}")
    of_one_sm = _MODULES[kind] == "sm"
    if not of_one_sm and (sm, window) != (None, None):
        raise WarpsimError(f"{kind} shows the whole run: sm and window are for warps, instructions and pipes")
    if window is not None and np.shape(window) != (2,):
        raise WarpsimError(f"a window is its first cycle and its last, such as (2000, 3000), not {window!r}")
    arguments = (run, sm, window) if of_one_sm else (run,)
    return deferred(_MODULES[kind], f"plot_{kind}", *arguments)()


def deferred(module: str, name: str, *arguments: object) -> Callable[[], "Figure"]:
    """A call to a function in `plots`, for later. Its module, and with it matplotlib, is imported only then."""
    return lambda: getattr(import_module(f"warpsim.views.plots.{module}"), name)(*arguments)


def picture(run: RunData, kind: str) -> Picture:
    return Picture(kind, partial(plot, run, kind))
