"""Pointwise kernels, reductions and scans in the shapes that torch.compile gives them."""

import torch
import triton
import triton.language as tl


@triton.jit
def silu_mul_backward(grad, packed, packed_grad, xnumel, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside, place = index < xnumel, index % 2816 + 5632 * (index // 2816)
    upstream = tl.load(grad + index, inside).to(tl.float32)
    gate, up = tl.load(packed + place, inside).to(tl.float32), tl.load(packed + place + 2816, inside).to(tl.float32)
    sigmoid = tl.sigmoid(gate)
    tl.store(packed_grad + place, upstream * up * sigmoid * (1 + gate * (1 - sigmoid)), inside)
    tl.store(packed_grad + place + 2816, upstream * gate * sigmoid, inside)


@triton.jit
def expand_heads(x, y, XBLOCK: tl.constexpr):
    """From (batch, 1024 tokens, 4 heads, 128) to (batch, 16 heads, 1024 tokens, 128)."""
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    depth, token, head, batch = index % 128, index // 128 % 1024, index // 131072 % 16, index // 2097152
    source = depth + 128 * (head // 4) + 512 * token + 524288 * batch
    tl.store(y + index, tl.load(x + source, eviction_policy="evict_last"))


@triton.jit
def max_pool_with_offsets(x, y, offsets, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    column, row, plane = index % 56, index // 56 % 56, index // 3136
    best, which = tl.full((XBLOCK,), -float("inf"), tl.float32), tl.zeros((XBLOCK,), tl.int8)
    for tap in tl.static_range(9):
        down, across = 2 * row + tap // 3 - 1, 2 * column + tap % 3 - 1
        inside = (down >= 0) & (down < 112) & (across >= 0) & (across < 112)
        value = tl.load(x + 12544 * plane + 112 * down + across, inside, -float("inf"), eviction_policy="evict_last")
        best, which = tl.maximum(best, value), tl.where(value > best, tap, which)
    tl.store(y + index, best)
    tl.store(offsets + index, which)


@triton.jit
def pass_messages(sources, targets, weights, features, y, xnumel, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside, edge, feature = index < xnumel, index // 48, index % 48
    source = tl.load(sources + edge, inside, eviction_policy="evict_last")
    target = tl.load(targets + edge, inside, eviction_policy="evict_last")
    weight = tl.load(weights + edge, inside, eviction_policy="evict_last")
    message = weight * tl.load(features + feature + 48 * source, inside)
    tl.atomic_add(y + feature + 48 * target, message, inside, sem="relaxed")


@triton.jit
def masked_softmax(x, padding, y, xnumel, LENGTH: tl.constexpr, XBLOCK: tl.constexpr, RBLOCK: tl.constexpr):
    row, column = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:, None], tl.arange(0, RBLOCK)[None, :]
    inside = (row < xnumel) & (column < LENGTH)
    scores = tl.load(x + column + LENGTH * row, inside, 0).to(tl.float32) * 0.125
    hidden = tl.load(padding + column + LENGTH * (row // (12 * LENGTH)), inside, 0, eviction_policy="evict_last")
    scores = tl.where(inside, tl.where(hidden, -1e9, scores), -float("inf"))
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    tl.store(y + column + LENGTH * row, weights / tl.sum(weights, 1)[:, None], inside)


@triton.jit
def log_softmax_backward(grad, result, y, rnumel, RBLOCK: tl.constexpr):
    start, partial = tl.program_id(0) * rnumel, tl.zeros((RBLOCK,), tl.float32)
    for first in range(0, rnumel, RBLOCK):
        column = first + tl.arange(0, RBLOCK)
        partial += tl.load(grad + start + column, column < rnumel, 0, eviction_policy="evict_last")
    total = tl.sum(partial)
    for first in range(0, rnumel, RBLOCK):
        column = first + tl.arange(0, RBLOCK)
        upstream = tl.load(grad + start + column, column < rnumel, 0, eviction_policy="evict_first")
        logarithm = tl.load(result + start + column, column < rnumel, 0, eviction_policy="evict_first")
        tl.store(y + start + column, upstream - tl.exp(logarithm) * total, column < rnumel)


@triton.jit
def greedy_choice(logits, chosen, rnumel, RBLOCK: tl.constexpr):
    best, where = tl.full((RBLOCK,), -float("inf"), tl.float32), tl.zeros((RBLOCK,), tl.int32)
    for first in range(0, rnumel, RBLOCK):
        column = first + tl.arange(0, RBLOCK)
        place = logits + tl.program_id(0) * rnumel + column
        value = tl.load(place, column < rnumel, -float("inf"), eviction_policy="evict_first").to(tl.float32)
        best, where = tl.maximum(best, value), tl.where(value > best, column, where)
    tl.store(chosen + tl.program_id(0), tl.min(tl.where(best == tl.max(best), where, rnumel)))


@triton.jit
def relu_batch_norm_sums(grad, x, means, sums, products, rnumel, XBLOCK: tl.constexpr, RBLOCK: tl.constexpr):
    """The first half of a backward pass over 192 channels, which are innermost."""
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:, None]
    channel, split = index % 192, index // 192
    mean = tl.load(means + channel, eviction_policy="evict_last")
    plain, weighted = tl.zeros((XBLOCK, RBLOCK), tl.float32), tl.zeros((XBLOCK, RBLOCK), tl.float32)
    for first in range(0, rnumel, RBLOCK):
        step = first + tl.arange(0, RBLOCK)[None, :]
        place = channel + 192 * (split * rnumel + step)
        value = tl.load(x + place, step < rnumel, 0, eviction_policy="evict_first")
        upstream = tl.where(value > 0, tl.load(grad + place, step < rnumel, 0, eviction_policy="evict_first"), 0)
        plain += upstream
        weighted += upstream * (value - mean)
    tl.store(sums + index, tl.sum(plain, 1)[:, None])
    tl.store(products + index, tl.sum(weighted, 1)[:, None])


@triton.jit
def chain(decay, state, next_decay, next_state):
    return decay * next_decay, state * next_decay + next_state


@triton.jit
def gated_recurrence(gates, x, y, XBLOCK: tl.constexpr, RBLOCK: tl.constexpr):
    index = (tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK))[:, None] * RBLOCK + tl.arange(0, RBLOCK)
    decay = tl.sigmoid(tl.load(gates + index))
    _, states = tl.associative_scan((decay, (1 - decay) * tl.load(x + index)), 1, chain)
    tl.store(y + index, states)


random = torch.Generator().manual_seed(4)


def normal(count: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(count, generator=random).to(dtype).cuda()


a, b, out = normal(1 << 23), normal(1 << 23), torch.zeros(1 << 23).cuda()
p, q = normal(1 << 23, torch.bfloat16), normal(1 << 24, torch.bfloat16)
narrow = torch.zeros(1 << 24, dtype=torch.bfloat16).cuda()
silu_mul_backward[(4224,)](p, q, narrow, 1536 * 2816, 1024)
expand_heads[(12288,)](p, narrow, 1024)
max_pool_with_offsets[(1568,)](a, out, torch.zeros(1 << 20, dtype=torch.int8).cuda(), 512, num_warps=8)
sources, targets = (torch.randint(20000, (60000,), generator=random).cuda() for _ in range(2))
pass_messages[(5625,)](sources, targets, b, a, out, 60000 * 48, 512)
padding = (torch.rand(4096, generator=random) < 0.2).cuda()
masked_softmax[(1536,)](p, padding, narrow, 8 * 12 * 128, 128, 8, 128, num_warps=2)
masked_softmax[(2364,)](p, padding, narrow, 4 * 12 * 197, 197, 4, 256)
log_softmax_backward[(640,)](a, b, out, 10000, 1024, num_warps=8, num_stages=1)
greedy_choice[(12,)](p, torch.zeros(12, dtype=torch.int64).cuda(), 151936, 2048, num_warps=16, num_stages=1)
relu_batch_norm_sums[(384,)](a, b, a, out, out[1 << 20 :], 196, 64, 16, num_warps=8, num_stages=1)
relu_batch_norm_sums[(96,)](a, b, a, out, out[1 << 20 :], 784, 16, 32, num_stages=1)
gated_recurrence[(1280,)](a, b, out, 4, 512)
