"""Compiles scenarios' CUTLASS types for the H100 into a folder that holds all that record.py needs. Needs no GPU."""

import argparse
import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.on_gpu.nvcc import MORE_FLAGS, compile_folder
from warpsim.explore.cutlass.source import cutlass_source
from warpsim.explore.cutlass.spelling import LAYOUTS

HERE = Path(__file__).parent

Keys = dict[str, Any]


def command_line(description: str | None) -> argparse.ArgumentParser:
    """With the `cutlass` and the `folder` that `build` takes."""
    parser = argparse.ArgumentParser(description=description)
    help_ = "CUTLASS 4.2: the folder above include/ and tools/. Without it, compile later with FOLDER/nvcc.py"
    parser.add_argument("cutlass", type=Path, nargs="?", help=help_)
    parser.add_argument("folder", type=Path)
    return parser


def build(cases: list[Keys], cutlass: Path | None, folder: Path, *flags: str) -> None:
    """Each case has a `scenario` with all of its kernel's keys."""
    folder.mkdir(parents=True, exist_ok=True)
    listed = [case | {"library": _write_source(case["scenario"], folder).with_suffix(".so").name} for case in cases]
    (folder / "cases.json").write_text(json.dumps(listed))
    (folder / MORE_FLAGS).write_text("\n".join(flags))
    for script in HERE / "nvcc.py", HERE / "record.py", HERE / "nsight.py", HERE.parents[1] / "tests/recorded.py":
        shutil.copy(script, folder)
    if cutlass:
        compile_folder(folder, cutlass)


def build_drawn(description: str, draw: Callable[[str, Random], Iterator[Keys]], *flags: str) -> None:
    """The whole command of a script that draws its cases for a GPU, from a seed."""
    parser = command_line(description)
    parser.add_argument("--gpu", choices=["h100", "h200"], required=True)
    parser.add_argument("--seed", type=int, required=True)
    arguments = parser.parse_args()
    build(list(draw(arguments.gpu, Random(arguments.seed))), arguments.cutlass, arguments.folder, *flags)


def _write_source(scenario: Keys, folder: Path) -> Path:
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
