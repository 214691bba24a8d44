"""Matrix instructions: fragments are gathered from the lanes' registers, multiplied, and dealt out again."""

import numpy as np

from warpsim.execute.alu.whole_warp import integer_element
from warpsim.execute.masks import write_lanes
from warpsim.execute.state import ATOM, A, B, C, D
from warpsim.execute.tensor.fragments import gather, scatter
from warpsim.execute.tensor.quick_mma import is_quick, multiply_quickly, unpack
from warpsim.execute.tensor.sparse_mma import multiply_sparse
from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import summation
from warpsim.isa.atoms import WARP_SIZE, Atom, OperandName
from warpsim.isa.bits import LOW_WORD
from warpsim.isa.summation import Method
from warpsim.isa.sums import accumulate
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import as_matrix
from warpsim.jit.vectors import astype, load, store

_OPERANDS: tuple[OperandName, ...] = ("a", "b", "c", "d")


def atom_table(gpu: Gpu, atoms: list[Atom]) -> np.ndarray:
    table = np.zeros(len(atoms), ATOM)
    for row, atom in zip(table, atoms, strict=True):
        row["m"], row["n"], row["k"], row["depth"] = *atom.shape, atom.depth
        row["m"] //= max(1, atom.threads // WARP_SIZE)  # a warp's share of a wgmma
        row["copies"], row["rule"] = atom.copies, summation(gpu, atom)
        row["quick"] = is_quick(atom, summation(gpu, atom))
        row["scale_type"], row["scales"] = (atom.scaling.format.type, atom.scaling.per_row) if atom.scaling else (0, 0)
        for fragment, name in zip(row["fragments"], _OPERANDS, strict=True):
            fragment["type"], fragment["registers"] = atom.format(name).type, atom.registers(name)
            if atom.threads <= WARP_SIZE or name != "b":
                places = _places(atom, name)
                fragment["count"], fragment["first_slot"] = len(places), atom.first_slot(name)
                fragment["places"][: places.size] = places.ravel()
                fragment["tile_places"][: places.size] = (
                    places % atom.depth * row["m"] + places // atom.depth if name == "a" else places
                ).ravel()
        corners = atom.coordinates("c")[0]
        row["corners"][: len(corners)] = corners
        _describe_sparsity(row["sparsity"], atom)
    return table


def _describe_sparsity(row: Record, atom: Atom) -> None:
    if sparsity := atom.sparsity:
        row["kept"] = sparsity.kept
        row["defined"] = sparsity.defined
        row["offsets"][:, : sparsity.kept] = sparsity.offsets
        row["selector_of"] = np.arange(WARP_SIZE) % 4 * atom.selectors // 4
        row["places"] = atom.coordinates("e")[:WARP_SIZE]


def _places(atom: Atom, operand: OperandName) -> np.ndarray:
    """[value, lane] -> row-major index in the operand, where each copy of the atom has a matrix of its own."""
    m, n, k = atom.shape
    strides, size = {"a": ((atom.depth, 1), m * atom.depth), "b": ((1, n), k * n)}.get(operand, ((n, 1), m * n))
    in_copy = atom.coordinates(operand)[:WARP_SIZE] @ strides
    places = np.empty((WARP_SIZE, in_copy.shape[1]), np.int32)
    places[atom.lanes.table()[:WARP_SIZE]] = in_copy[:, None] + size * np.arange(atom.copies)[:, None]
    return places.T


@routine
def run_mma(
    i: Record, lanes: int, atom: Record, block: Record, warp: Record, registers: np.ndarray, operands: np.ndarray
) -> None:
    """The sources are A, the metadata if there is any, B and C."""
    m = atom.m
    n = atom.n
    k = atom.k
    fragments = atom.fragments
    sparse = atom.sparsity.kept > 0
    first_b = i.src + fragments[A].registers + sparse
    if atom.copies == WARP_SIZE and atom.rule.method == Method.WRAPPING:
        a = registers[operands[i.src]]
        b = registers[operands[first_b]]
        addend = registers[operands[first_b + 1]]
        _dot_products(atom, a, b, addend, block.results)
        write_lanes(registers[operands[i.dst]], lanes, block.results)
        return
    first_c = first_b + fragments[B].registers
    if atom.quick or sparse:
        unpack(registers, operands[i.src :], fragments[A], block.tiles.bits[A])
        unpack(registers, operands[first_b:], fragments[B], block.tiles.bits[B])
        c, d = operands[first_c : i.end], operands[i.dst : i.src]
        if sparse:
            multiply_sparse(atom, i64(i.index), registers[operands[first_b - 1]], block, warp, registers, c, d)
        if sparse or multiply_quickly(atom, block.tiles, registers, c, d):
            return
    gather(registers, operands[i.src :], fragments[A], block.a)
    gather(registers, operands[first_b:], fragments[B], block.b)
    gather(registers, operands[first_c:], fragments[C], block.c)
    for copy in range(atom.copies):
        a = as_matrix(block.a[copy * m * k :], m, k)
        b = as_matrix(block.b[copy * k * n :], k, n)
        accumulate(atom.rule, a, b, as_matrix(block.c[copy * m * n :], m, n), block.workspace)
    scatter(registers, operands[i.dst :], fragments[D], block.c)


@inline
def _dot_products(atom: Record, a: np.ndarray, b: np.ndarray, c: np.ndarray, out: np.ndarray) -> None:
    """dp4a and dp2a, in which each lane is on its own."""
    left, right = atom.fragments[A], atom.fragments[B]
    total = astype(load(c), np.int32)
    for k in range(atom.k):
        total = total + integer_element(a, left.type, k) * integer_element(b, right.type, right.first_slot + k)
    store(out, astype(total, np.int64) & LOW_WORD)
