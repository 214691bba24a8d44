"""Triton kernels under warpsim, with values and checks, beside Triton's own interpreter.

Triton chooses its interpreter when it is imported, so each side has a process of its own. Both go by the wall clock.
The interpreter runs one block at a time, and its BLAS has one thread, since more only spin over such small tiles.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context

import torch
import triton
import triton.language as tl

import warpsim
from benchmarks.timers import Clock, best_seconds, seconds
from warpsim.jit import threads

SIDE, ROWS, COLUMNS = 1024, 4096, 1024


@triton.jit
def matmul_kernel(a, b, c, side, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    depth, total = tl.arange(0, DEPTH), tl.zeros((TILE, TILE), tl.float32)
    left = a + rows[:, None] * side + depth[None, :]
    right = b + depth[:, None] * side + columns[None, :]
    for k in range(0, side, DEPTH):
        inside = depth < side - k
        total = tl.dot(tl.load(left, inside[None, :], 0.0), tl.load(right, inside[:, None], 0.0), total)
        left, right = left + DEPTH, right + DEPTH * side
    tl.store(c + rows[:, None] * side + columns[None, :], total.to(tl.float16))


@triton.jit
def softmax_kernel(x, y, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    place, inside = tl.program_id(0) * columns + column, column < columns
    row = tl.load(x + place, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + place, weights / tl.sum(weights, 0), mask=inside)


def matmul() -> tuple[Callable[[], object], torch.Tensor, torch.Tensor]:
    """The launch, its output, and what that should be."""
    a, b, c = (torch.randn(SIDE, SIDE).half() for _ in range(3))
    launch = matmul_kernel[SIDE // 128, SIDE // 128]
    return lambda: launch(a, b, c, SIDE, 128, 32, num_warps=4, num_stages=4), c, (a.float() @ b.float()).half()


def softmax() -> tuple[Callable[[], object], torch.Tensor, torch.Tensor]:
    x, y = torch.randn(ROWS, COLUMNS), torch.empty(ROWS, COLUMNS)
    return lambda: softmax_kernel[(ROWS,)](x, y, COLUMNS, COLUMNS), y, x.softmax(1)


KERNELS = {"matmul": matmul, "softmax": softmax}
LEAST_TIMES_THE_INTERPRETER = {"matmul": 6, "softmax": 50}


def launch_seconds(kernel: str, gpu: str | None, repeats: int, clock: Clock) -> float:
    """With no GPU it is interpreted, once."""
    launch, output, expected = KERNELS[kernel]()
    with warpsim.profile(gpu=gpu, timing=None) if gpu else nullcontext():
        taken = best_seconds(launch, repeats, clock) if gpu else seconds(launch, clock)
    torch.testing.assert_close(output, expected, atol=1e-3, rtol=2e-3)
    return taken


def in_new_process(kernel: str, gpu: str | None, args: argparse.Namespace) -> float:
    os.environ.update(TRITON_INTERPRET="0" if gpu else "1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ["NUMBA_NUM_THREADS"] = str(args.threads)
    clock = time.process_time if args.cpu_time else time.perf_counter
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(launch_seconds, kernel, gpu, args.repeats, clock).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", nargs="+", default=["h100", "a100"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=threads.count())
    parser.add_argument("--cpu-time", action="store_true", help="count processor time, which suits a busy machine")
    args, passed = parser.parse_args(), True
    for kernel, least in LEAST_TIMES_THE_INTERPRETER.items():
        peer = in_new_process(kernel, None, args)
        print(f"{kernel:8} interpreted {peer:6.2f} s")
        for gpu in args.gpus:
            ours = in_new_process(kernel, gpu, args)
            print(f"{kernel:8} {gpu:11} {ours:6.3f} s, {peer / ours:.1f} times as fast", flush=True)
            passed &= peer >= least * ours
    sys.exit(not passed)


if __name__ == "__main__":
    main()
