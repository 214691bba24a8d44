"""Runs programs as `warpsim profile` does, but in this process."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from warpsim.hosts.options import Options
from warpsim.hosts.programs import profile_program
from warpsim.ptx.sources import find_nvcc

PROGRAMS = Path(__file__).parents[2] / "data" / "cuda"
needs_cc = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler")
needs_nvcc = pytest.mark.skipif(sys.platform != "linux" or not find_nvcc(), reason="needs Linux and nvcc")


def profiled(*command, flags=(), timing=None, gpu="h100"):
    return profile_program(list(map(str, command)), Options(gpu, timing), nvcc_flags=list(map(str, flags)))


def built(source, folder, *flags):
    """As a user's own build would."""
    program = folder / source.stem
    subprocess.run([find_nvcc(), "-w", "-arch=sm_90a", "-lineinfo", source, "-o", program, *flags], check=True)
    return program


def recorded(name):
    return (PROGRAMS / f"{name}.txt").read_text()
