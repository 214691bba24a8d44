"""The claims of one launch on global memory, and what they have saved. lsu/claims.py takes them."""

import numpy as np

from warpsim.execute.address_space import AddressSpace
from warpsim.execute.lsu.claims import WORD_CLAIMS, WRITTEN
from warpsim.execute.state import Sharing

UNDONE_BYTES = 1 << 20
"""At a time."""


class ClaimTable:
    """For the `writable` buffers of a space, whose table it fills in. It takes room only where it is written."""

    def __init__(self, space: AddressSpace, writable: np.ndarray) -> None:
        self.space, table = space, space.table
        table["sharing"] = np.where(writable, Sharing.CLAIMED, Sharing.READ_ONLY)
        starts, shifts = table["start"], table["cell_shift"]
        sizes = np.where(writable, table["end"] - starts, 0)
        cells = (sizes >> shifts) + 2
        flags = np.where(table["has_unwritten"], sizes, 0)
        self.words = np.zeros(cells.sum() // WORD_CLAIMS + 1, np.int64)
        self._saved = np.empty(sizes.sum() + flags.sum(), np.uint8)
        table["to_claim"] = cells.cumsum() - cells - (starts >> shifts)
        table["to_saved"] = space.distance(self._saved) + (sizes + flags).cumsum() - (sizes + flags) - starts
        table["to_saved_flags"] = table["to_saved"] + sizes

    def undo(self, touched: np.ndarray) -> None:
        """Puts back all that has been written to the buffers that are `touched`."""
        space = self.space
        claims = self.words.view(np.uint8)
        saved_at = self.space.distance(self._saved)
        for buffer in space.table[touched & (space.table["sharing"] == Sharing.CLAIMED)]:
            start, end, shift = buffer["start"], buffer["end"], buffer["cell_shift"]
            for first in range(start, end, UNDONE_BYTES):
                last = min(first + UNDONE_BYTES, end)
                cells = claims[(first >> shift) + buffer["to_claim"] : ((last - 1) >> shift) + buffer["to_claim"] + 1]
                if not cells.any():
                    continue
                written = np.repeat((cells & WRITTEN) != 0, 1 << shift)[first % (1 << shift) :][: last - first]
                for arrays, to_saved in (space.contents, "to_saved"), (space.written, "to_saved_flags"):
                    if start in arrays and written.any():
                        saved = self._saved[first + buffer[to_saved] - saved_at :][: last - first]
                        np.copyto(arrays[start][first - start : last - start].view(np.uint8), saved, where=written)
