"""Splits the tuner's distance from cuBLAS into the model's error and the real gap, from on_gpu/winners.jsonl."""

from pathlib import Path
from typing import Any

import pandas as pd

import warpsim
from tests.recorded import json_lines

RECORDED = Path(__file__).parent / "on_gpu/winners.jsonl"
SHORT_SECONDS = 20e-6


def row_of(case: dict[str, Any]) -> dict[str, Any]:
    scenario = case["scenario"]
    measured = case["seconds"]
    theirs = case["cublas"]["seconds"]
    predicted = warpsim.run(scenario, values=None, timing=case["timing"]).seconds
    length = "under 20 us" if theirs < SHORT_SECONDS else "longer"
    return {
        "C": "void" if scenario["kernel"].get("void_c") else "kept",
        "problems": "e4m3" if scenario["types"]["a"] == "e4m3" else f"16 bits, {length}",
        "predicted against measured": predicted / measured - 1,
        "measured against cuBLAS": measured / theirs - 1,
        "predicted against cuBLAS": predicted / theirs - 1,
    }


def main() -> None:
    cases = json_lines(RECORDED)
    rows = pd.DataFrame(row_of(case) for case in cases if case["chosen_by"] == "warpsim")
    for kind, part in rows.groupby("C"):
        print(f"With C {kind}:")
        print_table(part.drop(columns="C").set_index("problems"))


def print_table(rows: pd.DataFrame) -> None:
    print("| Problems | Count |", " | ".join(rows.columns), "|")
    for name, part in [*rows.groupby("problems"), ("all", rows)]:
        cells = (f"{errors.abs().mean():.1%} ({errors.mean():+.1%})" for _, errors in part.items())
        print(f"| {name} | {len(part)} |", " | ".join(cells), "|")
    print(f"The winner is the faster in {(rows['measured against cuBLAS'] < 0).sum()}.")


if __name__ == "__main__":
    main()
