"""Matrix instructions: fragments are gathered from the lanes' registers, multiplied, and dealt out again."""

import numpy as np

from warpsim.execute.state import ATOM
from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import summation
from warpsim.isa.atoms import WARP_SIZE, Atom, OperandName
from warpsim.isa.intrinsics import as_matrix
from warpsim.isa.scalar import BITS, decode, encode
from warpsim.isa.summation import accumulate
from warpsim.jit import Record, inline, routine

A, B, C = range(3)
_OPERANDS: tuple[OperandName, ...] = ("a", "b", "c")


def atom_table(gpu: Gpu, atoms: list[Atom]) -> np.ndarray:
    table = np.zeros(len(atoms), ATOM)
    for row, atom in zip(table, atoms, strict=True):
        row["m"], row["n"], row["k"] = _, n, k = atom.shape
        row["rule"] = summation(gpu, atom)
        for number, (name, strides) in enumerate(zip(_OPERANDS, ((k, 1), (1, n), (n, 1)), strict=True)):
            places = (atom.coordinates(name) @ strides).T.ravel()
            row["registers"][number], row["places"][number, : len(places)] = atom.registers(name), places
    return table


@routine
def run_mma(i: Record, atom: Record, block: Record, registers: np.ndarray, operands: np.ndarray) -> None:
    first_b = i.src + atom.registers[A]
    first_c = first_b + atom.registers[B]
    _gather(registers, operands[i.src : first_b], atom.rule.a, atom.places[A], block.a)
    _gather(registers, operands[first_b:first_c], atom.rule.b, atom.places[B], block.b)
    _gather(registers, operands[first_c : i.end], atom.rule.accumulator, atom.places[C], block.c)
    a, b, c = as_matrix(block.a, atom.m, atom.k), as_matrix(block.b, atom.k, atom.n), as_matrix(block.c, atom.m, atom.n)
    accumulate(atom.rule, a, b, c, block.workspace)
    _scatter(registers, operands[i.dst : i.src], atom.rule.accumulator, atom.places[C], block.c)


@routine
def _gather(registers: np.ndarray, fragment: np.ndarray, kind: int, places: np.ndarray, matrix: np.ndarray) -> None:
    per_register = max(1, 32 // BITS[kind])
    for value in range(len(fragment) * per_register):
        register, shift = fragment[value // per_register], value % per_register * BITS[kind]
        for lane in range(WARP_SIZE):
            matrix[places[value * WARP_SIZE + lane]] = decode(registers[register, lane] >> shift, kind)


@inline
def _scatter(registers: np.ndarray, fragment: np.ndarray, kind: int, places: np.ndarray, matrix: np.ndarray) -> None:
    per_register = max(1, 32 // BITS[kind])
    for value in range(len(fragment) * per_register):
        register, shift = fragment[value // per_register], value % per_register * BITS[kind]
        for lane in range(WARP_SIZE):
            kept = registers[register, lane] if shift else 0
            registers[register, lane] = kept | encode(matrix[places[value * WARP_SIZE + lane]], kind) << shift
