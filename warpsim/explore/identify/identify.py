"""`warpsim.identify`."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import chain, product
from numbers import Real
from typing import Any

import numpy as np

from warpsim.analysis.wording import capitalised, counted
from warpsim.api.display import Displayable
from warpsim.errors import WarpsimError
from warpsim.explore.identify.observed import Observed, read_observed
from warpsim.explore.identify.orders import loops
from warpsim.explore.identify.search import Search, Trial
from warpsim.explore.identify.wording import described
from warpsim.hardware.catalogue import GpuSpec, gpu_names, load_gpu
from warpsim.isa.formats import BF16, E4M3, E5M2, F16, F32, FORMATS, Format
from warpsim.jit.subnormals import keeping_subnormals
from warpsim.kernels.families import kernel_for
from warpsim.kernels.gemm import OUTPUT_TYPES
from warpsim.scenario.conversion import converted
from warpsim.scenario.loading import load_scenario
from warpsim.scenario.operands import described_by
from warpsim.scenario.schema import Scenario
from warpsim.views.page import Facts, Page, Paragraph, listed

CHECKED_MACS = 1 << 34
"""Of a larger product, only evenly spaced rows and columns are compared, unless the whole is asked for."""


@dataclass(frozen=True)
class Fit:
    scenario: dict[str, Any]
    """As `warpsim.run` takes it. The tile's m and n are arbitrary, since they leave the bits alone."""
    sentence: str
    gpus: list[str]
    """Those of the searched ones that add up in this way."""


@dataclass(frozen=True, repr=False)
class Identification(Displayable, Fit):
    """The order of summation that gives an output, or else the nearest."""

    differing: int
    checked: int
    """The elements that were compared, of D's `total`."""
    total: int
    others: list[Fit]
    """Other orders that give the same bits."""
    unsettled: int
    """Further orders that get the most telling elements right, and were not run on the rest."""
    tried: int
    notes: list[str]

    @property
    def exact(self) -> bool:
        """Whether the scenario gives every bit of the elements that were `checked`."""
        return self.differing == 0

    def to_dict(self) -> dict[str, Any]:
        """What `warpsim identify --json` prints."""
        return {"exact": self.exact, **asdict(self)}

    def _title(self) -> str:
        return "The order of summation"

    def _page(self) -> Page:
        keys = [f"{key}: {_flow(value)}" for key, value in self.scenario.items()]
        others = [fit.sentence for fit in self.others]
        if self.unsettled:
            others.append(f"Perhaps {self.unsettled} more.")
        rows = [*listed("Scenario", keys), *listed("Also fit", others), *listed("Notes", self.notes)]
        return [Paragraph(self._headline(), "strong"), Paragraph(self.sentence), Facts(rows)]

    def _headline(self) -> str:
        is_whole = self.checked == self.total
        tried = f"{counted(self.tried, 'order')} tried"
        elements = f"D's {self.total:,} elements" if is_whole else f"the {self.checked:,} elements that were checked"
        if not self.exact:
            return f"No exact match in the {tried}. The nearest differs in {self.differing:,} of {elements}."
        if self.others:
            count = f"{'At least ' if self.unsettled else ''}{1 + len(self.others)}"
            return f"{count} of the {tried} give every bit of {elements}, which cannot tell them apart. The plainest:"
        return f"One of the {tried} gives every bit of {elements}."


