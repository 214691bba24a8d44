"""How each instruction of a program is checked, and the shadows that a launch of it needs."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from warpsim.errors import LaunchError
from warpsim.execute.sanitizer.bit_fields import sets_bit_field
from warpsim.execute.sanitizer.ordering import FLAG_SLOTS
from warpsim.execute.sanitizer.shadow import MOST_GRID_WARPS, SMALLEST_CELL
from warpsim.execute.state import NO_STAMPS, PUBLISHED, RULE, Access, buffer_mask
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, needed_by
from warpsim.program.idle_threads import idle_lanes
from warpsim.program.instructions import Instruction, Register
from warpsim.program.invocation import Buffer, Invocation
from warpsim.program.modes import Order, Reduction
from warpsim.program.opcodes import CLUSTER_ACCESSES, Op, Queue, Unit
from warpsim.program.pointers import Pointers
from warpsim.program.program import LOCAL_MEMORY, PARAMETERS, Program

Accepted = bool | Collection[int | str]
"""Where a run goes on past races: everywhere, or at these lines of the PTX or of the source, such as "scan.cu:12"."""

_ACCESSES = (Op.LOAD, Op.STORE, Op.ATOMIC, *CLUSTER_ACCESSES)
_TESTED = (Reduction.CAS, Reduction.MIN, Reduction.MAX, Reduction.AND, Reduction.OR)
_ALIGNED = (Op.LDMATRIX, Op.STMATRIX, Op.MOVMATRIX, Op.CLUSTER_ARRIVE, Op.CLUSTER_WAIT, Op.SETMAXNREG)
_ALIGNED_IN_GEN5 = (Op.REPACK, Op.TMEM_ALLOCATE, Op.TMEM_FREE, Op.TMEM_LOAD, Op.TMEM_STORE, Op.TMEM_WAIT)
_ONLY_READING = (Op.TENSOR_LOAD, Op.BULK_LOAD, Op.PROXY_FENCE)


class Uses(NamedTuple):
    """The accesses to global memory that are derived from the same pointers."""

    pcs: list[int]
    written_bytes: int
    """What divides the width of every write, or 0 if there is none."""
    reads: bool


class Shadows(NamedTuple):
    """The end of the executor's `Memory`."""

    stamps: np.ndarray
    published: np.ndarray
    releases: np.ndarray


class Rules:
    """What follows from the program alone. A tracer leaves out some of what orders threads, so it finds no races."""

    def __init__(self, program: Program) -> None:
        self.program, code = program, program.instructions
        self.finds_races = Unit.TRACE not in program.units
        self.table = np.zeros(len(code), RULE)
        self.table["buffers"], self.table["accepted"] = -1, not self.finds_races
        self.table["aligned"] = list(map(_is_aligned, code))
        self.table["gen5"] = list(map(_is_gen5, code))
        self.uses = _uses(program)
        self.reads_padding: Callable[[Instruction], bool] = lambda _: False
        """Whether an instruction may read what nothing has written, and then make no use of it."""
        if self.finds_races:
            self._note_orders()
        self.stores_by_tma = any(i.unit == Unit.TMA and i.op not in _ONLY_READING for i in code)
        self.hides_stores = self.stores_by_tma or any(
            i.op == Op.STORE and i.global_ and i.global_.lanes < 0 for i in code
        )
        """Whether it writes global memory at addresses that are in no register."""
        self.releases = bool(self.table["releases"].any()) or any(i.op == Op.FENCE for i in code)

    @cached_property
    def idle_lanes(self) -> dict[int, np.ndarray]:
        return idle_lanes(self.program)

    def _note_orders(self) -> None:
        code = self.program.instructions
        clustered = math.prod(self.program.cluster) > 1 and bool(self.uses)
        for pc, access in _accesses(self.program).items():
            i, rule = code[pc], self.table[pc]
            rule["access"], rule["releases"] = access, Order.RELEASE in i.order
            rule["acquires"] = (Order.ACQUIRE in i.order or i.op == Op.ATOMIC) and Order.WITHIN_BLOCK not in i.order
        for pc, i in enumerate(code):
            if i.order and Order.WITHIN_BLOCK in i.order:
                self.table["within_block"][pc] = True
            if clustered and i.op in (Op.CLUSTER_ARRIVE, Op.MBARRIER_ARRIVE):
                self.table["releases"][pc] = True
            if clustered and i.op in (Op.CLUSTER_WAIT, Op.MBARRIER_WAIT):
                self.table["acquires"][pc] = True


