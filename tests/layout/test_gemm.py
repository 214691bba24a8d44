import numpy as np
import pytest

from warpsim import BatchedGemmCoord, GemmCoord, GemmShape, Operand, WarpsimError


def test_a_shapes_derived_sizes():
    shape = GemmShape(128, 64, 8)
    assert (shape.mn, shape.mk, shape.kn, shape.mnk) == (8192, 1024, 512, 65536)
    assert shape.transpose() == GemmShape(64, 128, 8)
    assert shape.to_coord() == GemmCoord(128, 64, 8)
    assert GemmShape() == (1, 1, 1)


@pytest.mark.parametrize("sides", ["128x128x32", (128, 128, 32)])
def test_a_shape_takes_its_sides_one_by_one(sides):
    with pytest.raises(WarpsimError, match="three numbers"):
        GemmShape(sides)


@pytest.mark.parametrize("name", ["mnk", "knm", "mn", "nm", "mk", "km", "nk", "kn"])
def test_a_projection_has_the_sides_in_its_name(name):
    assert getattr(GemmCoord("m", "n", "k"), name)() == tuple(name)


def test_each_operands_sides():
    assert [GemmCoord(2, 3, 5).of(operand) for operand in Operand] == [(2, 5), (3, 5), (2, 3), (2, 3)]


def test_arithmetic_goes_side_by_side():
    x, y = GemmCoord(12, 9, 7), GemmCoord(4, 2, 1)
    assert [tuple(z) for z in (x + y, x - y, x * y, x // y)] == [(16, 11, 8), (8, 7, 6), (48, 18, 7), (3, 4, 7)]
    assert (GemmCoord(np.arange(3), 1) * GemmShape(64, 32, 8)).m.tolist() == [0, 64, 128]


def test_a_batched_coordinate():
    coordinate = BatchedGemmCoord(1, 2, 3, 4)
    coordinate += BatchedGemmCoord(batch=1)
    assert coordinate.mnkb() == (1, 2, 3, 5)
    assert coordinate.mnk() == GemmCoord(1, 2, 3)
