"""Where a warp goes next, and what it points at. Both follow from its uniform registers."""

import numpy as np

from warpsim.engine.state import Tables
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record, inline
from warpsim.program.opcodes import Flag
from warpsim.program.uniform import corner

ELECTED = Flag.ELECTED.value


@inline
def next_pc(warp: Record, branch: Record) -> int:
    return branch.target if warp.uniforms[branch.a] else warp.pc + 1


@inline
def shared_access(warp: Record, step: Record) -> int:
    """The footprint."""
    return step.shared_footprint + warp.number


@inline
def global_access(warp: Record, step: Record, address: Record) -> tuple[int, int, int, int]:
    """The footprint, the byte at which it starts, and the rows and columns of it that are in bounds."""
    start, rows, columns = corner(address, warp.uniforms)
    return step.global_footprint + warp.number, start, rows, columns


@inline
def read_scalars(warp: Record, tables: Tables, out: np.ndarray) -> int:
    """Writes the operands of an mbarrier operation or a TMA copy to `out`, and returns how many lanes act."""
    evaluate_scalars(tables.scalars[warp.pc], warp.uniforms, out)
    return 1 if tables.instructions[warp.pc].flags & ELECTED else WARP_SIZE


@inline
def evaluate_scalars(scalars: np.ndarray, uniforms: np.ndarray, out: np.ndarray) -> None:
    for place in range(len(scalars)):
        out[place] = scalars[place].offset + uniforms[scalars[place].uniform]