class Checks:
    """The rules and the shadows of one launch. It notes in the executor's table of `buffers` where the shadows are."""

    def __init__(
        self,
        rules: Rules,
        invocation: Invocation,
        accepted: Accepted,
        buffers: np.ndarray,
        forgives_shared: bool = False,
    ) -> None:
        self.rules, self.forgives_shared = rules, forgives_shared
        self.program = rules.program
        self.invocation = invocation
        self.table = rules.table.copy()
        self.table["accepted"] |= _accepted(self.program, accepted)
        self._targets = [(uses, invocation.pointed_at(bases, self.program)) for bases, uses in rules.uses.items()]
        buffers["writes"] = buffers["reads"] = NO_STAMPS
        buffers["cell_shift"] = SMALLEST_CELL.bit_length() - 1
        self._warps = invocation.launch.blocks * self.program.warps
        self._stamps = self._lay_out_stamps(buffers) if rules.finds_races and self._warps <= MOST_GRID_WARPS else 0
        watched = buffers["has_unwritten"] | (buffers["writes"] != NO_STAMPS)
        for uses, numbers in self._targets:
            self.table["buffers"][uses.pcs] = buffer_mask(numbers) or -1
            self.table["watched"][uses.pcs] = watched[numbers or slice(None)].any()
        if any(self.program.instructions[pc].op == Op.LOAD for pc in np.flatnonzero(self.table["watched"])):
            for pc, masks in rules.idle_lanes.items():
                self.table["idle"][pc, : len(masks)] = masks

    def new_shadows(self) -> Shadows:
        published = np.zeros(self._warps if self._stamps and self.rules.releases else 0, PUBLISHED)
        return Shadows(np.zeros(self._stamps, np.int64), published, self.new_releases())

    def new_releases(self) -> np.ndarray:
        return np.zeros(FLAG_SLOTS + 1 if self.rules.releases else 1, np.int64)

    @property
    def writable(self) -> np.ndarray:
        """[buffer] -> whether the kernel's pointers suggest that it writes there."""
        buffers = self.invocation.buffers
        found = np.full(len(buffers), self.rules.hides_stores)
        for uses, numbers in self._targets:
            found[numbers or slice(None)] |= uses.written_bytes > 0
        return found & [buffer.name not in (LOCAL_MEMORY, PARAMETERS) for buffer in buffers]

    def excuse(self, pc: int) -> bool:
        """Whether a load that has read unwritten memory is meant to. If so it is not checked again."""
        instruction = self.program.instructions[pc]
        if instruction.unit != Unit.MEMORY:
            return False
        excused = sets_bit_field(self.program, pc) or self.rules.reads_padding(instruction)
        self.table["accepted"][pc] |= excused
        return excused

    def meant_for(self, pc: int) -> list[Buffer]:
        """The buffers that an access may touch, if they are known."""
        return [self.invocation.buffers[n] for uses, numbers in self._targets if pc in uses.pcs for n in numbers]

    def _lay_out_stamps(self, shadows: np.ndarray) -> int:
        """A buffer's cells are as wide as the writes to it. Returns the count of stamps."""
        widths, read, count = defaultdict[int, int](int), set[int](), 0
        for uses, numbers in self._targets:
            for number in numbers or range(len(shadows)):
                widths[number] = math.gcd(widths[number], uses.written_bytes)
                if uses.reads:
                    read.add(number)
        for number, width in widths.items():
            buffer = self.invocation.buffers[number]
            shadow = shadows[number]
            cell = max(width, SMALLEST_CELL)
            if width and buffer.name not in (LOCAL_MEMORY, PARAMETERS):
                shadow["cell_shift"] = cell.bit_length() - 1
                for kind in ("writes", "reads") if number in read else ("writes",):
                    shadow[kind], count = count, count + buffer.bytes // cell + 2
        return count


