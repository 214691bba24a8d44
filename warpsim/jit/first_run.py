"""Compiles all that is usually needed at once, when any of it is first missed.

Numba compiles on one thread, so each core gets a process, and those fill the cache. What they fail at is left to the
process that needs it, which then reports the cause.
"""

import gc
import logging
import math
import os
import queue
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from warpsim.jit.fingerprints import of_module
from warpsim.jit.store import folder, read, write
from warpsim.progress import REDRAW_SECONDS, progress

_WORKER = "import sys; sys.path[:] = sys.argv[2:]; from warpsim.jit.first_run import serve; serve(sys.argv[1])"

_plans: list[str] = []


class Part(NamedTuple):
    compile: Callable[[], object]
    seconds: float
    """Roughly. The longest parts start first."""
    is_usual: bool = True
    """Any other is compiled now only if that makes the wait no longer. Otherwise the run that needs it does so."""


def plan(module: str) -> None:
    """Names a module that has `PARTS`. It is imported only if something is missed."""
    _plans.append(module)


def compile_all(target: str) -> None:
    """Once for each source and `target`. Of processes that come here together, one compiles and the others wait."""
    while _plans:
        import filelock

        parts = import_module(module := _plans.pop()).PARTS
        key = f"{target} {of_module(module)}"
        with suppress(OSError), filelock.FileLock(folder() / "first_run.lock"):
            if not read(key):
                _on_all_cores(module, parts)
                write(key, b"compiled")


def _on_all_cores(module: str, parts: Sequence[Part]) -> None:
    import loky

    logging.getLogger("warpsim").warning("Compiling warpsim for this machine. Later runs skip this step.")
    seconds = [part.seconds for part in parts]
    needed_cores = math.ceil(sum(seconds) / max(seconds))  # for all the rest to fit beside the longest
    cores = loky.cpu_count()
    chosen = [number for number, part in enumerate(parts) if part.is_usual or cores >= needed_cores]
    waiting, done = queue.SimpleQueue[int](), list[float]()
    for number in sorted(chosen, key=lambda number: -seconds[number]):
        waiting.put(number)

    def feed(worker: subprocess.Popen[bytes]) -> None:
        """It ends, by an exception that nobody reads, when no part is left or the worker has died."""
        assert worker.stdin
        assert worker.stdout
        while True:
            worker.stdin.write(b"%d\n" % (number := waiting.get_nowait()))
            worker.stdout.readline()
            done.append(seconds[number])

    count = min(cores, needed_cores)
    with progress("Compiling") as report, ThreadPoolExecutor(count) as pool, ExitStack() as workers:
        feeding = [pool.submit(feed, _start(module, workers)) for _ in range(count)]
        while wait(feeding, REDRAW_SECONDS).not_done:
            report(sum(done) / sum(seconds[number] for number in chosen))


def _start(module: str, stack: ExitStack) -> subprocess.Popen[bytes]:
    """It is isolated, so that it runs no `sitecustomize` of a profiled program's, and it ends with the stack."""
    paths = [os.fspath(Path(__file__).parents[2]), *filter(None, sys.path)]
    command = [sys.executable, "-IB" if sys.dont_write_bytecode else "-I", "-c", _WORKER, module, *paths]
    pipe = subprocess.PIPE
    worker = stack.enter_context(subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL))
    stack.callback(worker.kill)
    return worker


def serve(module: str) -> None:
    """A worker. It reads the number of each part, and answers with an empty line."""
    gc.disable()  # Numba keeps most of what it makes
    parts = import_module(module).PARTS
    _plans.clear()
    for line in sys.stdin:
        parts[int(line)].compile()
        print(flush=True)
