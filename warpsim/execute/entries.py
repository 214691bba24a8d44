"""The executor's compiled parts, and how they are linked. Each has one signature, whatever the kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from warpsim.execute.executable import Executable
from warpsim.execute.gen5.dispatch import run_gen5
from warpsim.execute.gen5.state import Gen5
from warpsim.execute.interpreter import Links, advance
from warpsim.execute.state import Code, Memory, SharedMemory
from warpsim.execute.tensor.dispatch import run_on_tensor_core
from warpsim.execute.units.dispatch import run_on_unit
from warpsim.execute.units.state import Cluster
from warpsim.jit import specialise
from warpsim.jit.linking import address_of

State = tuple[np.ndarray, np.ndarray, Code, Memory, SharedMemory, Cluster, Gen5]
"""The interpreter's first arguments."""


def examples(state: State) -> dict[Any, tuple]:
    """Arguments of the types that each part is called with."""
    blocks, registers, code, memory, _, cluster, gen5 = state
    common = code.instructions[0], 0, blocks[0], blocks[0]["warps"][0], registers[0, 0], code
    return {
        advance: (*state, Links(0, 0, 0), 0, 0, 0),
        run_on_tensor_core: (*common, cluster),
        run_on_unit: (*common, memory, cluster),
        run_gen5: (*common, cluster, gen5),
    }


def interpreter_for(executable: Executable, state: State) -> Callable[[int, int, int], int]:
    """`advance` on this state. Only the parts that the program uses are loaded."""
    arguments = examples(state)

    def link(part: Any, used: bool) -> int:
        return address_of(part, *arguments[part]) if used else 0

    links = Links(
        tensor_core=link(run_on_tensor_core, bool(executable.program.atoms)),
        units=link(run_on_unit, executable.uses_units),
        gen5=link(run_gen5, executable.uses_gen5),
    )
    return partial(specialise(advance, *arguments[advance]), *state, links)
