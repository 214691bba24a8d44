"""Blackwell's sums: the fused sum of fused_f64.py, with block scales, groups of products and a sparse A.

A caller fills a PRODUCT with values, wherever the instruction has them, and takes the sums from there.
"""

import numpy as np

from warpsim.execute.tensor.fused_f64 import TINY, alignment, larger, reciprocal, rounded_sum
from warpsim.hardware.model import MAX_PRODUCTS
from warpsim.isa.formats import Type
from warpsim.isa.scalar import power_of_two
from warpsim.isa.summation import Method
from warpsim.isa.sums import NO_EXPONENT, nominal_exponent
from warpsim.isa.tcgen05 import LANES, MAX_N
from warpsim.jit import Record, inline, record, routine
from warpsim.jit.vectors import WIDTH, Vector, load, store, truncate, where_less

MAX_SCALES = 4
_A, _B = (np.float64, (LANES, MAX_PRODUCTS)), (np.float64, (MAX_N // WIDTH, 2 * MAX_PRODUCTS, WIDTH))
_SCALES = (np.float64, (MAX_SCALES, MAX_N))
PRODUCT = record(
    m=np.int64,
    n=np.int64,
    k=np.int64,
    depth=np.int64,  # the products in each sum
    a_type=np.int64,
    b_type=np.int64,
    scale_type=np.int64,
    scales=np.int64,  # of each row, or 0
    a=_A,  # [row, product]
    b=_B,  # [strip of columns, k, column]
    a_powers=_A,  # by which they are aligned
    b_powers=_B,
    selected=(np.uint8, (LANES, MAX_PRODUCTS)),  # the k of each element of a sparse A
    a_scales=_SCALES,
    b_scales=_SCALES,
    sums=(np.float64, (LANES, MAX_N)),
)


@inline
def set_b(product: Record, k: int, column: int, value: float) -> None:
    product.b[column // WIDTH, k, column % WIDTH] = value


@inline
def select(product: Record, row: int, chunk: int, size: int, nibble: int) -> bool:
    """Notes where a chunk's kept elements lie. `size` is its own. Returns whether any is not zero."""
    kept, run, occupied = size // 2, max(size // 4, 1), False
    for element in range(kept):
        quarter = (nibble >> (2 * (element // run))) & 3
        product.selected[row, chunk * kept + element] = chunk * size + quarter * size // 4 + element % run
        occupied |= product.a[row, chunk * kept + element] != 0
    return occupied


@routine
def add_products(rule: Record, product: Record) -> None:
    """sums += a @ b. It uses A and B up. Integers are added exactly, and neither wrap nor clamp here."""
    _scale_a(rule, product)
    for strip in range((product.n + WIDTH - 1) // WIDTH):
        _scale_b(rule, product, strip)
        for row in range(product.m):
            sums = product.sums[row][strip * WIDTH :]
            if rule.method != Method.FUSED:
                store(sums, load(sums) + _exact_sum(product, row, strip, 0, product.depth))
                continue
            for first in range(0, product.depth, rule.products):
                store(sums, rounded_sum(rule, _fused_sum(rule, product, row, strip, first, load(sums))))


@inline
def _power(value: float, kind: int) -> float:
    exponent = nominal_exponent(value, kind)
    return 0.0 if exponent == NO_EXPONENT else power_of_two(exponent)


@inline
def _scale_a(rule: Record, product: Record) -> None:
    """A ue8m0 is its own power of two, even below f32's normal range."""
    for row in range(product.m):
        for k in range(product.depth):
            value = product.a[row, k]
            scale = product.a_scales[k * product.scales // product.depth, row] if product.scales else 1.0
            power = _power(scale, Type.UE4M3.value) if product.scale_type == Type.UE4M3 else scale
            own = _power(value, product.a_type) if rule.group == 1 or value == 0 else 1.0
            product.a[row, k], product.a_powers[row, k] = value * scale, own * power
            if product.depth == product.k:
                product.selected[row, k] = k


@inline
def _scale_b(rule: Record, product: Record, strip: int) -> None:
    for k in range(product.k):
        values = load(product.b[strip, k])
        powers = alignment(values, product.b_type)
        if rule.group > 1:
            powers = where_less(powers, TINY, 0.0, 1.0)
        if product.scales:
            scales = load(product.b_scales[k * product.scales // product.k][strip * WIDTH :])
            values = values * scales
            powers = powers * (alignment(scales, Type.UE4M3.value) if product.scale_type == Type.UE4M3 else scales)
        store(product.b[strip, k], values)
        store(product.b_powers[strip, k], powers)


@inline
def _fused_sum(rule: Record, product: Record, row: int, strip: int, first: int, addend: Vector) -> Vector:
    last, selected = first + rule.products, product.selected[row]
    largest = larger(alignment(addend, rule.addend), power_of_two(rule.min_exponent))
    for k in range(first, last):
        largest = larger(largest, load(product.b_powers[strip, selected[k]]) * product.a_powers[row, k])
    unit = largest * power_of_two(-rule.fraction_bits)
    scale = reciprocal(unit)
    total = truncate(addend * scale)
    if rule.group == 1:
        for k in range(first, last):
            total = total + truncate(load(product.b[strip, selected[k]]) * product.a[row, k] * scale)
    else:
        for k in range(first, last, rule.group):
            total = total + truncate(_exact_sum(product, row, strip, k, k + rule.group) * scale)
    return total * unit


@inline
def _exact_sum(product: Record, row: int, strip: int, first: int, last: int) -> Vector:
    total = load(product.b[strip, product.selected[row, first]]) * product.a[row, first]
    for k in range(first + 1, last):
        total = total + load(product.b[strip, product.selected[row, k]]) * product.a[row, k]
    return total