def _uses(program: Program) -> dict[frozenset[Register], Uses]:
    """By the given registers that they are derived from. A built kernel's addresses are in no register."""
    code, groups = program.instructions, defaultdict(list)
    addresses = {pc: i.global_.lanes for pc, i in enumerate(code) if i.global_ and i.global_.lanes >= 0}
    pointers = Pointers(code if addresses else [], program)
    for pc, register in addresses.items():
        groups[pointers.bases(register), Flag.LOCAL in code[pc].flags].append(pc)
    found = dict[frozenset[Register], Uses]()
    for (bases, is_local), pcs in groups.items():
        shared = [] if is_local else [code[pc] for pc in pcs]
        other = found.get(bases, Uses([], 0, False))
        found[bases] = Uses(
            other.pcs + pcs,
            math.gcd(other.written_bytes, *(i.width for i in shared if i.op in (Op.STORE, Op.ATOMIC))),
            other.reads or any(i.op != Op.STORE for i in shared),
        )
    return found


def _accesses(program: Program) -> dict[int, Access]:
    """Of each access that is not plain, by its pc.

    A volatile load reads a flag if a branch or a guard depends on it, and otherwise data. Shared memory keeps its
    accesses in order, so there a flag needs no fence to pass volatile data on.
    """
    code = program.instructions
    polls = any(i.op == Op.RETRY for i in program.instructions)
    strong = Flag.VOLATILE | Flag.BYPASS_L1 if polls else Flag.VOLATILE
    accesses = {pc: i for pc, i in enumerate(code) if i.op in _ACCESSES and i.flags & strong}
    if not accesses:
        return {}
    tests = [Instruction(Op.BRANCH, guard=guard) for guard in {i.guard for i in code}]
    tested = needed_by([Block([*code, *tests])], set(tests).__contains__)
    has_shared_flags = polls or any(i.op == Op.ATOMIC and i.shared for i in code)

    def access(i: Instruction) -> Access:
        if i.op in (Op.ATOMIC, Op.CLUSTER_ATOMIC):
            return Access.TESTED if i.mode in _TESTED else Access.ATOMIC
        if Order.RELAXED in i.order or i in tested or (i.shared and has_shared_flags) or i.op in CLUSTER_ACCESSES:
            return Access.ATOMIC
        return Access.VOLATILE if Flag.VOLATILE in i.flags or i.op == Op.STORE else Access.PLAIN

    return {pc: access(i) for pc, i in accesses.items()}


def _is_aligned(i: Instruction) -> bool:
    if i.atom:
        return i.atom.threads > 1
    of_wgmma = i.unit == Unit.WGMMA or (i.op in (Op.COMMIT, Op.WAIT) and i.index == Queue.WGMMA)
    return of_wgmma or i.op in _ALIGNED or i.op in _ALIGNED_IN_GEN5


def _is_gen5(i: Instruction) -> bool:
    return i.unit in (Unit.TCGEN05, Unit.LAUNCH_CONTROL) or i.op == Op.REPACK or bool(i.atom and i.atom.kind)


def lines_of(program: Program) -> list[set]:
    """The names by which `Accepted` knows each instruction."""
    return [{i.origin.line, i.origin.source} if i.origin else set() for i in program.instructions]


def _accepted(program: Program, accepted: Accepted) -> np.ndarray | bool:
    if isinstance(accepted, bool):
        return accepted
    lines = lines_of(program)
    if unknown := [line for line in accepted if not any(line in known for known in lines)]:
        raise LaunchError(
            f"accept_races names {unknown[0]!r}, where the kernel has no instruction: "
            'give a line of the PTX, such as 57, or of the source, such as "scan.cu:12"'
        )
    return np.array([not known.isdisjoint(accepted) for known in lines])
