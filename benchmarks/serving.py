"""The error in cycles, under fast timing, on the random wgmma kernels of tests/data/gemm/unseen_*.jsonl."""

import argparse

import pandas as pd

import warpsim
from tests import recorded

GROUPED_BY = {"serving": "kind", "lean": "variant"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="?", choices=GROUPED_BY, default="serving")
    name = parser.parse_args().kernels
    cases = [case for case in recorded.cases(f"unseen_{name}") if "cycles" in case]
    errors = pd.Series(
        [warpsim.run(case["scenario"], values=None, timing="fast").cycles / case["cycles"] - 1 for case in cases],
        [case[GROUPED_BY[name]] for case in cases],
    )
    for kind, part in [*errors.groupby(level=0, sort=False), ("all", errors)]:
        print(f"| {kind} | {part.abs().mean():.1%} | {part.min():+.0%} to {part.max():+.0%} |")


if __name__ == "__main__":
    main()
