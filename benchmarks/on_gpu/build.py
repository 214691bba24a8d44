"""Compiles scenarios' CUTLASS types for the H100 into a folder that holds all that record.py needs. Needs no GPU."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from warpsim.explore.cutlass_type import cutlass_source

HERE = Path(__file__).parent
FLAGS = "-std=c++17 -O3 -DNDEBUG --expt-relaxed-constexpr -gencode=arch=compute_90a,code=sm_90a -shared"
SEPARATE_STATICS = "-Xcompiler=-fPIC,-fno-gnu-unique"


def build(cases: list[dict[str, Any]], cutlass: Path, folder: Path) -> None:
    """Each case has a `scenario` with all of its kernel's keys. `cutlass` is the folder above include/ and tools/."""
    folder.mkdir(parents=True, exist_ok=True)
    listed = [case | {"library": _library(case["scenario"], cutlass, folder)} for case in cases]
    (folder / "cases.json").write_text(json.dumps(listed))
    for script in HERE / "record.py", HERE.parents[1] / "tests/recorded.py":
        shutil.copy(script, folder)


def _library(scenario: dict[str, Any], cutlass: Path, folder: Path) -> str:
    kernel = scenario["kernel"]
    lines = [line for line in cutlass_source(scenario).splitlines() if not line.startswith("//")]
    lines += ["#define HOPPER"] * (kernel["op"] == "wgmma")
    lines += ["#define PARALLEL"] * (kernel.get("split_k_mode") == "parallel")
    text = "\n".join([*lines, (HERE / "harness.cuh").read_text()])
    library = folder / f"{hashlib.sha256(text.encode()).hexdigest()[:12]}.so"
    if not library.exists():
        source = library.with_suffix(".cu")
        source.write_text(text)
        includes = [f"-I{cutlass / 'include'}", f"-I{cutlass / 'tools/util/include'}"]
        subprocess.run(["nvcc", *FLAGS.split(), SEPARATE_STATICS, *includes, source, "-o", library], check=True)
    return library.name
