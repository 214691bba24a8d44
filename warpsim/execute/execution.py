"""Executes a program lane by lane, through registers and shared memory."""

import math
from functools import partial
from itertools import compress

import numpy as np

from warpsim.execute.address_space import AddressSpace, Contents
from warpsim.execute.control import FREE
from warpsim.execute.executable import Executable
from warpsim.execute.gen5.state import Launches
from warpsim.execute.resident import Resident
from warpsim.execute.sanitizer.checks import Accepted, Checks
from warpsim.execute.scheduler import Scheduler
from warpsim.execute.state import LOG_ENTRY, NO_PC, Code, Memory
from warpsim.program.address_trace import COLLISION
from warpsim.program.invocation import Buffer, Invocation
from warpsim.program.opcodes import Unit
from warpsim.program.program import LOCAL_MEMORY
from warpsim.progress import progress

_NO_TRACE = np.zeros(0, np.int64)


class Execution:
    """One run of a program over a grid, in place on the `contents` of its buffers.

    The first `logged_accesses` memory accesses are kept in `log`, with each lane's address. A block that runs more than
    `max_instructions` is taken to be in an endless loop. `address_trace` is for a program that writes one.
    `written` has the flags of the buffers that have unwritten bytes.
    """

    def __init__(
        self,
        executable: Executable,
        invocation: Invocation,
        contents: Contents,
        logged_accesses: int = 0,
        max_instructions: int = 1 << 60,
        address_trace: np.ndarray = _NO_TRACE,
        accepted: Accepted = False,
        written: Contents | None = None,
        forgives_shared: bool = False,
    ) -> None:
        program, launch = executable.program, invocation.launch
        self.buffers, written = invocation.buffers, written or {}
        if executable.rules.stores_by_tma:  # what it writes is not followed
            written = {b.address: written[b.address] for b in self.buffers if b.name == LOCAL_MEMORY}
        space = AddressSpace(invocation.buffers, contents, written)
        checks = Checks(executable.rules, invocation, accepted, space.table, forgives_shared)
        code = Code(*executable.tables, invocation.uniforms(program), checks.table)
        locks = np.tile(np.array([FREE, 0], np.int64), (2 * launch.blocks * executable.takes_locks + 1, 1))
        log, collisions = np.zeros(logged_accesses, LOG_ENTRY), np.zeros(executable.traced_pcs, COLLISION)
        self.memory = Memory(space.origin, space.table, locks, log, address_trace, collisions, *checks.shadows)
        size = math.prod(program.cluster)
        clusters, wave = launch.blocks // size, max(executable.gpu.sm.count // size * launch.blocks_per_sm, 1)
        self.launches = Launches.in_turn(clusters if Unit.LAUNCH_CONTROL in program.units else 0, wave)
        new_resident = partial(Resident, executable, checks, code, self.memory, space, self.launches, max_instructions)
        self.scheduler = Scheduler(new_resident, clusters, wave if program.waits_for_blocks else 1, space.digest)

    @property
    def log(self) -> np.ndarray:
        return self.memory.log[: self.scheduler.residents[0].blocks[0]["logged"]]

    @property
    def instructions(self) -> int:
        """How many warp instructions have run."""
        return sum(resident.instructions for resident in self.scheduler.residents)

    @property
    def touched(self) -> list[Buffer]:
        return list(compress(self.buffers, self.memory.buffers["touched"]))

    @property
    def forgiven(self) -> list[int]:
        """The pcs of some faults in shared memory that it went on past."""
        pcs = {pc for resident in self.scheduler.residents for pc in resident.blocks["forgiven_pc"].tolist()}
        return sorted(pcs - {NO_PC})

    def run(self) -> "Execution":
        with progress("Executing") as self.scheduler.report:
            self.scheduler.finish(0, self.scheduler.clusters)
        return self
