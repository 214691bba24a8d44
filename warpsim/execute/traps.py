"""What the host does when threads stop for it: it prints for them, or says why the kernel has ended."""

import numpy as np

from warpsim.execute.address_space import AddressSpace
from warpsim.execute.printf import UnreadableError, View, formatted
from warpsim.execute.sanitizer.faults import FailedAssertionError, OutOfRangeError, error_at_fault
from warpsim.execute.sanitizer.kinds import Fault
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record
from warpsim.program.modes import HEAP_BYTES, STACK_BYTES, Trap
from warpsim.program.opcodes import Unit
from warpsim.program.program import Program
from warpsim.progress import console

_CAUSES = {
    Trap.ABORT: "trap: the kernel aborts, as it does when an assertion fails",
    Trap.STACK_OVERFLOW: f"stack overflow: recursion or alloca takes more than a thread's {STACK_BYTES} bytes",
    Trap.HEAP_FULL: f"the heap is full: malloc has {HEAP_BYTES} bytes in all, and doesn't reuse what is freed",
    Trap.BAD_CALL: "bad call: the pointer leads to no function of the module that takes these arguments",
}


def serve_trap(program: Program, block: Record, registers: np.ndarray, space: AddressSpace) -> None:
    """After a printf the warp goes on. A tracer prints nothing, since the run for values does."""
    fault = block["fault"]
    trap = program.instructions[fault["pc"]]
    warp = block["warps"][fault["warp"]]
    view = View(space)
    sources = registers[fault["warp"], list(trap.src)].T.tolist()
    try:
        if cause := _CAUSES.get(Trap(trap.index)):
            raise error_at_fault(cause, program, block)
        if trap.index != Trap.PRINTF:
            raise error_at_fault(_failed_assertion(view, *sources[fault["lane"]]), program, block, FailedAssertionError)
        for lane in range(WARP_SIZE):
            if (warp["active"] >> lane) & 1:
                fault["lane"], quiet = lane, Unit.TRACE in program.units
                template, values = sources[lane]
                text, registers[fault["warp"], trap.dst[0], lane] = formatted(view, template, values, quiet)
                console().write(text)
    except UnreadableError as error:
        raise error_at_fault(f"out-of-range access: {error}", program, block, OutOfRangeError) from None
    fault["kind"], warp["pc"] = Fault.NONE, fault["pc"] + 1


def _failed_assertion(view: View, condition: int, file: int, line: int, *others: int) -> str:
    try:
        return f"trap: the assertion `{view.string(condition)}` fails, at {view.string(file)}:{line % (1 << 32)}"
    except UnreadableError:
        return _CAUSES[Trap.ABORT]
