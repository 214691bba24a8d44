"""The threads that compiled code runs on. NUMBA_NUM_THREADS says how many there are, and no result depends on it."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import loky
import numba

_in_pool = ContextVar("in_pool", default=False)
_usable_cores = functools.cache(loky.cpu_count)  # it reads files, and every launch asks


def count() -> int:
    """How many threads this one may keep busy. A pool's own have a core each."""
    if _in_pool.get():
        return 1
    if numba.config.NUMBA_NUM_THREADS == numba.config.NUMBA_DEFAULT_NUM_THREADS:
        return int(_usable_cores())  # Numba's default overlooks a container's quota
    return int(numba.config.NUMBA_NUM_THREADS)


@contextmanager
def pool() -> Iterator[Executor]:
    """Its threads start as they are needed and end with it, so none outlives a call or is lost to a fork."""
    executor = _Threads(count(), initializer=_in_pool.set, initargs=(True,)) if count() > 1 else _AtOnce()
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


class _AtOnce(Executor):
    """Does each job on the thread that submits it."""

    def submit(self, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        done = Future[Any]()
        done.set_result(job(*args, **kwargs))
        return done


class _Threads(ThreadPoolExecutor):
    """Python refuses jobs once its main thread has ended, which may be in the middle of another thread's launch."""

    def submit(self, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        try:
            return super().submit(job, *args, **kwargs)
        except RuntimeError as error:
            if "cannot schedule" not in str(error):  # a job for which no thread could start is still in the queue
                raise
        return _AtOnce().submit(job, *args, **kwargs)