def _flow(value: Any) -> str:
    """As one line of YAML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(inner)}" for key, inner in value.items()) + "}"
    return str(value).lower() if isinstance(value, bool) else str(value)


@keeping_subnormals()
def identify(
    a: Any,
    b: Any,
    d: Any,
    *,
    c: Any = None,
    alpha: float = 1.0,
    beta: float | None = None,
    gpu: GpuSpec | None = None,
    type: str | None = None,
    whole: bool = False,
) -> Identification:
    """Finds the order of summation in which a GPU made `d` = alpha * a @ b + beta * c.

    Each is an array, a CPU tensor or a path to a .npy file. `c` may be a bias, and with it `beta` is 1 unless given.
    Without a `gpu`, every generation is searched. `type` is the one in which A and B were multiplied, if you know it.
    A very large output is checked on evenly spaced rows and columns, unless `whole` is set.
    """
    for name, value in ("alpha", alpha), ("beta", beta or 0):
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise WarpsimError(f"{name} should be a finite number, not {value!r}")
    specs = {name: name for name in gpu_names()} if gpu is None else {load_gpu(gpu).name: gpu}
    given = load_scenario({"gpu": next(iter(specs.values())), "types": {"a": type}})
    notes = list[str]()
    arrays = {"a": a, "b": b, "c": c, "d": d}
    observed = read_observed(arrays, alpha, beta, FORMATS.get(given.types.a or ""), notes)
    part = observed if whole else observed.within(CHECKED_MACS)
    scenarios = list(_typed(given, observed, part, notes))
    if not (candidates := loops(scenarios, {name: load_gpu(spec) for name, spec in specs.items()})):
        kernel_for(scenarios[0] if gpu else load_scenario(scenarios[0], {"gpu": "h100"}))  # which says why
        raise WarpsimError(f"no kernel multiplies {observed.a.dtype} by {observed.b.dtype} into {observed.d.dtype}")
    search = Search(part, candidates)
    search.run()
    best, *others = search.fits or [search.nearest()]
    if part is not observed:
        notes.append(
            f"Only evenly spaced rows and columns of D's {observed.d.size:,} elements were checked: "
            "whole=True or --whole checks them all."
        )
    if others and search.sample is not part:
        notes.append(f"The other orders were checked on {search.sample.d.size:,} elements.")

    def fit(trial: Trial) -> Fit:
        scenario = {"gpu": specs[trial.order.loop.gpus[0]]} | trial.order.scenario
        return Fit(scenario, f"{capitalised(described(trial.order, trial.gpus))}.", trial.gpus)

    assert best.differing is not None
    return Identification(
        **vars(fit(best)),
        differing=best.differing,
        checked=part.d.size,
        total=observed.d.size,
        others=list(map(fit, others)),
        unsettled=search.unsettled,
        tried=len(search.trials),
        notes=notes,
    )


def _typed(given: Scenario, observed: Observed, part: Observed, notes: list[str]) -> Iterator[Scenario]:
    """A scenario for each choice of types. The arrays' own come first."""
    sized = load_scenario(
        given, {"problem": observed.problem, "epilogue": observed.epilogue.model_dump(exclude_defaults=True)}
    )
    types = described_by(sized, {"a": observed.a, "b": observed.b}).types
    a = FORMATS[types.a or ""]
    b = FORMATS[types.b or types.a or ""]
    d = _output_type(observed.d)
    for name, array, element in ("a", part.a, a), ("b", part.b, b), ("c", part.c, d):
        converted(array, element, name, notes)
    operands = [(a, b)]
    if not given.types.a and a.is_float and a.bits >= F32.bits:
        narrower = [t for t in (F32, BF16, F16, E4M3, E5M2) if t.bits < a.bits]
        operands += [(t, t) for t in narrower if (t.bits == 16 and a == F32) or _holds(t, part.a, part.b)]
    outputs = [d, *(t for t in (F32, BF16, F16) if d.is_float and 16 < d.bits > t.bits and _holds(t, part.d))]
    for (left, right), output in product(operands, outputs):
        for accumulator in (name for name, stored in OUTPUT_TYPES.items() if output.name in stored):
            names = {"a": left.name, "b": right.name, "c": output.name, "accumulator": accumulator}
            yield load_scenario(sized, {"types": names})


def _output_type(d: np.ndarray) -> Format:
    for name in chain.from_iterable(OUTPUT_TYPES.values()):
        if FORMATS[name].dtype == d.dtype:
            return FORMATS[name]
    raise WarpsimError(f"d is {d.dtype}, and no kernel stores that: give the output as the GPU wrote it")


@np.errstate(all="ignore")
def _holds(element: Format, *arrays: np.ndarray) -> bool:
    """Whether they may have been widened from this type, as they must be to leave PyTorch for NumPy."""
    return all(np.array_equal(x.astype(element.dtype).astype(x.dtype), x, equal_nan=True) for x in arrays)
