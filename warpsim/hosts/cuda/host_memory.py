"""The program's own memory, which the server reads and writes through the program's /proc/self/mem."""

import ctypes
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from warpsim.hosts.cuda.status import CudaError, Status, require

_PAGE_BYTES = 4096


class HostMemory:
    """An address at which the program has nothing is an invalid value."""

    def __init__(self, file: int) -> None:
        self._file = file

    def read(self, address: int, size: int) -> bytes:
        self.read_into(address, contents := np.empty(size, np.uint8))
        return contents.tobytes()

    def read_into(self, address: int, contents: np.ndarray) -> None:
        self._transfer(os.preadv, address, contents.data)

    def write(self, address: int, contents: bytes | np.ndarray) -> None:
        self._transfer(os.pwritev, address, memoryview(contents))  # type: ignore[arg-type]

    def value(self, address: int, kind: Any) -> Any:
        """`kind` is a type of ctypes. A number comes as a Python number."""
        found = kind.from_buffer_copy(self.read(address, ctypes.sizeof(kind)))
        return found if isinstance(found, ctypes.Structure | ctypes.Array) else found.value

    def values(self, address: int, kind: Any, count: int) -> list:
        return list(self.value(address, kind * count))

    def string(self, address: int) -> bytes:
        pages = [self.read(address, _PAGE_BYTES - address % _PAGE_BYTES)]
        while b"\0" not in pages[-1]:
            pages.append(self.read(address := address + len(pages[-1]), _PAGE_BYTES))
        return b"".join(pages).partition(b"\0")[0]

    def close(self) -> None:
        os.close(self._file)

    def _transfer(self, move: Callable[..., int], address: int, rest: memoryview) -> None:
        while rest:
            try:
                moved = move(self._file, [rest], address)
            except (OSError, OverflowError):
                raise CudaError(Status.INVALID_VALUE) from None
            require(moved)
            address, rest = address + moved, rest[moved:]
