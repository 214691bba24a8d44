"""`warpsim.show`: which lane holds what, in an atom's fragments, a warp's accumulators or an epilogue."""

from dataclasses import dataclass
from typing import Any

from warpsim.analysis.iterations import of_iterator, of_kernel
from warpsim.analysis.run_data import RunData
from warpsim.api.display import Displayable
from warpsim.api.dot_products import WorkedDotProduct
from warpsim.api.gemm_runs import first_launch
from warpsim.errors import WarpsimError
from warpsim.isa.atoms import Atom
from warpsim.isa.catalogue import find_atom
from warpsim.kernels.universal.cores.volta import VoltaTensorOpPolicy
from warpsim.kernels.universal.cores.wmma_fragments import WmmaAccumulator
from warpsim.kernels.universal.fragment_iterator import FragmentIterator
from warpsim.views.fragments import accumulator_page, atom_page, epilogue_page
from warpsim.views.page import Page


@dataclass(frozen=True, repr=False)
class Drawing(Displayable):
    """An atom's fragments, a grid of accumulators or an epilogue's iterations."""

    _name: str
    _blocks: Page

    def _title(self) -> str:
        return self._name

    def _page(self) -> Page:
        return self._blocks


def show(
    subject: str | Atom | WmmaAccumulator | VoltaTensorOpPolicy | FragmentIterator | RunData,
    *,
    a: Any = None,
    b: Any = None,
    c: Any = None,
) -> Displayable:
    """Which lane holds what: in an atom, in an accumulator's grid, or in the epilogue of an iterator, policy or result.

    A dp4a or a dp2a is worked through byte by byte, on an example or on `a`, `b` and `c`. Each of the first two is a
    register's bits as one number, or the elements in it with the lowest first.
    """
    subject = find_atom(subject) if isinstance(subject, str) else subject
    operands = {name: value for name, value in {"a": a, "b": b, "c": c}.items() if value is not None}
    if isinstance(subject, Atom) and subject.op in ("dp4a", "dp2a"):
        return WorkedDotProduct.of(subject, **operands)
    if operands:
        raise WarpsimError("show takes a, b and c only for dp4a and dp2a: warpsim.mma runs the other instructions")
    match subject:
        case Atom():
            return Drawing("Fragments", atom_page(subject))
        case WmmaAccumulator():
            return Drawing("A warp's accumulators", accumulator_page(subject))
        case VoltaTensorOpPolicy():
            return show(subject.fragment_iterator())
        case FragmentIterator():
            return Drawing("An epilogue", epilogue_page(of_iterator(subject)))
        case RunData():
            return Drawing("An epilogue", epilogue_page(of_kernel(first_launch(subject))))
    raise WarpsimError(
        "show takes an atom, its name, a WmmaAccumulator, a VoltaTensorOpPolicy, a fragment iterator or a result, "
        f"not {type(subject).__name__}"
    )
