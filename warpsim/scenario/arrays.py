"""Users' arrays, from NumPy, PyTorch or a file, as NumPy arrays."""

import io
import sys
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.isa.formats import BF16, E2M1, E5M2, S4, U4, Format, dtype_named

MAX_PACKED_BYTES = 1 << 32  # of one array in a .npz file, which is read whole
NPY_HEADER_BYTES = 128
K_AXES = {"a": -1, "b": -2}


def as_array(value: Any, name: str) -> np.ndarray:
    """Shares memory with `value` where it can."""
    torch = sys.modules.get("torch")  # whoever has a tensor has imported it
    try:
        array = _from_tensor(value, torch, name) if torch and isinstance(value, torch.Tensor) else np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise WarpsimError(f"{name} is not an array of numbers: {error}") from None
    if not np.can_cast(array.dtype, np.longdouble):
        raise WarpsimError(f"{name} should hold real numbers, not {array.dtype}")
    return array


def native_dtype(array: np.ndarray) -> np.dtype:
    """The array's type in the host's byte order, which is the GPU's too."""
    return array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")


def _from_tensor(tensor: Any, torch: Any, name: str) -> np.ndarray:
    """NumPy has no bf16 or fp8 of its own, so those cross as integers. ml_dtypes names them as PyTorch does."""
    if tensor.device.type != "cpu":
        raise WarpsimError(f"{name} is on {tensor.device}: pass {name}.cpu()")
    tensor = tensor.detach().resolve_neg()
    if str(tensor.dtype) == "torch.float4_e2m1fn_x2" and name in K_AXES and tensor.ndim > 1:
        return _unpaired(tensor.view(torch.uint8).numpy(), K_AXES[name])
    kind = str(tensor.dtype).removeprefix("torch.")
    if not hasattr(np, kind) and (dtype := getattr(import_module("ml_dtypes"), kind, None)):
        return tensor.view(getattr(torch, f"int{8 * tensor.element_size()}")).numpy().view(dtype)
    return tensor.numpy()


def _unpaired(pairs: np.ndarray, k_axis: int) -> np.ndarray:
    """A byte of PyTorch's fp4 has two neighbours along k, the first in its low bits."""
    pairs = pairs.swapaxes(k_axis, -1)
    nibbles = np.stack([pairs & 0xF, pairs >> 4], axis=-1).reshape(*pairs.shape[:-1], 2 * pairs.shape[-1])
    return nibbles.view(E2M1.dtype).swapaxes(k_axis, -1)


def leading_axes(**matrices: np.ndarray) -> tuple[int, ...]:
    """What the axes before the last two broadcast to."""
    shapes = {name: matrix.shape[:-2] for name, matrix in matrices.items()}
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        each = ", ".join(f"{name} has {shape}" for name, shape in shapes.items())
        raise WarpsimError(f"the leading axes don't match: {each}") from None


def read_array(path: Path, name: str, declared: Format | None = None) -> np.ndarray:
    """A .npy file's array, or from a .npz file its only array or the one called `name`."""
    try:
        array = _from_npy(_member(path, name)) if zipfile.is_zipfile(path) else _mapped(path)
    except Exception as error:  # NumPy and zipfile report a damaged file in many ways
        raise WarpsimError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    if array.dtype == "V2":  # what np.save writes for bf16
        array = array.view(BF16.dtype)
    elif array.dtype == "V1":
        if not (declared and (declared in (S4, U4) or (declared.is_float and declared.bits <= 8))):
            raise WarpsimError(
                f"{path} doesn't say which 8-bit float, fp6, fp4 or 4-bit integer it holds: give the type"
            )
        array = array.view(dtype_named({S4: "int4", U4: "uint4"}.get(declared, declared.dtype_name)))
    return as_array(array, str(path))


def _member(path: Path, name: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        arrays = {m.filename.removesuffix(".npy"): m for m in archive.infolist() if m.filename.endswith(".npy")}
        found = [member for key, member in arrays.items() if len(arrays) == 1 or key.lower() == name]
        if len(found) != 1:
            raise ValueError(f"it should hold one array, or one called {name}; it has {', '.join(arrays) or 'none'}")
        if found[0].file_size > MAX_PACKED_BYTES:
            raise ValueError(f"its array is past the limit of {MAX_PACKED_BYTES} bytes: save it with np.save")
        return archive.read(found[0])


def _mapped(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        header = file.read(NPY_HEADER_BYTES)
    if not header.startswith(np.lib.format.MAGIC_PREFIX):
        raise ValueError("it is not a .npy or .npz file: save the array with np.save")
    return _from_npy(path.read_bytes()) if b"'<f1'" in header else np.load(path, mmap_mode="r", allow_pickle=False)


def _from_npy(contents: bytes) -> np.ndarray:
    """np.save calls e5m2 `<f1`, which np.load doesn't know."""
    if b"'<f1'" in contents[:NPY_HEADER_BYTES]:
        return _from_npy(contents.replace(b"'<f1'", b"'|u1'", 1)).view(E5M2.dtype)
    return np.lib.format.read_array(io.BytesIO(contents), allow_pickle=False)
