"""Builds a .cu file as a program."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from warpsim.errors import WarpsimError
from warpsim.hardware.model import Gpu
from warpsim.hosts.cuda.executables import closed_library, library_in
from warpsim.hosts.cuda.signatures import RUNTIMES
from warpsim.ptx.sources import INSTALL_NVCC, architecture, library_flags, plain_copy, require_nvcc

_TARGETS = re.compile(r"-arch|--gpu-architecture|-gencode|--generate-code")
_NATIVE = re.compile(r"^(-arch=|--gpu-architecture=|)native$")
_OPTIMISES = re.compile(r"-O\d?|--optimize.*")
_PLAIN = re.compile(r"[\w./+-]+", re.ASCII)
_DEBUGS = ("-G", "--device-debug")
_QUOTED_LINES = 40


def is_source(program: str) -> bool:
    return program.lower().endswith(".cu")


def build(source: Path, flags: Sequence[str], gpu: Gpu, libraries: str, scratch: Path) -> Path:
    """It is linked to the stand-ins in `libraries`, since NVIDIA's wheels have no libcuda.so or libcudart.so."""
    try:
        text = source.read_bytes()
    except OSError as error:
        raise WarpsimError(f"cannot read {source}: {error.strerror}") from None
    if b"\0" in text:
        raise WarpsimError(f"{source} is not UTF-8 text, which nvcc needs: save it as that")
    nvcc = require_nvcc(source)
    folder = Path(tempfile.mkdtemp(prefix="build-", dir=scratch))
    version = re.search(r"release (\d+)", _run([nvcc, "--version"]).stdout)
    if not version or int(version[1]) not in RUNTIMES:
        versions = " or ".join(map(str, RUNTIMES))
        raise WarpsimError(f"{nvcc} is not from CUDA {versions}. This installs one: {INSTALL_NVCC}")
    program, environment, named = folder / "program", None, source.absolute()
    if source.suffix != ".cu" or not _PLAIN.fullmatch(str(named)):
        environment = plain_copy(named, text, copy := folder / "program.cu", str(named))
        named = copy
    (folder / "libcudart.so").symlink_to(f"{libraries}/libcudart.so.{version[1]}")
    searched = [f"-L{folder}", f"-L{libraries}", *library_flags(nvcc)]
    linking = ["-cudart=shared", *searched, f"-Xlinker=-rpath-link,{libraries}", "-lcuda"]
    flags = [_NATIVE.sub(rf"\g<1>{architecture(gpu)}", flag) for flag in flags]
    done = _run([nvcc, *_defaults(flags, gpu), str(named), "-o", str(program), *linking, *flags], environment)
    if done.returncode:
        raise _failure(source, done.stdout)
    if not os.access(program, os.X_OK):
        raise WarpsimError(f"nvcc made no program of {source}: leave flags such as -o and -c out of --nvcc")
    sys.stderr.write(done.stdout)
    return program.rename(folder / (source.stem.strip(".") or "program"))


def _defaults(flags: Sequence[str], gpu: Gpu) -> list[str]:
    """The default flags, less any that the user's own replace."""
    is_replaced = {
        "-O3": any(map(_OPTIMISES.fullmatch, flags)),
        "-lineinfo": any(flag in _DEBUGS for flag in flags),
        f"-arch={architecture(gpu)}": any(map(_TARGETS.match, flags)),
    }
    return [flag for flag, replaced in is_replaced.items() if not replaced]


def _failure(source: Path, output: str) -> WarpsimError:
    for name in re.findall(r"(\w+)\.h: No such file|undefined reference to .(\w+)|cannot find -l(\w+)", output):
        if (library := library_in("".join(name))) and name[0] != "curand_kernel":
            return closed_library(str(source), library)
    if re.search(r"undefined reference to .main\b", output):
        return WarpsimError(f"{source} has no main function: write one, or run a kernel alone with warpsim.launch")
    lines = output.strip().splitlines()[:_QUOTED_LINES]
    if "undefined reference" in output or "Unresolved extern" in output:
        lines.append('Further files and libraries go in --nvcc, as in --nvcc "-rdc=true other.cu".')
    if "Unsupported gpu architecture" in output:
        lines.append("CUDA 13 builds for sm_75 and later: for an older GPU, put CUDA 12's nvcc on the PATH.")
    return WarpsimError("\n".join([f"nvcc could not build {source}:", *lines]))


def _run(command: list[str], environment: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        return subprocess.run(command, env=environment, text=True, errors="replace", check=False, **pipes)  # type: ignore[call-overload]
    except OSError as error:
        raise WarpsimError(f"cannot run {command[0]}: {error.strerror}") from None
