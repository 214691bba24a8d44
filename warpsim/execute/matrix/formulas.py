"""A kernel's own instructions, run on whole arrays by the executor's arithmetic."""

import functools
from collections.abc import Mapping

import numpy as np

from warpsim.execute.alu.arithmetic import run_arithmetic
from warpsim.isa.atoms import ALL_LANES, WARP_SIZE
from warpsim.jit import entry
from warpsim.jit.vectors import lanes_less, load
from warpsim.layout.gemm import round_up
from warpsim.program.encoding import encode
from warpsim.program.opcodes import Unit
from warpsim.program.recipe import Formula

KEPT_FORMULAS = 16


def evaluate(formula: Formula, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
    """The result's bits, as uint32. Each input is in its own type, and they broadcast to one shape."""
    arrays = np.broadcast_arrays(*(inputs[name] for name in formula.inputs))
    shape, size = arrays[0].shape, arrays[0].size
    words = np.zeros((len(arrays), round_up(size, WARP_SIZE)), np.uint32)
    for row, array in zip(words, arrays, strict=True):
        row[:size].reshape(shape)[...] = array.view(f"u{array.itemsize}")
    instructions, operands, registers = _encoded(formula)
    sources = np.array(list(formula.inputs.values()))
    scratch = np.empty(WARP_SIZE, np.int64)
    run_formula(instructions, operands, registers.copy(), sources, int(formula.result), words, scratch)
    return words[0, :size].reshape(shape)


@functools.lru_cache(maxsize=KEPT_FORMULAS)
def _encoded(formula: Formula) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    instructions, operands = encode(formula.program)
    registers = np.zeros((formula.program.registers, WARP_SIZE), np.int64)
    for register, bits in formula.program.constants.items():
        registers[register] = bits
    return instructions[instructions["unit"] == Unit.ARITHMETIC], operands, registers


@entry
def run_formula(
    instructions: np.ndarray,
    operands: np.ndarray,
    registers: np.ndarray,
    sources: np.ndarray,
    result: int,
    words: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """A warp's worth of elements at a time. The results take the place of the first input."""
    for first in range(0, words.shape[1], WARP_SIZE):
        for number in range(len(sources)):
            for lane in range(WARP_SIZE):
                registers[sources[number], lane] = words[number, first + lane]
        for pc in range(len(instructions)):
            i = instructions[pc]
            lanes = ALL_LANES if i.guard < 0 else lanes_less(load(registers[i.guard]) << 63, 0)
            run_arithmetic(i, lanes, registers, operands, scratch)
        for lane in range(WARP_SIZE):
            words[0, first + lane] = registers[result, lane]
