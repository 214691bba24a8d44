"""Builds the stand-ins for libcuda and libcudart, from `client/` and a function for each call, and keeps them."""

import ctypes
import hashlib
import json
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from warpsim.errors import WarpsimError
from warpsim.hosts.cuda import calls  # noqa: F401 - fills SIGNATURES
from warpsim.hosts.cuda.signatures import DRIVER, RUNTIMES, SIGNATURES, Signature, libraries_with
from warpsim.hosts.cuda.status import ERRORS
from warpsim.hosts.cuda.symbols import CLIENT, ENTRY_POINTS, PER_THREAD, SYMBOLS
from warpsim.jit import store

NAMES = {DRIVER: "libcuda.so.1"} | {version: f"libcudart.so.{version}" for version in reversed(RUNTIMES)}
_FLAGS = ("-std=gnu11", "-shared", "-fPIC", "-w", "-Wl,-Bsymbolic", "-Wl,-z,nodelete")
_QUOTED_LINES = 12


def built(more_symbols: set[str], scratch: Path) -> Path:
    """Returns the libraries' folder. They also export `more_symbols`, so that a newer CUDA's programs still load."""
    symbols = sorted({*SYMBOLS, *(name.removesuffix("_ptsz").removesuffix("_ptds") for name in more_symbols)})
    sources = {path.name: path.read_text(encoding="utf-8") for path in sorted(CLIENT.glob("*.[ch]"))}
    sources |= {f"{name}.c": _source(library, symbols) for library, name in NAMES.items()}
    key = hashlib.sha256(json.dumps([sources, _FLAGS, platform.machine(), os.confstr("CS_GNU_LIBC_VERSION")]).encode())
    kept = store.folder().parent / "cuda" / key.hexdigest()[:16]
    if all((kept / name).is_file() for name in NAMES.values()):
        return kept
    _compile(sources, folder := Path(tempfile.mkdtemp(prefix="libraries-", dir=scratch)))
    with suppress(OSError):
        _keep(folder, kept)
    return folder


def _keep(folder: Path, kept: Path) -> None:
    """Other processes see each file whole or not at all."""
    kept.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kept) as drafts:
        for path in sorted(folder.glob("lib*.so*"), key=lambda path: not path.is_symlink()):
            Path(shutil.copy(path, drafts, follow_symlinks=False)).replace(kept / path.name)


def _compile(sources: dict[str, str], folder: Path) -> None:
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if not shutil.which(compiler[0]):
        raise WarpsimError(f"a CUDA program needs a C compiler, and {compiler[0]} is not on the PATH: install gcc")
    for name, text in sources.items():
        (folder / name).write_text(text, encoding="utf-8")
    for library, name in NAMES.items():
        if library == DRIVER:
            inputs = ["channel.c", "driver.c", "-pthread", "-ldl"]
        else:
            (folder / "version").write_text(f"{name} {{ global: *cuda*; local: *; }};", encoding="utf-8")
            linking = ["-Wl,--version-script=version", "-Wl,-rpath,$ORIGIN", NAMES[DRIVER]]
            inputs = [f"-DRUNTIME={library}", "runtime.c", *linking]
        command = [*compiler, *_FLAGS, f"-Wl,-soname,{name}", "-o", name, f"{name}.c", *inputs]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            complaint = done.stderr.splitlines()[:_QUOTED_LINES]
            raise WarpsimError("\n".join([f"{compiler[0]} could not build warpsim's {name}:", *complaint]))
    for name in sources:
        (folder / name).unlink()
    (folder / "libcuda.so").symlink_to(NAMES[DRIVER])
    (folder / "libcudart.so").symlink_to(NAMES[max(RUNTIMES)])


def _source(library: int, symbols: list[str]) -> str:
    own = [name for name in symbols if library in libraries_with(name)]
    signatures = {name: SIGNATURES.get((library, name)) for name in own}
    types = {kind for signature in signatures.values() if signature for kind in signature.c_types.values()}
    lines = ['#include <string.h>\n#include "client.h"', *sorted(map(_typedef, types))]
    lines += (_functions(library, name, signature) for name, signature in signatures.items())
    if library == DRIVER:
        lines.append(f"void *const warpsim_entry_points[] = {{{', '.join(ENTRY_POINTS)}}};")
        lines.append(f"const struct error warpsim_errors[] = {{{_errors()}, {{0}}}};")
    return "\n".join(lines)


def _typedef(kind: Any) -> str:
    """A struct of integers is passed like any other of its size and alignment."""
    word = f"uint{8 * ctypes.alignment(kind)}_t"
    words = ctypes.sizeof(kind) // ctypes.alignment(kind)
    return f"typedef {word if words == 1 else f'struct {{ {word} words[{words}]; }}'} {kind.__name__};"


def _functions(library: int, name: str, signature: Signature | None) -> str:
    """The C function for a call, and its twins for per-thread default streams. An unserved call sends no arguments."""
    kinds = signature.c_types.values() if signature else ()
    parameters = [f"{kind.__name__} a{number}" for number, kind in enumerate(kinds)]
    packed = f"struct {{ {''.join(f'{each}; ' for each in parameters)}}} packed"
    values = ", ".join(each.split()[1] for each in parameters)

    def function(symbol: str, per_thread: bool) -> str:
        return (
            f"__attribute__((weak)) int {symbol}({', '.join(parameters) or 'void'}) {{\n"
            f'  struct request request = {{"{name}", {library}, {per_thread:d}}};\n'
            f"  {packed} = {{{values}}};\n"
            "  memcpy(request.arguments, &packed, sizeof packed);\n"
            f"  return warpsim_{'defer' if signature and signature.deferred else 'call'}(&request);\n}}"
        )

    first, second = (name + suffix for suffix in PER_THREAD)
    aliases = {second: first} if signature else {first: name, second: name}
    bodies = [function(name, False), *([function(first, True)] if signature else [])]
    return "\n".join(
        [*bodies, *(f'__typeof__({of}) {alias} __attribute__((alias("{of}")));' for alias, of in aliases.items())]
    )


def _errors() -> str:
    texts = {code: ", ".join(json.dumps(name) if name else "0" for name in names) for code, names in ERRORS.items()}
    return ", ".join(f"{{{code}, {text}}}" for code, text in texts.items())
