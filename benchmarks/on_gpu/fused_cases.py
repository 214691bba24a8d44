"""Builds the recorder of tests/data/gemm/fused.jsonl: CUTLASS's kernels with biases, activations, scales and sparsity.

python -m benchmarks.on_gpu.fused_cases CUTLASS FOLDER
python FOLDER/record.py > tests/data/gemm/fused.jsonl
"""

from collections.abc import Iterator
from typing import Any

from benchmarks.on_gpu.build import Keys, build, command_line

ALIGNMENTS = {"f16": 8, "bf16": 8, "e4m3": 16}
CHECKED = [(200, 272, 1056), (388, 400, 160)]
TIMED = [(4096, 4096, 4096), (8192, 3072, 768), (1024, 2048, 2048)]
ALPHA_AND_BETA = {"alpha": 0.37, "beta": -0.6}


def wgmma(a: str, c: str, schedule: str, tile: tuple[int, int, int], stages: int, pair: bool, **more: Any) -> Keys:
    """`more` is merged into the scenario's sections."""
    depth = 2 * ALIGNMENTS[a] * (2 if "sparsity" in more else 1)
    kernel = {"op": "wgmma", "schedule": schedule, "threadblock": tile, "instruction": (64, tile[1], depth)}
    kernel |= {"stages": stages, "cluster": (2 if pair else 1, 1), "alignment": ALIGNMENTS[a]}
    return _merged(a, c, kernel | ({"promote_every": 4} if a == "e4m3" else {}), more)


def mma(a: str, c: str, **more: Any) -> Keys:
    kernel = {"op": "mma", "threadblock": (128, 128, 32), "warp": (64, 64, 32), "instruction": (16, 8, 16)}
    return _merged(a, c, kernel | {"stages": 4, "alignment": 8, "raster": 1}, more)


def _merged(a: str, c: str, keys: Keys, more: Keys) -> Keys:
    types = {"a": a, "b": a, "c": c, "accumulator": "f32"}
    sections = {"types": types, "layouts": {"a": "row", "b": "col"}, "kernel": keys, "epilogue": {}}
    return {"gpu": "h200"} | more | {name: section | more.get(name, {}) for name, section in sections.items()}


def bias(element: str, varies: str = "per_col", **epilogue: Any) -> Keys:
    return {"types": {"bias": element}, "epilogue": {"bias": varies} | epilogue}


def scales(a: str, b: str) -> Keys:
    return {"scales": {"a": a, "b": b}}


SQUARE, SLIM, FAST = (128, 128, 128), (64, 128, 128), {"kernel": {"promote_every": 0}}
STUDIED = [
    wgmma("f16", "f16", "cooperative", (128, 256, 64), 4, True, **bias("f16", activation="gelu")),
    wgmma("bf16", "bf16", "pingpong", (64, 128, 64), 6, False, epilogue={"activation": "silu"}),
    wgmma("f16", "f16", "cooperative", (128, 128, 64), 7, True, sparsity="2:4"),
    mma("f16", "f16", epilogue={"activation": "gelu"}),
    wgmma("e4m3", "bf16", "cooperative", SQUARE, 6, True, **scales("rowwise", "rowwise"), **bias("bf16")),
]
"""The programs follow the machine code of these. That of the others was never read."""
UNSEEN = [
    wgmma("f16", "f16", "cooperative", (128, 128, 64), 6, True, epilogue={"activation": "gelu_tanh"}),
    wgmma("bf16", "f32", "cooperative", (128, 128, 64), 4, False, **bias("f32", "per_row", activation="silu")),
    wgmma(
        "e4m3", "f16", "pingpong", SLIM, 8, True,
        **FAST, **scales("tensorwise", "tensorwise"), **bias("f16", activation="relu", bias_fma=True),
    ),
    wgmma("e4m3", "f32", "pingpong", SLIM, 6, False, **scales("1x128", "1x128")),
    wgmma("e4m3", "bf16", "pingpong", SLIM, 8, False, sparsity="2:4"),
    mma("bf16", "f32", epilogue={"activation": "silu"}),
    wgmma("e4m3", "f32", "pingpong", SLIM, 6, False, **scales("tensorwise", "tensorwise"), **bias("f32")),
]  # fmt: skip


def cases() -> Iterator[Keys]:
    """Every other checked case has NaNs and infinities among its operands."""
    for kernel in STUDIED + UNSEEN:
        for number, (m, n, k) in enumerate(2 * CHECKED):
            scalars = ALPHA_AND_BETA if number in (1, 2) else {"alpha": 1, "beta": 0}
            split = {"split_k": 3} if kernel["kernel"]["op"] == "mma" and number == 2 else {}
            changes = {"kernel": kernel["kernel"] | split, "epilogue": kernel["epilogue"] | scalars}
            scenario = kernel | changes | {"problem": {"m": m, "n": n, "k": k}}
            yield {"scenario": scenario, "seed": number, "specials": number >= 2}
        for m, n, k in TIMED:
            changes = {"problem": {"m": m, "n": n, "k": k}, "epilogue": kernel["epilogue"] | {"alpha": 1, "beta": 0}}
            yield {"scenario": kernel | changes, "studied": kernel in STUDIED}


if __name__ == "__main__":
    arguments = command_line(__doc__).parse_args()
    build(list(cases()), arguments.cutlass, arguments.folder)
