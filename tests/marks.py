"""Parameters of which only some are quick."""

import pytest


def quick_then_slow(values, quick):
    """The first `quick` of them are in the quick suite, and the rest in the slow one."""
    values = list(values)
    return [*values[:quick], *(pytest.param(value, marks=pytest.mark.slow) for value in values[quick:])]
