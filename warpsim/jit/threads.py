"""The threads that compiled code runs on. NUMBA_NUM_THREADS says how many there are, and no result depends on it."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import numba

_in_pool = ContextVar("in_pool", default=False)


def count() -> int:
    """How many threads this one may keep busy. A pool's own threads already have a core each."""
    return 1 if _in_pool.get() else int(numba.config.NUMBA_NUM_THREADS)


@contextmanager
def pool() -> Iterator[Executor]:
    """Its threads start as they are needed and end with it, so none outlives a call or is lost to a fork."""
    executor = ThreadPoolExecutor(count(), initializer=_in_pool.set, initargs=(True,))
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)
