"""Pieces of language and vision models, in Triton."""

import torch
import triton
import triton.language as tl


@triton.jit
def rms_norm(x, gain, y, WIDTH: tl.constexpr):
    places = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + places).to(tl.float32)
    tl.store(y + places, row * tl.rsqrt(tl.sum(row * row) / WIDTH + 1e-6) * tl.load(gain + tl.arange(0, WIDTH)))


@triton.jit
def rotary(x, angles, HEADS: tl.constexpr):
    half = tl.arange(0, 64)[None, :]
    places = tl.program_id(0) * HEADS * 128 + tl.arange(0, HEADS)[:, None] * 128 + half
    angle = tl.load(angles + tl.program_id(0) * 64 + half)
    first, second = tl.load(x + places), tl.load(x + places + 64)
    tl.store(x + places, first * tl.cos(angle) - second * tl.sin(angle))
    tl.store(x + places + 64, first * tl.sin(angle) + second * tl.cos(angle))


@triton.jit
def transpose(x, y, rows, columns, SIDE: tl.constexpr):
    down = tl.program_id(0) * SIDE + tl.arange(0, SIDE)[:, None]
    across = tl.program_id(1) * SIDE + tl.arange(0, SIDE)[None, :]
    tl.store(y + across * rows + down, tl.load(x + down * columns + across))


@triton.jit
def bias_gradient(x, y, rows, columns, WIDTH: tl.constexpr):
    across, total = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH), tl.zeros((64, WIDTH), tl.float32)
    for first in range(tl.program_id(1) * 64, rows, 64 * tl.num_programs(1)):
        total += tl.load(x + (first + tl.arange(0, 64))[:, None] * columns + across[None, :])
    tl.atomic_add(y + across, tl.sum(total, 0))


@triton.jit
def scatter_rows(x, index, y):
    across = tl.arange(0, 512)
    tl.atomic_add(y + tl.load(index + tl.program_id(0)) * 512 + across, tl.load(x + tl.program_id(0) * 512 + across))


@triton.jit
def dropout(x, y, seed):
    places = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y + places, tl.where(tl.rand(seed, places) > 0.1, tl.load(x + places) / 0.9, 0))


@triton.jit
def linear(a, b, c, n, k, M: tl.constexpr, N: tl.constexpr):
    down, across = tl.program_id(0) * M + tl.arange(0, M)[:, None], tl.program_id(1) * N + tl.arange(0, N)[None, :]
    total, depth = tl.zeros((M, N), tl.float32), tl.arange(0, 64)
    for first in range(0, k, 64):
        left = tl.load(a + down * k + first + depth[None, :])
        total = tl.dot(left, tl.load(b + across * k + first + depth[:, None]), total)
    tl.store(c + down * n + across, tl.maximum(total, 0))


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype).cuda()


x, y = normal(4096, 2048), normal(4096, 2048)
rms_norm[(1536,)](x, x, y, 4096, num_warps=8)
rms_norm[(8192,)](x, x, y, 256, num_warps=1)
rotary[(1024,)](y, normal(1024, 64, dtype=torch.float32), 16)
transpose[(64, 32)](x, y, 4096, 2048, 64)
transpose[(128, 64)](x, y, 2048, 1024, 16)
sums = torch.zeros(4096, 512).cuda()
bias_gradient[(64, 8)](x, sums, 4096, 2048, 32)
bias_gradient[(128, 2)](x, sums, 2048, 2048, 16)
scatter_rows[(2048,)](x, (torch.arange(2048) * 7919 % 1500).cuda(), sums)
dropout[(1024,)](x, y, 7)
linear[(1, 64)](x, x, y, 4096, 2048, 16, 64, num_stages=4)
linear[(12, 12)](x, x, y, 1536, 1024, 128, 128, num_warps=8, num_stages=3)
linear[(16, 24)](x, x, y, 1536, 768, 64, 64, num_stages=3)
