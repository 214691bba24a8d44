"""The orders of summation that are searched. They are proposed as scenarios, and the kernels say how each adds up."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from warpsim.errors import LaunchError
from warpsim.explore.legality import KernelKeys, launchable
from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import choices
from warpsim.isa.formats import E4M3, E5M2, F32, FORMATS, TF32, Format
from warpsim.isa.kinds import DEPTH_BITS
from warpsim.isa.summation import Method
from warpsim.kernels.gemm import tile_of
from warpsim.kernels.universal.kernel import UniversalKernel
from warpsim.kernels.warp_specialized.kernel import WarpSpecializedKernel
from warpsim.layout.gemm import GemmShape
from warpsim.layout.units import LINE_BYTES
from warpsim.program.recipe import PADDING, Recipe
from warpsim.scenario.schema import OPS, Layouts, Scenario

TILE_SIDE = 64  # m and n play no part in the bits
TILE_BYTES = (128, 64, 256, 32)
SIMT_DEPTHS = (8, 16, 32)
LEAST_SLICE = 16  # of k
MOST_SERIAL_SLICES = 32
TMA_OPS = ("wgmma", "tcgen05")

Kernel = UniversalKernel | WarpSpecializedKernel


@dataclass(eq=False)
class Loop:
    """An unsplit kernel: how it multiplies, and how it would slice k."""

    scenario: Scenario
    keys: KernelKeys
    kernel: Kernel
    gpus: list[str] = field(default_factory=list)
    """Those on which such a kernel adds up alike."""

    @property
    def is_usual(self) -> bool:
        """Whether libraries are known to split such a kernel."""
        interleaves = "k_order" in self.keys
        return self.scenario.layouts == Layouts() and (not interleaves or self.keys["op"] == "simt")

    @property
    def is_plain(self) -> bool:
        """Whether its epilogue only converts."""
        return (self.scenario.epilogue.alpha, self.scenario.epilogue.beta) == (1, 0)

    @cached_property
    def arithmetic(self) -> tuple:
        """All that its bits depend on, but for the order of k."""
        recipe = self.kernel.recipe
        scaling = None if self.is_plain else recipe.passes[0].epilogue
        if not recipe.output.is_float:
            return recipe.summation.method, recipe.output, scaling
        rounding = recipe.tf32_rounding if self.kernel.gemm.a.format == F32 else None
        return recipe.summation, recipe.output, recipe.promotion_depth, recipe.promotion_lead, rounding, scaling

    @cached_property
    def reductions(self) -> list[tuple[KernelKeys, Recipe]]:
        """The ways to add its slices, each with the recipe of a split."""
        gemm, parallel = self.kernel.gemm, {"split_k_mode": "parallel"}
        is_narrow = gemm.c.bits < gemm.accumulator.bits
        ways = [parallel]
        if is_narrow:
            ways.append(parallel | {"workspace": gemm.c.name})
        if is_narrow or not self.is_plain:
            ways.append({})
        kernels = ((way, launchable(self.scenario, self.keys | way | {"split_k": 2})) for way in ways)
        return [(way, kernel.recipe) for way, kernel in kernels if kernel]

    def orders(self, split_k: int) -> list["Order"]:
        """The orders that cut k into `split_k` slices. They differ only in how the slices are added."""
        if split_k == 1:  # a second launch changes only the epilogue
            second = [] if self.is_plain else self.reductions[:1]
            return [Order(self, *way, self.kernel.slices_of(1)) for way in [({}, self.kernel.recipe), *second]]
        gemm = self.kernel.gemm
        if not gemm.accumulator.is_float or gemm.batch > 1 or split_k * LEAST_SLICE > gemm.shape.k:
            return []
        if len(slices := self.kernel.slices_of(split_k)) != split_k:
            return []
        ways = [(way, recipe) for way, recipe in self.reductions if way or split_k <= MOST_SERIAL_SLICES]
        return [Order(self, {"split_k": split_k} | way, recipe, slices) for way, recipe in ways]


class Order(NamedTuple):
    loop: Loop
    split: KernelKeys
    recipe: Recipe
    """For its arithmetic alone: `slices` stands for its k."""
    slices: list[np.ndarray]

    @property
    def scenario(self) -> dict[str, Any]:
        """The scenario that runs this order, without its `gpu` key."""
        given = self.loop.scenario.model_dump(mode="json", exclude_defaults=True, exclude={"gpu"})
        return given | {"kernel": self.loop.keys | self.split}

    def sums(self) -> tuple:
        """A key that is equal for orders whose slices have equal sums. Instructions of only padding are left out."""
        k, rule = np.concatenate(self.slices), self.recipe.summation
        if not self.recipe.promotion_depth:
            groups = k.reshape(-1, 1 if rule.method == Method.FMA_CHAIN else rule.products)
            k = groups[(groups != PADDING).any(axis=1)]
        ends = tuple(int(part.max()) for part in self.slices)
        return self.loop.arithmetic, ends, hash(k.tobytes()) if self.recipe.output.is_float else None


def loops(scenarios: list[Scenario], gpus: dict[str, Gpu]) -> list[Loop]:
    """For each scenario's types, the usual ones first. GPUs of one generation share their arithmetic."""
    generations: dict[int, list[str]] = {}
    for name, gpu in sorted(gpus.items(), key=lambda item: -item[1].compute_capability):
        generations.setdefault(gpu.compute_capability, []).append(name)
    found: dict[tuple, Loop] = {}
    for given, names in product(scenarios, generations.values()):
        for scenario, keys in _proposals(given.model_copy(update={"gpu": gpus[names[0]]})):
            if isinstance(kernel := launchable(scenario, keys), Kernel):
                loop = Loop(scenario, keys, kernel)
                slicing = type(kernel), tile_of(kernel).k, keys.get("k_order"), scenario.layouts.a
                same = found.setdefault((loop.arithmetic, slicing), loop)
                same.gpus += [name for name in names if name not in same.gpus]
    return list(found.values())


