"""Pointwise kernels, reductions and scans in the shapes that torch.compile gives them."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def add_gelu(x, bias, y, xnumel, WIDTH: tl.constexpr, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < xnumel
    value = tl.load(x + index, inside).to(tl.float32)
    value += tl.load(bias + index % WIDTH, inside, eviction_policy="evict_last").to(tl.float32)
    inner = 0.7978845608 * (value + 0.044715 * value * value * value)
    tl.store(y + index, 0.5 * value * (1 + libdevice.tanh(inner)), inside)


@triton.jit
def batch_norm_add_relu(x, mean, variance, gain, bias, skip, y, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    channel = index // 784 % 128
    value = tl.load(x + index) - tl.load(mean + channel, eviction_policy="evict_last")
    value *= 1 / libdevice.sqrt(tl.load(variance + channel, eviction_policy="evict_last") + 1e-5)
    value *= tl.load(gain + channel, eviction_policy="evict_last")
    value += tl.load(bias + channel, eviction_policy="evict_last")
    tl.store(y + index, tl.maximum(value + tl.load(skip + index), 0))


@triton.jit
def to_channels_last(x, y, ynumel, xnumel, YBLOCK: tl.constexpr, XBLOCK: tl.constexpr):
    plane = tl.program_id(1) * YBLOCK + tl.arange(0, YBLOCK)[:, None]
    pixel = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[None, :]
    inside = (plane < ynumel) & (pixel < xnumel)
    value = tl.load(x + pixel + 3136 * plane, inside, eviction_policy="evict_last")
    tl.store(y + plane % 96 + 96 * pixel + 301056 * (plane // 96), value, inside)


@triton.jit
def concatenate(left, right, y, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    row, column = index // 1600, index % 1600
    first = tl.load(left + 1280 * row + column, column < 1280, 0, eviction_policy="evict_last")
    second = tl.load(right + 320 * row + column - 1280, column >= 1280, 0, eviction_policy="evict_last")
    tl.store(y + index, tl.where(column < 1280, first, second))


@triton.jit
def embed(tokens, words, positions, y, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    token = tl.load(tokens + index // 768, eviction_policy="evict_last")
    token = tl.where(token < 0, token + 10000, token)
    word = tl.load(words + index % 768 + 768 * token)
    tl.store(y + index, word + tl.load(positions + index % 393216, eviction_policy="evict_last"))


@triton.jit
def add_layer_norm(x, skip, gain, bias, y, deviations, WIDTH: tl.constexpr, RBLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, RBLOCK)
    inside, index = column < WIDTH, row * WIDTH + column
    value = tl.load(x + index, inside, 0).to(tl.float32) + tl.load(skip + index, inside, 0).to(tl.float32)
    centred = tl.where(inside, value - tl.sum(value) / WIDTH, 0)
    inverse = libdevice.rsqrt(tl.sum(centred * centred) / WIDTH + 1e-5)
    scale = tl.load(gain + column, inside, 0, eviction_policy="evict_last").to(tl.float32)
    shift = tl.load(bias + column, inside, 0, eviction_policy="evict_last").to(tl.float32)
    tl.store(y + index, centred * inverse * scale + shift, inside)
    tl.store(deviations + row, inverse)


@triton.jit
def merge_moments(mean, squares, weight, other_mean, other_squares, other_weight):
    delta, total = other_mean - mean, weight + other_weight
    share = other_weight / total
    return mean + delta * share, squares + other_squares + delta * delta * weight * share, total


@triton.jit
def variance_and_mean(x, means, variances, rnumel, RBLOCK: tl.constexpr):
    row = tl.program_id(0)
    mean, squares = tl.zeros((RBLOCK,), tl.float32), tl.zeros((RBLOCK,), tl.float32)
    weight = tl.zeros((RBLOCK,), tl.float32)
    for first in range(0, rnumel, RBLOCK):
        value = tl.load(x + row * rnumel + first + tl.arange(0, RBLOCK), eviction_policy="evict_first")
        delta = value - mean
        weight += 1
        mean += delta / weight
        squares += delta * (value - mean)
    row_mean, row_squares, count = tl.reduce((mean, squares, weight), 0, merge_moments)
    tl.store(means + row, row_mean)
    tl.store(variances + row, row_squares / count)


@triton.jit
def gain_gradient(grad, x, means, inverses, partial, rnumel, XBLOCK: tl.constexpr, RBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:, None]
    column, split = index % 1024, index // 1024
    total = tl.zeros((XBLOCK, RBLOCK), tl.float32)
    for first in range(0, rnumel, RBLOCK):
        step = first + tl.arange(0, RBLOCK)[None, :]
        inside, row = step < rnumel, split * rnumel + step
        upstream = tl.load(grad + column + 1024 * row, inside, 0, eviction_policy="evict_first").to(tl.float32)
        value = tl.load(x + column + 1024 * row, inside, 0, eviction_policy="evict_first").to(tl.float32)
        value -= tl.load(means + row, inside, 0, eviction_policy="evict_last")
        total += upstream * value * tl.load(inverses + row, inside, 0, eviction_policy="evict_last")
    tl.store(partial + index, tl.sum(total, 1)[:, None])


@triton.jit
def cumulative_probability(scores, y, rnumel, RBLOCK: tl.constexpr):
    carry = 0.0
    for first in range(0, rnumel, RBLOCK):
        column = first + tl.arange(0, RBLOCK)
        index = tl.program_id(0) * rnumel + column
        value = tl.exp(tl.load(scores + index, column < rnumel, -float("inf")))
        tl.store(y + index, carry + tl.cumsum(value), column < rnumel)
        carry += tl.sum(value)


random = torch.Generator().manual_seed(3)


def normal(count: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(count, generator=random).to(dtype).cuda()


a, b, out = normal(1 << 23), normal(1 << 22), torch.zeros(1 << 23).cuda()
p, q = normal(1 << 23, torch.bfloat16), normal(1 << 23, torch.bfloat16)
narrow = torch.zeros(1 << 24, dtype=torch.bfloat16).cuda()
mean, gain, bias, variance = normal(8192), normal(8192), normal(8192), torch.ones(8192).cuda()
add_gelu[(3072,)](p, q, narrow, 1024 * 3072, 3072, 1024)
batch_norm_add_relu[(3136,)](a, mean, variance, gain, bias, b, out, 1024)
to_channels_last[(49, 24)](a, narrow, 16 * 96, 3136, 64, 64, num_warps=8)
concatenate[(9600,)](p, q, narrow, 1024)
embed[(6144,)](torch.randint(10000, (4096,), generator=random).cuda(), a, b, out, 512, num_warps=8)
add_layer_norm[(6144,)](p, q, p, q, narrow, out, 768, 1024, num_warps=2)
add_layer_norm[(394,)](p, q, p, q, narrow, out, 1280, 2048, num_warps=8)
variance_and_mean[(256,)](a, out, out[4096:], 20480, 2048, num_warps=16)
gain_gradient[(512,)](p, q, mean, variance, out, 128, 64, 8, num_stages=1)
gain_gradient[(32,)](p, q, mean, variance, out, 3000, 32, 64, num_warps=8, num_stages=1)
cumulative_probability[(24,)](a, out, 50257, 2048, num_warps=8, num_stages=1)
