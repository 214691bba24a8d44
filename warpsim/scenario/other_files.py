"""Files that people give where a scenario belongs, each with what to do instead."""

import os
from pathlib import Path

from warpsim.errors import WarpsimError

STORED_RESULT = "a stored result, not a scenario: open it with `warpsim show report`, `warpsim compare` or warpsim.load"
_KERNEL = "not a scenario: write one that names it under `ptx`, with its `grid`, `block` and `args`"
_EXAMPLE = "`warpsim examples h100_ptx_sgemm`"
_CURES = {
    ".cu": f"CUDA source, {_KERNEL}, as {_EXAMPLE} does, or give a whole program to `warpsim profile`",
    ".ptx": f"PTX, {_KERNEL}, as {_EXAMPLE} does",
    ".cuh .h .hpp .c .cc .cpp": "C++ source, not a scenario: a scenario names a kernel's .cu file under `ptx`",
    ".cubin .fatbin .sass .o .so .exe": "machine code, not a scenario: a scenario names a .ptx or .cu file under `ptx`",
    ".py .ipynb": "a Python program, not a scenario: run it with `warpsim profile`, or use warpsim.launch",
    ".npy": "an array, not a scenario: give it as an operand, with --set data.a=FILE, or to `warpsim compare`",
    ".npz": "an archive of arrays, not a scenario: give operands with --set data.a=FILE, and a trace to `warpsim show`",
    ".pt .pth .safetensors": "a file of tensors, not a scenario: save each operand or output with np.save",
    ".csv .xlsx": "a table, not a scenario: warpsim.load reads a sweep's CSV, and `warpsim sweep --out` resumes it",
    ".html .png .svg .pdf .gz": "a page, picture or trace for other programs, not a scenario or a stored result",
}
_BY_SUFFIX = {suffix: cure for suffixes, cure in _CURES.items() for suffix in suffixes.split()}


def refuse_other_kinds(path: Path) -> None:
    """Some of them would pass for YAML, with mistakes that mislead."""
    if os.path.isdir(path):  # noqa: PTH112 - Path's own raises for a name that is too long
        cure = STORED_RESULT if (path / "result.json").exists() else "a folder, not a scenario: name a file in it"
        raise WarpsimError(f"{path} is {cure}")
    if cure := _BY_SUFFIX.get(path.suffix.lower(), ""):
        raise WarpsimError(f"{path} is {cure}")
