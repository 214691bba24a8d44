"""`warpsim.profile`: Triton and PyTorch see a simulated GPU for as long as a block lasts."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from warpsim.hosts.python.libraries import LIBRARIES, install
from warpsim.hosts.python.patches import Patches
from warpsim.hosts.python.session import Session, receiving

if TYPE_CHECKING:
    from warpsim.api.modes import Timing
    from warpsim.api.profile import Profile
    from warpsim.hardware.catalogue import GpuSpec


@contextmanager
def profile(
    gpu: "GpuSpec" = "h100",
    *,
    timing: "Timing | None" = "detailed",
    l2: Literal["cold", "warm"] = "cold",
    kernel: str | None = None,
    launch_skip: int = 0,
    launch_count: int | None = None,
    accept_races: bool | Sequence[int | str] = False,
    max_instructions: int | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Iterator["Profile"]:
    """Runs the block's Triton kernels on a simulated GPU, and yields the profile that their launches are added to.

    `device="cuda"` works inside it, and kernels take CPU tensors too. The keywords are `warpsim profile`'s options.
    """
    from warpsim.hosts.options import Options
    from warpsim.hosts.profiler import Profiler

    profiler = Profiler(
        Options(
            gpu=gpu,
            timing=timing,
            l2=l2,
            kernel=kernel,
            launch_skip=launch_skip,
            launch_count=launch_count,
            accept_races=accept_races,
            max_instructions=max_instructions,
            changes=changes or {},
        )
    )
    session = Session(lambda: profiler)
    with simulated_gpu(session):
        yield session.profiler.profile
    session.close()


@contextmanager
def simulated_gpu(session: Session) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(HOOKS.held([name for name in LIBRARIES if find_spec(name)]))
        stack.enter_context(receiving(session))
        if "torch" in HOOKS.installed:
            from warpsim.hosts.python.torch.mode import in_this_thread

            stack.enter_context(in_this_thread())
        yield


class Hooks:
    """They are the whole process's, and stay for as long as anyone holds them."""

    def __init__(self) -> None:
        self.installed: set[str] = set()
        self._patches, self._holders, self._lock = Patches(), 0, threading.RLock()

    @contextmanager
    def held(self, names: Sequence[str]) -> Iterator[None]:
        try:
            with self._lock:
                self._holders += 1
                for name in names:
                    if name not in self.installed:
                        self.installed.add(name)
                        install(name, self._patches)
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self.installed.clear()
                    self._patches.close()


HOOKS = Hooks()
