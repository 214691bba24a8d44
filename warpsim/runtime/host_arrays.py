"""The caller's arrays in global memory. A view keeps its strides, its alignment and the bytes between its elements."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from warpsim.errors import LaunchError
from warpsim.program.invocation import Buffer
from warpsim.runtime.memory import ALIGNMENT, GlobalMemory
from warpsim.runtime.overlaps import overlapping
from warpsim.scenario.arrays import as_array, native_dtype
from warpsim.scenario.ptx_arguments import MAX_ARRAY_BYTES


class HostArray(NamedTuple):
    array: np.ndarray
    slack: int = 0
    """Bytes after its last element that the kernel may touch, if the array that it is a view of has them."""

    @property
    def bounds(self) -> tuple[int, int]:
        start, end = byte_bounds(self.array)
        return start, max(end, min(end + self.slack, _allocation(self.array)[1]))

    @property
    def span(self) -> np.ndarray:
        """A flat view of all the bytes within `bounds`. A big-endian one keeps its dtype, so that copying swaps it."""
        start, end = self.bounds
        dtype = self.array.dtype
        span = np.asarray(_Bytes(self.array, start, end - start))
        return span if dtype.isnative else span.view(dtype)


def in_place(arg: Any, name: str) -> Any:
    """A tensor as an array that shares its memory. Anything else stays as it is."""
    is_tensor = hasattr(arg, "__array__") and not isinstance(arg, np.ndarray | np.generic)
    return as_array(arg, name) if is_tensor else arg


class _Bytes:
    """Shows NumPy a range of raw memory, and keeps its owner alive."""

    def __init__(self, owner: np.ndarray, start: int, size: int) -> None:
        self.owner = owner
        data = start, not owner.flags.writeable
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": data}


def _allocation(array: np.ndarray) -> tuple[int, int]:
    """The bounds of the storage behind a view. That storage is aligned on the device, as cudaMalloc would align it."""
    owner: Any = array
    while (base := owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)) is not None:
        owner = base
        array = base if isinstance(base, np.ndarray) else array
    if hasattr(owner, "untyped_storage"):  # PyTorch's
        storage = owner.untyped_storage()
        return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    return byte_bounds(array)


class HostArrays:
    """Arrays that overlap share a buffer."""

    def __init__(self, arrays: Mapping[str, HostArray], memory: GlobalMemory) -> None:
        self.arrays, self.memory = arrays, memory
        self._buffers: dict[str, Buffer] = {}
        self._starts: dict[str, int] = {}
        for name, (array, _) in arrays.items():
            if not array.dtype.isnative and any(stride % array.itemsize for stride in array.strides):
                raise LaunchError(
                    f"argument {name} is big-endian: pass a copy, such as x.astype(x.dtype.newbyteorder())"
                )
        bounds = {name: host.bounds for name, host in arrays.items()}
        names = list(arrays)
        for indices in overlapping(list(bounds.values())):
            group = [names[index] for index in indices]
            lowest = min(group, key=bounds.__getitem__)
            start = bounds[lowest][0]
            end = max(bounds[name][1] for name in group)
            offset = (start - _allocation(arrays[lowest].array)[0]) % ALIGNMENT
            buffer = memory.allocate(f"argument {group[0]}", end - start, offset)
            if sum(buffer.bytes for buffer in memory.buffers) > MAX_ARRAY_BYTES:
                raise LaunchError(f"the arrays take more than the limit of {MAX_ARRAY_BYTES} bytes")
            self._buffers |= dict.fromkeys(group, buffer)
            self._starts |= {name: buffer.address + bounds[name][0] - start for name in group}

    def address(self, name: str) -> int:
        """The device address of the array's first element."""
        host = self.arrays[name]
        return int(self._starts[name] + host.array.ctypes.data - host.bounds[0])

    def copy_in(self) -> None:
        for name in self.arrays:
            span, on_device = self._spans(name)
            on_device[...] = span

    def copy_out(self) -> dict[str, np.ndarray]:
        """Returns a copy of each array that has changed, by its name."""
        changed = [name for name in self.arrays if not _same_bits(*self._spans(name))]
        outputs = [name for name in changed if not _same_bits(self.arrays[name].array, self._elements(name))]
        for name in outputs:
            if not self.arrays[name].array.flags.writeable:
                raise LaunchError(f"the kernel writes to argument {name}, which is a read-only array")
        for span, on_device in map(self._spans, changed):
            if span.flags.writeable:
                span[...] = on_device
        return {name: self._elements(name).copy() for name in outputs}

    def _spans(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        span, buffer = self.arrays[name].span, self._buffers[name]
        on_device = self.memory.view(buffer)[self._starts[name] - buffer.address :][: span.nbytes]
        return span, on_device.view(native_dtype(span))

    def _elements(self, name: str) -> np.ndarray:
        array, buffer = self.arrays[name].array, self._buffers[name]
        return np.ndarray(
            array.shape,
            native_dtype(array),
            self.memory.view(buffer).data,
            self.address(name) - buffer.address,
            array.strides,
        )


def _same_bits(host: np.ndarray, on_device: np.ndarray) -> bool:
    bits = f"{'u' if host.itemsize in (1, 2, 4, 8) else 'V'}{host.itemsize}"
    return np.array_equal(host.astype(on_device.dtype, copy=False).view(bits), on_device.view(bits))
