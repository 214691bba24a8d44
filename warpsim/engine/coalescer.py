"""What a warp's addresses cost: passes through the shared-memory banks, and runs of global memory.

Every function takes many accesses at once, as [access, lane] arrays.
"""

import numpy as np

from warpsim.engine.state import FOOTPRINT, SPAN
from warpsim.isa.atoms import WARP_SIZE
from warpsim.program.instructions import Address, Instruction, Program
from warpsim.program.opcodes import Op
from warpsim.program.uniform import NO_ROW

BANKS, BANK_BYTES = 32, 4
_LANES = np.arange(WARP_SIZE)


def lane_groups(addresses: np.ndarray, active: np.ndarray, width: int, may_pair: bool) -> np.ndarray:
    """Which lanes are served together: 128 bytes' worth.

    A wide load (`may_pair`) joins its groups two by two, if every lane reads the same as its neighbour.
    """
    groups = np.broadcast_to(_LANES // (BANKS * BANK_BYTES // max(width, BANK_BYTES)), addresses.shape)
    if not may_pair:
        return groups
    paired = [((addresses == addresses[:, _LANES ^ n]) | ~active | ~active[:, _LANES ^ n]).all(axis=1) for n in (1, 2)]
    return groups >> (paired[0] | paired[1])[:, None]


def wavefronts(addresses: np.ndarray, active: np.ndarray, width: int, may_pair: bool) -> tuple[np.ndarray, np.ndarray]:
    """The passes that each access takes, and the fewest that it could.

    A group of lanes takes as many passes as its fullest bank has distinct words.
    """
    size = max(width, BANK_BYTES)
    per_pass = BANKS * BANK_BYTES // size
    groups = lane_groups(addresses, active, width, may_pair)
    units = addresses // size
    same_unit = (units[:, :, None] == units[:, None]) & (groups[:, :, None] == groups[:, None]) & active[:, None]
    distinct = active & (same_unit.argmax(axis=2) == _LANES)
    load = np.zeros((len(addresses), WARP_SIZE // per_pass, per_pass), np.int64)
    np.add.at(load, (np.nonzero(distinct)[0], groups[distinct], units[distinct] % per_pass), 1)
    return load.max(axis=2).sum(axis=1), load.any(axis=2).sum(axis=1)


def spans(rows: np.ndarray, columns: np.ndarray, active: np.ndarray, vector: int) -> tuple[np.ndarray, np.ndarray]:
    """The runs of neighbouring elements, in order, and how many each access has. A lane takes `vector` elements."""
    places = np.sort(np.where(active, rows.astype(np.int64) << 32 | columns, -1 << 62))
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
        """Moving every lane by the same number of words changes no conflict, so the base plays no part."""
        key = ("shared", address.pattern, instruction.width, instruction.op == Op.LOAD)
        if key not in self._first:
            _, columns, active = self._lanes(address)
            found = self._add(key)
            found["wavefronts"], found["ideal_wavefronts"] = wavefronts(columns, active, instruction.width, key[-1])
        return self._first[key]

    def of_global(self, instruction: Instruction, address: Address) -> int:
        key = ("global", address.pattern, instruction.width // address.unit)
        if key not in self._first:
            runs, counts = spans(*self._lanes(address), vector=key[-1])
            found = self._add(key)
            found["last_span"] = sum(map(len, self._spans)) + counts.cumsum()
            found["first_span"] = found["last_span"] - counts
            self._spans.append(runs)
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
