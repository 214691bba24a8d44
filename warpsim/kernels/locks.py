"""Counters in global memory, by which blocks wait for one another."""

from warpsim.program.builder import Builder, Value, barrier
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Op


def wait_for(builder: Builder, counter: Value, arrivals: Value) -> None:
    """One warp polls while the others wait at a barrier."""
    with builder.unless(builder.warp):
        builder.emit(Instruction(Op.ACQUIRE, uniform_src=(counter.register, arrivals.register)))
    builder.emit(barrier())


def arrive(builder: Builder, counter: Value) -> None:
    builder.emit(barrier())
    with builder.unless(builder.warp):
        builder.emit(Instruction(Op.RELEASE, uniform_src=(counter.register, builder.uniform(1))))
