"""Where jobs run: in this process, on this machine's cores, or on a Dask cluster."""

import itertools
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from numbers import Integral
from typing import Any

import loky

from warpsim.api.sweep_file import Row
from warpsim.errors import WarpsimError
from warpsim.explore.jobs import Job, run_job
from warpsim.jit import threads

JOBS_AHEAD = 2  # for each worker, so that none waits for its next job
LEAST_CLUSTER_THREADS = 64  # workers may join later
CONNECT_SECONDS = 10
POLL_SECONDS = 0.5
THREAD_LIMITS = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")  # workers share the cores out

Runner = Callable[[Iterable[tuple[Job, str]]], Iterator[tuple[str, Row]]]
"""Takes jobs with their fingerprints, a few at a time, and yields each fingerprint with its row as it finishes."""


def worker_count(jobs: int | None) -> int:
    if jobs is not None and (not isinstance(jobs, Integral) or jobs < 1):
        raise WarpsimError(f"jobs is a number of processes, 1 or more, not {jobs!r}")
    return min(int(jobs or loky.cpu_count()), loky.cpu_count())


def threads_each(count: int) -> int:
    """The threads of each of `count` workers: an equal share of the cores or of NUMBA_NUM_THREADS, and at least one."""
    return max(1, min(loky.cpu_count(), threads.count()) // count)


@contextmanager
def workers(count: int, client: Any = None) -> Iterator[Runner]:
    """`count` local processes, unless there is a Dask `client` or the address of its scheduler."""
    if client is not None:
        with _cluster(client) as runner:
            yield runner
    elif count > 1:
        with _processes(count) as runner:
            yield runner
    else:
        yield lambda jobs: ((fingerprint, run_job(job, fingerprint)) for job, fingerprint in jobs)


@contextmanager
def _processes(count: int) -> Iterator[Runner]:
    """The pool outlives the sweep by some seconds, for the next one."""
    limits = dict.fromkeys(THREAD_LIMITS, str(threads_each(count)))
    pool = loky.get_reusable_executor(count, initializer=_serve, initargs=(os.getpid(),), env=limits)
    try:
        _start(pool)
        yield lambda jobs: _as_finished(pool, run_job, jobs, JOBS_AHEAD * count)
    except BrokenExecutor:
        raise WarpsimError("a worker process died, perhaps for want of memory: run again with fewer jobs") from None
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise


def _serve(parent: int) -> None:
    """Readies a worker. Ctrl-C is the parent's to handle, and a parent that is killed takes the worker with it."""

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=end_with_parent, daemon=True).start()


def _start(pool: Executor) -> None:
    """The first job starts the workers. They inherit a blocked Ctrl-C, which covers the time until they ignore it."""
    if os.name == "posix":
        resource_tracker.ensure_running()  # starting it unblocks Ctrl-C, so that has to come first
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            pool.submit(int)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _cluster(client: Any) -> Iterator[Runner]:
    """Dask runs a lost worker's jobs again elsewhere."""
    try:
        from distributed import Client
    except ImportError:
        raise WarpsimError("a cluster needs Dask: pip install distributed") from None
    with ExitStack() as stack:
        if isinstance(client, str):
            try:
                client = Client(client, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise WarpsimError(f"cannot reach a Dask scheduler at {client}: {error}") from None
            stack.callback(_let_go, client.close)
        if not isinstance(client, Client):
            raise WarpsimError(f"client is a Dask client or a scheduler's address, not {type(client).__name__}")
        pool = client.get_executor(pure=False)
        stack.callback(_let_go, lambda: client.status == "running" and pool.shutdown(wait=False))
        yield lambda jobs: _on_cluster(client, pool, jobs)


def _let_go(release: Callable[[], object]) -> None:
    """A cluster that has closed has nothing left to release, and says so in many ways."""
    with suppress(Exception):
        release()


def _on_cluster(client: Any, pool: Executor, jobs: Iterable[tuple[Job, str]]) -> Iterator[tuple[str, Row]]:
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    def check_running() -> None:
        """A client that closes may leave its futures waiting for ever."""
        if client.status != "running":
            raise ConnectionError

    try:
        check_running()
        if not (slots := sum(client.nthreads().values())):
            logging.getLogger("warpsim").warning("Waiting for a worker: dask worker %s", client.scheduler.address)
        window = JOBS_AHEAD * max(slots, LEAST_CLUSTER_THREADS)
        yield from _as_finished(pool, _run_on_one_core, jobs, window, check_running)
    except KilledWorker:
        raise WarpsimError("the cluster gave up, since a point kills its workers. Run again to resume") from None
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | ConnectionError | CommClosedError):
            raise
        cause = "its scheduler stopped or its client was closed"
        raise WarpsimError(f"the cluster gave up, since {cause}. Run again to resume") from None


def _run_on_one_core(job: Job, fingerprint: str) -> Row:
    """Dask counts a task as one core. Work that runs in warpsim's thread pool starts no further threads."""
    with threads.pool() as pool:
        return pool.submit(run_job, job, fingerprint).result()


def _as_finished(
    pool: Executor,
    run: Callable[[Job, str], Row],
    jobs: Iterable[tuple[Job, str]],
    window: int,
    check_running: Callable[[], None] = lambda: None,
) -> Iterator[tuple[str, Row]]:
    """Keeps up to `window` jobs in the pool, so that a large sweep is never all in memory."""
    waiting, running = iter(jobs), dict[Future, str]()
    while True:
        for job, fingerprint in itertools.islice(waiting, window - len(running)):
            running[pool.submit(run, job, fingerprint)] = fingerprint
        if not running:
            return
        for future in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
            yield running.pop(future), future.result()
        check_running()
