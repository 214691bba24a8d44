"""The changes to a kernel that are worth simulating, most promising first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from warpsim.analysis.experiments import EPILOGUE
from warpsim.analysis.resources import DRAM, L2, SHARED, Usage
from warpsim.analysis.verdict import LATENCY, NOTABLE_LOSS, PADDING, PARTIAL_WAVE, SATURATED
from warpsim.analysis.wording import settings
from warpsim.analysis.workload import GemmWorkload
from warpsim.scenario.schema import Kernel

Changes = dict[str, Any]
"""Values for keys of `kernel`. None leaves the choice to warpsim."""

RASTER = 8
MOST_SLICES = 16
LEAST_SIDE, LONGEST_SIDE = 16, 256
_FOLLOW_THE_TILE: Changes = dict.fromkeys(("warp", "stages", "registers"))
_PRECISION = {"promote_every", "tf32_rounding"}
_FIRST_REMEDIES = {
    PARTIAL_WAVE: ("split", "smaller"),
    PADDING: ("smaller",),
    EPILOGUE: ("smaller", "stages"),
    LATENCY: ("stages", "split", "deeper"),
    DRAM: ("raster", "larger"),
    L2: ("larger", "raster"),
    SHARED: ("larger",),
}


@dataclass(frozen=True)
class Suggestion:
    changes: dict[str, Any]
    """By dotted key."""
    speedup: float
    """Simulated: the time before the change, over the time after it."""
    same_bits: bool
    """Whether the changed kernel adds in the same order, and so gives the same output."""

    def __str__(self) -> str:
        caveat = "" if self.same_bits else ", though the bits may change,"
        return f"{self.speedup:.2f}x as fast{caveat} with {settings(self.changes)}"


def candidates(usage: Usage, gemm: GemmWorkload, bound: str) -> Iterator[tuple[str, Changes]]:
    """(remedy, changes). Some will not launch, or will turn out to be the kernel as it is."""
    yield from _repairs(usage)
    first = _FIRST_REMEDIES.get(bound, ())
    yield from sorted(
        _variations(usage, gemm), key=lambda item: first.index(item[0]) if item[0] in first else len(first)
    )


def _repairs(usage: Usage) -> Iterator[tuple[str, Changes]]:
    """Settings that are seldom better than their defaults."""
    newest = "tcgen05" if usage.run.gpu.tensor.tcgen05 else "wgmma"
    yield "alignment", {"alignment": None, "registers": None}
    yield "layout", {"shared_layout": None}
    yield "padding", {"epilogue_padding": None}
    yield "family", dict.fromkeys(Kernel.model_fields.keys() - _PRECISION - {"void_c"}) | {"op": newest}
    yield "instruction", {"instruction": None, "registers": None}


def _variations(usage: Usage, gemm: GemmWorkload) -> Iterator[tuple[str, Changes]]:
    kernel, tile, tiles = usage.run.scenario.kernel, gemm.tile, gemm.tiles
    assert kernel.stages
    m, n, k = tile
    slices = kernel.split_k or 1
    follow = _FOLLOW_THE_TILE | ({"instruction": None} if kernel.cta_group else {})
    for remedy, sides in (
        ("larger", (m, 2 * n) if m >= n else (2 * m, n)),
        ("smaller", (m // 2, n) if m > n or tiles.m == 1 else (m, n // 2)),
        ("smaller", (m, n // 2) if m > n or tiles.m == 1 else (m // 2, n)),
    ):
        if min(sides) >= LEAST_SIDE and max(sides) <= LONGEST_SIDE:
            yield remedy, follow | {"threadblock": (*sides, k)}
    if kernel.cta_group:
        other = 2 if kernel.cta_group == 1 else 1
        yield "larger", {"cta_group": other} | dict.fromkeys(("cluster", "instruction", "stages"))
    yield "stages", {"stages": kernel.stages + (2 if usage.busy[usage.math_pipe] < SATURATED / 2 else 1)}
    yield "raster", {"raster": RASTER if kernel.raster != RASTER else 1}
    if slices > 1:
        yield "split", {"split_k": slices // 2}
    if room := usage.trace.sm_count // usage.work:
        yield "split", {"split_k": min(slices * max(room, 2), MOST_SLICES, tiles.k), "split_k_mode": "parallel"}
    elif usage.balance < 1 - NOTABLE_LOSS:
        yield "split", dict.fromkeys(("split_k", "raster", "workspace", "registers")) | {"split_k_mode": "stream_k"}
        yield "split", {"split_k": 2 * slices}
        yield "split", {"split_k": 2 * slices, "split_k_mode": "parallel"}
    yield "deeper", _FOLLOW_THE_TILE | {"threadblock": (m, n, 2 * k)}
    yield "stages", {"stages": kernel.stages - 1}
