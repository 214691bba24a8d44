"""Progress of long work, on standard error: a bar in a terminal, one line in a notebook, and else log lines."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import Progress

QUIET_SECONDS = 1.5
REDRAW_SECONDS = 0.25
LOG_EVERY_SECONDS = 5.0

_quiet = ContextVar("quiet", default=False)


@contextmanager
def quiet() -> Iterator[None]:
    """Work inside shows no progress of its own: it is one step of something longer."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the fraction done. Short work shows nothing, however long it compiled for."""
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=1.0)
    due, line = 0.0, ""

    def report(fraction: float) -> None:
        nonlocal due, line
        due = due or time.monotonic() + QUIET_SECONDS
        if time.monotonic() < due or _quiet.get():
            return
        if console.is_jupyter:  # where Rich's bar would need ipywidgets
            line, due = f"{label}: {fraction:4.0%}", time.monotonic() + REDRAW_SECONDS
            print(line, end="\r", file=sys.stderr, flush=True)
        elif console.is_terminal:
            bar.start()
            bar.update(task, completed=fraction)
        else:
            logging.getLogger("warpsim").info("%s: %.0f%%", label, 100 * fraction)
            due = time.monotonic() + LOG_EVERY_SECONDS

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
        if line:
            print(" " * len(line), end="\r", file=sys.stderr, flush=True)
