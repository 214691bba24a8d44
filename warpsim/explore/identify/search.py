"""The search. Each order is tried on a few telling elements, and only one that gets them right is run on the rest."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from warpsim.execute.matrix.split_sums import multiply_with_splits
from warpsim.explore.identify.observed import Observed
from warpsim.explore.identify.orders import Loop, Order
from warpsim.explore.identify.probes import Miss, Probes, telling_elements
from warpsim.explore.legality import launchable
from warpsim.progress import progress, quiet

USUAL_SLICES, MOST_SLICES = 16, 144
FIRST_PROBES, ROUGH_PROBES, PROBES, COUNTEREXAMPLES = 3, 6, 32, 8
NEAR = 16
"""A loop that misses by this many times as much as the best is not mended by splitting it."""
AS_NEAR = 1.1
"""Of many wrong orders, some are a little nearer by chance. The plainest within this factor is the nearest."""
SAMPLE_MACS = 1 << 29
"""The multiply-adds in the sample on which the orders that pass the probes are compared."""
MOST_FITS, NEAREST = 5, 4


@dataclass
class Trial:
    order: Order
    miss: Miss
    """How far it is from the first probes."""
    gpus: list[str] = field(default_factory=list)
    differing: int | None = None
    """How many elements were wrong when it was last run."""


class Search:
    def __init__(self, observed: Observed, loops: list[Loop]) -> None:
        self.observed = observed
        self.loops = loops
        self.sample = observed.within(SAMPLE_MACS)
        telling = telling_elements(observed, PROBES)
        self.first, self.rough = (Probes(observed, telling[:count]) for count in (FIRST_PROBES, ROUGH_PROBES))
        self.probes = [Probes(observed, telling)]
        self.trials: dict[tuple, Trial] = {}
        self.fits: list[Trial] = []
        """The first reproduces all that was observed, and the others the sample."""
        self.unsettled = 0
        """The orders that passed the probes, after enough had been found to fit."""

    def run(self) -> None:
        """Rare orders are tried only if no usual one fits."""
        distances = list(map(self._distance, self.loops))
        near = [loop for loop, distance in zip(self.loops, distances, strict=True) if distance <= NEAR * min(distances)]
        usual = [loop for loop in near if loop.is_usual]
        few = range(2, USUAL_SLICES + 1)
        many = range(USUAL_SLICES + 1, MOST_SLICES + 1)
        for stage in (
            [*product([1], self.loops), *product(few, usual)],
            product(many, usual),
            product(few, [loop for loop in self.loops if loop not in usual]),
            product(many, [loop for loop in near if loop not in usual]),
        ):
            self._check(self._try(list(stage)))
            if self.fits:
                return

    def nearest(self) -> Trial:
        """Of those that came closest on the probes, and the plainest, the one with the fewest wrong elements."""
        trials = list(self.trials.values())
        close = sorted(trials, key=lambda trial: trial.miss)[: NEAREST * NEAREST]
        close.sort(key=lambda trial: self.probes[0].misses([trial.order]))
        checked = [trial for trial in trials if trial.differing is not None][:NEAREST]
        unsplit = min((trial for trial in trials if not trial.order.split), key=lambda trial: trial.miss)
        finalists = [trials[0], unsplit, *checked, *close[:NEAREST]]
        counts = [len(self._wrong(trial.order, self.sample)) for trial in finalists]
        best = next(trial for trial, count in zip(finalists, counts, strict=True) if count <= AS_NEAR * min(counts))
        best.differing = len(self._wrong(best.order, self.observed))
        return best

    def _distance(self, loop: Loop) -> float:
        """The loop's error, split or whole, whichever is less: a tensor core's long sum drifts toward zero."""
        split = next(filter(None, map(loop.orders, range(USUAL_SLICES, 0, -1))))
        return min(self.rough.misses(orders[:1])[0].distance for orders in (loop.orders(1), split))

    def _try(self, splits: list[tuple[int, Loop]]) -> list[Trial]:
        """Returns the new trials that get the first probes right."""
        new = list[Trial]()
        with progress("Searching") as report:
            for number, (split_k, loop) in enumerate(splits):
                orders = loop.orders(split_k)
                sums = orders[0].sums() if orders else ()
                named = {(sums, o.split.get("split_k_mode"), o.split.get("workspace")): o for o in orders}
                if fresh := [name for name in named if name not in self.trials]:
                    for name, miss in zip(fresh, self.first.misses([named[name] for name in fresh]), strict=True):
                        self.trials[name] = Trial(named[name], miss)
                        new.append(self.trials[name])
                for name in named:
                    self.trials[name].gpus += [gpu for gpu in loop.gpus if gpu not in self.trials[name].gpus]
                report(number / len(splits))
        return [trial for trial in new if not trial.miss.differing]

    def _check(self, trials: Iterable[Trial]) -> None:
        """The elements that an order gets wrong become probes for those after it."""
        for trial in trials:
            if any(probes.misses([trial.order])[0].differing for probes in reversed(self.probes)):
                continue
            if len(self.fits) == MOST_FITS:
                self.unsettled += 1
            elif self._reproduces(trial, self.sample) and (
                self.fits or self.sample is self.observed or self._reproduces(trial, self.observed)
            ):
                self.fits.append(trial)

    def _reproduces(self, trial: Trial, part: Observed) -> bool:
        wrong = self._wrong(trial.order, part)
        trial.differing = len(wrong)
        if len(wrong):
            self.probes.append(Probes(part, wrong[:COUNTEREXAMPLES]))
        return not len(wrong)

    @staticmethod
    def _wrong(order: Order, part: Observed) -> np.ndarray:
        """The flat indices at which the order's own kernel, as `run` computes it, differs from what was observed."""
        kernel = launchable(order.loop.scenario, order.loop.keys | order.split)
        assert kernel
        gemm = kernel.gemm
        with quiet(), np.errstate(all="ignore"):
            matrices = zip(
                (part.a, part.b, part.c, part.d), (gemm.a.format, gemm.b.format, gemm.c, gemm.c), strict=True
            )
            a, b, c, d = (matrix.astype(element.dtype, copy=False) for matrix, element in matrices)
            return np.flatnonzero(gemm.c.to_bits(multiply_with_splits(kernel.recipe, a, b, c)) != gemm.c.to_bits(d))
