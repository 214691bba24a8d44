"""`triton.testing`'s benchmarks give simulated time, from one run."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from triton import testing

from warpsim.hosts.python.patches import Patches
from warpsim.hosts.python.session import current


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    assert return_mode in ("min", "max", "mean", "median", "all")
    if grad_to_none is not None:
        for tensor in grad_to_none:
            tensor.grad = None
    session = current()
    start = session.read_clock()
    session.benchmarks += 1
    try:
        fn()
    finally:
        session.benchmarks -= 1
    milliseconds = session.milliseconds(start, session.read_clock())
    return testing._summarize_statistics([milliseconds], quantiles, return_mode)


def install(patches: Patches) -> None:
    """Each function's code is replaced, and not its name, which the program may have imported before the profile."""
    for name, function in vars(testing).items():
        if name.startswith("do_bench") and inspect.isfunction(function):
            stand_in = _with_warmup if "warmup" in inspect.signature(function).parameters else _without_warmup
            patches.callback(setattr, function, "__code__", function.__code__)
            function.__code__ = stand_in.__code__


# These run among the globals of `triton.testing`, and with its defaults.
def _with_warmup(fn: Any, warmup: Any, rep: Any, grad_to_none: Any, quantiles: Any, return_mode: Any) -> Any:
    from triton.runtime import driver

    return driver.active.do_bench(fn, warmup, rep, grad_to_none, quantiles, return_mode)


def _without_warmup(fn: Any, rep: Any, grad_to_none: Any, quantiles: Any, return_mode: Any) -> Any:
    from triton.runtime import driver

    return driver.active.do_bench(fn, 0, rep, grad_to_none, quantiles, return_mode)
