"""Products, attention, quantisation, a loss and an optimizer, as libraries for language models write them."""

import torch
import triton
import triton.language as tl


@triton.jit
def gated_linear(x, gates, ups, y, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows, columns = tl.program_id(0) * M + tl.arange(0, M)[:, None], tl.program_id(1) * N + tl.arange(0, N)
    gate, up = tl.zeros((M, N), tl.float32), tl.zeros((M, N), tl.float32)
    for first in range(0, k, K):
        depth = first + tl.arange(0, K)
        left, index = tl.load(x + rows * k + depth, rows < m, 0), columns * k + depth[:, None]
        gate = tl.dot(left, tl.load(gates + index), gate)
        up = tl.dot(left, tl.load(ups + index), up)
    tl.store(y + rows * n + columns, gate * tl.sigmoid(gate) * up, rows < m)


@triton.jit
def persistent_residual_linear(a, b, skip, c, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    for tile in range(tl.program_id(0), m // M * (n // N), tl.num_programs(0)):
        rows, columns = tile // (n // N) * M + tl.arange(0, M)[:, None], tile % (n // N) * N + tl.arange(0, N)
        total = tl.zeros((M, N), tl.float32)
        for first in range(0, k, K):
            depth = first + tl.arange(0, K)
            total = tl.dot(tl.load(a + rows * k + depth), tl.load(b + depth[:, None] * n + columns), total)
        tl.store(c + rows * n + columns, total + tl.load(skip + rows * n + columns))


@triton.jit
def four_bit_linear(x, packed, scales, y, n, k, N: tl.constexpr):
    """Sixteen tokens, split along K. A word holds eight weights, and 128 weights share a scale."""
    rows, columns, depth = tl.arange(0, 16)[:, None], tl.program_id(0) * N + tl.arange(0, N), tl.arange(0, 128)
    total = tl.zeros((16, N), tl.float32)
    for group in range(tl.program_id(1), k // 128, tl.num_programs(1)):
        words = tl.load(packed + (group * 16 + depth[:, None] // 8) * n + columns)
        codes = (words >> (depth[:, None] % 8 * 4)) & 15
        weights = (codes - 8).to(tl.bfloat16) * tl.load(scales + group * n + columns)
        total = tl.dot(tl.load(x + rows * k + group * 128 + depth), weights, total)
    tl.atomic_add(y + rows * n + columns, total, sem="relaxed")


@triton.jit
def block_scaled_linear(a, b, a_scales, b_scales, c, n, k, M: tl.constexpr):
    rows, columns = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * 128 + tl.arange(0, 128)
    total, groups = tl.zeros((M, 128), tl.float32), k // 128
    for group in range(groups):
        depth = group * 128 + tl.arange(0, 128)
        part = tl.dot(tl.load(a + rows[:, None] * k + depth), tl.load(b + columns * k + depth[:, None]))
        scale = tl.load(a_scales + rows * groups + group) * tl.load(b_scales + tl.program_id(1) * groups + group)
        total += part * scale[:, None]
    tl.store(c + rows[:, None] * n + columns, total)


@triton.jit
def attention_backward_keys(q, k, v, grad, log_sums, deltas, k_grad, v_grad, length, M: tl.constexpr, N: tl.constexpr):
    head, columns, depth = tl.program_id(1) * length, tl.program_id(0) * N + tl.arange(0, N), tl.arange(0, 64)
    own = (head + columns)[:, None] * 64 + depth
    keys, values = tl.load(k + own), tl.load(v + own)
    key_sums, value_sums = tl.zeros((N, 64), tl.float32), tl.zeros((N, 64), tl.float32)
    for first in range(0, length, M):
        rows = head + first + tl.arange(0, M)
        query, upstream = tl.load(q + rows[:, None] * 64 + depth), tl.load(grad + rows[:, None] * 64 + depth)
        weights = tl.exp2(tl.dot(keys, query.T) * 0.1803 - tl.load(log_sums + rows))
        value_sums = tl.dot(weights.to(tl.bfloat16), upstream, value_sums)
        slopes = weights * (tl.dot(values, upstream.T) - tl.load(deltas + rows))
        key_sums = tl.dot(slopes.to(tl.bfloat16), query, key_sums)
    tl.store(k_grad + own, key_sums * 0.125)
    tl.store(v_grad + own, value_sums)


@triton.jit
def split_decode(q, keys, values, slopes, partial, log_sums, length, SPAN: tl.constexpr, N: tl.constexpr):
    """One query's attention, with a linear bias, over one span of its head's cache."""
    head, depth = tl.program_id(0), tl.arange(0, 128)
    query, slope = tl.load(q + head * 128 + depth).to(tl.float32), tl.load(slopes + head)
    most, total, sums = -float("inf"), 0.0, tl.zeros((128,), tl.float32)
    for first in range(0, SPAN, N):
        token = tl.program_id(1) * SPAN + first + tl.arange(0, N)
        index = (head * length + token)[:, None] * 128 + depth
        scores = tl.sum(tl.load(keys + index) * query, 1) * 0.0884 - slope * (length - token)
        newest = tl.maximum(most, tl.max(scores))
        weights, decay = tl.exp(scores - newest), tl.exp(most - newest)
        sums = sums * decay + tl.sum(weights[:, None] * tl.load(values + index), 0)
        most, total = newest, total * decay + tl.sum(weights)
    span = head * tl.num_programs(1) + tl.program_id(1)
    tl.store(partial + span * 128 + depth, sums / total)
    tl.store(log_sums + span, most + tl.log(total))


@triton.jit
def rms_norm_backward(grad, x, gain, inverses, x_grad, gain_grads, rows, WIDTH: tl.constexpr):
    column = tl.arange(0, WIDTH)
    scale, total = tl.load(gain + column).to(tl.float32), tl.zeros((WIDTH,), tl.float32)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        index, inverse = row * WIDTH + column, tl.load(inverses + row)
        upstream, normed = tl.load(grad + index).to(tl.float32), tl.load(x + index) * inverse
        scaled = upstream * scale
        tl.store(x_grad + index, inverse * (scaled - normed * (tl.sum(scaled * normed) / WIDTH)))
        total += upstream * normed
    tl.store(gain_grads + tl.program_id(0) * WIDTH + column, total)


@triton.jit
def combine_experts(outputs, slots, gates, y, width, CHOICES: tl.constexpr, BLOCK: tl.constexpr):
    token, column = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for choice in range(CHOICES):
        slot = tl.load(slots + token * CHOICES + choice)
        if slot >= 0:  # a full expert drops the token
            total += tl.load(gates + token * CHOICES + choice) * tl.load(outputs + slot * width + column)
    tl.store(y + token * width + column, total)


@triton.jit
def distillation_loss(student, teacher, losses, grad, classes, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside, index = column < classes, tl.program_id(0) * classes + column
    ours = tl.load(student + index, inside, -1e4).to(tl.float32) * 0.5
    theirs = tl.load(teacher + index, inside, -1e4).to(tl.float32) * 0.5
    ours, theirs = ours - tl.max(ours), theirs - tl.max(theirs)
    ours, theirs = ours - tl.log(tl.sum(tl.exp(ours))), theirs - tl.log(tl.sum(tl.exp(theirs)))
    tl.store(losses + tl.program_id(0), tl.sum(tl.exp(theirs) * (theirs - ours)))
    tl.store(grad + index, tl.exp(ours) - tl.exp(theirs), inside)


@triton.jit
def lion_eight_bit(weights, grads, codes, scales, new_scales, rate, GROUPS: tl.constexpr):
    group = tl.program_id(0) * GROUPS + tl.arange(0, GROUPS)
    index = group[:, None] * 256 + tl.arange(0, 256)
    grad, momentum = tl.load(grads + index).to(tl.float32), tl.load(codes + index) * tl.load(scales + group)[:, None]
    step = tl.where(0.9 * momentum + 0.1 * grad > 0, rate, -rate)
    tl.store(weights + index, tl.load(weights + index) * (1 - 0.1 * rate) - step)
    momentum = 0.99 * momentum + 0.01 * grad
    scale = tl.maximum(tl.max(tl.abs(momentum), 1), 1e-12) / 127
    tl.store(codes + index, (momentum * (1 / scale)[:, None]).to(tl.int8))
    tl.store(new_scales + group, scale)


random = torch.Generator().manual_seed(4)


def normal(count: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(count, generator=random).to(dtype).cuda()


def integers(low: int, high: int, count: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.randint(low, high, (count,), generator=random).to(dtype).cuda()


x, w, v, y = normal(1 << 23), normal(12 << 20), normal(12 << 20), torch.zeros(1 << 23, dtype=torch.bfloat16).cuda()
wide, sums = normal(6 << 20, torch.float32), torch.zeros(1 << 21).cuda()
tens, small = torch.full((1 << 15,), 10.0).cuda(), torch.full((1 << 15,), 0.01).cuda()
gated_linear[(6, 22)](x, w, v, y, 700, 1408, 1536, 128, 64, 64, num_warps=8, num_stages=4)
gated_linear[(1, 176)](x, w, v, y, 8, 5632, 2048, 16, 32, 128, num_warps=2, num_stages=4)
persistent_residual_linear[(132,)](x, w, v, y, 3072, 1536, 640, 128, 128, 64, num_warps=8, num_stages=4)
persistent_residual_linear[(132,)](wide, wide, wide, sums, 1024, 768, 768, 64, 64, 32)
four_bit_linear[(32, 8)](x, integers(-(1 << 31), 1 << 31, 1 << 20), v, sums, 2048, 4096, 64, num_stages=2)
codes = normal(1 << 22, torch.float8_e4m3fn)
block_scaled_linear[(12, 14)](codes, codes[1 << 21 :], wide, small, y, 1792, 1152, 64)
attention_backward_keys[(4, 24)](x, w, v, x, tens, small, y, y[1 << 22 :], 512, 32, 128, num_warps=8)
split_decode[(24, 8)](x, w, v, small, sums, sums[1 << 20 :], 2048, 256, 32)
rms_norm_backward[(132,)](x, w, v, wide, y, sums, 4096, 2048, num_warps=8)
combine_experts[(1024, 2)](w, integers(-300, 6144, 6144), wide, y, 2048, 6, 1024)
distillation_loss[(2048,)](x, w, sums, y, 1000, 1024)
lion_eight_bit[(3072,)](wide, x, integers(-127, 128, 6 << 20, torch.int8), small, sums, 1e-4, 8)
