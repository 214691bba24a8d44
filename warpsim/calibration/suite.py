"""Building the microbenchmarks with nvcc, and running them on the first GPU that CUDA can see."""

import json
import logging
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

import loky

from warpsim.calibration.measurements import Measurements
from warpsim.errors import WarpsimError
from warpsim.ptx.sources import library_flags, require_nvcc

SOURCES = Path(__file__).parent / "cuda"
BUILD_SECONDS, RUN_SECONDS = 900, 120
ANY = range(61, 1000)
CAPABILITIES = {
    "pipes": ANY,
    "mma": range(70, ANY.stop),
    "lsu": ANY,
    "control": ANY,
    "launch": ANY,
    "latency": ANY,
    "bandwidth": ANY,
    "sharing": ANY,
    "dram": range(80, ANY.stop),
    "queues": range(80, ANY.stop),
    "cluster": range(90, ANY.stop),
    "tma": range(90, 91),
    "wgmma": range(90, 91),
}
"""The compute capabilities that each program runs on."""

log = logging.getLogger("warpsim")


def describe_device() -> Measurements:
    with tempfile.TemporaryDirectory() as folder:
        program = build("device", Path(folder))
        try:
            return _run(program)
        except WarpsimError as error:
            raise WarpsimError(f"calibrating needs an NVIDIA GPU, with a driver as new as nvcc: {error}") from None


def measure(device: Measurements) -> Measurements:
    """Builds all at once, and then runs one at a time. A program that fails costs only its own measurements."""
    capability = cast(int, device["device.compute_capability"])
    names = [name for name, capabilities in CAPABILITIES.items() if capability in capabilities]
    measurements: Measurements = {}
    with tempfile.TemporaryDirectory() as folder:
        log.info("Building %d microbenchmarks for sm_%d", len(names), capability)
        with ThreadPoolExecutor(loky.cpu_count()) as pool:
            builds = {name: pool.submit(build, name, Path(folder), capability) for name in names}
        for name, built in builds.items():
            log.info("Measuring %s", name)
            try:
                measurements |= _run(built.result())
            except WarpsimError as error:
                log.warning("warning: going on without %s: %s", name, error)
    if not measurements:
        raise WarpsimError(f"no microbenchmark ran on this GPU, of compute capability {capability / 10}")
    return measurements


def build(name: str, folder: Path, capability: int | None = None) -> Path:
    target = f"{capability}a" if capability == 90 else capability  # wgmma needs the a
    flags = [f"-DSM={capability}", f"-gencode=arch=compute_{target},code=sm_{target}"] if capability else []
    nvcc = require_nvcc("calibrating an NVIDIA GPU")
    program = folder / f"{name}.exe"
    flags += library_flags(nvcc)
    _output([nvcc, "-std=c++17", "-O2", *flags, "-o", str(program), str(SOURCES / f"{name}.cu")], BUILD_SECONDS)
    return program


def _run(program: Path) -> Measurements:
    lines = (line.partition(" ") for line in _output([str(program)], RUN_SECONDS).splitlines())
    try:
        return {name: json.loads(value) for name, _, value in lines}
    except json.JSONDecodeError as error:
        raise WarpsimError(f"{program.stem} printed {error.doc!r:.60} in place of a number") from None


def _output(command: Sequence[str], seconds: float) -> str:
    name = Path(command[0]).stem
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=seconds)
    except subprocess.TimeoutExpired:
        raise WarpsimError(f"{name} took more than {seconds} s: is something else using the machine?") from None
    if done.returncode:
        raise WarpsimError(f"{name} failed: {done.stderr.strip()[:1000] or f'exit status {done.returncode}'}")
    return done.stdout
