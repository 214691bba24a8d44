"""`triton.autotune` picks by simulated time, and keeps its picks apart from a real GPU's."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

from triton.runtime.autotuner import Autotuner

from warpsim.hosts.python.patches import Patches
from warpsim.hosts.python.session import current
from warpsim.hosts.python.triton.launcher import trial_seconds
from warpsim.progress import progress, quiet

_picks = weakref.WeakKeyDictionary[Any, dict[Any, dict]]()
"""Each tuner's cache, for each model of GPU."""


class Search(ExitStack):
    """The progress through the configurations of one call."""

    def start(self, name: str, configurations: int) -> None:
        self.tried, self.configurations = 0, configurations
        self.report = self.enter_context(progress(f"Autotuning {name}"))
        self.report(0)

    def advance(self) -> None:
        self.tried += 1
        if self.tried < self.configurations:
            self.report(self.tried / self.configurations)
        else:
            self.close()


_search = ContextVar[Search | None]("search", default=None)


def install(patches: Patches) -> None:
    real_picks = weakref.WeakKeyDictionary[Any, dict]()

    def run(original: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        real_picks.setdefault(tuner, tuner.cache)
        tuner.cache = _picks.setdefault(tuner, {}).setdefault(current().profiler.gpu, {})
        with Search() as search:
            token = _search.set(search)
            try:
                return original(tuner, *args, **kwargs)
            finally:
                _search.reset(token)

    def restore() -> None:
        for tuner, cache in real_picks.items():
            tuner.cache = cache

    patches.wrap(Autotuner, "run", run)
    patches.wrap(Autotuner, "prune_configs", _prune)
    patches.set(Autotuner, do_bench=property(lambda tuner: _trial, lambda tuner, own: None))
    patches.wrap(Autotuner, "_bench", _bench)
    patches.wrap(Autotuner, "check_disk_cache", _without_disk_cache)
    patches.callback(restore)


def _prune(original: Callable[..., Sequence[Any]], tuner: Any, kwargs: dict) -> Sequence[Any]:
    configurations = original(tuner, kwargs)
    if search := _search.get():
        search.start(tuner.base_fn.__name__, len(configurations))
    return configurations


def _bench(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with quiet():
        times = original(*args, **kwargs)
    if search := _search.get():
        search.advance()
    return times


def _trial(call: Callable[[], None], quantiles: Sequence[float]) -> list[float]:
    seconds: list[float] = []
    token = trial_seconds.set(seconds)
    try:
        call()
    finally:
        trial_seconds.reset(token)
    return [1e3 * sum(seconds)] * len(quantiles)


def _without_disk_cache(original: Any, tuner: Any, key: tuple, configurations: Any, search: Callable[[], None]) -> bool:
    search()
    return False
