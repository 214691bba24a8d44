"""What `--warpsim` turns on: a simulated GPU from collection onwards, and a profile of its own for each test."""

from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import pytest

from warpsim.api.profile import Profile
from warpsim.errors import WarpsimError
from warpsim.hosts.options import Options
from warpsim.hosts.profiler import Profiler
from warpsim.hosts.python.context import simulated_gpu
from warpsim.hosts.python.patches import Patches
from warpsim.hosts.python.session import Session, receiving


class SimulatedTests:
    def __init__(self, config: pytest.Config, gpu: str) -> None:
        self.sessions: list[Session] = []
        """The sessions of the test that is running."""
        patches = Patches()
        config.add_cleanup(patches.close)
        try:
            profiler = Profiler(Options(gpu, timing=None))
            patches.enter_context(simulated_gpu(Session(lambda: profiler)))
        except WarpsimError as error:
            raise pytest.UsageError(f"--warpsim: {error}") from None
        self.title = profiler.gpu.title
        self.options = replace(profiler.options, gpu=profiler.scenario.to_dict()["gpu"], timing="detailed")
        """A model's path is absolute in them, since a test may change the folder."""
        patches.wrap(pytest.ExceptionInfo, "__init__", self._expected)
        patches.wrap(pytest.ExceptionInfo, "fill_unfilled", self._expected)

    def pytest_report_header(self) -> str:
        lacking = "" if find_spec("triton") else ", but Triton is not installed: pip install 'warpsim[triton]'"
        return f"warpsim: simulating {self.title}{lacking}"

    def _open(self, item: pytest.Item, stack: ExitStack, **defaults: Any) -> Session:
        for marker in reversed(list(item.iter_markers("warpsim"))):
            defaults |= dict(zip(["gpu"], marker.args, strict=False), **marker.kwargs)
        self.sessions.append(session := Session(lambda: Profiler(replace(self.options, **defaults))))
        stack.enter_context(receiving(session))
        return session

    def timed_profile(self, request: pytest.FixtureRequest) -> Profile:
        request.addfinalizer((stack := ExitStack()).close)
        return self._open(request.node, stack).profiler.profile

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with ExitStack() as stack:
            stack.callback(self.sessions.clear)
            self._open(item, stack, timing=None)
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        """A fault that the code under test caught, or that was in another thread, fails the test all the same."""
        try:
            yield
        except pytest.skip.Exception:
            self._raise_a_fault()
            raise
        else:
            self._raise_a_fault()
        finally:
            for session in self.sessions:
                session.faults.clear()

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    def _raise_a_fault(self) -> None:
        for session in self.sessions:
            for fault in session.faults:
                raise fault

    def _expected(self, original: Callable[..., None], info: Any, caught: Any = None, /, *args: Any, **kw: Any) -> None:
        """`pytest.raises` has caught something."""
        original(info, caught, *args, **kw)
        for session in self.sessions:
            session.faults = [fault for fault in session.faults if not (caught and fault is caught[1])]
