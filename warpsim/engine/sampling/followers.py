"""Blocks that are not simulated, but whose traffic still reaches the memory system.

Under fast timing an SM stands for a group of its neighbours, and each of its blocks for one block on each of them.
These followers keep step with their leader. They run only its uniform instructions, which say how far each of their
accesses lies from the leader's.
"""

import numpy as np

from warpsim.engine.state import NO_ACCESS, Tables
from warpsim.jit import Record, inline, routine, scalar_entry
from warpsim.layout.units import LINE_BYTES
from warpsim.program.opcodes import Op, Unit
from warpsim.program.uniform import corner, run_uniform, start_uniforms


@inline
def follow_uniform(sm: Record, warp: Record, tables: Tables) -> None:
    for follower in range(warp.followers):
        run_uniform(tables.instructions[warp.pc], tables.followers[sm.number, warp.slot, follower])


@routine
def follow_access(sm: Record, warp: Record, address: Record, tables: Tables) -> None:
    """Notes by how many lines each follower's version of the SM's next request is shifted.

    A follower makes all of it or none, by whether its first lanes are in bounds.
    """
    footprint = tables.footprints[tables.decoded[warp.pc].global_footprint + warp.number]
    own = corner(address, warp.uniforms)[0]
    first = tables.spans[min(footprint.first_span, len(tables.spans) - 1)]
    for follower in range(warp.followers):
        start, rows, columns = corner(address, tables.followers[sm.number, warp.slot, follower])
        shift = start // LINE_BYTES - own // LINE_BYTES
        inside = first.row < rows and first.column < columns
        tables.shifts[sm.number, sm.request_count, follower] = shift if inside else NO_ACCESS


@scalar_entry
def find_idle_blocks(chips: np.ndarray, tables: Tables, uniforms: np.ndarray, last_exit: int, idle: np.ndarray) -> None:
    """Marks the blocks that exit before they do anything. They can neither lead nor follow.

    `last_exit` is the last pc at which they can.
    """
    for index in range(len(idle)):
        start_uniforms(uniforms, tables.uniforms, chips[0].grid, index, 0)
        pc = 0
        while pc < last_exit and _only_indexes(tables.instructions[pc]):
            instruction = tables.instructions[pc]
            if instruction.unit == Unit.UNIFORM:
                run_uniform(instruction, uniforms)
            pc = instruction.target if instruction.op == Op.UBRANCH and uniforms[instruction.a] else pc + 1
        idle[index] = tables.instructions[pc].op == Op.EXIT


@inline
def _only_indexes(instruction: Record) -> bool:
    return instruction.unit == Unit.UNIFORM or instruction.op == Op.UBRANCH or instruction.op == Op.INDEX
