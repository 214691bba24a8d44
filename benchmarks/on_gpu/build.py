"""Compiles scenarios' CUTLASS types for the H100 into a folder that holds all that record.py needs. Needs no GPU."""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from warpsim.explore.cutlass_text import LAYOUTS
from warpsim.explore.cutlass_type import cutlass_source

HERE = Path(__file__).parent
FLAGS = "-std=c++17 -O3 -DNDEBUG --expt-relaxed-constexpr -gencode=arch=compute_90a,code=sm_90a -shared"
SEPARATE_STATICS = "-Xcompiler=-fPIC,-fno-gnu-unique"


def command_line(description: str | None) -> argparse.ArgumentParser:
    """With the `cutlass` and the `folder` that `build` takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cutlass", type=Path, help="CUTLASS 4.2: the folder above include/ and tools/")
    parser.add_argument("folder", type=Path)
    return parser


def build(cases: list[dict[str, Any]], cutlass: Path, folder: Path, *flags: str) -> None:
    """Each case has a `scenario` with all of its kernel's keys. `cutlass` is the folder above include/ and tools/.

    A case whose kernel doesn't compile is left out, after nvcc has said why.
    """
    folder.mkdir(parents=True, exist_ok=True)
    includes = [f"-I{cutlass / 'include'}", f"-I{cutlass / 'tools/util/include'}"]
    command = ["nvcc", *FLAGS.split(), SEPARATE_STATICS, *includes, *flags]
    libraries = [_write_source(case["scenario"], folder).with_suffix(".so") for case in cases]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        missing = {library for library in libraries if not library.exists()}
        list(pool.map(subprocess.run, ([*command, path.with_suffix(".cu"), "-o", path] for path in missing)))
    listed = [case | {"library": path.name} for case, path in zip(cases, libraries, strict=True) if path.exists()]
    print(f"Built the kernels of {len(listed)} cases out of {len(cases)}")
    (folder / "cases.json").write_text(json.dumps(listed))
    for script in HERE / "record.py", HERE / "nsight.py", HERE.parents[1] / "tests/recorded.py":
        shutil.copy(script, folder)


def _write_source(scenario: dict[str, Any], folder: Path) -> Path:
    kernel, printed = scenario["kernel"], cutlass_source(scenario)
    macros = {
        "HOPPER": kernel["op"] == "wgmma",
        "PARALLEL": kernel.get("split_k_mode") == "parallel",
        "STREAM_K": kernel.get("split_k_mode") == "stream_k",
        "SWAPPED": kernel.get("swap_ab"),
        "GROUPED": "groups" in scenario,
        "NARROW": "Reordered" in printed,
        "BIAS": "bias" in scenario["types"],
        "TREE": "Sm90EVT" in printed,
        "TENSOR_SCALES": set(scenario.get("scales", {}).values()) == {"tensorwise"},
        "BLOCK_SCALES": "ScaleConfig" in printed,
        f"SPARSE {LAYOUTS[scenario['layouts']['a']]}": "sparsity" in scenario,
    }
    lines = [line for line in printed.splitlines() if not line.startswith("//")]
    lines += [f"#define {macro}" for macro, applies in macros.items() if applies]
    text = "\n".join([*lines, (HERE / "harness.cuh").read_text()])
    source = folder / f"{hashlib.sha256(text.encode()).hexdigest()[:12]}.cu"
    source.write_text(text)
    return source
