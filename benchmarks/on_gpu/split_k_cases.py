"""Builds the recorder of tests/data/split_k/h100.jsonl: CUTLASS's parallel split-K and stream-K.

python -m benchmarks.on_gpu.split_k_cases CUTLASS FOLDER
python FOLDER/record.py > tests/data/split_k/h100.jsonl
"""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.on_gpu.build import Keys, build, command_line


class Kernel(NamedTuple):
    a: str
    c: str
    accumulator: str
    b_layout: str
    threadblock: tuple[int, int, int]
    warp: tuple[int, int]
    stages: int
    alignment: int
    mode: str
    workspace: str | None


KERNELS = [
    Kernel("f16", "f16", "f32", "col", (128, 128, 32), (64, 64), 4, 8, "stream_k", None),
    Kernel("f16", "f16", "f16", "row", (128, 128, 32), (64, 64), 4, 8, "stream_k", None),
    Kernel("bf16", "f32", "f32", "col", (64, 64, 64), (32, 32), 3, 8, "stream_k", None),
    Kernel("f16", "f16", "f32", "col", (128, 256, 64), (64, 64), 3, 8, "stream_k", None),
    Kernel("f32", "f32", "f32", "row", (128, 128, 8), (32, 64), 2, 1, "stream_k", None),
    Kernel("f16", "f16", "f32", "col", (128, 128, 32), (64, 64), 4, 8, "parallel", "f32"),
    Kernel("f16", "f16", "f32", "row", (64, 128, 64), (32, 64), 3, 8, "parallel", "f16"),
    Kernel("f16", "f16", "f16", "col", (64, 64, 32), (32, 32), 4, 8, "parallel", "f16"),
    Kernel("f32", "f32", "f32", "row", (64, 64, 8), (32, 64), 2, 1, "parallel", "f32"),
]
SIMT = {kernel.mode: kernel for kernel in KERNELS if kernel.a == "f32"}
# m, n, k and split_k
CHECKED = {
    "stream_k": [
        (136, 120, 2056, 1), (256, 384, 1000, 1), (200, 264, 520, 3), (896, 1024, 1096, 1),
        (1280, 1152, 1000, 1), (1544, 1536, 808, 1), (2048, 2048, 1024, 1), (3456, 3328, 616, 1), (64, 64, 64, 1),
        (2560, 2176, 2056, 1), (3072, 3584, 1288, 1), (1664, 1792, 2056, 1),
    ],
    "parallel": [(136, 120, 2056, 5), (64, 256, 1024, 4), (200, 264, 520, 2), (8, 8, 4096, 32), (64, 64, 72, 7)],
}  # fmt: skip
TIMED = {
    "stream_k": [
        (128, 128, 8192, 1), (512, 512, 4096, 1), (64, 8192, 2048, 1), (512, 3072, 768, 1), (1280, 1152, 4096, 1),
        (1536, 1536, 4096, 1), (2048, 2048, 2048, 1), (2176, 2176, 2048, 1), (1024, 1024, 4096, 2),
    ],
    "parallel": [
        (128, 128, 8192, 32), (512, 512, 4096, 8), (64, 4096, 4096, 4), (1024, 1024, 4096, 2), (2048, 2048, 2048, 2),
    ],
}  # fmt: skip
ALPHA_AND_BETA = 1.7, -0.6
SUBNORMAL_SCALE = 2.0**-65  # of A and of B, which puts partial sums on both sides of f32's least normal number


def scenario(kernel: Kernel, m: int, n: int, k: int, split_k: int, alpha: float = 1, beta: float = 0) -> Keys:
    a, c, accumulator, layout, threadblock, warp, stages, alignment, mode, workspace = kernel
    keys = {"op": "simt", "instruction": [1, 1, 1]} if a == "f32" else {"op": "mma", "instruction": [16, 8, 16]}
    keys |= {"threadblock": threadblock, "warp": [*warp, threadblock[2]], "stages": stages, "alignment": alignment}
    keys |= {"split_k": split_k, "split_k_mode": mode} | ({"workspace": workspace, "raster": 1} if workspace else {})
    return {
        "gpu": "h100",
        "problem": {"m": m, "n": n, "k": k},
        "types": {"a": a, "b": a, "c": c, "accumulator": accumulator},
        "layouts": {"a": "row", "b": layout},
        "kernel": keys,
        "epilogue": {"alpha": alpha, "beta": beta},
    }


def cases() -> Iterator[Keys]:
    for kernel in KERNELS:
        for seed, sizes in enumerate(CHECKED[kernel.mode]):
            scalars = () if seed % 2 else ALPHA_AND_BETA
            yield {"scenario": scenario(kernel, *sizes, *scalars), "seed": seed}
        for sizes in TIMED[kernel.mode]:
            yield {"scenario": scenario(kernel, *sizes)}
    yield {"scenario": scenario(SIMT["parallel"], 33, 67, 301, 3, *ALPHA_AND_BETA), "seed": 0}
    for sizes in (896, 1024, 1096, 1), (1280, 1152, 1000, 1), (1024, 1024, 512, 4):
        yield {"scenario": scenario(SIMT["stream_k"], *sizes), "seed": 1, "scale": SUBNORMAL_SCALE}


if __name__ == "__main__":
    arguments = command_line(__doc__).parse_args()
    build(list(cases()), arguments.cutlass, arguments.folder)
