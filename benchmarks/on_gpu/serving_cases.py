"""Builds the recorder of tests/data/gemm/serving.jsonl: CUTLASS's kernels with narrow weights, groups, splits of k,
swapped operands and unusual tiles.

python -m benchmarks.on_gpu.serving_cases CUTLASS FOLDER
python FOLDER/record.py > tests/data/gemm/serving.jsonl
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks.on_gpu.build import Keys, build, command_line
from benchmarks.on_gpu.fused_cases import ALPHA_AND_BETA, wgmma

Problem = tuple[int | list[int], int, int] | tuple[int, int, int, int]
"""m or each group's rows, n, k, and perhaps the slices of k."""


class Subject(NamedTuple):
    kernel: Keys
    checked: list[Problem]
    timed: list[Problem]


def kernel(
    a: str, schedule: str, tile: tuple[int, int, int], stages: int, cluster: tuple[int, int], **keys: Any
) -> Keys:
    base = wgmma(a, "bf16" if a == "e4m3" else a, schedule, tile, stages, False)
    return base | {"kernel": base["kernel"] | {"cluster": cluster} | keys}


def narrow(base: Keys, b: str, group_size: int | None, zeros: bool = False) -> Keys:
    quantization = {"quantization": {"group_size": group_size, "zeros": zeros}} if group_size else {}
    return base | quantization | {"types": base["types"] | {"b": b}, "kernel": base["kernel"] | {"swap_ab": True}}


WEIGHTS = [(72, 272, 768), (5, 400, 192)]
DECODE = [(16, 14336, 4096), (8, 4096, 4096), (64, 8192, 2048)]
PREFILL = [(2048, 4096, 4096), (512, 8192, 1024), (128, 14336, 4096)]
GROUPS = [([130, 0, 7, 300, 64], 272, 416), ([1, 257, 40], 136, 72)]
EXPERTS = [
    ([700, 310, 512, 95, 1040, 620, 388, 431], 4096, 2048),
    ([17 + 29 * n % 190 for n in range(64)], 1536, 1024),
    ([256] * 4, 2048, 4096),
]
FEW_TOKENS = [([3, 0, 9, 1, 5, 2, 8, 4], 4096, 4096), ([1 + 7 * n % 23 for n in range(64)], 768, 2048)]
SHARED_TILES = [(520, 656, 2592), (256, 384, 4096), (200, 272, 1056, 3), (1400, 1680, 1120)]
UNEVEN_WAVES = [(1536, 3072, 4096), (512, 768, 8192), (2304, 4096, 2048)]
PLAIN = [(200, 272, 1056), (388, 400, 160)]
STREAM_K = {"split_k_mode": "stream_k"}
PARALLEL = {"split_k_mode": "parallel", "workspace": "f32"}

STUDIED = [
    Subject(narrow(kernel("bf16", "cooperative", (128, 128, 64), 8, (1, 1)), "s4", 128), WEIGHTS, PREFILL),
    Subject(narrow(kernel("f16", "pingpong", (64, 16, 64), 12, (1, 1)), "u4", 64, zeros=True), WEIGHTS, DECODE),
    Subject(kernel("bf16", "cooperative", (128, 256, 64), 4, (2, 1)), GROUPS, EXPERTS),
    Subject(kernel("f16", "cooperative", (128, 128, 64), 6, (2, 1), **STREAM_K), SHARED_TILES, UNEVEN_WAVES),
    Subject(
        kernel("bf16", "cooperative", (192, 192, 64), 4, (2, 1), instruction=(64, 96, 16)),
        PLAIN,
        [(3072, 3072, 3072), (1536, 3072, 768)],
    ),
]
"""The programs follow the machine code of these. That of the others was never read."""
UNSEEN = [
    Subject(narrow(kernel("bf16", "cooperative", (128, 32, 64), 8, (1, 1)), "u4", 128, zeros=True), WEIGHTS, DECODE),
    Subject(narrow(kernel("f16", "cooperative", (256, 128, 64), 5, (1, 2)), "s8", 256), WEIGHTS, PREFILL),
    Subject(narrow(kernel("bf16", "pingpong", (64, 128, 64), 8, (2, 1)), "e4m3", None), WEIGHTS, PREFILL),
    Subject(kernel("f16", "pingpong", (64, 16, 64), 12, (1, 1), swap_ab=True), GROUPS, FEW_TOKENS),
    Subject(kernel("f16", "pingpong", (128, 128, 64), 6, (1, 2)), GROUPS, EXPERTS),
    Subject(kernel("e4m3", "cooperative", (128, 128, 128), 6, (1, 1), **STREAM_K), SHARED_TILES, UNEVEN_WAVES),
    Subject(
        kernel("bf16", "pingpong", (64, 8, 64), 16, (4, 2), swap_ab=True),
        [(13, 272, 1056), (388, 400, 160)],
        [(16, 3072, 768), (16, 3584, 4096), (128, 256, 2048)],
    ),
    Subject(
        kernel("f16", "pingpong", (64, 64, 64), 12, (2, 1), **PARALLEL),
        [(200, 272, 1152, 3)],
        [(64, 4096, 14336, 2), (512, 320, 8192, 2), (128, 384, 16384, 8)],
    ),
]


def on(keys: Keys, problem: Problem, scalars: Keys) -> Keys:
    m, n, k, *slices = problem
    groups = {"groups": m} if isinstance(m, list) else {}
    sizes = {"m": sum(m) if isinstance(m, list) else m, "n": n, "k": k}
    split = {"split_k": slices[0]} if slices else {}
    return keys | groups | {"problem": sizes, "kernel": keys["kernel"] | split, "epilogue": scalars}


def cases(subjects: list[Subject]) -> Iterator[Keys]:
    """Each checked problem comes again with NaNs and infinities among its operands."""
    plain = {"alpha": 1, "beta": 0}
    for subject in subjects:
        for number, problem in enumerate(2 * subject.checked):
            specials = number >= len(subject.checked)
            scalars = ALPHA_AND_BETA if number % len(subject.checked) % 2 != specials else plain
            yield {"scenario": on(subject.kernel, problem, scalars), "seed": number, "specials": specials}
        for problem in subject.timed:
            yield {"scenario": on(subject.kernel, problem, plain), "studied": subject in STUDIED}


if __name__ == "__main__":
    arguments = command_line(__doc__).parse_args()
    build(list(cases(STUDIED + UNSEEN)), arguments.cutlass, arguments.folder)
