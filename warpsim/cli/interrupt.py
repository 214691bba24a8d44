"""Ctrl-C while the compiler runs. Python acts on a signal only when LLVM returns, which can take many seconds."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from warpsim.errors import INTERRUPTED

COMPILERS = ("llvmlite.", "numba.")


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """Ctrl-C ends the process at once if it is compiling, which loses nothing. Otherwise it stops in good order."""
    reader, writer = socket.socketpair()
    interrupted = threading.Event()
    with writer:
        writer.setblocking(False)
        previous = signal.set_wakeup_fd(writer.fileno())
        threading.Thread(target=_watch, args=(reader, interrupted), daemon=True).start()
        try:
            yield
        except Exception:
            if interrupted.is_set():  # an extension module that was loading reports it as an ImportError
                raise KeyboardInterrupt from None
            raise
        finally:
            signal.set_wakeup_fd(previous)


def _watch(signals: socket.socket, interrupted: threading.Event) -> None:
    with signals:
        while number := signals.recv(1):
            if number[0] == signal.SIGINT:
                interrupted.set()
                running = [frame.f_globals.get("__name__", "") for frame in sys._current_frames().values()]
                if any(module.startswith(COMPILERS) for module in running):
                    os._exit(INTERRUPTED)
