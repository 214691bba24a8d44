"""Where the host keeps the bytes behind a kernel's addresses. Nothing is copied, wherever that is."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from warpsim.execute.state import BUFFER
from warpsim.program.invocation import Buffer

Contents = Mapping[int, np.ndarray]
"""An array for each buffer, by its address."""


class AddressSpace:
    """It keeps the arrays alive. A program that touches no memory needs none."""

    def __init__(self, buffers: Sequence[Buffer], contents: Contents, written: Contents) -> None:
        self.contents, self.written = contents, written
        self.origin, self.table = np.zeros(1, np.uint8), np.zeros(len(buffers), BUFFER)
        table = self.table
        table["start"], table["end"] = [buffer.address for buffer in buffers], [buffer.end for buffer in buffers]
        table["to_place"] = [buffer.place - buffer.address for buffer in buffers]
        table["has_unwritten"] = [buffer.address in written for buffer in buffers]
        for column, arrays in ("to_bytes", contents), ("to_written", written):
            table[column] = [
                self.distance(arrays[b.address]) - b.address if b.address in arrays else 0 for b in buffers
            ]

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
