"""Arrays and records whose vectors start on a line of the host's cache. One that lies across two is slower to load."""

import math
from typing import Any

import numpy as np

from warpsim.jit.intrinsics import CACHE_LINE_BYTES


def aligned(shape: tuple[int, ...], dtype: Any, make: Any = np.zeros) -> np.ndarray:
    """`make` is np.zeros or np.empty."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = make(size + CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % CACHE_LINE_BYTES)


def aligned_record(**fields: Any) -> np.dtype:
    """As `record`, but a field as long as a line starts on one, and so does the next record."""
    formats = [np.dtype(field) for field in fields.values()]
    offsets = []
    end = 0
    for field in formats:
        offsets.append(end + -end % (CACHE_LINE_BYTES if field.itemsize >= CACHE_LINE_BYTES else field.alignment))
        end = offsets[-1] + field.itemsize
    layout = {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": end + -end % CACHE_LINE_BYTES}
    return np.dtype(layout, align=True)  # type: ignore[call-overload]
