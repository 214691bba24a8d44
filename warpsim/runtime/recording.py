"""All that decides the time of one launch, kept apart from the memory that the launch has since changed."""

import hashlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from warpsim.program.invocation import Buffer, Invocation
from warpsim.program.program import POINTER_BYTES
from warpsim.runtime.kernel import Call
from warpsim.runtime.memory import ALIGNMENT, Dram

if TYPE_CHECKING:
    from warpsim.execute.executable import Executable

TESTED_ALIGNMENT = 64
"""A kernel may choose its path by a pointer's low bits, as for vector loads. No path is taken to turn on more."""


@dataclass(frozen=True, eq=False)
class Recording:
    call: Call
    invocation: Invocation
    tracer: "Executable | None"
    before: dict[int, np.ndarray]
    """The bytes of each buffer on which a path or an address may depend, by its address."""

    @property
    def nbytes(self) -> int:
        return sum(contents.nbytes for contents in self.before.values())

    def memory(self) -> dict[int, np.ndarray]:
        """A fresh copy of the memory before the launch, since a tracer may write to it."""
        buffers = self.invocation.buffers if self.tracer and self.tracer.touches_memory else []
        return {
            b.address: self.before[b.address].copy() if b.address in self.before else np.zeros(b.bytes, np.uint8)
            for b in buffers
        }

    @cached_property
    def successors(self) -> np.ndarray:
        """Under cluster launch control, the tile that follows each cluster's."""
        from warpsim.runtime.launch_control import rehearse  # slow to import

        return rehearse(self.call, self.invocation, self.memory())

    def alone_in_dram(self, order: Iterable[Buffer]) -> "Recording":
        """With only these buffers, placed one after another. Its time then owes nothing to other allocations."""
        dram = Dram()
        buffers = sorted(b._replace(place=dram.take(b.bytes, b.place % ALIGNMENT)) for b in dict.fromkeys(order))
        before = {b.address: self.before[b.address] for b in buffers if b.address in self.before}
        return replace(self, invocation=replace(self.invocation, buffers=buffers), before=before)

    @property
    def outline(self) -> Hashable:
        """The kernel, its sizes, and where its buffers lie in DRAM."""
        places = sorted((b.place, b.bytes, b.address % TESTED_ALIGNMENT) for b in self.invocation.buffers)
        return self.call.kernel.identity, self.call.launch, hashlib.sha256(np.array(places).data).digest()

    def digest_of_inputs(self) -> bytes:
        """A digest of the arguments and the memory on which its paths and addresses may depend."""
        assert self.tracer
        givens = np.array([*map(self.invocation.value, self.tracer.used_givens)], np.uint64)
        digest = hashlib.sha256(self._with_places(givens).data)
        for buffer in sorted(self.invocation.buffers, key=lambda buffer: buffer.place):
            if (contents := self.before.get(buffer.address)) is not None:
                whole = len(contents) - len(contents) % POINTER_BYTES
                digest.update(b"%d," % buffer.place)
                digest.update(self._with_places(contents[:whole].view(np.uint64)).data)
                digest.update(contents[whole:].data)
        return digest.digest()

    def _with_places(self, words: np.ndarray) -> np.ndarray:
        """Each pointer becomes the place that it stands for, with its top bit set. Other numbers stay as they are."""
        starts, ends, places = np.array([(b.address, b.end, b.place) for b in self.invocation.buffers], np.uint64).T
        if not len(near := np.flatnonzero((words >= starts[0]) & (words <= ends[-1]))):
            return words
        numbers, words = starts.searchsorted(words[near], "right") - 1, words.copy()
        placed = (places[numbers] + words[near] - starts[numbers]) | np.uint64(1 << 63)
        words[near] = np.where(words[near] <= ends[numbers], placed, words[near])
        return words
