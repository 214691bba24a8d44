"""The speed of values="matrix" for every family, beside NumPy's float32 product and the mmasim package.

All run on the same number of threads, by the wall clock. mmasim is optional: pip install mmasim.
"""

import argparse
import functools
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context

import numpy as np

import warpsim
from benchmarks.timers import Clock, best_seconds
from warpsim.isa.formats import FORMATS
from warpsim.jit import threads

HEADLINE = "mma.sync f16"
LEAST_SHARE_OF_NUMPY = 0.15
LEAST_TIMES_MMASIM = 100
MMASIM_BLOCK = 64, 256, 1024  # its largest instruction, chained along k
BLAS_SPIN_SECONDS = 0.3  # its threads keep the cores busy for a while after a product

FAMILIES = {
    HEADLINE: ("h100", "f16", "f32", {"op": "mma"}),
    "mma.sync f16, f16 accumulators": ("h100", "f16", "f16", {"op": "mma"}),
    "mma.sync bf16, Ampere": ("a100", "bf16", "f32", {"op": "mma"}),
    "mma.sync tf32": ("h100", "tf32", "f32", {"op": "mma"}),
    "mma.sync e4m3, Ada": ("rtx4090", "e4m3", "f32", {"op": "mma"}),
    "mma.sync e4m3, emulated on Hopper": ("h100", "e4m3", "f32", {"op": "mma"}),
    "mma.sync s8": ("h100", "s8", "s32", {"op": "mma"}),
    "mma.sync f64": ("h100", "f64", "f64", {"op": "mma"}),
    "mma.sync f16, Turing": ("t4", "f16", "f32", {"op": "mma"}),
    "m8n8k4 f16, Volta": ("v100", "f16", "f32", {"op": "mma"}),
    "WMMA f16": ("h100", "f16", "f32", {"op": "wmma"}),
    "wgmma f16": ("h100", "f16", "f32", {"op": "wgmma"}),
    "wgmma e4m3, promoted": ("h100", "e4m3", "f32", {"op": "wgmma", "promote_every": 4}),
    "SIMT f32": ("gtx1080ti", "f32", "f32", {"op": "simt"}),
    "dp4a": ("gtx1080ti", "s8", "s32", {"op": "dp4a"}),
    "dp2a": ("gtx1080ti", "s16", "s32", {"op": "dp2a"}),
}


def product(family: str, a: np.ndarray, b: np.ndarray) -> Callable[[], np.ndarray | None]:
    """The whole call, from the scenario to D."""
    gpu, operand, accumulator, kernel = FAMILIES[family]
    types = {"a": operand, "b": "s8" if operand == "s16" else operand, "accumulator": accumulator}
    scale = 1 if FORMATS[operand].is_float else 20
    left = (scale * a).astype(FORMATS[types["a"]].dtype)
    right = (scale * b).astype(FORMATS[types["b"]].dtype)
    scenario = {"gpu": gpu, "types": types, "kernel": kernel}
    return lambda: warpsim.run(scenario, left, right, timing=None).output


def mmasim_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    import torch
    from mmasim.nv_ptx.sim import WGMMA

    instruction = WGMMA("Hopper", "m64n256k16.f32.f16.f16")
    left = torch.from_numpy(a)
    right = torch.from_numpy(b)
    d = torch.zeros(len(a), b.shape[1])
    for k in range(0, len(b), 16):
        d = instruction(left[:, k : k + 16], right[k : k + 16], d)
    return d.numpy()


def mmasim_rate(repeats: int, clock: Clock) -> float:
    """Multiply-adds a second, on one block, whose bits have to be warpsim's."""
    m, n, k = MMASIM_BLOCK
    random = np.random.default_rng(1)
    a, b = (random.standard_normal(shape).astype(np.float16) for shape in ((m, k), (k, n)))
    ours = warpsim.run({"gpu": "h100", "types": {"c": "f32"}, "kernel": {"op": "mma"}}, a, b, timing=None).output
    np.testing.assert_array_equal(mmasim_product(a, b), ours)
    return m * n * k / best_seconds(functools.partial(mmasim_product, a, b), repeats, clock)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024, help="m, n and k")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", default="", help="families whose name has this in it, besides the first")
    parser.add_argument("--cpu-time", action="store_true", help="count processor time, which suits a busy machine")
    parser.add_argument("--threads", type=int, default=threads.count())
    args = parser.parse_args()
    os.environ.update({f"{library}_NUM_THREADS": str(args.threads) for library in ("NUMBA", "OPENBLAS", "OMP", "MKL")})
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # the libraries read those as they are imported
        return pool.submit(compare, args).result()


def compare(args: argparse.Namespace) -> int:
    clock = time.process_time if args.cpu_time else time.perf_counter
    macs = args.size**3
    a, b = np.random.default_rng(0).standard_normal((2, args.size, args.size), np.float32)
    rates = {"NumPy float32": macs / best_seconds(lambda: a @ b, args.repeats, clock)}
    time.sleep(BLAS_SPIN_SECONDS)
    for family in FAMILIES:
        if family == HEADLINE or args.only in family:
            rates[family] = macs / best_seconds(product(family, a, b), args.repeats, clock)
    if find_spec("mmasim") and find_spec("mmasim.nv_ptx"):
        rates["mmasim f16"] = mmasim_rate(args.repeats, clock)
    print(f"{f'Threads: {args.threads}':36}{'seconds':>8}{'GMAC/s':>8}{'of NumPy':>10}")
    for name, rate in rates.items():
        print(f"{name:36}{macs / rate:8.3g}{rate / 1e9:8.3g}{rate / rates['NumPy float32']:10.3f}")
    passed = rates[HEADLINE] >= LEAST_SHARE_OF_NUMPY * rates["NumPy float32"]
    if "mmasim f16" in rates:
        print(f"{HEADLINE} is {rates[HEADLINE] / rates['mmasim f16']:.0f} times mmasim, with the same bits.")
        passed &= rates[HEADLINE] >= LEAST_TIMES_MMASIM * rates["mmasim f16"]
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
