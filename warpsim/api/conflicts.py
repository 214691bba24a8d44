"""`Result.bank_conflicts`, and the search for a layout or a padding that removes them."""

from collections.abc import Iterator

from warpsim.analysis.conflicts import Collisions, Conflict, Cure, find_conflicts, traced_conflicts
from warpsim.analysis.run_data import RunData
from warpsim.api.advice import changed_kernel, kernel_changes
from warpsim.api.display import Displayable
from warpsim.api.gemm_runs import kernel_of
from warpsim.kernels.gemm import GemmKernel
from warpsim.views.conflicts import conflicts_page
from warpsim.views.page import Page

_LAYOUTS = [{"shared_layout": layout} for layout in ("swizzled", "padded")]
_PADDINGS = [{"epilogue_padding": padding} for padding in (8, 4, 2, 16, 1, 5, 9, 17, 0)]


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


def _cures(kernel: GemmKernel, conflicts: list[Conflict]) -> Iterator[Cure]:
    """For the operands' tiles and for the epilogue: the first change that removes all, or else the best."""
    for in_epilogue, candidates in (False, _LAYOUTS), (True, _PADDINGS):
        best = Cure({}, in_epilogue, *_worst(conflicts, in_epilogue))
        for changes in candidates:
            if best.wavefronts > best.ideal_wavefronts and (other := changed_kernel(kernel.scenario, changes)):
                actual, ideal = _worst(find_conflicts(other.program), in_epilogue)
                if actual / ideal < best.wavefronts / best.ideal_wavefronts:
                    best = Cure(kernel_changes(kernel.scenario, other.scenario), in_epilogue, actual, ideal)
        if best.changes:
            yield best


def _worst(conflicts: list[Conflict], in_epilogue: bool) -> tuple[float, float]:
    return next(((c.wavefronts, c.ideal_wavefronts) for c in conflicts if c.in_epilogue == in_epilogue), (1, 1))
