"""The single instructions recorded on an H100. See data/README.md."""

import numpy as np

from tests.recorded import DATA

_ARRAYS = np.load(DATA / "instructions.npz")

INSTRUCTIONS = sorted({key.partition("/")[0] for key in _ARRAYS})
WITH_REGISTERS = [name for name in INSTRUCTIONS if f"{name}/a_registers" in _ARRAYS]


def bits(instruction, operand):
    """[trial, row, column]."""
    return _ARRAYS[f"{instruction}/{operand}"]


def registers(instruction, operand):
    """[lane, register], in the warp that ran the first trials."""
    return _ARRAYS[f"{instruction}/{operand}_registers"]


def values(instruction, operand, element):
    patterns = bits(instruction, operand)
    return (patterns << 4).view(np.int8) >> 4 if element.name == "s4" else patterns.view(element.dtype)
