"""Runs the kernels of tests/recorded_units.py on the GPU, through the driver alone.

python -m benchmarks.on_gpu.units tests/data/ptx/units_h100.npz
"""

import ctypes
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p

import numpy as np

from tests.recorded_units import CASES, Case

DATA_TYPES = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16", "f32.ftz", "tf32")
"""In the order of CUtensorMapDataType."""
SWIZZLES = (0, 32, 64, 128)


class DriverError(Exception):
    pass


def call(name: str, *args: object) -> None:
    if status := getattr(ctypes.CDLL("libcuda.so.1"), name)(*args):
        raise DriverError(f"{name}: {status}")


def start() -> None:
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)


def on_device(array: np.ndarray) -> c_uint64:
    pointer = c_uint64()
    call("cuMemAlloc_v2", byref(pointer), c_size_t(array.nbytes))
    call("cuMemcpyHtoD_v2", pointer, c_void_p(array.ctypes.data), c_size_t(array.nbytes))
    return pointer


def tensor_map(case: Case, x: np.ndarray, pointer: c_uint64) -> np.ndarray:
    def backwards(kind: type, values: tuple) -> object:
        return (kind * max(1, len(values)))(*values[::-1])

    options = case.map or {}
    storage = np.zeros(256, np.uint8)
    encoded = storage[-storage.ctypes.data % 128 :][:128]
    view = x[..., : case.columns]
    tensor = [c_void_p(encoded.ctypes.data), DATA_TYPES.index("tf32" if options.get("tf32") else case.type), x.ndim]
    tensor += [pointer, backwards(c_uint64, view.shape), backwards(c_uint64, view.strides[:-1])]
    steps = backwards(c_uint32, options.get("element_strides", (1,) * x.ndim))
    modes = [steps, 0, SWIZZLES.index(options.get("swizzle", 0)), 0, int(options.get("nan_fill", 0))]
    if corners := options.get("corners"):
        call("cuTensorMapEncodeIm2col", *tensor, *(backwards(c_int, c) for c in corners), *options["box"][::-1], *modes)
    else:
        call("cuTensorMapEncodeTiled", *tensor, backwards(c_uint32, options["box"]), *modes)
    return encoded


def run(name: str) -> dict[str, np.ndarray]:
    """The bits that changed in each array, and what was printed."""
    case, module, kernel = CASES[name], c_void_p(), c_void_p()
    arrays = case.arrays()
    pointers = list(map(on_device, arrays))
    args = [on_device(tensor_map(case, arrays[0], pointers[0])) if case.map else pointers[0], pointers[1]]
    call("cuModuleLoadData", byref(module), case.ptx.encode())
    call("cuModuleGetFunction", byref(kernel), module, b"example")
    with tempfile.TemporaryFile() as console:
        os.dup2(console.fileno(), sys.stdout.fileno())
        parameters = (c_void_p * 2)(*map(ctypes.addressof, args))
        call("cuLaunchKernel", kernel, case.blocks, 1, 1, 32, 1, 1, 0, None, parameters, None)
        call("cuCtxSynchronize")
        ctypes.CDLL(None).fflush(None)
        console.seek(0)
        found = {"printed": np.array(console.read())}
    for key, array, pointer in zip("xy", arrays, pointers, strict=True):
        after = np.empty(array.nbytes, np.uint8)
        call("cuMemcpyDtoH_v2", c_void_p(after.ctypes.data), pointer, c_size_t(array.nbytes))
        found[key] = after ^ array.reshape(-1).view(np.uint8)
    return found


def main(path: str) -> None:
    """A fault spoils its process, so the next case gets a new one."""
    recorded, worker = {}, ProcessPoolExecutor(1, initializer=start)
    for name in CASES:
        try:
            found = worker.submit(run, name).result()
        except DriverError as error:
            print(name, error, flush=True)
            worker.shutdown()
            found = {"error": np.array(str(error))}
            worker = ProcessPoolExecutor(1, initializer=start)
        recorded |= {f"{name}/{key}": value for key, value in found.items() if any(value.tobytes())}
    np.savez_compressed(path, **recorded)


if __name__ == "__main__":
    main(sys.argv[1])
