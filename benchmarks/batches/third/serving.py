"""Products, attention, quantisation, a loss and an optimizer, as libraries for language models write them."""

import torch
import triton
import triton.language as tl


@triton.jit
def linear_silu(a, b, bias, c, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """Programs take tiles in groups of eight rows, which keeps their operands in L2."""
    per_group = 8 * tl.cdiv(n, N)
    top = tl.program_id(0) // per_group * 8
    height, within = min(tl.cdiv(m, M) - top, 8), tl.program_id(0) % per_group
    rows, columns = (top + within % height) * M + tl.arange(0, M), within // height * N + tl.arange(0, N)
    depth = tl.arange(0, K)
    left, right = a + (rows % m)[:, None] * k + depth, b + depth[:, None] * n + columns % n
    total = tl.zeros((M, N), tl.float32)
    for first in range(0, k, K):
        total = tl.dot(tl.load(left, depth < k - first, 0), tl.load(right, depth[:, None] < k - first, 0), total)
        left += K
        right += K * n
    total += tl.load(bias + columns, columns < n, 0).to(tl.float32)
    tl.store(c + rows[:, None] * n + columns, total * tl.sigmoid(total), (rows[:, None] < m) & (columns < n))


@triton.jit
def quantise_tokens(x, y, scales, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    index = tl.program_id(0) * width + column
    row = tl.load(x + index, column < width, 0).to(tl.float32)
    largest = tl.maximum(tl.max(tl.abs(row)), 1e-10)
    tl.store(y + index, tl.extra.cuda.libdevice.round(row * (127 / largest)).to(tl.int8), column < width)
    tl.store(scales + tl.program_id(0), largest / 127)


@triton.jit
def int8_linear(a, b, row_scales, column_scales, c, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows, columns = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N)
    total = tl.zeros((M, N), tl.int32)
    for first in range(0, k, K):
        depth = first + tl.arange(0, K)
        left, right = tl.load(a + rows[:, None] * k + depth), tl.load(b + columns * k + depth[:, None])
        total = tl.dot(left, right, total, out_dtype=tl.int32)
    scaled = total.to(tl.float32) * tl.load(row_scales + rows)[:, None] * tl.load(column_scales + columns)
    tl.store(c + rows[:, None] * n + columns, scaled)


@triton.jit
def expert_linear(x, weights, slots, experts, gates, y, pairs, n, k, M: tl.constexpr, N: tl.constexpr):
    """A slot names one of a token's two choices. Slots are sorted by expert, and padded to whole tiles."""
    slot = tl.load(slots + tl.program_id(0) * M + tl.arange(0, M))
    used, columns, depth = slot < pairs, tl.program_id(1) * N + tl.arange(0, N), tl.arange(0, 64)
    left = x + (slot // 2)[:, None] * k + depth
    right = weights + tl.load(experts + tl.program_id(0)).to(tl.int64) * n * k + columns * k + depth[:, None]
    total = tl.zeros((M, N), tl.float32)
    for first in range(0, k, 64):
        total = tl.dot(tl.load(left + first, used[:, None], 0), tl.load(right + first), total)
    tl.store(y + slot[:, None] * n + columns, total * tl.load(gates + slot, used, 0)[:, None], used[:, None])


@triton.jit
def causal_attention(q, k, v, out, log_sums, length, scale, D: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    head, rows, depth = tl.program_id(1) * length, tl.program_id(0) * M + tl.arange(0, M), tl.arange(0, D)
    query = tl.load(q + (head + rows)[:, None] * D + depth)
    most, total = tl.full((M,), -float("inf"), tl.float32), tl.zeros((M,), tl.float32)
    sums = tl.zeros((M, D), tl.float32)
    for first in range(0, (tl.program_id(0) + 1) * M, N):
        columns = first + tl.arange(0, N)
        scores = tl.dot(query, tl.load(k + (head + columns) * D + depth[:, None])) * scale
        scores = tl.where(rows[:, None] >= columns, scores, -1e6)
        newest = tl.maximum(most, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - newest[:, None]), tl.exp2(most - newest)
        values = tl.load(v + (head + columns)[:, None] * D + depth)
        sums = tl.dot(weights.to(values.dtype), values, sums * decay[:, None])
        most, total = newest, total * decay + tl.sum(weights, 1)
    tl.store(log_sums + head + rows, most + tl.log2(total))
    tl.store(out + (head + rows)[:, None] * D + depth, sums / total[:, None])


@triton.jit
def paged_decode(q, keys, values, pages, lengths, out, PAGES: tl.constexpr, HEADS: tl.constexpr):
    """Eight query heads share each head of a cache whose pages hold 16 tokens."""
    sequence, head, group, depth = tl.program_id(0), tl.program_id(1), tl.arange(0, 16)[:, None], tl.arange(0, 128)
    own = ((sequence * HEADS + head) * 8 + group) * 128 + depth
    query, length = tl.load(q + own, group < 8, 0), tl.load(lengths + sequence)
    most, total = tl.full((16,), -float("inf"), tl.float32), tl.zeros((16,), tl.float32)
    sums = tl.zeros((16, 128), tl.float32)
    for first in range(0, length, 64):
        token = first + tl.arange(0, 64)
        present = token < length
        page = tl.load(pages + sequence * PAGES + token // 16, present, 0)
        index = ((page * 16 + token % 16) * HEADS + head)[:, None] * 128 + depth
        scores = tl.dot(query, tl.load(keys + index, present[:, None], 0).T) * 0.0884
        scores = tl.where(present, scores, -float("inf"))
        newest = tl.maximum(most, tl.max(scores, 1))
        weights, decay = tl.exp(scores - newest[:, None]), tl.exp(most - newest)
        sums = tl.dot(weights.to(query.dtype), tl.load(values + index, present[:, None], 0), sums * decay[:, None])
        most, total = newest, total * decay + tl.sum(weights, 1)
    tl.store(out + own, sums / total[:, None], group < 8)


@triton.jit
def norm_and_rope(x, gain, positions, table, y, HEADS: tl.constexpr):
    token, depth, pair = tl.program_id(0), tl.arange(0, 128), tl.arange(0, 64)
    index = (token * HEADS + tl.arange(0, HEADS))[:, None] * 128 + depth
    heads = tl.load(x + index).to(tl.float32)
    heads *= tl.rsqrt(tl.sum(heads * heads, 1) / 128 + 1e-6)[:, None] * tl.load(gain + depth)
    angles = table + tl.load(positions + token) * 128
    cosine, sine = tl.load(angles + pair), tl.load(angles + 64 + pair)
    even, odd = tl.split(tl.reshape(heads, (HEADS, 64, 2)))
    tl.store(y + index, tl.interleave(even * cosine - odd * sine, odd * cosine + even * sine))


@triton.jit
def cross_entropy_with_gradient(logits, labels, losses, grad, classes, BLOCK: tl.constexpr):
    start, label = tl.program_id(0).to(tl.int64) * classes, tl.load(labels + tl.program_id(0))
    most, total = -float("inf"), 0.0
    for first in range(0, classes, BLOCK):
        column = first + tl.arange(0, BLOCK)
        part = tl.load(logits + start + column, column < classes, -float("inf")).to(tl.float32)
        newest = tl.maximum(most, tl.max(part))
        most, total = newest, total * tl.exp(most - newest) + tl.sum(tl.exp(part - newest))
    for first in range(0, classes, BLOCK):
        column = first + tl.arange(0, BLOCK)
        part = tl.load(logits + start + column, column < classes, 0).to(tl.float32)
        tl.store(grad + start + column, tl.exp(part - most) / total - (column == label), column < classes)
    tl.store(losses + tl.program_id(0), most + tl.log(total) - tl.load(logits + start + label))


@triton.jit
def adamw(weights, grads, firsts, seconds, copy, rate, correction, count, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < count
    grad = tl.load(grads + index, inside).to(tl.float32)
    first = 0.9 * tl.load(firsts + index, inside) + 0.1 * grad
    second = 0.95 * tl.load(seconds + index, inside) + 0.05 * grad * grad
    weight = tl.load(weights + index, inside) * (1 - 0.1 * rate) - rate * first / (tl.sqrt(second / correction) + 1e-8)
    tl.store(firsts + index, first, inside)
    tl.store(seconds + index, second, inside)
    tl.store(weights + index, weight, inside)
    tl.store(copy + index, weight, inside)


random = torch.Generator().manual_seed(3)


def normal(count: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
    return torch.randn(count, generator=random).to(dtype).cuda()


def integers(low: int, high: int, count: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.randint(low, high, (count,), generator=random).to(dtype).cuda()


def routed(pairs: int, experts: int, tile: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The slots in order of expert, and each tile's expert."""
    choices = torch.randint(experts, (pairs,), generator=random)
    groups = [(choices == expert).nonzero().flatten().tolist() for expert in range(experts)]
    slots = [slot for group in groups for slot in group + [pairs] * (-len(group) % tile)]
    owners = [expert for expert, group in enumerate(groups) for _ in range(0, len(group), tile)]
    return torch.tensor(slots, dtype=torch.int32).cuda(), torch.tensor(owners, dtype=torch.int32).cuda()


x, w, v, y = normal(1 << 23), normal(1 << 24), normal(1 << 23), torch.zeros(1 << 23, dtype=torch.float16).cuda()
wide, sums = normal(1 << 22, torch.float32), torch.zeros(1 << 22).cuda()
linear_silu[(16 * 8,)](x, w, v, y, 2048, 2048, 768, 128, 256, 64, num_warps=8, num_stages=3)
linear_silu[(10 * 11,)](x, w, v, y, 600, 1376, 2048, 64, 128, 32, num_stages=4)
linear_silu[(2 * 64,)](x, w, v, y, 48, 4096, 4096, 32, 64, 128, num_stages=3)
codes = torch.zeros(1 << 23, dtype=torch.int8).cuda()
quantise_tokens[(1024,)](x, codes, sums, 5120, 8192, num_warps=8)
int8_linear[(8, 16)](codes, integers(-127, 128, 1 << 22, torch.int8), wide, wide, y, 2048, 2048, 128, 128, 128)
slots, owners = routed(768, 16, 64)
expert_linear[(len(owners), 6)](x, w, slots, owners, wide, y, 768, 768, 1024, 64, 128)
causal_attention[(8, 12)](x, w, v, y, sums, 1024, 0.1275, 128, 128, 64, num_warps=8)
causal_attention[(8, 36)](x, w, v, y, sums, 512, 0.1803, 64, 64, 32, num_stages=2)
pages = torch.randperm(1024, generator=random).int().cuda()
paged_decode[(16, 4)](x, w, v, pages, integers(200, 1025, 16), y, 64, 4, num_stages=2)
norm_and_rope[(2048,)](x, wide, integers(0, 8192, 2048), wide, y, 32)
cross_entropy_with_gradient[(128,)](x, integers(0, 32064, 128, torch.int64), sums, y, 32064, 4096, num_warps=16)
adamw[(3907,)](wide, x, sums, torch.ones(1 << 22).cuda(), y, 1e-3, 0.4, 4_000_000, 1024)
