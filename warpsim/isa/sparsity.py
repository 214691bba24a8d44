"""Structured sparsity: A keeps half of each chunk along k, and a nibble of metadata says which half.

A nibble is two indices of two bits, the first in the low bits, and each names a quarter of the chunk. A quarter is an
element of an 8-bit or 16-bit type (2:4), a pair of 4-bit elements (4:8), or half of a tf32 (1:2).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.isa.formats import Format

NIBBLES = 16
QUARTERS = 4
NIBBLES_PER_REGISTER = 8
TF32_NIBBLES = (0b0100, 0b1110)


@dataclass(frozen=True)
class Sparsity:
    chunk: int
    """Elements of a row of A."""
    ordered: bool = False
    """Whether a nibble's first index must be the lower, as with `mma.sp::ordered_metadata`."""

    @classmethod
    def of(cls, element: Format, ordered: bool = False) -> "Sparsity":
        return cls.of_bits(element.bits, ordered)

    @classmethod
    def of_bits(cls, bits: int, ordered: bool = False) -> "Sparsity":
        """`bits` includes any padding."""
        return cls({32: 2, 4: 8}.get(bits, 4), ordered)

    def __str__(self) -> str:
        return f"{self.kept}:{self.chunk}" + (" in pairs" if self.chunk > QUARTERS else "")

    @property
    def kept(self) -> int:
        return self.chunk // 2

    @cached_property
    def offsets(self) -> np.ndarray:
        """[nibble, kept element] -> its place in the chunk."""
        second, first = np.divmod(np.arange(NIBBLES), QUARTERS)
        if self.chunk < QUARTERS:
            return first[:, None] // 2
        run = self.chunk // QUARTERS
        return (np.stack([first, second], axis=1)[..., None] * run + np.arange(run)).reshape(NIBBLES, self.kept)

    @cached_property
    def defined(self) -> np.ndarray:
        """[nibble] -> whether PTX gives it a meaning."""
        second, first = np.divmod(np.arange(NIBBLES), QUARTERS)
        if self.chunk < QUARTERS:
            return np.isin(np.arange(NIBBLES), TF32_NIBBLES)
        return first < second if self.ordered else first != second

    def columns(self, metadata: np.ndarray) -> np.ndarray:
        """The k of each kept element, from a nibble for each chunk. The last axis runs along k."""
        starts = self.chunk * np.arange(metadata.shape[-1])[:, None]
        return (self.offsets[metadata] + starts).reshape(*metadata.shape[:-1], metadata.shape[-1] * self.kept)

    def occupied(self, a: np.ndarray) -> np.ndarray:
        """[..., chunk, part] -> whether it has a value that is not zero. Refuses an `a` in which too many do."""
        chunks = self._chunks(a)
        present = (chunks != 0).any(axis=-1)
        if (crowded := 2 * present.sum(axis=-1, dtype=np.uint8) > present.shape[-1]).any():
            found = np.count_nonzero(chunks[_first(crowded)])
            raise WarpsimError(
                f"a is not sparse in the pattern {self}: {self._chunk_name(crowded)} has {found} values that are not "
                f"zero. {np.count_nonzero(crowded)} of its {crowded.size} chunks along k keep too much: prune them"
            )
        return present

    def prune(self, a: np.ndarray) -> None:
        """Clears the smaller half of each chunk of a contiguous array."""
        chunks = self._chunks(a)
        order = abs(chunks.astype(np.float32)).sum(axis=-1, keepdims=True).argsort(axis=-2, kind="stable")
        np.put_along_axis(chunks, order[..., : order.shape[-2] // 2, :], 0, axis=-2)

    def selected(self, a: np.ndarray) -> np.ndarray:
        """Whether each element of a pruned matrix is kept, and so meets an element of B."""
        kept = np.zeros(a.shape, bool)
        np.put_along_axis(kept, self.columns(self.compress(a)[1]), True, axis=-1)
        return kept

    def compress(self, a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kept half and the metadata, as CUTLASS's compressor makes them. -0 counts as a zero.

        A lone value is kept with the last quarter, or if that is its own, with the first. An empty chunk names its
        first quarter twice, and the zeros that fill out a chunk are +0.
        """
        present = self.occupied(a)
        first = present.argmax(axis=-1)
        last = QUARTERS - 1 - present[..., ::-1].argmax(axis=-1)
        if self.chunk < QUARTERS:
            metadata = np.take(TF32_NIBBLES, first)
        else:
            metadata = first % (QUARTERS - 1) + QUARTERS * np.choose(present.sum(axis=-1), [0, QUARTERS - 1, last])
        kept = np.take_along_axis(a, self.columns(metadata), axis=-1)
        return np.where(kept != 0, kept, np.zeros((), a.dtype)), metadata.astype(np.uint8)

    def check(self, kept: np.ndarray, metadata: np.ndarray) -> None:
        """Refuses a nibble that has no meaning, unless its chunk is empty."""
        present = (kept != 0).reshape(*kept.shape[:-1], metadata.shape[-1], self.kept).any(axis=-1)
        if (wrong := present & ~self.defined[metadata]).any():
            nibble = np.broadcast_to(metadata, wrong.shape)[_first(wrong)]
            allowed = ", ".join(f"0b{nibble:04b}" for nibble in np.flatnonzero(self.defined))
            raise WarpsimError(
                f"the metadata of {self._chunk_name(wrong)} is 0b{nibble:04b}, and this instruction takes {allowed}"
            )

    def _chunks(self, a: np.ndarray) -> np.ndarray:
        parts = min(self.chunk, QUARTERS)
        return a.reshape(*a.shape[:-1], a.shape[-1] // self.chunk, parts, self.chunk // parts)

    def _chunk_name(self, marked: np.ndarray) -> str:
        *row, number = _first(marked)
        return f"a[{', '.join(map(str, row))}, {number * self.chunk}:{(number + 1) * self.chunk}]"


def _first(marked: np.ndarray) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(marked.argmax(), marked.shape)))
