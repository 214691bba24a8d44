"""The error in time of parallel split-K and stream-K, against CUTLASS's on an H100."""

import argparse
import json
from pathlib import Path

import pandas as pd

import warpsim

RECORDED = Path(__file__).parents[1] / "tests/data/split_k/h100.jsonl"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timing", choices=["detailed", "fast"], default="detailed")
    timing = parser.parse_args().timing
    cases = [case for case in map(json.loads, RECORDED.read_text().splitlines()) if "cycles" in case]
    frame = warpsim.sweep({}, [case["scenario"] for case in cases], timing=timing)
    errors = (frame[["cycles", "seconds"]] / pd.DataFrame(cases)[["cycles", "seconds"]] - 1).abs() * 100
    print(errors.groupby(frame["kernel.split_k_mode"]).agg(["count", "mean", "median", "max"]).round(1))


if __name__ == "__main__":
    main()
