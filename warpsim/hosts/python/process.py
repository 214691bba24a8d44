"""The one profile of a Python process that `warpsim profile` has started."""

import atexit
import functools
import logging
import multiprocessing.util
import os
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

from warpsim.errors import USER_ERROR, WarpsimError
from warpsim.hosts.python.context import HOOKS
from warpsim.hosts.python.session import Session, receiving

if TYPE_CHECKING:
    from warpsim.hosts.profiler import Profiler

_for_good = ExitStack()


def connect(library: str) -> None:
    """The program has just imported it."""
    if "WARPSIM_PROFILE" not in os.environ:
        return
    _open_session()
    try:
        _for_good.enter_context(HOOKS.held([library]))
    except WarpsimError as error:  # not raised, since programs often pass over a failed import
        print(f"warpsim: {error}", file=sys.stderr)
        sys.exit(USER_ERROR)
    if library == "torch":
        from warpsim.hosts.python.torch.mode import SimulatedGpu

        SimulatedGpu().__enter__()


@functools.cache
def _open_session() -> None:
    """A forked child has a profiler of its own. One of `multiprocessing`'s runs its finalisers, but not `atexit`."""
    session = Session(_new_profiler)
    _for_good.enter_context(receiving(session))
    atexit.register(_for_good.close)
    atexit.register(session.close)
    os.register_at_fork(after_in_child=session.reset)
    multiprocessing.util.register_after_fork(
        session, lambda session: multiprocessing.util.Finalize(None, session.close, exitpriority=0)
    )


def _new_profiler() -> "Profiler":
    from warpsim.hosts.profiler import Profiler

    logger = logging.getLogger("warpsim")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    profiler = Profiler.from_environment()
    assert profiler
    return profiler
