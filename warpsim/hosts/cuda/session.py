"""The server's side of one process's channels."""

import os
import selectors
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from warpsim.errors import WarpsimError
from warpsim.hosts.cuda.address_space import AddressSpace
from warpsim.hosts.cuda.dispatch import finish_call, start_call
from warpsim.hosts.cuda.host_memory import HostMemory
from warpsim.hosts.cuda.operations import HostCall
from warpsim.hosts.cuda.process import Process, Thread
from warpsim.hosts.cuda.protocol import NEWS, REQUEST, News, Order, send, send_text
from warpsim.hosts.cuda.status import Status
from warpsim.hosts.profiler import Profiler

_TOO_LARGE = "this computer has too little memory for the program's allocations and their checks: use a smaller problem"
_CREDENTIALS = struct.Struct("3i")


class Session:
    def __init__(
        self, channel: socket.socket, selector: selectors.BaseSelector, new_profiler: Callable[[], Profiler]
    ) -> None:
        self._channel, self._selector, self._new_profiler = channel, selector, new_profiler
        self._process: Process | None = None
        self._threads: dict[socket.socket, Thread] = {}
        self._unanswered: dict[socket.socket, Status] = {}
        self._stopped = self.ended = False
        selector.register(channel, selectors.EVENT_READ, self._hear_news)

    def answer_calls(self) -> None:
        """Returns from each call whose pause is over."""
        for channel in [channel for channel in self._unanswered if self._threads[channel].pause.is_over()]:
            thread = self._threads[channel]
            if thread.pause.synchronises:
                send_text(channel, thread.process.queue.take_printed())
            send(channel, Order.RETURN, finish_call(thread, self._unanswered.pop(channel)))

    def end(self) -> None:
        if process := self._process:
            if process.queue.take_printed() and not self._stopped:
                process.profiler.note(
                    "The program ended without waiting for its kernels, so as on a GPU, their last printf was lost."
                )
            process.profiler.close()
        self.close()

    def close(self) -> None:
        for channel in self._channel, *self._threads:
            self._drop(channel)
        if self._process:
            self._process.host.close()
        self._process, self.ended = None, True

    def _hear_news(self) -> None:
        message, files = b"", list[int]()
        with suppress(ConnectionError):
            message, files, *_ = socket.recv_fds(self._channel, NEWS.size, 2)
        if not message:
            self.end()
            return
        news, *addresses = NEWS.unpack(message)
        if news == News.HELLO:
            self._process = self._new_process(*files, *addresses)
        elif self._process and news == News.NEW_THREAD:
            channel = socket.socket(fileno=files[0])
            self._threads[channel] = Thread(self._process)
            self._selector.register(channel, selectors.EVENT_READ, partial(self._hear_call, channel))
        elif self._process and news == News.TOUCHED_DEVICE:
            self._process.profiler.note(
                f"Host code crashed on a device pointer, to {self._process.memory.describe(addresses[0])}. Only "
                "kernels can use device memory: copy it with cudaMemcpy, or allocate it with cudaMallocManaged."
            )
        elif self._process and not self._stopped:
            with self._stopping_if_refused(self._process.profiler):
                self._process.queue.callback_returned()

    def _new_process(self, own: int, shared: int, device_arena: int, shared_arena: int, entry_points: int) -> Process:
        pid = _CREDENTIALS.unpack(self._channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))[0]
        profiler, arenas = self._new_profiler(), (device_arena, shared_arena)
        memory = AddressSpace(HostMemory(own), profiler.memory, profiler.gpu.dram.bytes, arenas, shared)
        os.close(shared)
        return Process(pid, profiler, memory, entry_points, self._call_back)

    def _hear_call(self, channel: socket.socket) -> None:
        message, thread = b"", self._threads[channel]
        with suppress(ConnectionError):
            message = channel.recv(REQUEST.size)
        if not message:
            self._drop(channel)
        elif not self._stopped:
            name, runtime, per_thread, arguments = REQUEST.unpack(message)
            thread.begin_call(name.rstrip(b"\0").decode(), runtime, per_thread)
            with self._stopping_if_refused(thread.process.profiler):
                self._unanswered[channel] = start_call(thread, arguments)

    def _call_back(self, call: HostCall) -> None:
        assert self._process
        arguments = [] if call.stream is None else [call.stream, self._process.queue.fault]
        send_text(self._channel, self._process.queue.take_printed())
        send(self._channel, Order.CALL_BACK, call.function, *arguments, call.argument)

    @contextmanager
    def _stopping_if_refused(self, profiler: Profiler) -> Iterator[None]:
        """An error code would let the program go on to a crash, or to a wrong result."""
        try:
            yield
        except (WarpsimError, MemoryError) as error:
            message = str(error) if isinstance(error, WarpsimError) else _TOO_LARGE
            if not any(fault.endswith(message) for fault in profiler.profile.faults):
                profiler.fail(message)
            self._stopped = True
            self._unanswered.clear()
            for channel in *self._threads, self._channel:
                send(channel, Order.EXIT)

    def _drop(self, channel: socket.socket) -> None:
        self._selector.unregister(channel)
        self._threads.pop(channel, None)
        self._unanswered.pop(channel, None)
        channel.close()
