"""The functions that the driver provides, which a module declares and doesn't define."""

from collections.abc import Callable
from typing import NamedTuple

from warpsim.program.flags import Flag
from warpsim.program.instructions import Address, Register
from warpsim.program.modes import HEAP_BYTES, A, B, Reduction, Relation, Trap
from warpsim.program.opcodes import Op
from warpsim.program.program import Symbol
from warpsim.ptx.lowering.emitter import Emitter
from warpsim.ptx.lowering.words import LONG, WORD

HEAP_ALIGNMENT = 16
CHILD_LAUNCHES = ("cudaGetParameterBuffer", "cudaGetParameterBufferV2", "cudaLaunchDevice", "cudaLaunchDeviceV2")


def _print(e: Emitter, count: Register, template: Register, values: Register) -> None:
    e.notes.append("printf is timed as a fixed delay")
    e.emit(Op.TRAP, [count], [template, values], index=Trap.PRINTF)


def _fail_assertion(e: Emitter, *arguments: Register) -> None:
    e.emit(Op.TRAP, (), arguments, index=Trap.ASSERTION)


def _allocate(e: Emitter, pointer: Register, size: Register) -> None:
    """The heap's first word counts the bytes that have been handed out."""
    e.notes.append("malloc is timed as one atomic, and free takes no time")
    heap = e.storage.reserve("the heap", "global", "b8", HEAP_ALIGNMENT + HEAP_BYTES)
    name, used = heap.symbol, e.new()
    padded = e.compute(
        Op.ADD, e.compute(Op.MIN, size, e.literal(1 << 48), kind=LONG), e.literal(HEAP_ALIGNMENT - 1), kind=LONG
    )
    room = e.logic(A & B, padded, e.literal(-HEAP_ALIGNMENT), kind=LONG)
    counter = Address(lanes=e.given(Symbol(name)))
    flags = Flag.VOLATILE | Flag.BYPASS_L1
    e.emit(Op.ATOMIC, [used], [room], LONG, global_=counter, width=8, flags=flags, mode=Reduction.ADD)
    with e.guarded(e.compare(e.compute(Op.ADD, used, room, kind=LONG), Relation.GREATER, e.literal(HEAP_BYTES), LONG)):
        e.emit(Op.TRAP, index=Trap.HEAP_FULL)
    e.emit(Op.ADD, [pointer], [e.given(Symbol(name, HEAP_ALIGNMENT)), used], LONG)


def _free(e: Emitter, pointer: Register) -> None:
    """Memory is never handed out again."""


def _set_condition(e: Emitter, handle: Register, value: Register) -> None:
    """The handle of a graph's condition is the address of its word. Any number of threads may set it."""
    e.emit(
        Op.ATOMIC,
        [e.new()],
        [value],
        WORD,
        global_=Address(lanes=handle),
        width=4,
        flags=Flag.VOLATILE | Flag.BYPASS_L1,
        mode=Reduction.EXCH,
    )


class Provided(NamedTuple):
    results: int
    parameters: int
    lower: Callable[..., None]
    """It takes the emitter, and a register for each result and parameter."""


LIBRARY = {
    "vprintf": Provided(1, 2, _print),
    "__assertfail": Provided(0, 5, _fail_assertion),
    "malloc": Provided(1, 1, _allocate),
    "free": Provided(0, 1, _free),
    "cudaGraphSetConditional": Provided(0, 2, _set_condition),
}
