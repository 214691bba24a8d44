"""Tunes the problems of winners.jsonl again, and builds the recorder that times each winner beside cuBLAS.

python -m benchmarks.on_gpu.winners CUTLASS FOLDER --gpu h100
python FOLDER/record.py > benchmarks/on_gpu/winners.jsonl
"""

import warpsim
from benchmarks.on_gpu.build import HERE, Keys, build, command_line
from tests.recorded import json_lines


def winner(gpu: str, recorded: Keys) -> Keys:
    best = warpsim.tune({"gpu": gpu, "problem": recorded["problem"], "types": recorded["types"]}).iloc[0]
    scenario = best["scenario"] | {"epilogue": {"alpha": 1, "beta": 0}}
    return {"scenario": scenario, "chosen_by": "warpsim", "timing": best["timing"], "cublas": True}


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--gpu", choices=["h100", "h200"], required=True)
    arguments = parser.parse_args()
    cases = json_lines(HERE / "winners.jsonl")
    problems = {repr((s["problem"], s["types"])): s for s in (case["scenario"] for case in cases)}
    winners = [winner(arguments.gpu, scenario) for scenario in problems.values()]
    build(winners, arguments.cutlass, arguments.folder)
