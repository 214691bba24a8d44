"""Runs a program as a child process, and gathers its profile."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from warpsim.api.profile import Profile
from warpsim.errors import INTERRUPTED, USER_ERROR, WarpsimError
from warpsim.hosts import journal
from warpsim.hosts.cuda.server import CudaServer
from warpsim.hosts.options import Options
from warpsim.hosts.profiler import Profiler, empty_profile
from warpsim.hosts.python.startup import python_environment
from warpsim.scenario.loading import gpu_of

GRACE_SECONDS = 0.5
"""The time that a program gets to end, before each stronger signal."""
_BY_A_SIGNAL = 128


class Outcome(NamedTuple):
    profile: Profile
    status: int
    """The exit status, as a shell would report it."""


def profile_program(
    command: Sequence[str], options: Options, wanted: journal.Wanted = None, nvcc_flags: Sequence[str] = ()
) -> Outcome:
    """The program shares our terminal. If it is interrupted or crashes, the profile has the launches so far."""
    profile = empty_profile(options)
    with tempfile.TemporaryDirectory(prefix="warpsim-", ignore_cleanup_errors=True) as scratch, _stopping_in_order():
        journal.start(folder := Path(scratch), options, wanted)
        try:
            status = _run(command, options, folder, nvcc_flags)
        except KeyboardInterrupt:
            status = None
        if status is None or status < 0 or status > _BY_A_SIGNAL:
            _end_all(scratch)
        journal.read_into(profile, folder)
    if status is None or status < 0:
        ending = "interrupted" if status is None else f"ended by signal {-status} ({signal.strsignal(-status)})"
        profile.notes.insert(0, f"The program was {ending}, so these are its launches until then.")
        status = INTERRUPTED if status is None else _BY_A_SIGNAL - status
    return Outcome(profile, USER_ERROR if profile.faults and status != INTERRUPTED else status)


def _run(command: Sequence[str], options: Options, folder: Path, nvcc_flags: Sequence[str]) -> int:
    with CudaServer(lambda: Profiler(options, journal.Journal(folder)), gpu_of(options.scenario()), folder) as cuda:
        command = cuda.prepare(_with_interpreter(command), nvcc_flags)
        environment = python_environment(cuda.environment(os.environ | {journal.VARIABLE: str(folder)}))
        with _started(command, environment) as process:
            cuda.serve(process)
            return process.wait()


def _with_interpreter(command: Sequence[str]) -> Sequence[str]:
    """A script that can't start by itself gets warpsim's own Python."""
    is_script = command[0].lower().endswith(".py") and Path(command[0]).is_file() and not shutil.which(command[0])
    return [sys.executable, *command] if is_script else command


def _why_not_started(program: str, error: OSError) -> str:
    if shutil.which(program) or not Path(program).exists():
        return str(error.strerror)
    if shutil.which(program, path=os.curdir):
        return f"it is not on the PATH: for the one in this folder, write ./{program}"
    return "it is not an executable, a .cu file or a .py file"


@contextmanager
def _started(command: Sequence[str], environment: dict[str, str]) -> Iterator[subprocess.Popen]:
    try:
        process = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        raise WarpsimError(f"cannot run {command[0]}: {_why_not_started(command[0], error)}") from None
    try:
        yield process
    finally:
        if process.poll() is None:
            _end([psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)])


@contextmanager
def _stopping_in_order() -> Iterator[None]:
    """The first signal to stop is a KeyboardInterrupt, even while compiling. Later ones wait for the clearing up."""
    stops = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    stops = [stop for stop in stops if signal.getsignal(stop) != signal.SIG_IGN]

    def interrupt(*_: object) -> None:
        for stop in stops:
            signal.signal(stop, signal.SIG_IGN)
        raise KeyboardInterrupt

    wakeup = signal.set_wakeup_fd(-1)
    handlers = {stop: signal.signal(stop, interrupt) for stop in stops}
    try:
        yield
    finally:
        signal.set_wakeup_fd(wakeup)
        for stop, handler in handlers.items():
            signal.signal(stop, handler)


def _end_all(folder: str) -> None:
    """The program's processes are known by their environment, since orphans are no longer its children."""
    _end([p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get(journal.VARIABLE) == folder])


def _end(processes: list[psutil.Process]) -> None:
    """Ctrl-C has reached them too if it came from the terminal, so they first get a moment to end by themselves."""
    for stop in psutil.Process.terminate, psutil.Process.kill:
        deadline = time.monotonic() + GRACE_SECONDS
        while (processes := list(filter(_is_running, processes))) and time.monotonic() < deadline:
            time.sleep(0.01)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                stop(process)


def _is_running(process: psutil.Process) -> bool:
    """In a container, nothing may collect an orphan that has ended."""
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
