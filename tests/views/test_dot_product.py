"""dp4a and dp2a as `show` works them through, against an H100 and against sums done by hand."""

import pytest

import warpsim
from tests import recorded_instructions as recorded


@pytest.mark.parametrize("name", [name for name in recorded.WITH_REGISTERS if name.startswith("dp")])
def test_the_products_that_are_shown_add_up_to_what_an_h100_gave(name):
    atom = warpsim.atom(name)
    for a, b, c, d in zip(*(recorded.registers(name, x)[:, 0] for x in "abcd"), strict=True):
        shown = warpsim.show(name, a=a, b=b, c=c.view(atom.c.dtype))
        assert (shown.c + sum(shown.products)) % 2**32 == shown.d % 2**32 == d


@pytest.mark.parametrize(
    ("name", "equation"),
    [
        ("SM61_DP4A", "d = 1000 + 10 - 40 + 90 - 40 = 1020"),
        ("dp4a.u32.s32", "d = 1000 + 10 + 5080 + 90 - 40 = 6140"),
        ("SM61_DP2A", "d = 1000 - 5110 + 20540 = 16430"),
        ("dp2a.hi.s32.u32", "d = 1000 - 15330 + 252642 = 238312"),
    ],
)
def test_the_example(name, equation):
    """a is 0x0403FE01, and b is 0xF61E140A."""
    assert str(warpsim.show(name)).endswith(equation)


def test_elements_are_packed_with_the_lowest_first():
    shown = warpsim.show("dp2a.hi.s32.s32", a=[-2, 300], b=[1, 2, 3, -4], c=0)
    assert (shown.a, shown.b, shown.d) == (0x012CFFFE, 0xFC030201, -1206)
    assert "bytes 2-3 0x012C 300 byte 3 0xFC -4 -1200" in " ".join(str(shown).split())
    assert {"0x01\nnot used", "0x03\n3"} <= {text.get_text() for text in shown.plot().axes[0].texts}


def test_a_sum_that_wraps_says_so():
    assert str(warpsim.show("SM61_DP4A", a=1, b=1, c=2**31 - 1)).endswith("which wraps round to -2147483648")


@pytest.mark.parametrize(
    ("name", "operands", "message"),
    [
        ("SM61_DP4A", {"a": [1, 2, 3, 200]}, "a has values that don't fit s8"),
        ("SM61_DP4A", {"a": 1 << 32}, "a has values that don't fit u32"),
        ("SM61_DP2A", {"b": [1, 2]}, "its 4 values of s8"),
        ("SM61_DP4A", {"c": [1, 2]}, "c should be one number"),
        ("SM61_DP4A", {"c": 0.5}, "c has values that don't fit s32"),
        ("fma.rn.f32", {"a": 1}, "only for dp4a and dp2a"),
    ],
)
def test_a_bad_operand_is_named(name, operands, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.show(name, **operands)
