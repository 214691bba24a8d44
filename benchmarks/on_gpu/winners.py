"""Tunes five problems, and builds the recorder that times each winner's CUTLASS type beside cuBLAS on an H100.

python benchmarks/on_gpu/winners.py CUTLASS FOLDER
python FOLDER/record.py > benchmarks/on_gpu/winners.jsonl
"""

from typing import Any

from build import build, command_line

import warpsim

PROBLEMS = [
    ("f16", 4096, 4096, 4096),
    ("bf16", 2048, 11008, 4096),  # a language model's up projection, in prefill
    ("bf16", 16, 4096, 11008),  # its down projection, in decode
    ("f16", 1536, 3072, 768),
    ("f16", 256, 256, 16384),  # a weight gradient
]


def winner(element: str, m: int, n: int, k: int) -> dict[str, Any]:
    best = warpsim.tune({"gpu": "h100", "problem": {"m": m, "n": n, "k": k}, "types": {"a": element}}).iloc[0]
    scenario = best["scenario"] | {"epilogue": {"alpha": 1, "beta": 0}}
    return {"scenario": scenario, "predicted_seconds": best["seconds"], "cublas": True}


if __name__ == "__main__":
    arguments = command_line(__doc__).parse_args()
    build([winner(*problem) for problem in PROBLEMS], arguments.cutlass, arguments.folder)
