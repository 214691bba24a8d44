"""Runs the cases of a folder that build.py made, on the GPU: `python FOLDER/record.py > recorded.jsonl`.

A case with a `seed` gets the digest of its D. One without is timed by Nsight Compute, with a cold L2 and free clocks,
as the median of three launches; with `cublas`, torch.matmul is timed beside it. Needs NumPy and ml_dtypes.
"""

import ctypes
import functools
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nsight
import numpy as np
from recorded import broadcasts, digest, fused_operands, matrix, operands, prune

FOLDER = Path(__file__).resolve().parent
LAUNCHES = 3
BROADCASTS = ("bias", "scale_a", "scale_b", "zero_b")
NOISE_LENGTH = 1_000_003  # a prime, so that rows don't repeat
METRICS = {
    "cycles": nsight.CYCLES,
    "nanoseconds": "gpu__time_duration.sum",
    "instructions": "smsp__inst_executed.sum",
    "registers": "launch__registers_per_thread",
    "shared_bytes": "launch__shared_mem_per_block_dynamic",
    "blocks": nsight.BLOCKS,
    "l2_sectors": "lts__t_sectors_srcunit_tex_op_read.sum",
    "dram_read_bytes": "dram__bytes_read.sum",
    "dram_write_bytes": "dram__bytes_write.sum",
    "lsu_wavefronts": "l1tex__data_pipe_lsu_wavefronts.sum",
}

Case = dict[str, Any]


class Call(ctypes.Structure):
    """As in harness.cuh."""

    _fields_ = (
        *((name, ctypes.c_int) for name in (*"mnk", "batch", "slices", "launches", "group_size", "groups", "raster")),
        *((name, ctypes.c_double) for name in ("alpha", "beta")),
        *((name, ctypes.c_void_p) for name in (*"abcd", *BROADCASTS, "rows")),
        *((f"{name}_bytes", ctypes.c_size_t) for name in (*"ab", *BROADCASTS)),
    )


def _sizes(case: Case) -> list[int]:
    """wgmma's parallel slices are a batch, so k is padded to make them equal."""
    m, n, k, batch = (case["scenario"]["problem"].get(side, 1) for side in ("m", "n", "k", "batch"))
    kernel = case["scenario"]["kernel"]
    if (kernel["op"], kernel.get("split_k_mode")) == ("wgmma", "parallel"):
        k += -k % (kernel["split_k"] * kernel["threadblock"][2])
    return [m, n, k, batch]


def multiply(
    case: Case, a: np.ndarray, b: np.ndarray, c: np.ndarray, launches: int, **others: np.ndarray
) -> np.ndarray:
    """A, B and C are as they lie in memory. The others are logical, and here get m or n as their contiguous axis."""
    scenario, d = case["scenario"], np.empty_like(c)
    sizes, scalars = _sizes(case), scenario["epilogue"]
    others = {name: np.ascontiguousarray(x.T if name == "scale_a" else x) for name, x in others.items()}
    pointers = [array.ctypes.data for array in (a, b, c, d)]
    pointers += [others[name].ctypes.data if name in others else None for name in BROADCASTS]
    lengths = [a.nbytes, b.nbytes, *(others[name].nbytes if name in others else 0 for name in BROADCASTS)]
    rows = np.array(scenario.get("groups", []), np.int32)
    group_size = scenario.get("quantization", {}).get("group_size")
    kernel = scenario["kernel"]
    sizes += [kernel.get("split_k", 1), launches, group_size or 0, len(rows), kernel.get("raster", 1)]
    call = Call(*sizes, scalars["alpha"], scalars["beta"], *pointers, rows.ctypes.data, *lengths)
    if status := ctypes.CDLL(str(FOLDER / case["library"])).gemm(ctypes.byref(call)):
        sys.exit(f"status {status} from {scenario}")
    return d


