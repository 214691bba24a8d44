"""Runs in `warpsim profile`, and answers the CUDA calls of all the program's processes."""

import os
import selectors
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from warpsim.errors import WarpsimError
from warpsim.hardware.model import Gpu
from warpsim.hosts.cuda import libraries
from warpsim.hosts.cuda.executables import check_linking, cuda_symbols, installed_runtimes
from warpsim.hosts.cuda.nvcc import build, is_source
from warpsim.hosts.cuda.protocol import VARIABLE
from warpsim.hosts.cuda.session import Session
from warpsim.hosts.profiler import Profiler

_POLL_SECONDS = 0.02


class CudaServer:
    """Off Linux, or without a C compiler, it serves nothing, and only a CUDA program is refused."""

    def __init__(self, new_profiler: Callable[[], Profiler], gpu: Gpu, scratch: Path) -> None:
        self._new_profiler, self._gpu, self._scratch = new_profiler, gpu, scratch
        self._selector, self._resources = selectors.DefaultSelector(), ExitStack()
        self._sessions: list[Session] = []
        self._libraries = self._socket = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for session in self._sessions:
            if not session.ended:
                session.close()
        self._selector.close()
        self._resources.close()

    def prepare(self, command: Sequence[str], nvcc_flags: Sequence[str] = ()) -> list[str]:
        """The command to run: a .cu file is built first."""
        needs_building = is_source(command[0])
        if nvcc_flags and not needs_building:
            raise WarpsimError(f"--nvcc is for building a .cu file, and {command[0]} is none")
        imported = set[str]() if needs_building else check_linking(command[0])
        try:
            if sys.platform != "linux":
                raise WarpsimError("CUDA programs run under warpsim only on Linux, which on Windows WSL provides")
            folder = libraries.built(imported.union(*map(cuda_symbols, installed_runtimes())), self._scratch)
        except WarpsimError:
            if needs_building or imported:
                raise
            return list(command)
        self._libraries = self._plain_path(folder)
        self._listen()
        if not needs_building:
            return list(command)
        program = build(Path(command[0]), nvcc_flags, self._gpu, self._libraries, self._scratch)
        check_linking(str(program), command[0])
        return [str(program), *command[1:]]

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        """A library that is loaded first stands for any of its name, whatever the program's own search path."""
        if not self._libraries:
            return dict(given)
        additions = {
            "LD_PRELOAD": ":".join(f"{self._libraries}/{name}" for name in libraries.NAMES.values()),
            "LD_LIBRARY_PATH": self._libraries,
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }
        joined = {name: ":".join(filter(None, [ours, given.get(name)])) for name, ours in additions.items()}
        return {**given, **joined, VARIABLE: self._socket}

    def serve(self, process: subprocess.Popen) -> None:
        """Answers calls until the program has ended, and then once more, to hear its last news."""
        is_running = True
        while self._libraries and is_running:
            is_running = process.poll() is None
            for key, _ in self._selector.select(_POLL_SECONDS):
                if key.fd in self._selector.get_map() and self._selector.get_key(key.fd) is key:
                    key.data()
            self._sessions = [session for session in self._sessions if not session.ended]
            for session in self._sessions:
                session.answer_calls()
        while self._sessions:
            self._sessions.pop().end()

    def _listen(self) -> None:
        self._socket = f"{self._plain_path(self._scratch)}/cuda.socket"
        listener = self._resources.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        listener.bind(self._socket)
        listener.listen()

        def accept() -> None:
            self._sessions.append(Session(listener.accept()[0], self._selector, self._new_profiler))

        self._selector.register(listener, selectors.EVENT_READ, accept)

    def _plain_path(self, folder: Path) -> str:
        """A socket's path must be short, and LD_PRELOAD has no way to quote a space or a colon."""
        descriptor = os.open(folder, os.O_PATH)
        self._resources.callback(os.close, descriptor)
        return f"{Path('/proc/self').resolve()}/fd/{descriptor}"
