"""What a launch was for. Of any kernel only its blocks are known; of a GEMM, its problem and its tiles too."""

from collections.abc import Iterator
from dataclasses import dataclass

from warpsim.analysis.wording import counted, setting
from warpsim.hardware.occupancy import Launch
from warpsim.layout.gemm import GemmShape, ceil_div
from warpsim.scenario.schema import Problem, Scenario

_SPLITS = {"serial": "serial split-K", "parallel": "parallel split-K", "stream_k": "stream-K"}


@dataclass(frozen=True)
class Workload:
    scenario: Scenario
    launch: Launch
    has_phases = False
    """Whether its prologue, main loop and epilogue mean what they say."""

    @property
    def title(self) -> str:
        return str(self.scenario.entry)

    @property
    def description(self) -> list[tuple[str, str]]:
        return [("Kernel", f"{self.scenario.entry}, from {self.scenario.ptx}")]

    @property
    def operations(self) -> int | None:
        """The arithmetic that it is there to do."""
        return None

    @property
    def split(self) -> str | None:
        """The name of the way in which its blocks share their sums, if they do."""
        return None

    @property
    def shares(self) -> int | None:
        """The pieces of work that are dealt to the SMs, or None where all get the same."""
        return self.launch.blocks

    @property
    def shares_phrase(self) -> str:
        return counted(self.launch.blocks, "block")

    @property
    def padding(self) -> float:
        """The fraction of its arithmetic that lies past the problem's edges."""
        return 0.0


@dataclass(frozen=True)
class GemmWorkload(Workload):
    has_phases = True

    @property
    def problem(self) -> Problem:
        assert self.scenario.problem
        return self.scenario.problem

    @property
    def title(self) -> str:
        return f"{self.problem.m} x {self.problem.n} x {self.problem.k}"

    @property
    def description(self) -> list[tuple[str, str]]:
        types = self.scenario.types
        layouts = self.scenario.layouts
        batch = self.problem.batch
        sizes = self.title + (f", batch {batch}" if batch > 1 else "")
        matrices = f"A {types.a} {layouts.a}, B {types.b} {layouts.b}, C {types.c} {layouts.c}"
        choices = self.scenario.kernel.model_dump(exclude_none=True).items()
        return [
            ("Problem", f"{sizes}; {matrices}, {types.accumulator} accumulators{''.join(self._features)}"),
            ("Kernel", ", ".join(f"{key} {setting(key, value)}" for key, value in choices)),
        ]

    @property
    def _features(self) -> Iterator[str]:
        scenario, epilogue = self.scenario, self.scenario.epilogue
        if scenario.sparsity:
            yield f"; A sparse {scenario.sparsity}, with its zeros counted as work"
        if scenario.scales:
            yield f"; scales {scenario.scales.a} by {scenario.scales.b}"
        if given := scenario.quantization:
            yield f"; a scale{' and a zero' if given.zeros else ''} for every {given.group_size} weights along k"
        if groups := scenario.row_groups:
            yield f"; {counted(len(groups.rows), 'group')} of {min(groups.rows)} to {max(groups.rows)} rows"
        if epilogue.bias_beside_c:
            yield f"; {scenario.types.bias} bias {epilogue.bias}"
        if epilogue.activation != "identity":
            yield f"; {epilogue.activation}"

    @property
    def operations(self) -> int:
        return 2 * self.shape.mnk * self.problem.batch

    @property
    def split(self) -> str | None:
        kernel = self.scenario.kernel
        is_split = kernel.split_k_mode in ("parallel", "stream_k") or self.slices > 1
        return _SPLITS[kernel.split_k_mode or "serial"] if is_split else None

    @property
    def shape(self) -> GemmShape:
        """As the kernel sees it, which may be with m and n swapped."""
        shape = GemmShape(self.problem.m, self.problem.n, self.problem.k)
        return shape.transpose() if self.scenario.is_transposed else shape

    @property
    def tile(self) -> GemmShape:
        assert self.scenario.kernel.threadblock
        return GemmShape(*self.scenario.kernel.threadblock)

    @property
    def tiles(self) -> GemmShape:
        groups = self.scenario.row_groups
        return (
            groups.tiles(self.shape, self.tile, self.scenario.is_transposed) if groups else self.shape.tiles(self.tile)
        )

    @property
    def slices(self) -> int:
        kernel = self.scenario.kernel
        if kernel.op == "wgmma" and kernel.split_k_mode != "stream_k":
            return ceil_div(self.tiles.k, ceil_div(self.tiles.k, kernel.split_k or 1))
        return self.launch.grid[2] if (kernel.split_k or 1) > 1 and kernel.split_k_mode != "stream_k" else 1

    @property
    def k_tiles(self) -> int:
        """Of one block."""
        return ceil_div(self.tiles.k, self.slices)

    @property
    def shares(self) -> int | None:
        is_even = self.scenario.kernel.split_k_mode == "stream_k"
        return None if is_even else self.tiles.mn * self.problem.batch * self.slices

    @property
    def shares_phrase(self) -> str:
        if self.shares is None:
            return super().shares_phrase
        return counted(self.shares // self.slices, "tile") + (f" in {self.slices} slices" if self.slices > 1 else "")

    @property
    def padding(self) -> float:
        return 1 - self.shape.mnk / (self.tiles.mnk * self.tile.mnk)
