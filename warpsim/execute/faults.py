"""What to tell the user when a program does something undefined."""

from warpsim.errors import KernelFaultError
from warpsim.execute.state import MAX_WARPS, Fault, Status
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit import Record
from warpsim.program.instructions import Program
from warpsim.program.listing import describe

_CAUSES = {
    Fault.OUT_OF_RANGE: "out-of-range access: {place} is outside {space}",
    Fault.MISALIGNED: "misaligned access: {place} is not a multiple of {width}",
    Fault.UNINITIALISED: "uninitialised read: nothing in this block has written {place}",
    Fault.COPY_NOT_AWAITED: "missing cp.async wait: warp {other}'s copy to {place} may still be in flight",
    Fault.READ_RACES_WRITE: "shared-memory race: it reads {place}, which warp {other} wrote, with no barrier between",
    Fault.WRITE_RACES_READ: "shared-memory race: it writes {place}, which warp {other} read, with no barrier between",
    Fault.WRITE_RACES_WRITE: "shared-memory race: it writes {place}, which warp {other} wrote, with no barrier between",
}


def fault_error(program: Program, block: Record) -> KernelFaultError:
    fault, kind = block["fault"], Fault(block["fault"]["kind"])
    x, y, _ = block["grid"]
    where = f"block ({block['number'] % x}, {block['number'] // x % y}, {block['number'] // (x * y)})"
    if kind == Fault.DEADLOCK:
        return KernelFaultError(f"deadlock in {where}:\n" + "\n".join(_waits(program, block)))
    instruction = program.instructions[fault["pc"]]
    cause = _CAUSES[kind].format(
        place=f"{'shared' if fault['shared'] else 'global'} address {int(fault['address']):#x}",
        space=f"the block's {program.shared_bytes} bytes" if fault["shared"] else "its buffer",
        width=instruction.width,
        other=fault["other_agent"] % MAX_WARPS,
    )
    thread = f"thread {fault['warp'] * WARP_SIZE + fault['lane']} (warp {fault['warp']}) of {where}"
    return KernelFaultError(f"{cause}\n  {thread}, at instruction {fault['pc']}: {describe(program, instruction)}")


def _waits(program: Program, block: Record) -> list[str]:
    lines = []
    for warp in block["warps"][: block["warp_count"]]:
        if warp["status"] != Status.EXITED:
            pc = warp["pc"] - (warp["status"] == Status.AT_BARRIER)
            lines.append(
                f"  warp {warp['number']} waits at instruction {pc}: {describe(program, program.instructions[pc])}"
            )
    return lines
