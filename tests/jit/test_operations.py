"""The operations that jit/ adds to Numba, against NumPy and Python."""

import numpy as np

from warpsim.jit import entry
from warpsim.jit.intrinsics import as_matrix, f32_bits, fma, read_unsigned, trailing_zeros, write_unsigned
from warpsim.jit.linking import address_of, call_at
from warpsim.jit.vectors import WIDTH, astype, lanes_less, load, maximum, store, total, where_lanes


@entry
def on_vectors(a, b, rows):
    left, right = load(a), load(b)
    less = lanes_less(left, right)
    store(rows[0], (left * right + 7) >> 2)
    store(rows[1], maximum(left, right))
    store(rows[2], where_lanes(less, left, right))
    store(rows[3], astype(astype(left, np.float64) / 4, np.int32))
    return less, total(left)


@entry
def on_scalars(space, near_one):
    write_unsigned(space, 1, np.uint16(0xBEEF))
    unaligned, corner = read_unsigned(space, 1, np.uint32), as_matrix(space, 4, 2)[1, 0]
    return unaligned, corner, trailing_zeros(40), f32_bits(np.float32(1)), fma(near_one, near_one, -1.0)


def test_each_lane_has_numpys_result():
    a, b = np.random.default_rng(0).integers(-1000, 1000, (2, WIDTH), np.int32)
    rows = np.zeros((4, WIDTH), np.int32)
    assert on_vectors(a, b, rows) == (sum(1 << lane for lane in range(WIDTH) if a[lane] < b[lane]), a.sum())
    np.testing.assert_array_equal(rows, [(a * b + 7) >> 2, np.maximum(a, b), np.minimum(a, b), np.trunc(a / 4)])


@entry
def add_to_first(row, amount):
    row[0] += amount


@entry
def call_twice(address, row, amount):
    for _ in range(2):
        call_at(address, (row, amount))


def test_an_entry_is_called_by_its_address():
    row = np.array([5, 6])
    call_twice(address_of(add_to_first, row, 0), row, 7)
    assert row.tolist() == [19, 6]


def test_scalar_operations():
    rounded_once = 2**-29 + 2**-60
    assert on_scalars(np.zeros(8, np.uint8), 1 + 2**-30) == (0xBEEF, 0xBE, 3, 0x3F800000, rounded_once)
