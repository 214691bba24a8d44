import ast

import numpy as np
import pytest

from tests.recorded import cutlass_table
from warpsim.layout.cute import Layout

VALUES = {case["result"]: case["values"] for case in cutlass_table("layout_algebra")["cases"] if case["result"]}


def parsed(text):
    """From CuTe's notation, such as `(_4,_8):(_8,_1)`."""
    return Layout(*map(ast.literal_eval, text.replace("_", "").replace(")", ",)").split(":")))


@pytest.mark.parametrize("text", VALUES)
def test_a_layout_prints_and_maps_as_cutes_does(text):
    layout = parsed(text)
    assert str(layout) == text.replace("_", "")
    assert layout(np.arange(layout.size)).tolist() == VALUES[text]


def test_a_table_has_an_axis_for_each_mode():
    assert parsed("(2,(2,2)):(4,(1,2))").table().tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]
