"""Bank conflicts: the instructions that have them, and the lanes that collide."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from warpsim.analysis.wording import mnemonic
from warpsim.engine.trace import Stall, Trace
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record
from warpsim.layout.units import BANK_BYTES, BANKS
from warpsim.program.banks import Passes, passes_at, passes_of
from warpsim.program.instructions import NO_ROW, Phase
from warpsim.program.listing import describe, remark
from warpsim.program.opcodes import Op
from warpsim.program.program import Program


class Conflict(NamedTuple):
    """Instructions of one kind that conflict alike, with the first one's worst warp as the example.

    A PTX kernel's wavefronts are averages, since its addresses may differ from one execution to the next.
    """

    pcs: list[int]
    instruction: str
    note: str
    in_epilogue: bool
    wavefronts: float
    ideal_wavefronts: float
    warp: int | None = None
    bank: int | None = None
    lanes: Sequence[int] = ()
    """Those that are served together and need different words of `bank`."""
    addresses: Sequence[int | None] = ()
    """Each lane's byte, or None if it takes no part."""
    groups: Sequence[int] = ()
    """Each lane's group. The lanes of a group are served together."""
    width: int = 0


class Cure(NamedTuple):
    """A change to the scenario. The changed kernel was built, and its own addresses were checked."""

    changes: dict[str, Any]
    in_epilogue: bool
    wavefronts: float
    ideal_wavefronts: float
    """Of the worst instruction that is left in that part of the kernel. The two are equal if there is none."""


@dataclass(frozen=True, repr=False, eq=False)
class Collisions:
    conflicts: list[Conflict]
    """The worst first."""
    cures: list[Cure]


def find_conflicts(program: Program) -> list[Conflict]:
    return _grouped(_each_conflict(program))


def traced_conflicts(trace: Trace) -> list[Conflict]:
    steps = trace.steps
    found = []
    examples = {int(row["pc"]): row for row in trace.collisions}
    for pc in np.flatnonzero(steps["wavefronts"] > steps["ideal_wavefronts"]).tolist():
        executions = steps["stalls"][pc, Stall.SELECTED]
        actual, ideal = (float(steps[name][pc] / executions) for name in ("wavefronts", "ideal_wavefronts"))
        conflict = Conflict([pc], str(trace.texts[pc]), str(trace.notes[pc]), False, actual, ideal)
        found.append(_with_collision(conflict, examples[pc]) if pc in examples else conflict)
    return _grouped(found)


def _with_collision(conflict: Conflict, collision: Record) -> Conflict:
    addresses = collision["addresses"]
    lanes = int(collision["lanes"])
    width = int(collision["width"])
    (group,) = passes_at(addresses[None], np.array([lanes]), width, collision["may_pair"]).group
    active = ((lanes >> np.arange(WARP_SIZE)) & 1) == 1
    return _with_example(conflict, int(collision["warp"]), addresses, active, group, width)


def _grouped(conflicts: Iterable[Conflict]) -> list[Conflict]:
    alike: dict[tuple, Conflict] = {}
    for conflict in conflicts:
        key = mnemonic(conflict.instruction), conflict.in_epilogue, conflict.wavefronts, conflict.ideal_wavefronts
        alike.setdefault(key, conflict._replace(pcs=[])).pcs.extend(conflict.pcs)
    return sorted(alike.values(), key=lambda c: (-c.wavefronts / c.ideal_wavefronts, c.pcs[0]))


def _each_conflict(program: Program) -> Iterator[Conflict]:
    """Addresses are as in the first stage."""
    costs: dict[tuple, Passes] = {}
    for pc, i in enumerate(program.instructions):
        if i.shared:
            key = i.shared.pattern, i.width, i.op == Op.LOAD
            if key not in costs:
                costs[key] = passes_of(program.patterns[i.shared.pattern], *key[1:])
            if (excess := costs[key].actual - costs[key].ideal).any():
                yield _conflict_at(program, pc, int(excess.argmax()), costs[key])


def _conflict_at(program: Program, pc: int, warp: int, passes: Passes) -> Conflict:
    i = program.instructions[pc]
    assert i.shared
    rows, columns = (part.reshape(-1, WARP_SIZE)[warp] for part in program.patterns[i.shared.pattern])
    costs = int(passes.actual[warp]), int(passes.ideal[warp])
    conflict = Conflict([pc], describe(program, i), remark(i), i.phase == Phase.EPILOGUE, *costs)
    return _with_example(conflict, warp, columns + i.shared.offset, rows != NO_ROW, passes.group[warp], i.width)


def _with_example(
    conflict: Conflict, warp: int, addresses: np.ndarray, active: np.ndarray, group: int, width: int
) -> Conflict:
    """`group` lanes are served together."""
    groups = (np.arange(WARP_SIZE) // group).tolist()
    bank, lanes = _fullest_bank(addresses // BANK_BYTES, groups, active)
    shown = [int(address) if on else None for address, on in zip(addresses, active, strict=True)]
    return conflict._replace(warp=warp, bank=bank, lanes=lanes, addresses=shown, groups=groups, width=width)


def _fullest_bank(words: np.ndarray, groups: list[int], active: np.ndarray) -> tuple[int, list[int]]:
    sharing: dict[tuple[int, int], list[int]] = {}
    for lane in np.flatnonzero(active).tolist():
        sharing.setdefault((groups[lane], int(words[lane] % BANKS)), []).append(lane)
    (_, bank), lanes = max(sharing.items(), key=lambda item: len(set(words[item[1]])))
    return bank, lanes
