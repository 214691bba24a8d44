"""A dp4a or a dp2a that is worked through, on the user's registers or on an example."""

from typing import Any

from warpsim.analysis.dot_product import REGISTER_BYTES, DotProduct, factors
from warpsim.api.display import Displayable
from warpsim.api.instructions import mma
from warpsim.errors import WarpsimError
from warpsim.isa.atoms import Atom
from warpsim.isa.formats import U32, Format
from warpsim.scenario.arrays import as_array
from warpsim.scenario.conversion import converted
from warpsim.views.dot_product import dot_product_page
from warpsim.views.page import Page

EXAMPLE = {"a": 0x0403FE01, "b": 0xF61E140A, "c": 1000}
"""Each of a and b has one byte that reads differently with a sign and without."""


class WorkedDotProduct(Displayable, DotProduct):
    """One lane's dp4a or dp2a: its registers, its `products`, and its result `d`."""

    @classmethod
    def of(cls, atom: Atom, **given: Any) -> "WorkedDotProduct":
        operands = EXAMPLE | given
        a = _register(operands["a"], "a", atom.a)
        b = _register(operands["b"], "b", atom.b)
        if (c := as_array(operands["c"], "c")).ndim:
            raise WarpsimError(f"c should be one number, not an array of shape {c.shape}")
        pairs = factors(atom, a, b)
        d = mma(atom, [[left.value for left, _ in pairs]], [[right.value] for _, right in pairs], c)
        return cls(atom, a, b, int(c), d.item())

    def _title(self) -> str:
        return self.atom.ptx

    def _page(self) -> Page:
        return dot_product_page(self)


def _register(value: Any, name: str, element: Format) -> int:
    """From its 32 bits, or from the elements that it packs."""
    array, count = as_array(value, name), element.per_register
    if array.ndim == 0:
        return int(converted(array, U32, name, []))
    if array.size != count:
        raise WarpsimError(
            f"{name} is a register of {REGISTER_BYTES} bytes: give its bits as one number, or its {count} values of "
            f"{element} with the lowest first, not {array.size}"
        )
    return int.from_bytes(converted(array, element, name, []).tobytes(), "little")
