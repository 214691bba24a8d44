"""Helpers are lowered with short cuts. Each must do what it does in Python, on NumPy's own arrays."""

import numpy as np
import pytest

from warpsim.jit import entry, record, routine

CELL = record(tag=np.int8, value=np.float32)
HOLDER = record(first=np.int8, grid=(np.int16, (3, 5)), cells=(CELL, 4))


@routine
def _index(cube, i, j, k, out):
    plane, row = cube[i], cube[i, j]
    out[0], out[1], out[2] = cube[i, j, k], plane[j][k], row[np.int8(k)]
    out[3], out[4], out[5] = plane.size, len(row), plane.strides[0]
    out[6], out[7] = plane[:, k][j], row[1:][np.uint8(1)]
    cube[i, j, k] = 1000
    plane[j - 1] = 7


@entry
def index(cube, i, j, k, out):
    _index(cube, i, j, k, out)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("place", [(0, 0, 0), (1, 2, 3), (-1, -2, -4), (-2, 1, -1)])
def test_elements_and_views_are_those_of_numpy(order, place):
    ours, numpys = (np.arange(24, dtype=np.int32).reshape(2, 3, 4).copy(order) for _ in range(2))
    found, expected = np.zeros((2, 8), np.int64)
    index(ours, *place, found)
    _index.py_func(numpys, *place, expected)
    assert (found.tolist(), ours.tolist()) == (expected.tolist(), numpys.tolist())


@routine
def _use_fields(holder):
    holder.grid[2, -1] = holder.grid[1][3] + holder.first
    holder.cells[0] = holder.cells[-1]
    holder.cells[1].value = holder.grid.size / 2 + holder.cells[3].tag ** 2


@entry
def use_fields(holders):
    _use_fields(holders[1])


def test_arrays_inside_a_record_are_read_and_written_in_place():
    holders = np.zeros(2, HOLDER)
    holders["first"], holders["grid"], holders["cells"]["tag"] = 100, np.arange(15).reshape(3, 5), [1, 2, 3, 4]
    expected = holders.copy()
    expected["grid"][1, 2, 4], expected["cells"][1, :2] = 108, [(4, 0), (2, 7.5 + 16)]
    use_fields(holders)
    assert (holders == expected).all()
