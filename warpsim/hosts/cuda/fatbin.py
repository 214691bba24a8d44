"""Finds the PTX in a fat binary. Its machine code is skipped unread.

NVIDIA documents the wrapper, in fatbinary_section.h. The headers below are as observed in the output of nvcc 12 and 13.
"""

import ctypes
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import cramjam

from warpsim.hardware.model import Gpu
from warpsim.hosts.cuda.abi import Struct, fields
from warpsim.hosts.cuda.status import Status, UnsupportedError, require
from warpsim.ptx.sources import architecture, as_text

WRAPPER_MAGIC, FATBIN_MAGIC, ELF_MAGIC = b"\xb1\x43\x62\x46", b"\x50\xed\x55\xba", b"\x7fELF"
_LINKED = 2
"""The version of a wrapper that lists the fat binaries from which it was linked."""
_PTX = 1
_LZ4, _ZSTD, _SPECIFIC = 1 << 13, 1 << 15, 1 << 20

S = TypeVar("S", bound=Struct)
Read = Callable[[int, int], bytes]
"""Takes an address and a size, and returns the bytes there."""


class _Wrapper(Struct):
    _fields_ = fields("unsigned magic, version; void* data, parts;")


class _Header(Struct):
    _fields_ = fields("unsigned magic; short version, header_bytes; size_t bytes;")


class _Entry(Struct):
    _fields_ = fields("""short kind, version; unsigned header_bytes; size_t bytes;
        unsigned packed_bytes, options, ptx_version, architecture, name, name_bytes;
        size_t flags, unknown, unpacked_bytes;""")


class Ptx(NamedTuple):
    text: str
    most_registers: int | None = None
    """From -maxrregcount."""


def ptx_of(read: Read, address: int, gpu: Gpu) -> list[Ptx]:
    """The PTX of a fat binary or its wrapper: one text or, with separate compilation, one for each file with any.

    NVIDIA's device runtime is often among those files, and has none.
    """
    if read(address, len(WRAPPER_MAGIC)) != WRAPPER_MAGIC:
        return [_best_ptx(read, address, gpu)]
    if (wrapper := _struct(read, address, _Wrapper)).version != _LINKED:
        return [_best_ptx(read, wrapper.data, gpu)]
    parts: list[int] = []
    while part := int.from_bytes(read(wrapper.parts + 8 * len(parts), 8), "little"):
        parts.append(part)
    usable = [part for part in parts if any(_is_usable(entry, gpu) for entry, _ in _entries(read, part))]
    return [_best_ptx(read, part, gpu) for part in usable or parts or [wrapper.data]]


def no_ptx(gpu: Gpu, has: str) -> UnsupportedError:
    return UnsupportedError(
        f"warpsim runs kernels from their PTX, and the program has {has}. Build it with nvcc "
        f"-arch={architecture(gpu)}, which keeps the PTX, and without -dlto; or from NVRTC take nvrtcGetPTX"
    )


def _best_ptx(read: Read, address: int, gpu: Gpu) -> Ptx:
    """The PTX for the newest architecture that the GPU can run."""
    entries = [(entry, place) for entry, place in _entries(read, address) if entry.kind == _PTX]
    if not (usable := [(entry, place) for entry, place in entries if _is_usable(entry, gpu)]):
        targets = sorted(
            {f"sm_{entry.architecture}" + ("a" if entry.flags & _SPECIFIC else "") for entry, _ in entries}
        )
        others = f"PTX only for {' and '.join(targets)}, which {gpu.name} can't run"
        raise no_ptx(gpu, others if targets else "machine code only")
    entry, place = max(usable, key=lambda pair: (pair[0].architecture, pair[0].flags & _SPECIFIC))
    limit = re.search(rb"-maxrregcount[= ]+(\d+)", read(place, entry.header_bytes))
    return Ptx(as_text(_unpacked(entry, read(place + entry.header_bytes, entry.bytes))), limit and int(limit[1]))


def _entries(read: Read, address: int) -> Iterator[tuple[_Entry, int]]:
    require(read(address, len(FATBIN_MAGIC)) == FATBIN_MAGIC, Status.INVALID_KERNEL_IMAGE)
    header = _struct(read, address, _Header)
    end = (place := address + header.header_bytes) + header.bytes
    while place < end:
        entry = _struct(read, place, _Entry)
        require(0 < entry.header_bytes + entry.bytes <= end - place, Status.INVALID_KERNEL_IMAGE)
        yield entry, place
        place += entry.header_bytes + entry.bytes


def _is_usable(entry: _Entry, gpu: Gpu) -> bool:
    newer_by = gpu.compute_capability - entry.architecture
    return entry.kind == _PTX and (newer_by == 0 or (newer_by > 0 and not entry.flags & _SPECIFIC))


def _unpacked(entry: _Entry, payload: bytes) -> bytes:
    packed = payload[: entry.packed_bytes]
    try:
        if entry.flags & _LZ4:
            payload = bytes(cramjam.lz4.decompress_block(packed, output_len=entry.unpacked_bytes))
        elif entry.flags & _ZSTD:
            payload = bytes(cramjam.zstd.decompress(packed))
    except cramjam.DecompressionError:
        payload = b""
    if b".version" not in payload:
        raise UnsupportedError(
            "the program's PTX is packed in a way that warpsim doesn't know: build it with -no-compress"
        )
    return payload.partition(b"\0")[0]


def _struct(read: Read, address: int, kind: type[S]) -> S:
    require(len(contents := read(address, ctypes.sizeof(kind))) == ctypes.sizeof(kind), Status.INVALID_KERNEL_IMAGE)
    return kind.from_buffer_copy(contents)
