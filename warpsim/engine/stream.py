"""Where a warp goes next, and what it points at. Both follow from its uniform registers."""

from warpsim.jit import Record, inline
from warpsim.program.uniform import corner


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
