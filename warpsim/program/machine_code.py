"""What the engine times: instructions with the control fields that ptxas gives them."""

from dataclasses import dataclass

import numpy as np

from warpsim.program.program import Program

# A warp's scoreboards for registers. A GPU has six, and ptxas shares them out so that they seldom cost anything.
SHORT_SCOREBOARDS = range(30)
LONG_SCOREBOARDS = range(30, 59)
ADDRESS_SCOREBOARDS = range(59, 62)
NO_SCOREBOARD = ADDRESS_SCOREBOARDS.stop
MAX_PENDING_GROUPS = 63
"""The most that a wait can leave under way. ptxas writes this in place of any larger number."""

CONTROL_FIELDS = {
    "pipe": np.uint8,
    "yields": np.bool_,  # whether it lets another warp in
    "passes_barrier": np.bool_,  # whether it may issue while its warp waits at a barrier
    "port_cycles": np.uint8,  # for which it reads registers
    "address_signal": np.uint8,  # the scoreboard that guards its address until the LSU has read it
    "signal": np.uint8,  # the scoreboard of its result
    "interval": np.int32,  # for which its pipe stays busy
    "stall": np.int32,  # until the warp's next instruction may issue
    "waits": np.int64,  # a mask of scoreboards
}


@dataclass(frozen=True, eq=False)
class MachineCode:
    program: Program
    controls: np.ndarray
    """The CONTROL_FIELDS of each instruction."""
