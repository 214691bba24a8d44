"""NVIDIA's nvMatmulHeuristics as a peer. It needs `pip install nvidia-matmul-heuristics`, and no GPU."""

import ctypes
import functools
from typing import Any

import nvMatmulHeuristics as nv

LETTERS = {"f16": "H", "bf16": "T", "f32": "S", "tf32": "S", "f64": "D", "s8": "B", "s32": "I", "e4m3": "Q"}
GPUS = {"h100": "H100_SXM", "h200": "H200_SXM", "a100": "A100_SXM_80GB"}


@functools.cache
def _interface(gpu: str, hopper: bool) -> Any:
    target = nv.NvMatmulHeuristicsTarget.CUTLASS3 if hopper else nv.NvMatmulHeuristicsTarget.CUTLASS
    return nv.NvMatmulHeuristicsInterfaceEx(target, gpu=nv.NvMatmulHeuristicsNvidiaGpu[GPUS[gpu]])


def predicted_seconds(scenario: dict[str, Any]) -> float | None:
    """Its estimate for a recorded scenario, or None for a kernel that it declines or that has no tensor cores."""
    kernel = scenario["kernel"]
    types = scenario["types"]
    sizes = scenario["problem"]
    if kernel["op"] in ("simt", "dp4a"):
        return None
    hopper = kernel["op"] == "wgmma"
    peer = _interface(scenario["gpu"], hopper)
    letters = "".join("N" if scenario["layouts"][matrix] == "row" else "T" for matrix in "ab")
    layout = nv.NvMatmulHeuristicsMatmulLayout[f"{letters}_ROW_MAJOR"]
    problem = peer.makeNvMatmulHeuristicsProblem(sizes["m"], sizes["n"], sizes["k"], layout, sizes.get("batch", 1))
    depth = kernel["instruction"][2]
    # It describes every Hopper kernel of its own by this warp tile and instruction.
    warp, instruction = ((64, 64, 2 * depth), (64, 8, depth)) if hopper else (kernel["warp"], kernel["instruction"])
    config = peer.nvmmhKernelConfiguration(
        cta=tuple(kernel["threadblock"]),
        warp=tuple(warp),
        instr=tuple(instruction),
        splitK=kernel.get("split_k", 1),
        loadStages=kernel["stages"],
        gridSwizzle=kernel.get("raster", 1),
        cluster=tuple(kernel.get("cluster", (1, 1))),
    )
    a, c = LETTERS[types["a"]], LETTERS[types["c"]]
    compute = "F" if types["a"] == "tf32" else LETTERS[types["accumulator"]]
    precision = f"{a}{a}{c}{compute}{c}" if a == "Q" else f"{a}{compute}{c}"
    peer._ensure_discovery_loaded(peer.target, precision, layout)  # NVIDIA's own measurements of this GPU
    # Version 0.1.0.27 has no working wrapper for this function.
    arguments = precision.encode(), int(peer.target), ctypes.byref(problem), ctypes.byref(config)
    return peer.nvMatmulHeuristicsEstimateRuntime(peer.handle, *arguments, peer.hardware_descriptor) or None
