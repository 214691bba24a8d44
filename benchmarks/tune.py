"""How much slower than the fastest recorded kernel the tuner's pick runs on the H100, beside nvMatmulHeuristics' pick.

Each contest is one `common_` problem and all the recorded kernels of one operand type. Then one whole search is timed.
"""

import argparse
import statistics
import time
from collections import defaultdict
from typing import Any

import warpsim
from benchmarks.nv_heuristics import predicted_seconds
from tests import recorded

SEARCHED = {"gpu": "h100", "problem": {"m": 4096, "n": 4096, "k": 4096}}

Case = dict[str, Any]


def contests() -> dict[tuple[str, str], list[Case]]:
    grouped = defaultdict(list)
    for case in recorded.cases("timings"):
        if case["kind"].startswith("common_"):
            grouped[case["scenario"]["types"]["a"], case["kind"]].append(case)
    return dict(sorted(grouped.items()))


def our_pick(cases: list[Case], effort: float) -> Case:
    points = [{"name": number} | case["scenario"] for number, case in enumerate(cases)]
    return cases[warpsim.tune({"gpu": "h100"}, among=points, effort=effort, top=1, jobs=1)["name"][0]]


def their_pick(cases: list[Case]) -> Case | None:
    """Among the kernels that it gives a time for."""
    estimates = [(seconds, case) for case in cases if (seconds := predicted_seconds(case["scenario"]))]
    return min(estimates, key=lambda pair: pair[0])[1] if estimates else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", type=float, default=1.0, help="for the contests; 0.01 confirms nothing in detail")
    effort = parser.parse_args().effort
    print("| Operands | Problem | Kernels | warpsim | nvMatmulHeuristics |\n|---|---|--:|--:|--:|")
    losses = []
    for (operands, kind), cases in contests().items():
        best = min(case["seconds"] for case in cases)
        losses.append([pick and pick["seconds"] / best - 1 for pick in (our_pick(cases, effort), their_pick(cases))])
        cells = ("none" if loss is None else f"{loss:.1%}" for loss in losses[-1])
        print(f"| {operands} | {kind.removeprefix('common_')} | {len(cases)} | {' | '.join(cells)} |", flush=True)
    ours, theirs = ([loss for loss in column if loss is not None] for column in zip(*losses, strict=True))
    print(f"| Mean | | | {statistics.mean(ours):.1%} | {statistics.mean(theirs):.1%} |")
    print(f"| Worst | | | {max(ours):.1%} | {max(theirs):.1%} |")
    start = time.process_time()
    count = len(warpsim.tune(SEARCHED, jobs=1))
    print(f"\nA search at 4096 cubed timed {count} kernels in {time.process_time() - start:.0f} s of CPU time.")


if __name__ == "__main__":
    main()
