"""Ctrl-C while the compiler runs. Python acts on a signal only when LLVM returns, which can take many seconds."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
COMPILERS = ("llvmlite.", "numba.")


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """Ctrl-C ends the process at once if it is compiling, which loses nothing. Otherwise it stops in good order."""
    reader, writer = socket.socketpair()
    with writer:
        writer.setblocking(False)
        previous = signal.set_wakeup_fd(writer.fileno())
        threading.Thread(target=_watch, args=(reader,), daemon=True).start()
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)


def _watch(signals: socket.socket) -> None:
    with signals:
        while number := signals.recv(1):
            running = [frame.f_globals.get("__name__", "") for frame in sys._current_frames().values()]
            if number[0] == signal.SIGINT and any(module.startswith(COMPILERS) for module in running):
                os._exit(INTERRUPTED)
