"""Runs the tracer on each block as the engine starts it. Only resident blocks have an address trace."""

import hashlib
import math
import mmap

import numpy as np

from warpsim.errors import LaunchError
from warpsim.execute.execution import Execution
from warpsim.execute.resident import Resident
from warpsim.program.address_trace import MAX_WORDS
from warpsim.program.clusters import blocks_of
from warpsim.runtime.recording import Recording

UNUSED_WORDS = 8
"""The trace starts with these zeros, so that an access with no lanes points at a pattern with no runs."""
WAVES_AHEAD = 4
"""Where blocks wait for later ones, those run before the engine starts them."""


class Tracing:
    """The engine's `AddressTraces`. The memory is reserved at once, and takes room only where it is written."""

    def __init__(self, recording: Recording) -> None:
        tracer = recording.tracer
        invocation = recording.invocation
        limit = recording.call.max_instructions
        assert tracer
        launch, self.cluster = invocation.launch, tracer.program.cluster
        self.grid = launch.grid
        self.words = np.frombuffer(mmap.mmap(-1, 8 * MAX_WORDS), np.int64)
        self.execution = Execution(
            tracer, invocation, recording.memory(), max_instructions=limit, address_trace=self.words
        )
        if len(successors := self.execution.launches.successors):
            successors[:] = recording.successors
        waves = WAVES_AHEAD if tracer.program.waits_for_blocks else 1
        slots = min(launch.blocks, waves * tracer.gpu.sm.count * launch.blocks_per_sm) + math.prod(self.cluster)
        self.warp_words = (MAX_WORDS - UNUSED_WORDS) // (slots * launch.warps)
        self._free = [UNUSED_WORDS + n * launch.warps * self.warp_words for n in reversed(range(slots))]
        self._starts: dict[int, int] = {}
        self.are_alike, self._length = not tracer.program.waits_for_blocks, 0

    @property
    def collisions(self) -> np.ndarray:
        """The worst access of each instruction that has had a bank conflict."""
        collisions = self.execution.memory.collisions
        return collisions[collisions["excess"] > 0]

    def record(self, block: int) -> int:
        """The blocks of a cluster run together, when the first of them is asked for or waited for."""
        cluster, scheduler = self._cluster_of(block), self.execution.scheduler
        if block not in self._starts or cluster in scheduler.waiting:
            scheduler.finish(cluster, cluster + 1, self._give_room)
            if self.are_alike:
                length = scheduler.residents[0].own_instructions
                self.are_alike, self._length = self._length in (0, length), length
        return self._starts[block]

    def digest(self) -> bytes:
        """A digest of every block's paths and addresses. The kernel's blocks must not wait for one another."""
        digest, scheduler = hashlib.sha256(), self.execution.scheduler
        (resident,) = scheduler.residents
        warps = resident.blocks["warps"][:, : resident.program.warps]
        room = list(self._free)
        cursors = warps["cursor"]
        patterns = warps["patterns"]
        drafts = warps["drafts"]
        for cluster in range(scheduler.clusters):
            self._free, self._starts = list(room), {}
            scheduler.finish(cluster, cluster + 1, self._give_room)
            starts = np.add.outer([*self._starts.values()], self.warp_words * np.arange(warps.shape[1]))
            for first, last in (starts, cursors), (patterns, drafts):
                for start, stop in zip(first.ravel().tolist(), last.ravel().tolist(), strict=True):
                    digest.update(self.words[start:stop].data)
        return digest.digest()

    def _give_room(self, cluster: int, resident: Resident) -> None:
        if len(self._free) < len(resident.blocks):
            raise LaunchError("too many blocks end while an earlier one waits, so the kernel can't be timed")
        for rank in range(len(resident.blocks)):
            (block,) = blocks_of([cluster], rank, self.grid, self.cluster)
            self._starts[block] = self._free.pop()
            resident.trace_to(rank, self._starts[block], self.warp_words)

    def release(self, block: int) -> None:
        self._free.append(self._starts.pop(block))

    def is_cancelled(self, cluster: int) -> bool:
        return self.execution.launches.is_cancelled(cluster)

    def _cluster_of(self, block: int) -> int:
        cluster, scale = 0, 1
        for side, cluster_side in zip(self.grid, self.cluster, strict=True):
            block, place = divmod(block, side)
            cluster = cluster + place // cluster_side * scale
            scale = scale * (side // cluster_side)
        return cluster
