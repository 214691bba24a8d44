"""Where the host keeps the bytes behind a kernel's addresses. Nothing is copied, wherever that is."""

import copy
import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from warpsim.execute.state import BUFFER, Sharing
from warpsim.program.invocation import Buffer

Contents = Mapping[int, np.ndarray]
"""An array for each buffer, by its address."""


class AddressSpace:
    """It keeps the arrays alive. A program that touches no memory needs none."""

    def __init__(self, buffers: Sequence[Buffer], contents: Contents, written: Contents) -> None:
        self.contents, self.written = contents, written
        self.origin = np.zeros(1, np.uint8)
        self.table = np.zeros(len(buffers), BUFFER)
        table = self.table
        table["start"] = [buffer.address for buffer in buffers]
        table["end"] = [buffer.end for buffer in buffers]
        table["to_place"] = [buffer.place - buffer.address for buffer in buffers]
        table["has_unwritten"] = [buffer.address in written for buffer in buffers]
        for column, arrays in ("to_bytes", contents), ("to_written", written):
            table[column] = [
                self.distance(arrays[b.address]) - b.address if b.address in arrays else 0 for b in buffers
            ]

    def with_own(self, address: int) -> "AddressSpace":
        """For another thread: the same bytes, but for those of the buffer at `address`, if there is one."""
        space = copy.copy(self)
        space.table = table = self.table.copy()
        if address in self.contents:
            buffer = table[table["start"].searchsorted(address)]
            space.contents = {**self.contents, address: np.zeros_like(self.contents[address])}
            buffer["sharing"], buffer["to_bytes"] = Sharing.PRIVATE, self.distance(space.contents[address]) - address
            if address in self.written:
                space.written = {**self.written, address: np.zeros_like(self.written[address])}
                buffer["to_written"] = self.distance(space.written[address]) - address
        return space

    def distance(self, array: np.ndarray) -> int:
        return array.ctypes.data - self.origin.ctypes.data

    def bytes_from(self, address: int) -> np.ndarray:
        """Up to the end of its buffer. There are none if it is in no buffer."""
        start = int(self.table["start"][self.table["start"].searchsorted(address, "right") - 1])
        return self.contents[start][address - start :] if start <= address else self.origin[:0]

    def digest(self) -> int:
        digest = 0
        for array in self.contents.values():
            digest = zlib.crc32(array.data, digest)
        return digest
