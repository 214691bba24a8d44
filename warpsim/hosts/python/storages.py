"""The memory behind a program's tensors, which kernels see in place and at its own addresses."""

import ctypes
import gc
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from warpsim.runtime.overlaps import overlapping

if TYPE_CHECKING:
    from warpsim.program.invocation import Buffer
    from warpsim.runtime.memory import GlobalMemory


class Region(NamedTuple):
    """The whole of an allocation, which views share."""

    start: int
    end: int
    owner: Any
    """A storage or an array, which keeps it alive."""
    name: str


class Storages:
    def __init__(self) -> None:
        self._exposed = weakref.WeakValueDictionary[int, Any]()
        self._has_searched = False
        self._attached: dict[Buffer, weakref.ref] = {}

    def expose(self, tensor: Any) -> None:
        """The program has taken its address, and may put that in a table."""
        if (storage := _storage(tensor)) is not None:
            self._exposed[id(storage)] = storage

    def exposed(self) -> list[Region]:
        """Any tensor from before the profile may be in a table too."""
        if not self._has_searched and (torch := sys.modules.get("torch")):
            self._has_searched = True
            for thing in gc.get_objects():
                if issubclass(type(thing), torch.Tensor):
                    self.expose(thing)
        return [_whole(storage, "a tensor that is no argument") for storage in list(self._exposed.values())]

    @contextmanager
    def attached(self, memory: "GlobalMemory", regions: Iterable[Region], keep: bool) -> Iterator[None]:
        """With `keep`, each stays where it is in DRAM for as long as it lives, so a warm L2 may still hold it."""
        wanted = {(region.start, region.end): region for region in _merged(regions)}
        self._let_go(memory, [buffer for buffer in self._attached if self._is_stale(buffer, wanted)])
        for (start, end), region in wanted.items():
            if buffer := memory.find(start):
                del self._attached[buffer]
                buffer = memory.rename(buffer, region.name)
            else:
                contents = np.ctypeslib.as_array(ctypes.cast(start, ctypes.POINTER(ctypes.c_uint8)), (end - start,))
                buffer = memory.attach(region.name, start, contents)
            self._attached[buffer] = weakref.ref(region.owner)
        try:
            yield
        finally:
            self._let_go(memory, [] if keep else list(self._attached))

    def _is_stale(self, buffer: "Buffer", wanted: Mapping[tuple[int, int], Region]) -> bool:
        """Its owner has died or been resized, or it is now part of something larger."""
        owner, extent = self._attached[buffer](), (buffer.address, buffer.end)
        if owner is None or _whole(owner, "")[:2] != extent:
            return True
        return extent not in wanted and any(start < buffer.end and buffer.address < end for start, end in wanted)

    def _let_go(self, memory: "GlobalMemory", buffers: list["Buffer"]) -> None:
        for buffer in buffers:
            memory.free(buffer)
            del self._attached[buffer]


def regions_of(argument: Any, name: str) -> list[Region]:
    """Of a tensor, or of a wrapper that has tensors or arrays as attributes, such as `triton.reinterpret`'s."""
    owners = (_storage(part) for part in (argument, *getattr(argument, "__dict__", {}).values()))
    return [_whole(owner, name) for owner in owners if owner is not None]


def _storage(thing: Any) -> Any:
    """None unless it is in the host's memory. A sparse tensor has no storage, and a wrapper's has no memory."""
    if isinstance(thing, np.ndarray):
        return _storage(thing.base) if isinstance(thing.base, np.ndarray) else thing
    if (torch := sys.modules.get("torch")) and isinstance(thing, torch.Tensor):
        with torch._C.DisableTorchFunction(), suppress(RuntimeError):
            if (storage := thing.untyped_storage()).device.type == "cpu" and storage.data_ptr():
                return storage
    return None


def _whole(owner: Any, name: str) -> Region:
    if isinstance(owner, np.ndarray):
        return Region(*np.lib.array_utils.byte_bounds(owner), owner, name)
    return Region(owner.data_ptr(), owner.data_ptr() + owner.nbytes(), owner, name)


def _merged(regions: Iterable[Region]) -> list[Region]:
    """Regions that overlap become one, and empty ones are dropped."""
    filled = [region for region in regions if region.start != region.end]
    groups = overlapping([(region.start, region.end) for region in filled])
    return [_joined([filled[index] for index in group]) for group in groups]


def _joined(regions: list[Region]) -> Region:
    names = dict.fromkeys(region.name for region in regions if region.name.startswith("argument "))
    name = "the storage of " + " and ".join(names) if len(names) > 1 else regions[0].name
    return Region(min(r.start for r in regions), max(r.end for r in regions), regions[0].owner, name)
