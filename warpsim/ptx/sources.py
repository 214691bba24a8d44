"""PTX from a string, from a file, or from a .cu file by way of nvcc."""

import linecache
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from warpsim.errors import WarpsimError
from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import HOPPER
from warpsim.ptx.resources import in_packages
from warpsim.ptx.syntax import MAX_CHARACTERS

NVCC_SECONDS = 600
QUOTED_LINES = 12
INSTALL_NVCC = "pip install 'cuda-toolkit[nvcc,cccl]==13.0.*'"
SOURCE_SUFFIXES = (".cu", ".cuh", ".h", ".hpp", ".cpp", ".py")


def architecture(gpu: Gpu) -> str:
    return f"sm_{gpu.compute_capability}" + ("a" if gpu.compute_capability >= HOPPER else "")


def path_in(source: str | bytes | os.PathLike[str]) -> Path | None:
    """A string is a path if it has a file's suffix, and else the PTX itself."""
    if isinstance(source, os.PathLike) or (
        isinstance(source, str) and source.lower().endswith((".ptx", ".cu")) and "\n" not in source
    ):
        return Path(source)
    if not isinstance(source, str | bytes):
        raise WarpsimError(f"ptx is the text of a kernel or a path, not {type(source).__name__}")
    return None


def as_text(source: str | bytes) -> str:
    """NVRTC ends its PTX with a NUL."""
    text = source if isinstance(source, str) else source.decode(errors="replace")
    return text.removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}").rstrip("\0")


def read_ptx(path: Path, gpu: Gpu) -> str:
    try:
        with path.open("rb") as file:
            contents = file.read(MAX_CHARACTERS + 1)
    except (OSError, ValueError) as error:
        raise WarpsimError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if b"\0" in contents.rstrip(b"\0"):
        raise WarpsimError(f"{path} is not UTF-8 text: warpsim reads PTX and CUDA C++, and no cubin or UTF-16")
    return as_text(_compiled(path, gpu) if path.suffix.lower() == ".cu" else contents)


def source_text(path: Path) -> list[str]:
    """The lines of a file that the PTX was compiled from, or none. A notebook's cell is only in Python's cache."""
    if str(path) in linecache.cache and not path.exists():
        return linecache.getlines(str(path))
    try:
        readable = path.suffix.lower() in SOURCE_SUFFIXES and path.is_file() and path.stat().st_size <= MAX_CHARACTERS
        return as_text(path.read_text("utf-8", "replace")).split("\n") if readable else []
    except (OSError, ValueError):
        return []


def find_nvcc() -> str | None:
    return shutil.which("nvcc") or next(iter(in_packages(["nvidia/cu*/bin/nvcc"])), None)


def require_nvcc(needer: object) -> str:
    if not (nvcc := find_nvcc()):
        raise WarpsimError(f"{needer} needs nvcc, which is not on the PATH. This installs it: {INSTALL_NVCC}")
    return nvcc


def library_flags(nvcc: str) -> list[str]:
    """The nvcc from PyPI looks for its libraries in lib64, and has them in lib."""
    return [f"-L{path.parent}" for path in Path(nvcc).parent.parent.glob("lib/libcudadevrt.a")]


def plain_copy(path: Path, text: bytes, copy: Path, display_name: str) -> dict[str, str]:
    """nvcc puts file names into shell commands, so it gets a copy. It finds headers by the environment returned."""
    quoted = re.sub(r'["\\\n\r]', "?", display_name).encode(errors="replace")  # ptxas can't read these, even escaped
    copy.write_bytes(b'#line 1 "' + quoted + b'"\n' + text.removeprefix(b"\xef\xbb\xbf"))
    return os.environ | {"CPATH": os.pathsep.join(filter(None, [str(path.absolute().parent), os.environ.get("CPATH")]))}


def _compiled(path: Path, gpu: Gpu) -> bytes:
    options = ["-O3", "-lineinfo", "-ptx", f"-arch={architecture(gpu)}"]
    nvcc = require_nvcc(path)
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "kernel.cu"), Path(folder, "kernel.ptx")
        environment = plain_copy(path, path.read_bytes(), source, path.name)
        try:
            command = [nvcc, *options, source.name, "-o", output.name]
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, timeout=NVCC_SECONDS, check=False
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise WarpsimError(f"nvcc could not compile {path}: {error}") from None
        if done.returncode:
            complaint = (done.stderr + done.stdout).decode(errors="replace").strip().splitlines()[:QUOTED_LINES]
            raise WarpsimError("\n".join([f"nvcc could not compile {path}:", *complaint]))
        return output.read_bytes()
