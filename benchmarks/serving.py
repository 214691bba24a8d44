"""The error in cycles, under fast timing, on the random kernels of tests/data/gemm/unseen_serving.jsonl."""

import json
from pathlib import Path

import pandas as pd

import warpsim

RECORDED = Path(__file__).parents[1] / "tests/data/gemm/unseen_serving.jsonl"


def main() -> None:
    cases = [case for case in map(json.loads, RECORDED.read_text().splitlines()) if "cycles" in case]
    errors = pd.Series(
        [warpsim.run(case["scenario"], values=None, timing="fast").cycles / case["cycles"] - 1 for case in cases],
        [case["kind"] for case in cases],
    )
    for kind, part in [*errors.groupby(level=0, sort=False), ("all", errors)]:
        print(f"| {kind} | {part.abs().mean():.1%} | {part.min():+.0%} to {part.max():+.0%} |")


if __name__ == "__main__":
    main()