def _proposals(scenario: Scenario) -> Iterator[tuple[Scenario, KernelKeys]]:
    """Where neither operand has k contiguous, CUTLASS starts its slices at other places."""
    across = scenario.model_copy(update={"layouts": Layouts(a="col", b="row")})
    plain = (scenario.epilogue.alpha, scenario.epilogue.beta) == (1, 0)
    for keys in _main_loops(scenario):
        yield scenario, keys
        if keys["op"] not in TMA_OPS and FORMATS[scenario.types.accumulator or ""].is_float:
            yield scenario, keys | {"k_order": "interleaved"}
            if scenario.problem and scenario.problem.k * FORMATS[scenario.types.a or ""].bytes % LINE_BYTES == 0:
                yield across, keys
            if not plain:  # the epilogue then fuses the other product
                yield scenario, keys | {"alignment": 1}


def _main_loops(scenario: Scenario) -> Iterator[KernelKeys]:
    a, b, accumulator = (FORMATS[getattr(scenario.types, name)] for name in ("a", "b", "accumulator"))
    for op in reversed(OPS):
        rounds = a == F32 and op != "simt"
        depths = SIMT_DEPTHS if op == "simt" else [size // a.bytes for size in TILE_BYTES]
        instructions = _instructions(scenario.gpu, op, TF32 if rounds else a, TF32 if rounds else b, accumulator)
        for instruction, depth in product(instructions, depths if a.is_float else depths[:1]):
            keys = {"op": op, "instruction": list(instruction), "threadblock": [TILE_SIDE, TILE_SIDE, depth]}
            if rounds:
                yield from (keys | {"tf32_rounding": rounding} for rounding in ("nearest", "truncate"))
            elif a in (E4M3, E5M2) and op != "tcgen05":
                yield from (keys | {"promote_every": every} for every in (depth // instruction[2], 0))
            else:
                yield keys


def _instructions(gpu: Gpu, op: str, a: Format, b: Format, accumulator: Format) -> list[GemmShape]:
    """One of each depth, the deepest first."""
    if op == "tcgen05":
        return [GemmShape(TILE_SIDE, TILE_SIDE, DEPTH_BITS // (8 * a.bytes))] if gpu.tensor.tcgen05 else []
    try:
        shapes = sorted(choices(gpu, op, a, b, accumulator), key=lambda shape: (shape.k, -abs(shape.m - shape.n)))
    except LaunchError:
        return []
    return list({shape.k: shape for shape in shapes}.values())[::-1]
