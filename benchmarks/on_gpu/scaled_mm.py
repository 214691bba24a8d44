"""Records torch._scaled_mm: `python -m benchmarks.on_gpu.scaled_mm > tests/data/gemm/scaled_mm.jsonl`."""

import json
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch

from tests.recorded import digest, scaled_mm_operands

SCALES = [("tensorwise",) * 2, ("rowwise",) * 2, ("1x128", "128x128"), ("1x128",) * 2, ("128x128", "1x128")]
PROBLEMS = [(256, 384, 1024), (128, 1024, 512)]
OUTPUTS = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}


def scenarios() -> Iterator[dict[str, Any]]:
    """PyTorch has no bias for an f32 output, and no fast accumulation for block scales."""
    variants = [("f32", False, 4), ("bf16", True, 4), ("f16", True, 4), ("bf16", False, 0)]
    for (a, b), (m, n, k), (c, bias, promote_every) in product(SCALES, PROBLEMS, variants):
        if promote_every or a.endswith("wise"):
            yield {
                "gpu": "h200",
                "problem": {"m": m, "n": n, "k": k},
                "types": {"a": "e4m3", "b": "e4m3", "c": c} | ({"bias": c} if bias else {}),
                "scales": {"a": a, "b": b},
                "kernel": {"promote_every": promote_every},
                "epilogue": {"bias": "per_col" if bias else False},
            }


def on_gpu(array: np.ndarray, column_major: bool = False) -> torch.Tensor:
    rows = np.ascontiguousarray(array.T if column_major else array)
    tensor = torch.from_numpy(rows.view(f"i{rows.itemsize}")).view(getattr(torch, rows.dtype.name)).cuda()
    return tensor.T if column_major else tensor


def multiply(scenario: dict[str, Any], given: dict[str, np.ndarray]) -> np.ndarray:
    """cuBLAS wants m or n contiguous in 1x128 scales, and k in 128x128 ones."""
    scales = scenario["scales"]
    d = torch._scaled_mm(
        on_gpu(given["a"]),
        on_gpu(given["b"], column_major=True),
        on_gpu(given["scale_a"], column_major=scales["a"] == "1x128"),
        on_gpu(given["scale_b"], column_major=scales["b"] == "128x128"),
        bias=on_gpu(given["bias"][0]) if "bias" in given else None,
        out_dtype=OUTPUTS[scenario["types"]["c"]],
        use_fast_accum=not scenario["kernel"]["promote_every"],
    )
    return d.view(torch.uint8).cpu().numpy()


if __name__ == "__main__":
    for seed, scenario in enumerate(scenarios()):
        output = multiply(scenario, scaled_mm_operands(scenario, seed))
        print(json.dumps({"scenario": scenario, "seed": seed, "sha256": digest(output)}), flush=True)
