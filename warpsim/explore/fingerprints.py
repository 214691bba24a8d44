"""Digests of all that a sweep's row depends on besides its scenario's keys: files, tools and warpsim itself."""

import functools
import hashlib
import json
import re
import subprocess
from pathlib import Path
from typing import Any

from warpsim.files import digest, revision
from warpsim.ptx.resources import installed_ptxas

DIGITS = 20
VERSION_SECONDS = 60
_NOT_BEHAVIOUR = {"__pycache__", "models", "scenarios"}
"""Folders that the digest leaves out. A wheel has the last two in the package, and a job carries its own model."""
_BUILD_FOLDER = re.compile(r"^\s*\.file\s.*|(?<=_INTERNAL_)[0-9a-f]{8}|(?<=_GLOBAL__N__)[0-9a-f]{8}", re.MULTILINE)
"""Where nvcc's output tells of the temporary folder that it ran in."""


def short_digest(value: Any) -> str:
    """The order of a mapping's keys counts, as that of a kernel's arguments does."""
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:DIGITS]


def file_digest(path: Path) -> str | None:
    """None for a file that cannot be read, which the run then reports."""
    try:
        return _contents_digest(path, revision(path)) if path.is_file() else None
    except (OSError, ValueError):
        return None


@functools.lru_cache
def _contents_digest(path: Path, revision: tuple[int, ...]) -> str:
    return digest(path)


@functools.lru_cache(maxsize=16)
def compiled_digest(ptx: str) -> str:
    """What nvcc made stands for the source, its headers, the compiler and its options."""
    return short_digest(_BUILD_FOLDER.sub("", ptx))


def ptxas_version() -> str:
    """The version of each ptxas that is installed. ptxas decides a PTX kernel's registers, and so its occupancy."""
    return "".join(_version(ptxas, file_digest(Path(ptxas))) for ptxas in installed_ptxas())


@functools.lru_cache
def _version(program: str, contents: str | None) -> str:
    try:
        done = subprocess.run([program, "--version"], capture_output=True, timeout=VERSION_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")


@functools.cache
def source_digest() -> str:
    """A digest of warpsim's code and the tables that ship with it."""
    package = Path(__file__).parent.parent
    files = (path for path in package.rglob("[!.]*") if path.is_file())
    sources = (path for path in files if _NOT_BEHAVIOUR.isdisjoint(path.relative_to(package).parts))
    return short_digest([digest(path) for path in sorted(sources, key=Path.as_posix)])
