import numpy as np
import pytest

import warpsim


def small_integers(shape):
    return np.random.default_rng(len(shape)).integers(-3, 4, shape).astype(np.float16)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 5, 8), (8, 7)),
        ((5, 8), (3, 8, 7)),
        ((1, 5, 8), (8, 7)),
        ((2, 1, 5, 8), (3, 8, 7)),
        ((8,), (2, 8, 7)),
        ((2, 5, 8), (8,)),
        ((8,), (8,)),
    ],
)
def test_shapes_combine_as_in_numpy(left, right):
    a, b = small_integers(left), small_integers(right)
    np.testing.assert_array_equal(warpsim.matmul(a, b), a @ b, strict=True)


@pytest.mark.parametrize(
    ("left", "right", "message"),
    [
        ((4, 8), (4, 8), "cannot be multiplied"),
        ((), (8, 8), "cannot be multiplied"),
        ((2, 4, 8), (3, 8, 4), "leading axes"),
        ((0, 8), (8, 4), "problem.m"),
    ],
)
def test_shapes_that_dont_combine_are_refused(left, right, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.matmul(small_integers(left), small_integers(right))