def output(case: Case) -> Case:
    """A and B are multiplied by `scale`, a power of two. A case that says whether it has `specials` may be fused."""
    scenario, others = case["scenario"], {}
    a, b, c = operands(scenario, case["seed"])
    if "specials" in case:
        others = fused_operands(scenario, case["seed"], case["specials"])
        a, b, c = map(others.pop, "abc")
    if "scale" in case:
        a, b = ((x.astype(np.float64) * case["scale"]).astype(x.dtype) for x in (a, b))
    a, b = (
        np.ascontiguousarray(x if scenario["layouts"][n] == "row" else x.swapaxes(-1, -2))
        for n, x in (("a", a), ("b", b))
    )
    return case | {"sha256": digest(multiply(case, a, b, c, launches=1, **others))}


@functools.cache
def _noise(type_name: str) -> np.ndarray:
    return matrix(0, (NOISE_LENGTH,), type_name)


def launch_all(cases: list[Case]) -> None:
    """What Nsight Compute watches."""
    for case in cases:
        m, n, k, batch = _sizes(case)
        types = case["scenario"]["types"]
        weights = len(case["scenario"].get("groups", [])) or batch
        shapes = {"a": (batch * m, k), "b": (weights * n, k), "c": (batch * m, n)}
        a, b, c = (np.resize(_noise(types[name]), shape) for name, shape in shapes.items())
        if pattern := case["scenario"].get("sparsity"):
            prune(a, pattern)
            a = a if case["scenario"]["layouts"]["a"] == "row" else np.ascontiguousarray(a.T)
        multiply(case, a, b, c, LAUNCHES, **broadcasts(case["scenario"], 0))
        if case.get("cublas"):
            k = case["scenario"]["problem"]["k"]
            _torch_matmul(a[:, :k].copy(), b[:, :k].copy())


def _torch_matmul(a: np.ndarray, b: np.ndarray) -> None:
    """For a row-major A and a column-major B. fp8 has scales of 1, and a bf16 result."""
    import torch

    left, right = (torch.from_numpy(x.view(np.uint8)).view(getattr(torch, x.dtype.name)).cuda() for x in (a, b))
    one = torch.ones(()).cuda()
    for _ in range(LAUNCHES):
        if a.itemsize == 1:
            torch._scaled_mm(left, right.T, one, one, out_dtype=torch.bfloat16)
        else:
            torch.matmul(left, right.T)
    torch.cuda.synchronize()


def timings(cases: list[Case]) -> Iterator[Case]:
    """The launches come in the order of `launch_all`. cuBLAS's last until the next of CUTLASS's."""
    launches = nsight.profile([sys.executable, __file__, "--launch"], list(METRICS.values()))
    launches = [launch for launch in launches if "Compressor" not in launch.kernel]
    for case in cases:
        count = LAUNCHES * (2 if case["scenario"]["kernel"].get("split_k_mode") == "parallel" else 1)
        timed, launches = case | _summary(launches[:count]), launches[count:]
        if case.get("cublas"):
            theirs = list(itertools.takewhile(lambda launch: "GemmUniversal" not in launch.kernel, launches))
            timed["cublas"] = _summary(theirs) | {"name": theirs[0].kernel}
            launches = launches[len(theirs) :]
        yield timed


def _summary(launches: list[nsight.Launch]) -> Case:
    """The medians of each kernel of a call, and their sums."""
    per_call = len(launches) // LAUNCHES
    kernels = [
        {name: nsight.median(launches[first::per_call], metric) for name, metric in METRICS.items()}
        for first in range(per_call)
    ]
    seconds = sum(kernel["nanoseconds"] for kernel in kernels) / 1e9
    return {"cycles": sum(kernel["cycles"] for kernel in kernels), "seconds": seconds, "kernels": kernels}


def main() -> None:
    cases = [case for case in json.loads((FOLDER / "cases.json").read_text()) if (FOLDER / case["library"]).exists()]
    timed = [case for case in cases if "seed" not in case]
    if "--launch" in sys.argv:
        launch_all(timed)
        return
    for case in itertools.chain((output(case) for case in cases if "seed" in case), timings(timed)):
        print(json.dumps({key: value for key, value in case.items() if key != "library"}), flush=True)


if __name__ == "__main__":
    main()
