"""Placing loads, copies and address arithmetic in the gaps between math instructions, as ptxas does."""

from collections import Counter, deque
from typing import NamedTuple

from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import tensor_pipe
from warpsim.layout.gemm import ceil_div
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Unit

LEAST_GAP = 2
TIGHTEST = 0.85  # share of their usual cycles that ptxas squeezes instructions into


class Placement(NamedTuple):
    """An instruction that follows at least `earliest` math instructions, and at most `latest`."""

    instruction: Instruction
    earliest: int
    latest: int


def interleave(math: list[Instruction], others: list[Placement]) -> list[Instruction]:
    """Both lists keep their order. Each gap takes an even share of the others, and one memory instruction at most."""
    gap = max(LEAST_GAP, ceil_div(len(others), len(math)))
    waiting = deque(_with_inherited_deadlines(others))
    merged = []
    for issued, instruction in enumerate(math, start=1):
        merged.append(instruction)
        room = gap
        while waiting and (waiting[0].latest <= issued or (room > 0 and waiting[0].earliest <= issued)):
            merged.append(waiting.popleft().instruction)
            room = 0 if merged[-1].unit in (Unit.MEMORY, Unit.CONTROL) else room - 1
    return merged + [placement.instruction for placement in waiting]


def _with_inherited_deadlines(placements: list[Placement]) -> list[Placement]:
    """An instruction is due no later than those behind it."""
    result: list[Placement] = []
    for placement in reversed(placements):
        result.append(placement._replace(latest=min(placement.latest, result[-1].latest)) if result else placement)
    return result[::-1]


class Timeline:
    """Lays other instructions out in the shadow of a run of MMAs, by the cycles that they need."""

    def __init__(self, math: list[Instruction], gpu: Gpu) -> None:
        atoms = Counter(instruction.atom for instruction in math)
        cycles = sum(count * (tensor_pipe(gpu, atom).interval_cycles if atom else 1) for atom, count in atoms.items())
        self.math, self.interval = math, cycles / len(math)
        self.cycle = 0.0
        self.others: list[Placement] = []
        self.cycles: list[float] = []

    def skip_to(self, issued: int) -> None:
        self.cycle = max(self.cycle, issued * self.interval)

    def add(self, instructions: list[Instruction], cycles: int, earliest: int = 0, latest: int | None = None) -> None:
        """Spreads them evenly over the next `cycles`."""
        self.others += [Placement(instruction, earliest, latest or len(self.math)) for instruction in instructions]
        self.cycles += [self.cycle + cycles * n / len(instructions) for n in range(len(instructions))]
        self.cycle += cycles

    def fit(self, spare: int) -> None:
        """Squeezes what there is so far, to leave `spare` cycles of math. What still does not fit goes last."""
        scale = min(1, max(TIGHTEST, (len(self.math) * self.interval - spare) / self.cycle))
        self.cycles = [cycle * scale for cycle in self.cycles]
        self.cycle = self.cycle * scale

    def merged(self) -> list[Instruction]:
        places = [
            min(max(1 + int(cycle // self.interval), other.earliest), other.latest)
            for cycle, other in zip(self.cycles, self.others, strict=True)
        ]
        return interleave(self.math, [Placement(o.instruction, n, n) for o, n in zip(self.others, places, strict=True)])


def mingle(*runs: list[Instruction]) -> list[Instruction]:
    """Each run keeps its order, and is spread evenly over the whole."""
    shares = [(n / len(run), instruction) for run in runs for n, instruction in enumerate(run)]
    return [instruction for _, instruction in sorted(shares, key=lambda pair: pair[0])]


def by_first_use(loads: list[Instruction], math: list[Instruction]) -> list[Instruction]:
    """The loads, in the order in which `math` needs them. Those that feed another load keep their place before it."""
    need: dict[int, int] = {}
    for position, instruction in enumerate(math):
        for register in instruction.src:
            need.setdefault(register, position)
    due = {}
    for load in reversed(loads):
        due[load] = min(need[register] for register in load.dst if register in need)
        need.update(dict.fromkeys(load.src, due[load]))
    return sorted(loads, key=due.__getitem__)
