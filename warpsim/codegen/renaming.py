"""Gives a value a register of its own where it only shares one by the way that the PTX was written."""

from warpsim.codegen.values import NewRegister, rename
from warpsim.program.flow import Block, definitions, live_out
from warpsim.program.instructions import Register


def split_registers(blocks: list[Block], new_register: NewRegister) -> None:
    """That is each value that starts and ends in one block. A guarded write goes on with the value before it."""
    writes = definitions(blocks)
    for block, live in live_out(blocks).items():
        last = {register: i for i in block.code if i.guard is None for register in i.dst}
        names: dict[Register, Register] = {}
        for i in block.instructions:
            written = i.dst
            rename(i, lambda register: names.get(register, register))  # noqa: B023
            if i.guard is None:
                for register in (register for register in written if writes[register] > 1):
                    leaves = last[register] is i and (live >> register) & 1
                    names[register] = register if leaves else new_register()
                i.dst = tuple(names.get(register, register) for register in written)
