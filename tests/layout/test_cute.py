import numpy as np
import pytest

from tests.recorded import cutlass_table
from warpsim.layout import cute
from warpsim.layout.cute import Layout

OPERATIONS = ("coalesce", "composition", "complement", "logical_divide", "logical_product")
CASES = [case for case in cutlass_table("layout_algebra")["cases"] if case["op"] in OPERATIONS]


def evaluate(case):
    operation, (first, *rest) = getattr(cute, case["op"]), case["args"]
    layout = Layout.parse(first)
    if rest and isinstance(rest[0], list):
        modes = [operation(mode, Layout.parse(tile)) for mode, tile in zip(layout.modes, rest[0], strict=False)]
        return Layout.of(*modes, *(layout.modes[len(modes) :] if case["op"] != "composition" else ()))
    return operation(layout, *(Layout.parse(other) if isinstance(other, str) else other for other in rest))


def label(case):
    return f"{case['op']}{case['args']}"


@pytest.mark.parametrize("case", [case for case in CASES if case["result"]], ids=label)
def test_the_algebra_gives_cutes_layout(case):
    result = evaluate(case)
    assert str(result) == case["result"].replace("_", "")
    assert result(np.arange(result.size)).tolist() == case["values"]


@pytest.mark.parametrize("case", [case for case in CASES if not case["result"]], ids=label)
def test_what_cute_refuses_is_refused(case):
    with pytest.raises(ValueError, match=r"does not divide|overlaps"):
        evaluate(case)


def test_a_table_has_an_axis_for_each_mode():
    assert Layout.parse("(2,(2,2)):(4,(1,2))").table().tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]
