"""What a program's dynamic symbols say about whether it can run."""

import re
import shutil
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from warpsim.hosts.cuda.signatures import RUNTIMES
from warpsim.hosts.cuda.status import UnsupportedError
from warpsim.ptx.resources import in_packages

LIBRARIES = {
    "cublas": "cuBLAS",
    "cudnn": "cuDNN",
    "cufft": "cuFFT",
    "curand": "cuRAND",
    "cusolver": "cuSOLVER",
    "cusparse": "cuSPARSE",
    "cutensor": "cuTENSOR",
    "nccl": "NCCL",
    "npp": "NPP",
    "nvjpeg": "nvJPEG",
    "nvshmem": "NVSHMEM",
}
"""NVIDIA's libraries, by the start of their files' and functions' names. Their kernels are machine code."""
_CUDA_CALL = re.compile(r"(__cuda|cuda|cu)[A-Z]\w{1,70}")


def library_in(name: str) -> str | None:
    """The title of the NVIDIA library to which a file or a function belongs, if any."""
    return next((title for start, title in LIBRARIES.items() if name.removeprefix("lib").startswith(start)), None)


def closed_library(user: str, title: str) -> UnsupportedError:
    return UnsupportedError(
        f"{user} uses {title}, whose kernels are NVIDIA's machine code, and warpsim runs only PTX. "
        "Leave those calls out, or compute their results on the host; CUTLASS, CUB and Thrust do run"
    )


def static_runtime(user: str) -> UnsupportedError:
    return UnsupportedError(
        f"{user} has NVIDIA's CUDA runtime linked into it, which needs a real GPU. "
        "Link it again with nvcc -cudart shared, or in CMake with -DCMAKE_CUDA_RUNTIME_LIBRARY=Shared"
    )


def check_linking(command: str, title: str | None = None) -> set[str]:
    """Returns the CUDA functions that it imports. What it loads or starts later is refused when that first calls."""
    if not (path := shutil.which(command)):
        return set()
    title = title or command
    needed, symbols = _dynamic_names(Path(path))
    runtimes = {int(found[1]) for name in needed if (found := re.match(r"libcudart\.so\.(\d+)", name))}
    if others := runtimes.difference(RUNTIMES):
        known = " or ".join(map(str, RUNTIMES))
        raise UnsupportedError(f"{title} is linked to CUDA {min(others)}'s runtime: build it with CUDA {known}")
    for library in set(map(library_in, needed)).intersection(map(library_in, symbols)):
        if library:
            raise closed_library(title, library)
    return set(filter(_CUDA_CALL.fullmatch, symbols))


def installed_runtimes() -> list[Path]:
    """NVIDIA's wheels. Python packages that were linked to one must still load when ours stands in for it."""
    return list(map(Path, in_packages(("nvidia/*/lib/libcudart.so.*",))))


def cuda_symbols(path: Path) -> set[str]:
    return set(filter(_CUDA_CALL.fullmatch, _dynamic_names(path)[1]))


def _dynamic_names(path: Path) -> tuple[list[str], list[str]]:
    """The libraries that it needs, and if any is NVIDIA's, its dynamic symbols. A script has neither."""
    try:
        with path.open("rb") as file:
            elf: Any = ELFFile(file)
            tags = [tag for section in elf.iter_sections("SHT_DYNAMIC") for tag in section.iter_tags()]
            needed = [tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"]
            if not any(name.startswith("libcuda") or library_in(name) for name in [path.name, *needed]):
                return needed, []
            return needed, [symbol.name for table in elf.iter_sections("SHT_DYNSYM") for symbol in table.iter_symbols()]
    except (OSError, ELFError):
        return [], []
