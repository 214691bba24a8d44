"""Whole programs under Nsight Compute on a GPU, and under `warpsim profile` anywhere.

    python -m benchmarks.programs record BATCH     on the GPU; it needs only the standard library, nvcc and ncu
    python -m benchmarks.programs score BATCH      anywhere with nvcc and Triton; --cases lists every launch

A batch is a folder under batches/ of CUDA programs and Triton scripts. Write down a new batch's score before looking
at its cases: only that first look says how well unseen kernels are timed.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.on_gpu import nsight

BATCHES = Path(__file__).with_name("batches")
NVCC = ["nvcc", "-std=c++17", "-O3", "-arch=sm_90a", "-cudart", "shared"]
INSTRUCTIONS = "smsp__inst_executed.sum"
REPEATS = 3


class Case(NamedTuple):
    name: str
    recorded: dict
    simulated: dict

    def error(self, figure: str = "cycles") -> float:
        return self.simulated[figure] / self.recorded[figure] - 1


def command_for(source: Path, folder: str) -> list[str]:
    if source.suffix == ".py":
        return [sys.executable, "-B", str(source)]
    subprocess.run([*NVCC, source, "-o", program := f"{folder}/{source.stem}"], check=True)
    return [program]


def gpu_name() -> str:
    """As its model is called, such as h100."""
    title = subprocess.check_output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True)
    return title.split()[1].lower()


def record(source: Path, command: list[str]) -> list[dict]:
    """Each launch's median over some runs of the program. PyTorch's own kernels are left out."""
    names = re.findall(r"@triton\.jit\ndef (\w+)", source.read_text())
    only = ["--kernel-name", f"regex:^({'|'.join(names)})$"] if names else []
    runs = [nsight.profile([*only, *command], [nsight.CYCLES, INSTRUCTIONS]) for _ in range(REPEATS)]
    return [
        {"kernel": same[0].kernel.removeprefix("void ").partition("(")[0]}
        | {"cycles": nsight.median(same, nsight.CYCLES), "instructions": nsight.median(same, INSTRUCTIONS)}
        for same in zip(*runs, strict=True)
    ]


def simulate(source: Path, command: list[str], timing: str, folder: str) -> Iterator[Case]:
    recorded = json.loads(source.with_suffix(".json").read_text())
    file = f"{folder}/{source.stem}.json"
    profile = [sys.executable, "-m", "warpsim", "profile", "--gpu", recorded["gpu"], "--timing", timing, "--json", file]
    if (done := subprocess.run([*profile, "--", *command], capture_output=True, text=True)).returncode:
        sys.exit(f"{source}: {done.stderr}")
    launches = json.loads(Path(file).read_text())["launches"]
    for number, (real, ours) in enumerate(zip(recorded["launches"], launches, strict=True)):
        yield Case(f"{source.stem} {number} {real['kernel']}", real, ours)


def summary(cases: list[Case], figure: str) -> dict[str, float]:
    errors = [abs(case.error(figure)) for case in cases]
    p90 = statistics.quantiles(errors, n=10, method="inclusive")[-1]
    return {"mean": round(statistics.mean(errors), 4), "p90": round(p90, 4), "worst": round(max(errors), 4)}


def quote_in_reports(cases: list[Case], source: Path, timing: str) -> None:
    """The H100 and the H200 have the same SMs, so a report on either quotes it, and names the one that it is from."""
    from warpsim.analysis.accuracy import publish

    gpu = json.loads(source.with_suffix(".json").read_text())["gpu"]
    figures = {"cases": len(cases), **summary(cases, "cycles"), "on": gpu.upper()}
    publish({f"{name} ptx {timing}": figures for name in ("h100", "h200")})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["record", "score"])
    parser.add_argument("batch", choices=sorted(path.name for path in BATCHES.iterdir() if path.is_dir()))
    parser.add_argument("--only", default="*", help="a pattern for the programs' names")
    parser.add_argument("--timing", default="detailed", choices=["detailed", "fast"])
    parser.add_argument("--cases", action="store_true")
    parser.add_argument("--publish", action="store_true", help="have reports quote this score, if it is a first look")
    args = parser.parse_args()
    sources = sorted(path for path in (BATCHES / args.batch).glob(f"{args.only}.*") if path.suffix in (".cu", ".py"))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        programs = list(zip(sources, pool.map(partial(command_for, folder=folder), sources), strict=True))
        if args.action == "record":
            for source, command in programs:
                lines = ",\n".join(map(json.dumps, record(source, command)))
                source.with_suffix(".json").write_text(f'{{"gpu": "{gpu_name()}", "launches": [\n{lines}\n]}}\n')
            return
        cases = [case for program in programs for case in simulate(*program, args.timing, folder)]
    for figure in "cycles", "instructions":
        print(f"{figure} of {len(cases)} launches:", *(f"{k} {v:.1%}" for k, v in summary(cases, figure).items()))
    if args.publish:
        quote_in_reports(cases, sources[0], args.timing)
    if args.cases:
        for case in cases:
            cycles = f"{case.recorded['cycles']:9,} {case.simulated['cycles']:9,} {case.error():+6.0%}"
            print(f"{case.name[:60]:60} {cycles}  instructions {case.error('instructions'):+5.0%}")


if __name__ == "__main__":
    main()
