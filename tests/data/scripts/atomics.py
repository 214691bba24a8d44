"""Atomics, a lock, a barrier across the grid, and an autotuned sum in place. Sums are exact, so in any order."""

import torch
import triton
import triton.language as tl
from common import normal, report


@triton.jit
def tally(x, counts, extremes, n, BLOCK: tl.constexpr):
    place = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + place, place < n, 0.0)
    tl.atomic_add(counts + tl.clamp(v * 4 + 16, 0, 31).to(tl.int32), 1, place < n, sem="relaxed")
    tl.atomic_max(extremes, tl.max(v))
    tl.atomic_min(extremes + 1, tl.min(v))


@triton.jit
def locked_sum(x, sums, locks, N: tl.constexpr):
    column, group = tl.arange(0, N), tl.program_id(0) % 4
    row = tl.load(x + tl.program_id(0) * N + column)
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    tl.store(sums + group * N + column, row + tl.load(sums + group * N + column))
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


@triton.jit
def centred(x, y, parts, arrived, N: tl.constexpr, BLOCKS: tl.constexpr):
    place = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(x + place)
    tl.store(parts + tl.program_id(0), tl.sum(row))
    tl.debug_barrier()
    tl.atomic_add(arrived, 1, sem="release")
    while tl.atomic_add(arrived, 0, sem="acquire") < BLOCKS:
        pass
    tl.store(y + place, row - tl.sum(tl.load(parts + tl.arange(0, BLOCKS))) / (N * BLOCKS))


@triton.autotune(
    [triton.Config({"N": n}, num_warps=w) for n, w in ((128, 1), (1024, 4))],
    [],
    reset_to_zero=["total"],
    restore_value=["x"],
)
@triton.jit
def sum_and_double(x, total, N: tl.constexpr):
    place = tl.program_id(0) * N + tl.arange(0, N)
    v = tl.load(x + place)
    tl.store(x + place, 2 * v)
    tl.atomic_add(total, tl.sum(v))


x = normal(3000).cuda()
counts, extremes = torch.zeros(32, dtype=torch.int32, device="cuda"), torch.zeros(2, device="cuda")
tally[(12,)](x, counts, extremes, len(x), 256)
report("counts", counts, torch.bincount((x * 4 + 16).clamp(0, 31).long(), minlength=32), 0)
report("extremes", extremes, torch.stack([x.max(), x.min()]), 0)

x = (normal(32, 256) * 8).round().cuda()
sums, locks = x.new_zeros(4, 256), x.new_zeros(4, dtype=torch.int32)
locked_sum[(32,)](x, sums, locks, 256)
report("lock", sums, x.view(8, 4, 256).sum(0), 0)

y = torch.empty_like(x)
centred[(32,)](x, y, x.new_empty(32), locks, 256, 32, launch_cooperative_grid=True)
report("grid barrier", y, x - x.mean(), 1e-5)

before, total = x.clone(), torch.zeros(1, device="cuda")
sum_and_double[lambda meta: (x.numel() // meta["N"],)](x, total)
report("tuned sum", total, before.sum()[None], 0)
report("doubled once", x, 2 * before, 0)
