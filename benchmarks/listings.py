"""The model of ptxas against ptxas: the instructions of each kind in every recorded PTX kernel, and in its loops.

    python -m benchmarks.listings [--cases]

It needs no GPU, only Triton, whose ptxas and cuobjdump it runs. NVIDIA's listing is read for its mnemonics and its
branches alone.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tests import recorded_ptx, recorded_triton
from warpsim.hardware.catalogue import load_gpu
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Op, Unit
from warpsim.program.program import Program
from warpsim.ptx.lowering.emitter import Geometry
from warpsim.ptx.resources import in_packages
from warpsim.runtime.module import load_module

MNEMONICS = {
    "global": "LDG|STG|LDGSTS|ATOMG|REDG?|LD|ST",
    "shared": "LDS|STS|LDSM|STSM|ATOMS",
    "local": "LDL|STL",
    "shuffle": "SHFL",
    "matrix": "[HIQD]G?MMA|IDP",
    "branch": "BRA",
}
"""Of each kind. The rest is "other", which is nearly all arithmetic."""
LINE = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(@\S+ +)?(\w+)(.*?);")
CLOSE = 0.1


class Step(NamedTuple):
    kind: str
    target: int | None
    """The place in the listing to which it branches."""


def real_steps(ptx: str, entry: str, folder: str) -> list[Step]:
    """Up to the last exit, after which come padding and slow paths."""
    (ptxas,), (dump,) = (in_packages([f"triton/backends/nvidia/bin/{tool}"]) for tool in ("ptxas", "cuobjdump"))
    source, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
    source.write_text(re.sub(r"(?m)^\.version .*", ".version 8.7", ptx))  # Triton's ptxas is older than nvcc's
    subprocess.run([ptxas, "--gpu-name=sm_90a", f"--entry={entry}", source, "-o", cubin], check=True)
    tools = {"PATH": Path(dump).parent}
    lines = LINE.findall(
        subprocess.check_output([dump, "-sass", cubin], text=True, env=tools, stderr=subprocess.DEVNULL)
    )
    places = {int(address, 16): place for place, (address, *_) in enumerate(lines)}
    steps = []
    for _, guard, mnemonic, rest in lines[: max(n for n, line in enumerate(lines) if line[2] == "EXIT") + 1]:
        kind = next((kind for kind, names in MNEMONICS.items() if re.fullmatch(names, mnemonic)), "other")
        target = places[int(rest.rpartition("0x")[2], 16)] if kind == "branch" else None
        steps.append(Step("other" if guard.strip() == "@!PT" else kind, target))
    return steps


def our_steps(program: Program) -> list[Step]:
    return [Step(_kind(i), i.target.pc if i.op == Op.BRANCH and i.target else None) for i in program.instructions]


def _kind(i: Instruction) -> str:
    if i.unit == Unit.MEMORY:
        return "local" if Flag.LOCAL in i.flags else "global" if i.global_ else "shared"
    if i.op in (Op.BRANCH, Op.SLOW_PATH):
        return "branch"
    return "matrix" if i.atom else "shuffle" if i.op == Op.SHUFFLE else "other"


def counts(steps: list[Step]) -> Iterator[tuple[str, Counter[str]]]:
    looping = {n for end, step in enumerate(steps) if step.target is not None for n in range(step.target, end + 1)}
    for part, chosen in ("whole", steps), ("loops", [steps[n] for n in looping]):
        yield part, Counter(step.kind for step in chosen) + Counter(all=len(chosen))


def compare(case: dict, ptx: str, folder: str) -> Iterator[dict]:
    geometry = Geometry(tuple(case["block"]), tuple(case.get("cluster", (1, 1, 1))))
    grid = tuple(case["grid"])
    ours = dict(counts(our_steps(load_module(ptx, load_gpu("h100")).kernel(case["entry"], geometry, grid).timed)))
    for part, real in counts(real_steps(ptx, case["entry"], folder)):
        for kind, count in real.items():
            yield {"name": case["name"], "part": part, "kind": kind, "real": count, "ours": ours[part][kind]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", action="store_true", help="list the counts that are over 10%% off")
    args = parser.parse_args()
    kernels = [(case, recorded_ptx.member(case["ptx"])) for case in recorded_ptx.cases("values")]
    kernels += [(case, recorded_triton.member(case["ptx"])) for case in recorded_triton.cases()]
    with tempfile.TemporaryDirectory() as folder:
        rows = pd.DataFrame(row for case, ptx in kernels for row in compare(case, ptx.decode(), folder))
    rows["error"] = rows["ours"] / rows["real"] - 1
    rows["size"], rows["close"] = rows["error"].abs(), rows["error"].abs() <= CLOSE
    figures = {"kernels": ("name", "size"), "median": ("size", "median"), "within 10%": ("close", "mean")}
    print(rows.groupby(["part", "kind"]).agg(**figures, bias=("error", "median")).round(3))
    if args.cases:
        print(rows[~rows["close"]].drop(columns=["size", "close"]).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
