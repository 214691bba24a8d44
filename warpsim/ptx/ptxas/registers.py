"""How many registers a thread needs: from ptxas where it is installed, and else an estimate."""

import functools
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from warpsim.isa.formats import Type
from warpsim.isa.scalar import BITS
from warpsim.program.instructions import Instruction, Register
from warpsim.program.opcodes import Flag, Op
from warpsim.ptx.flow import Block, instructions_of, live_out, reads

PTXAS_SECONDS = 120
RESERVED = 4
"""The stack pointer, two that the hardware keeps, and one for scratch."""


@functools.lru_cache(maxsize=16)
def registers_from_ptxas(text: str, entry: str, architecture: str) -> int | None:
    """None if there is no ptxas, or if it doesn't know this GPU or this version of PTX."""
    if not (ptxas := shutil.which("ptxas")):
        return None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(text, encoding="utf-8", errors="replace")
        command = [ptxas, "--verbose", f"--gpu-name={architecture}", f"--entry={entry}", "kernel.ptx"]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=PTXAS_SECONDS, check=False)
        except (OSError, subprocess.TimeoutExpired):
            return None
    used = re.search(rb"Used (\d+) registers", done.stdout + done.stderr)
    return int(used[1]) if used else None


class Pressure:
    """Counts the 32-bit registers that live values take."""

    def __init__(self, blocks: list[Block]) -> None:
        self.sizes = {register: _size(i) for i in instructions_of(blocks) for register in i.dst}
        self.live_out = live_out(blocks)
        self._masks = [sum(1 << r for r, size in self.sizes.items() if size >= least) for least in (1, 2)]

    def of_mask(self, live: int) -> int:
        return sum((live & mask).bit_count() for mask in self._masks)

    def through(self, block: Block) -> list[int]:
        """Before each instruction, and after the last."""
        live = self.live_out[block]
        counts = [self.of_mask(live)]
        for i in reversed(block.code):
            count = counts[-1]
            for register, is_live in [*((r, False) for r in i.dst if i.guard is None), *((r, True) for r in reads(i))]:
                if live >> register & 1 != is_live:
                    live ^= 1 << register
                    count += self.size(register) * (1 if is_live else -1)
            counts.append(count)
        return counts[::-1]

    def size(self, register: Register) -> int:
        return self.sizes.get(register, 0)


def _size(i: Instruction) -> int:
    if i.op == Op.COMPARE or i.type == Type.B1 or Flag.UNIFORM in i.flags:
        return 0
    return 2 if (i.atom.d.bits if i.atom else BITS[i.type]) == 64 else 1
