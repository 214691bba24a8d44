"""sm_120's mma.sync on floats of a byte or less, and the forms of ldmatrix and stmatrix that go with it."""

import numpy as np

from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import A, B, C, D
from warpsim.execute.tensor.fragments import gather, scatter
from warpsim.execute.tensor.products import add_products, select, set_b
from warpsim.execute.units.rules import Rule, break_rule
from warpsim.isa.atoms import CORE_ROWS, WARP_SIZE
from warpsim.isa.kinds import DEPTH_BITS
from warpsim.isa.scalar import BITS, decode, low_bits
from warpsim.isa.sparsity import NIBBLES_PER_REGISTER
from warpsim.jit import Record, i64, inline, routine
from warpsim.program.modes import Repacking

SCALE_SOURCES = 3
"""For each operand: the register, the byte selector and the thread selector."""


@routine
def run_narrow_mma(
    i: Record, atom: Record, block: Record, warp: Record, registers: np.ndarray, operands: np.ndarray, product: Record
) -> None:
    fragments, sparse = atom.fragments, atom.sparsity.kept > 0
    first_b = i.src + fragments[A].registers + sparse
    first_c = first_b + fragments[B].registers
    product.m, product.n, product.k, product.depth = atom.m, atom.n, atom.k, atom.depth
    product.a_type, product.b_type = fragments[A].type, fragments[B].type
    product.scales, product.scale_type = atom.scales, atom.scale_type
    _gather(registers, operands[i.src :], fragments[A], False, product)
    _gather(registers, operands[first_b:], fragments[B], True, product)
    if sparse:
        _read_metadata(atom.sparsity, registers[operands[first_b - 1]], block, warp, product)
    if atom.scales:
        for operand in range(2):
            names = operands[first_c + fragments[C].registers + SCALE_SOURCES * operand :]
            _read_scales(registers, names, operand == B, block, warp, product)
    gather(registers, operands[first_c:], fragments[C], block.c)
    for place in range(atom.m * atom.n):
        product.sums[place // CORE_ROWS, place % CORE_ROWS] = block.c[place]
    add_products(atom.rule, product)
    for place in range(atom.m * atom.n):
        block.c[place] = product.sums[place // CORE_ROWS, place % CORE_ROWS]
    scatter(registers, operands[i.dst :], fragments[D], block.c)


@routine
def _gather(registers: np.ndarray, names: np.ndarray, fragment: Record, is_b: bool, product: Record) -> None:
    """In a byte of its own, an fp4 lies in bits 5 to 2."""
    bits = DEPTH_BITS // product.depth
    padding = 2 if bits == 2 * BITS[fragment.type] else 0
    columns = product.n if is_b else product.depth
    for value in range(fragment.count):
        register = registers[names[value * bits // 32]]
        shift = value * bits % 32 + padding
        for lane in range(WARP_SIZE):
            row, column = divmod(i64(fragment.places[value * WARP_SIZE + lane]), columns)
            if is_b:
                set_b(product, row, column, decode(register[lane] >> shift, fragment.type))
            else:
                product.a[row, column] = decode(register[lane] >> shift, fragment.type)


@inline
def _read_metadata(sparsity: Record, metadata: np.ndarray, block: Record, warp: Record, product: Record) -> None:
    for lane in range(WARP_SIZE):
        for slot in range(NIBBLES_PER_REGISTER):
            nibble = (metadata[lane] >> (4 * slot)) & 0xF
            row, chunk = sparsity.places[lane, slot]
            if select(product, row, chunk, 2 * sparsity.kept, nibble) and not sparsity.defined[nibble]:
                raise_fault(block, warp, Fault.BAD_METADATA, lane, nibble, True)


@inline
def _read_scales(
    registers: np.ndarray, names: np.ndarray, is_b: bool, block: Record, warp: Record, product: Record
) -> None:
    """Of four neighbouring threads, the selector picks two for rows g and g + 8 of A, or one for column g of B."""
    byte = registers[names[1], 0]
    thread = registers[names[2], 0]
    holders = 1 if is_b else 2
    if byte % product.scales or byte >= 4 or thread >= 4 // holders:
        break_rule(block, warp, Rule.SCALE_SELECTOR.value, 0, thread if thread >= 4 // holders else byte)
        return
    scales = product.b_scales if is_b else product.a_scales
    for x in range(CORE_ROWS * holders):
        word = registers[names[0], x % CORE_ROWS * 4 + thread * holders + x // CORE_ROWS]
        for number in range(product.scales):
            scales[number, x] = decode(word >> (8 * (byte + number)), product.scale_type)


@routine
def repack(i: Record, registers: np.ndarray, names: np.ndarray, scratch: np.ndarray) -> None:
    """`scratch` takes a copy of the registers."""
    for number in range(len(names)):
        for lane in range(WARP_SIZE):
            scratch[number, lane] = registers[names[number], lane]
    for number in range(len(names)):
        for lane in range(WARP_SIZE):
            word = 0
            for byte in range(4):
                word |= _repacked(i, scratch, number, lane >> 2, lane & 3, byte) << (8 * byte)
            registers[names[number], lane] = word


@inline
def _repacked(i: Record, old: np.ndarray, number: int, g: int, t: int, byte: int) -> int:
    """A byte of register `number` in lane 4g + t."""
    if i.mode == Repacking.WIDENED:
        return _element(old, CORE_ROWS * number + g, 4 * t + byte, i64(i.width))
    if i.mode == Repacking.LOADED_TRANSPOSED:
        return _element(old, number // 2 * 2 * CORE_ROWS + 4 * t + byte, g + number % 2 * CORE_ROWS, i64(i.width))
    half, holder = divmod(4 * t + byte, CORE_ROWS)
    return (old[number, 4 * holder + g // 2] >> (8 * (g % 2 + 2 * half))) & 0xFF


@inline
def _element(old: np.ndarray, row: int, column: int, bits: int) -> int:
    """Of the rows that ldmatrix has read, in which elements lie end to end."""
    words = old[row // CORE_ROWS][row % CORE_ROWS * 4 :]
    word, shift = divmod(column * bits, 32)
    return low_bits((words[word] | (words[min(word + 1, 3)] << 32)) >> shift, bits)
