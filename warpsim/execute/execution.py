"""Executes a program lane by lane, through registers and shared memory."""

import math
from functools import cached_property, partial
from itertools import compress

import numpy as np

from warpsim.execute.address_space import AddressSpace, Contents
from warpsim.execute.control import new_locks
from warpsim.execute.executable import Executable
from warpsim.execute.gen5.state import Launches
from warpsim.execute.resident import Job, Resident
from warpsim.execute.sanitizer.checks import Accepted, Checks
from warpsim.execute.scheduler import Scheduler
from warpsim.execute.state import LOG_ENTRY, NO_PC, Memory
from warpsim.execute.team import Team, run_as_team
from warpsim.program.address_trace import COLLISION
from warpsim.program.invocation import UNLIMITED, Buffer, Invocation
from warpsim.program.opcodes import Unit
from warpsim.program.program import LOCAL_MEMORY
from warpsim.progress import progress

_NO_WORDS = np.zeros(0, np.int64)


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
        max_instructions: int = UNLIMITED,
        address_trace: np.ndarray = _NO_WORDS,
        accepted: Accepted = False,
        written: Contents | None = None,
        forgives_shared: bool = False,
    ) -> None:
        program, launch = executable.program, invocation.launch
        self.buffers = invocation.buffers
        written = written or {}
        if executable.rules.stores_by_tma:  # what it writes is not followed
            written = {at: flags for at, flags in written.items() if at == invocation.symbols.get(LOCAL_MEMORY)}
        space = AddressSpace(invocation.buffers, contents, written)
        checks = Checks(executable.rules, invocation, accepted, space.table, forgives_shared)
        locks = new_locks(launch.blocks if executable.takes_locks else 0)
        log = np.zeros(logged_accesses, LOG_ENTRY)
        collisions = np.zeros(executable.traced_pcs, COLLISION)
        shadows = checks.new_shadows()
        self.memory = Memory(space.origin, space.table, locks, log, address_trace, collisions, _NO_WORDS, *shadows)
        size = math.prod(program.cluster)
        self.clusters = launch.blocks // size
        wave = max(executable.gpu.sm.count // size * launch.blocks_per_sm, 1)
        self.launches = Launches.in_turn(self.clusters if Unit.LAUNCH_CONTROL in program.units else 0, wave)
        self._job = Job(executable, checks, self.memory, space, self.launches, max_instructions)
        self._team: Team | None = None
        """If one has run the launch."""

    @cached_property
    def scheduler(self) -> Scheduler:
        room = self.launches.wave if self._job.executable.program.waits_for_blocks else 1
        return Scheduler(partial(Resident, self._job), self.clusters, room, self._job.space.digest)

    @property
    def residents(self) -> list[Resident]:
        return (self._team or self.scheduler).residents

    @property
    def log(self) -> np.ndarray:
        return self.memory.log[: self.residents[0].blocks[0]["logged"]]

    @property
    def instructions(self) -> int:
        """How many warp instructions have run."""
        return sum(resident.instructions for resident in self.residents)

    @property
    def touched(self) -> list[Buffer]:
        return list(compress(self.buffers, self.memory.buffers["touched"]))

    @property
    def forgiven(self) -> list[int]:
        """For each rank in a cluster, the pc of the first fault in shared memory that it went on past."""
        firsts = dict[int, int]()
        blocks = [block for resident in self.residents for block in resident.blocks if block["forgiven_pc"] != NO_PC]
        for block in sorted(blocks, key=lambda block: block["forgiven_in"]):
            firsts.setdefault(int(block["rank"]), int(block["forgiven_pc"]))
        return sorted(set(firsts.values()))

    def run(self) -> "Execution":
        with progress("Executing") as report:
            self._team = run_as_team(self._job, self.clusters, report)
            if not self._team:
                self.scheduler.report = report
                self.scheduler.finish(0, self.clusters)
        return self
