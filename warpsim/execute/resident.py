"""The state of one cluster that has started, which later ones use again."""

import math
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from warpsim.execute.address_space import AddressSpace
from warpsim.execute.executable import Executable
from warpsim.execute.gen5.state import NO_GEN5, Launches, make_gen5
from warpsim.execute.sanitizer.checks import Checks
from warpsim.execute.sanitizer.faults import endless_error, fault_error
from warpsim.execute.sanitizer.kinds import Fault
from warpsim.execute.state import BLOCK, NO_PC, Code, Memory, Outcome, buffer_mask
from warpsim.execute.traps import serve_trap
from warpsim.execute.units.state import make_cluster
from warpsim.jit.alignment import aligned
from warpsim.program.invocation import UNLIMITED
from warpsim.program.program import LOCAL_MEMORY

INSTRUCTIONS_PER_CALL = 50_000  # short enough for Ctrl-C


class Job(NamedTuple):
    """What the clusters of a launch have in common."""

    executable: Executable
    checks: Checks
    memory: Memory
    space: AddressSpace
    launches: Launches
    max_instructions: int


class Resident:
    def __init__(self, job: Job) -> None:
        executable, checks, memory, space, launches, max_instructions = job
        self.executable, self.program, self.checks = executable, executable.program, checks
        self.space, self.max_instructions, invocation = space, max_instructions, checks.invocation
        is_reused = invocation.launch.blocks > math.prod(self.program.cluster)
        cleared = executable.telling_registers if is_reused else np.zeros(0, np.int64)
        code = Code(*executable.tables, cleared, invocation.uniforms(self.program), checks.table)
        self.blocks = self._blocks()
        self.registers = executable.registers(invocation)
        self.shared = executable.shared_memory(invocation.launch.shared_bytes)
        self.cluster = make_cluster(self.blocks, self.shared, executable.scalars, invocation, executable.gpu)
        gen5 = make_gen5(self.program, executable.gpu, launches) if executable.uses_gen5 else NO_GEN5
        self.state = self.blocks, self.registers, code, memory, self.shared, self.cluster, gen5
        self._counts = self.blocks["instructions"]
        self._earlier = self.blocks["earlier_instructions"]
        self._faults = self.blocks["fault"]["kind"]
        self._numbers = self.blocks["cluster"]
        self._trace_starts = self.blocks["trace_start"]
        self._trace_words = self.blocks["trace_words"]
        frames = invocation.symbols.get(LOCAL_MEMORY, 0)
        self._frames = [arrays[frames] for arrays in (space.contents, space.written) if frames in arrays]
        self._kept_frames: list[np.ndarray] = []

    @cached_property
    def _advance(self) -> Callable[[int, int, int], int]:
        from warpsim.execute.entries import interpreter_for  # slow to import, and a GEMM's timing needs none of it

        return interpreter_for(self.executable, self.state)

    def _blocks(self) -> np.ndarray:
        program = self.program
        invocation = self.checks.invocation
        ranks = math.prod(self.program.cluster)
        blocks = aligned((ranks,), BLOCK)
        blocks["rank"] = range(ranks)
        blocks["cluster_shape"] = program.cluster
        blocks["grid"] = invocation.launch.grid
        blocks["threads"], blocks["warp_count"] = program.threads, program.warps
        blocks["cell_shift"] = self.executable.cell_bytes.bit_length() - 1
        blocks["local_memory"] = frames = invocation.symbols.get(LOCAL_MEMORY, 0)
        for field, arrays in ("frames", self.space.contents), ("frame_flags", self.space.written):
            if frames in arrays:
                blocks["frame_bytes"] = len(arrays[frames]) // ranks
                blocks[field] = self.space.distance(arrays[frames]) + blocks["rank"] * blocks["frame_bytes"]
        blocks["max_instructions"] = min(self.max_instructions, UNLIMITED)
        blocks["checks_races"] = self.executable.rules.finds_races
        blocks["draft_words"] = self.executable.draft_words
        blocks["forgives_shared"] = self.checks.forgives_shared
        blocks["forgiven_pc"] = NO_PC
        return blocks

    @property
    def number(self) -> int:
        """Of the cluster that it runs, or would run next."""
        return int(self._numbers[0])

    @property
    def instructions(self) -> int:
        return sum(self._counts.tolist())

    @property
    def own_instructions(self) -> int:
        """Those of the cluster that it runs now."""
        return self.instructions - sum(self._earlier.tolist())

    @property
    def futile_trips(self) -> int:
        return int(self.blocks["polls"]["futile_trips"].sum())

    def start(self, number: int) -> None:
        self._numbers[:] = number

    def trace_to(self, rank: int, start: int, warp_words: int) -> None:
        self._trace_starts[rank], self._trace_words[rank] = start, warp_words

    def claim_as(self, thread: int, claimed: np.ndarray) -> None:
        """Other threads run the launch too. `claimed` says which buffers they may write."""
        self.blocks["thread"] = thread
        self.blocks["claimed"] = buffer_mask(np.flatnonzero(claimed).tolist())

    def step(self, stop: int, patience: int) -> int:
        """Runs for a moment, and returns an `Outcome`."""
        outcome = self._run(stop, patience, INSTRUCTIONS_PER_CALL)
        for rank, fault in enumerate(self._faults.tolist()):
            if fault == Fault.TRAP:
                serve_trap(self.program, self.blocks[rank], self.registers[rank], self.space)
            elif fault != Fault.NONE:
                raise fault_error(self.checks, self.blocks, rank, self.cluster)
            if self._is_endless(rank):
                raise endless_error(self.program, self.blocks[rank], self.max_instructions)
        return outcome

    def step_unaided(self, stop: int, patience: int, instructions: int) -> bool:
        """Returns False where `step` would print or raise, or the cluster waits."""
        if self._run(stop, patience, instructions) != Outcome.RAN or any(self._faults.tolist()):
            return False
        return not any(map(self._is_endless, range(len(self.blocks))))

    def _run(self, stop: int, patience: int, instructions: int) -> int:
        outcome = self._advance(stop, max(self._counts.tolist()) + instructions, patience)
        for rank, fault in enumerate(self._faults.tolist()):
            if fault == Fault.UNINITIALISED and self.checks.excuse(int(self.blocks[rank]["fault"]["pc"])):
                self._faults[rank] = Fault.NONE
        return int(outcome)

    def _is_endless(self, rank: int) -> bool:
        return bool(self._counts[rank] - self._earlier[rank] > self.max_instructions)

    def set_aside(self) -> None:
        """Every cluster finds its local memory at the same addresses."""
        self._kept_frames = [frames.copy() for frames in self._frames]

    def resume(self) -> None:
        for frames, kept in zip(self._frames, self._kept_frames, strict=True):
            frames[:] = kept

    def digest(self) -> int:
        """Of all that decides what it does next, apart from global memory."""
        warps, digest = self.blocks["warps"][:, : self.program.warps], 0
        paths = [warps[name] for name in ("status", "pc", "active", "parked")]
        registers = self.registers[:, :, self.executable.deciding_registers]
        for part in (*paths, registers, self.blocks["arrived"], self.shared.bytes, *self._kept_frames):
            digest = zlib.crc32(part.tobytes(), digest)
        return digest
