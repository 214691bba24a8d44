"""What warpsim changes in Numba's private parts, and the trial that each change must pass on the installed release.

A hook is tried when something is first compiled, and the cache remembers that it fitted. One that doesn't fit is left
out, which costs time and changes no result. Hooks import what they need when applied, since an import can fail too.
"""

import functools
import logging
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from warpsim.jit.fingerprints import of_compiler
from warpsim.jit.store import read, write


class Hook(NamedTuple):
    apply: Callable[[Any], None]
    """Changes a function of `numba.njit` that is not compiled yet."""
    loss: str
    """What users notice without it."""
    for_helpers: bool = False
    for_entries: bool = False


def _count_no_references(compiled: Any) -> None:
    compiled.targetoptions.update(_nrt=False, no_cfunc_wrapper=True)


def _make_lean(compiled: Any) -> None:
    """Only compiled code can call it then. Numba would also compile it again for each constant that it is given."""
    from warpsim.jit.pipelines import HelperCompiler

    template = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: template(tuple(map(numba.types.unliteral, args)), kws)
    compiled.targetoptions.update(no_cpython_wrapper=True)
    compiled._compiler.pipeline_class = HelperCompiler


def _optimise_once(compiled: Any) -> None:
    from warpsim.jit.pipelines import EntryCompiler

    compiled._compiler.pipeline_class = EntryCompiler


def _keep_loops_scalar(compiled: Any) -> None:
    from warpsim.jit.pipelines import ScalarCompiler

    compiled._compiler.pipeline_class = ScalarCompiler


def _cache_on_disk(compiled: Any) -> None:
    from warpsim.jit.cache import DiskCache

    compiled._cache = DiskCache(compiled)


NO_REFERENCE_COUNTS = Hook(_count_no_references, "simulates more slowly", for_helpers=True, for_entries=True)
LEAN_HELPERS = Hook(_make_lean, "compiles more slowly", for_helpers=True)
ONE_PASS = Hook(_optimise_once, "optimises more slowly", for_entries=True)
SCALAR_LOOPS = Hook(_keep_loops_scalar, "compiles its loops more slowly", for_entries=True)
DISK_CACHE = Hook(_cache_on_disk, "compiles in every run", for_entries=True)
HOOKS = (NO_REFERENCE_COUNTS, LEAN_HELPERS, ONE_PASS, SCALAR_LOOPS, DISK_CACHE)
"""Each is tried together with those before it that fit."""

_waiting: deque[tuple[Hook, Any]] = deque()


def attach(hook: Hook, compiled: Any) -> None:
    """Applies a hook that is known to fit. Any other waits for `try_waiting`."""
    if _has_fitted(hook):
        hook.apply(compiled)
    else:
        _waiting.append((hook, compiled))
        if hook is DISK_CACHE:
            compiled.compile = functools.partial(_compile_after_trials, compiled)


def _compile_after_trials(compiled: Any, signature: Any) -> Any:
    """Numba looks in the cache before it tells anyone that it compiles, so that hook cannot wait as long."""
    with global_compiler_lock:
        try_waiting()
    return type(compiled).compile(compiled, signature)


def try_waiting() -> None:
    while _waiting:
        hook, compiled = _waiting[0]
        if fits(hook):
            hook.apply(compiled)
        _waiting.popleft()


@functools.cache
def fits(hook: Hook) -> bool:
    if _has_fitted(hook):
        return True
    hooks = [*filter(fits, HOOKS[: HOOKS.index(hook)]), hook]
    try:
        _run_sample(hooks)
        if hook is DISK_CACHE:
            _run_sample(hooks)  # loads what the first run saved
    except Exception:
        log = logging.getLogger("warpsim")
        log.warning("With Numba %s, warpsim %s. Its results are the same.", numba.__version__, hook.loss)
        log.debug("%s failed its trial", hook.apply.__name__, exc_info=True)
        return False
    write(_key(hook), b"fits")
    _has_fitted.cache_clear()
    return True


@functools.cache
def _has_fitted(hook: Hook) -> bool:
    return read(_key(hook)) is not None


def _key(hook: Hook) -> str:
    return f"{of_compiler()} {hook.apply.__name__}"


def _run_sample(hooks: list[Hook]) -> None:
    """Compiles an entry with two levels of helpers over records, and raises unless it computes what Python would."""

    @numba.njit(forceinline=True)  # type: ignore[untyped-decorator]
    def scaled(value: int, factor: int) -> int:
        return value * factor

    @numba.njit  # type: ignore[untyped-decorator]
    def add(total: Any, value: int) -> None:
        total.sums[1][-1] += scaled(value, 3)

    @numba.njit(nogil=True)  # type: ignore[untyped-decorator]
    def add_up(totals: np.ndarray, count: int) -> None:
        for value in range(count):
            add(totals[value & 1], value)

    for hook in hooks:
        if hook.for_helpers:
            hook.apply(scaled)
            hook.apply(add)
        if hook.for_entries:
            hook.apply(add_up)
    totals = np.zeros(2, [("sums", np.int64, (2, 3))])
    add_up(totals, 5)
    if totals["sums"][:, 1, 2].tolist() != [3 * (0 + 2 + 4), 3 * (1 + 3)]:
        raise ArithmeticError(f"the sample's sums are {totals}")
