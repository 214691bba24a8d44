"""Fragments in the lanes' registers, to and from matrices of float64."""

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.scalar import BITS, decode, encode
from warpsim.jit import Record, inline, routine


@routine
def gather(registers: np.ndarray, names: np.ndarray, fragment: Record, matrix: np.ndarray) -> None:
    """Where a fragment repeats its contents, the first copy counts."""
    kind, per_register = fragment.type, max(1, 32 // BITS[fragment.type])
    for value in range(fragment.count - 1, -1, -1):
        register = names[value // per_register]
        shift = (fragment.first_slot + value % per_register) * BITS[kind]
        for lane in range(WARP_SIZE):
            matrix[fragment.places[value * WARP_SIZE + lane]] = decode(registers[register, lane] >> shift, kind)


@inline
def scatter(registers: np.ndarray, names: np.ndarray, fragment: Record, matrix: np.ndarray) -> None:
    kind, per_register = fragment.type, max(1, 32 // BITS[fragment.type])
    for value in range(fragment.count):
        register = names[value // per_register]
        shift = value % per_register * BITS[kind]
        for lane in range(WARP_SIZE):
            kept = registers[register, lane] if shift else 0
            registers[register, lane] = kept | (
                encode(matrix[fragment.places[value * WARP_SIZE + lane]], kind) << shift
            )


@inline
def gather_sums(registers: np.ndarray, names: np.ndarray, fragment: Record, matrix: np.ndarray) -> None:
    """C, or zeros if it has no registers."""
    for index in range(fragment.count * WARP_SIZE):
        matrix[index] = 0
    if len(names):
        gather(registers, names, fragment, matrix)
