"""Where things lie: fragments, epilogues, one element of D, and lanes on the banks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpsim.analysis.conflicts import Collisions, Conflict, Cure, find_conflicts, traced_conflicts
from warpsim.analysis.element_path import ElementPath, follow, held_by
from warpsim.analysis.iterations import of_iterator, of_kernel
from warpsim.analysis.run_data import RunData
from warpsim.analysis.wording import element_name
from warpsim.api.advice import changed_kernel, changed_keys
from warpsim.api.answers import checked_index, kernel_of
from warpsim.api.display import Displayable
from warpsim.api.dot_products import WorkedDotProduct
from warpsim.errors import WarpsimError
from warpsim.isa.atoms import Atom
from warpsim.isa.catalogue import find_atom
from warpsim.kernels.gemm import GemmKernel
from warpsim.kernels.split.parallel import ParallelSplitKernel
from warpsim.kernels.universal.cores.volta import VoltaTensorOpPolicy
from warpsim.kernels.universal.cores.wmma_fragments import WmmaAccumulator
from warpsim.kernels.universal.fragment_iterator import FragmentIterator
from warpsim.views.conflicts import conflicts_page
from warpsim.views.fragments import accumulator_page, atom_page, element_page, epilogue_page
from warpsim.views.page import Page

_LAYOUTS = [{"shared_layout": layout} for layout in ("swizzled", "padded")]
_PADDINGS = [{"epilogue_padding": padding} for padding in (8, 4, 2, 16, 1, 5, 9, 17, 0)]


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
            return Drawing("An epilogue", epilogue_page(of_kernel(_first_launch(subject))))
    raise WarpsimError(
        "show takes an atom, its name, a WmmaAccumulator, a VoltaTensorOpPolicy, a fragment iterator or a result, "
        f"not {type(subject).__name__}"
    )


class Element(Displayable, ElementPath):
    """One element of D, from the lane that computes it to the lane that stores it."""

    @classmethod
    def at(cls, run: RunData, index: tuple[Any, ...]) -> "Element":
        return cls(**vars(follow(_first_launch(run), checked_index(run, index))))

    @classmethod
    def held_by(cls, run: RunData, block: Any, turn: int, warp: int | None, lane: int, accumulator: int) -> "Element":
        sides = tuple(block) if isinstance(block, tuple | list) else (block,)
        if len(sides) > 3 or not all(
            isinstance(n, int | np.integer) for n in (*sides, turn, warp or 0, lane, accumulator)
        ):
            raise WarpsimError("block is (x, y, z), and it, turn, warp, lane and accumulator are whole numbers")
        kernel, (x, y, z, *_) = _first_launch(run), (*sides, 0, 0, 0)
        return cls(**vars(follow(kernel, held_by(kernel, (x, y, z), turn, warp, lane, accumulator))))

    def _title(self) -> str:
        return element_name(self.index)

    def _page(self) -> Page:
        return element_page(self)


class BankConflicts(Displayable, Collisions):
    """The kernel's bank conflicts, and changes that were checked to remove them. It is false if there are none."""

    @classmethod
    def of(cls, run: RunData) -> "BankConflicts":
        kernel = kernel_of(run)
        conflicts = find_conflicts(kernel.program)
        return cls(conflicts, list(_cures(kernel, conflicts)))

    @classmethod
    def traced(cls, run: RunData) -> "BankConflicts":
        return cls(traced_conflicts(run.timed), [])

    def __bool__(self) -> bool:
        return bool(self.conflicts)

    def _title(self) -> str:
        return "Bank conflicts"

    def _page(self) -> Page:
        return conflicts_page(self)


def _first_launch(run: RunData) -> GemmKernel:
    kernel = kernel_of(run)
    return kernel.slices if isinstance(kernel, ParallelSplitKernel) else kernel


def _cures(kernel: GemmKernel, conflicts: list[Conflict]) -> Iterator[Cure]:
    """For the operands' tiles and for the epilogue: the first change that removes all, or else the best."""
    for in_epilogue, candidates in (False, _LAYOUTS), (True, _PADDINGS):
        best = Cure({}, in_epilogue, *_worst(conflicts, in_epilogue))
        for changes in candidates:
            if best.wavefronts > best.ideal_wavefronts and (other := changed_kernel(kernel.scenario, changes)):
                actual, ideal = _worst(find_conflicts(other.program), in_epilogue)
                if actual / ideal < best.wavefronts / best.ideal_wavefronts:
                    best = Cure(changed_keys(kernel.scenario, other.scenario), in_epilogue, actual, ideal)
        if best.changes:
            yield best


def _worst(conflicts: list[Conflict], in_epilogue: bool) -> tuple[float, float]:
    return next(((c.wavefronts, c.ideal_wavefronts) for c in conflicts if c.in_epilogue == in_epilogue), (1, 1))
