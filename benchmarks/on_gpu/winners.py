"""Tunes the problems of winners.jsonl again, and builds the recorder that times each winner beside cuBLAS.

python benchmarks/on_gpu/winners.py CUTLASS FOLDER --gpu h100
python FOLDER/record.py > benchmarks/on_gpu/winners.jsonl
"""

import json
from typing import Any

from build import HERE, build, command_line

import warpsim


def winner(gpu: str, recorded: dict[str, Any]) -> dict[str, Any]:
    best = warpsim.tune({"gpu": gpu, "problem": recorded["problem"], "types": recorded["types"]}).iloc[0]
    scenario = best["scenario"] | {"epilogue": {"alpha": 1, "beta": 0}}
    return {"scenario": scenario, "chosen_by": "warpsim", "timing": best["timing"], "cublas": True}


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--gpu", choices=["h100", "h200"], required=True)
    arguments = parser.parse_args()
    cases = map(json.loads, (HERE / "winners.jsonl").read_text().splitlines())
    problems = {repr((s["problem"], s["types"])): s for s in (case["scenario"] for case in cases)}
    winners = [winner(arguments.gpu, scenario) for scenario in problems.values()]
    build(winners, arguments.cutlass, arguments.folder)
