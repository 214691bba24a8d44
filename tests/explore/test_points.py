import numpy as np
import pandas as pd
import pytest

from warpsim import WarpsimError
from warpsim.explore.points import Points


@pytest.mark.parametrize(
    ("given", "values"),
    [
        ("128:512:128", [128, 256, 384, 512]),
        ("128 : 500 : 128", [128, 256, 384]),
        ("3:5", [3, 4, 5]),
        ("1_000:1e5:x10", [1000, 10_000, 100_000]),
        ("0.1:0.3:0.1", [0.1, 0.2, 0.3]),
        ([1, "64:256:x2"], [1, 64, 128, 256]),
        (range(2, 7, 2), [2, 4, 6]),
        (np.array([8, 16]), [8, 16]),
        ((size for size in (8, 16)), [8, 16]),
        ("128x128x32", ["128x128x32"]),
        (7, [7]),
        (["4_096", "0.5", "1e3"], [4096, 0.5, 1000.0]),
    ],
)
def test_an_axis_as_people_write_it(given, values):
    found = [point["key"] for point in Points.of({"key": given})]
    assert found == values
    assert list(map(type, found)) == list(map(type, values))


def test_the_last_axis_varies_fastest_and_keys_may_be_nested():
    points = Points.of({"Kernel": {"stages": [3, 4]}, "m": [8, 16]})
    assert points.keys == ["kernel.stages", "problem.m"]
    assert [tuple(point.values()) for point in points] == [(3, 8), (3, 16), (4, 8), (4, 16)]


def test_whole_points_are_one_axis():
    layers = [{"name": "up", "problem": {"m": 1, "n": 2}}, {"name": "down", "m": 3}]
    expected = [{"name": "up", "problem.m": 1, "problem.n": 2}, {"name": "down", "problem.m": 3}]
    assert list(Points.of(layers)) == expected
    assert list(Points.of(pd.DataFrame(expected))) == expected
    assert len(Points.of({"points": layers, "kernel.stages": [3, 4, 5]})) == 6


@pytest.mark.parametrize(
    ("over", "message"),
    [
        ({}, "nothing to sweep"),
        ({"m": []}, "problem.m has no values"),
        ({"m": "512:128:128"}, "must rise"),
        ({"m": "1:8:0"}, "must rise"),
        ({"m": "0:8:x2"}, "must rise"),
        ({"m": [1], "problem.m": [2]}, "problem.m is swept twice"),
        ({"points": [{"m": 1}], "m": [2]}, "problem.m is swept twice"),
        ([3, 4], "a whole point has keys and values"),
        ({"m": range(10**30)}, "limit of 1000000 points"),
        ({"m": "1:1e15"}, "limit of 1000000 points"),
        ({"m": range(1001), "n": range(1000)}, "limit of 1000000 points"),
    ],
)
def test_mistakes(over, message):
    with pytest.raises(WarpsimError, match=message):
        Points.of(over)


@pytest.mark.parametrize("pinned", [(), {"problem.batch"}])
def test_too_many_points_are_refused_before_the_later_axes_are_listed(pinned):
    later = iter([1, 2])
    with pytest.raises(WarpsimError, match="limit of 1000000 points"):
        Points.of({"m": range(1001), "n": range(1000), "k": later}, pinned=pinned)
    assert list(later) == [1, 2]


def test_a_pinned_axis_does_not_count_towards_the_limit():
    assert len(Points.of({"m": range(1001), "n": range(1000)}, pinned={"problem.m"})) == 1000
