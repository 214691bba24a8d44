"""Tells the code of NVIDIA's template libraries from the user's own.

CUTLASS, CUB and Thrust load whole tiles and discard what lies past the data's end, so they read unwritten
memory on purpose.
"""

import re

from warpsim.program.instructions import Instruction
from warpsim.ptx.syntax import Module

_HEADER = re.compile(r"[/\\]+(?:include|cccl)[/\\]+(?:cutlass|cute|cub|thrust)[/\\]")
_KERNEL = re.compile(r"_ZN(?:7cutlass|3cub|6thrust)")
_FILE = re.compile(r"\s*\.loc\s+(\d{1,9})\s")


def is_in_library(module: Module, kernel: str, instruction: Instruction) -> bool:
    """By the kernel's namespace, or else by the header that the instruction was inlined from."""
    if _KERNEL.match(kernel):
        return True
    for line in reversed(range(instruction.origin.line if instruction.origin else 0)):
        if found := _FILE.match(module.lines[line]):
            return bool(_HEADER.search(module.files.get(int(found[1]), "")))
    return False
