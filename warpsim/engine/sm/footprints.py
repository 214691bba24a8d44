"""What a warp's addresses cost: passes through the shared-memory banks, and runs of global memory."""

import numpy as np

from warpsim.engine.state import FOOTPRINT, SPAN
from warpsim.isa.atoms import WARP_SIZE
from warpsim.program.banks import passes_of
from warpsim.program.instructions import NO_ROW, Address, Instruction, Pattern
from warpsim.program.opcodes import Op
from warpsim.program.program import Program


def spans(rows: np.ndarray, columns: np.ndarray, active: np.ndarray, vector: int) -> tuple[np.ndarray, np.ndarray]:
    """The runs of neighbouring elements, in order, and how many each access has.

    The arrays are [access, lane], and a lane takes `vector` elements.
    """
    places = np.sort(np.where(active, (rows.astype(np.int64) << 32) | columns, -1 << 62))
    used = places >= 0
    starts = used & (np.diff(places, prepend=-1 << 62) > vector)
    ends = used & (np.diff(places, append=1 << 62) > vector)
    result = np.empty(starts.sum(), SPAN)
    result["row"], result["column"] = np.divmod(places[starts], 1 << 32)
    result["columns"] = places[ends] - places[starts] + vector
    return result, starts.sum(axis=1)


class Footprints:
    """The footprints of a program's lane patterns, each worked out once for all the warps of a block."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._first: dict[tuple, int] = {}
        self._footprints = [np.zeros(0, FOOTPRINT)]
        self._spans = [np.zeros(0, SPAN)]

    def of_shared(self, instruction: Instruction, address: Address) -> int:
        may_pair = instruction.op == Op.LOAD
        key = ("shared", address.pattern, instruction.width, may_pair)
        if key not in self._first:
            found = self._add(key)
            passes = passes_of(self.program.patterns[address.pattern], instruction.width, may_pair)
            found["wavefronts"], found["ideal_wavefronts"] = passes.actual, passes.ideal
        return self._first[key]

    def of_global(self, instruction: Instruction, address: Address) -> int:
        vector = instruction.width // address.unit
        key = ("global", address.pattern, address.pitch, address.unit, vector)
        if key not in self._first:
            runs, counts = spans(*self._lanes(address), vector)
            found = self._add(key)
            found["last_span"] = sum(map(len, self._spans)) + counts.cumsum()
            found["first_span"] = found["last_span"] - counts
            self._spans.append(runs)
            rows, columns = self.program.patterns[address.pattern]
            offsets = rows.astype(np.int64) * address.pitch + columns * address.unit
            found["wavefronts"] = passes_of(Pattern(rows, offsets), instruction.width, True).actual
        return self._first[key]

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate(self._footprints), np.concatenate(self._spans)

    def _lanes(self, address: Address) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, columns = (part.reshape(-1, WARP_SIZE) for part in self.program.patterns[address.pattern])
        return rows, columns, rows != NO_ROW

    def _add(self, key: tuple) -> np.ndarray:
        self._first[key] = len(self._first) * self.program.warps
        self._footprints.append(np.zeros(self.program.warps, FOOTPRINT))
        return self._footprints[-1]
