"""Matrix products and attention, through pointers and through tensor descriptors."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def split_weight_gradient(grad, x, partial, n, k, span, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """A product with its first operand transposed, split along the tokens."""
    rows, columns = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N)
    total = tl.zeros((M, N), tl.float32)
    for first in range(0, span, K):
        token = tl.program_id(2) * span + first + tl.arange(0, K)[:, None]
        total = tl.dot(tl.load(grad + token * n + rows).T, tl.load(x + token * k + columns), total)
    tl.store(partial + (tl.program_id(2) * n + rows[:, None]) * k + columns, total)


@triton.jit
def described_fp8_linear(a, b, c, row_scales, column_scales, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """An FP8 product with a scale for each row and each column."""
    top, side, total = tl.program_id(0) * M, tl.program_id(1) * N, tl.zeros((M, N), tl.float32)
    for first in range(0, k, K):
        total = tl.dot(a.load([top, first]), b.load([side, first]).T, total)
    total *= tl.load(row_scales + top + tl.arange(0, M))[:, None] * tl.load(column_scales + side + tl.arange(0, N))
    c.store([top, side], total.to(tl.bfloat16))


@triton.jit
def described_squared_relu(a, b, c, tiles, across, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """A persistent product, whose epilogue squares a ReLU."""
    for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
        top, side, total = tile // across * M, tile % across * N, tl.zeros((M, N), tl.float32)
        for first in range(0, k, K):
            total = tl.dot(a.load([top, first]), b.load([first, side]), total)
        total = tl.maximum(total, 0)
        c.store([top, side], (total * total).to(tl.bfloat16))


@triton.jit
def weight_only_linear(x, codes, scales, y, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """A few tokens times int8 weights, which are widened on the way."""
    rows, columns = tl.arange(0, M)[:, None], tl.program_id(0) * N + tl.arange(0, N)
    total = tl.zeros((M, N), tl.float32)
    for first in range(0, k, K):
        depth = first + tl.arange(0, K)
        weights = tl.load(codes + columns * k + depth[:, None]).to(tl.bfloat16)
        total = tl.dot(tl.load(x + rows * k + depth, rows < m, 0), weights, total)
    tl.store(y + rows * n + columns, total * tl.load(scales + columns), rows < m)


@triton.jit
def gaussian_gram(a, b, y, n, k, gamma, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """A radial-basis kernel matrix, from TF32 products and the rows' norms."""
    rows, columns = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N)
    total, tall, wide = tl.zeros((M, N), tl.float32), tl.zeros((M,), tl.float32), tl.zeros((N,), tl.float32)
    for first in range(0, k, K):
        depth = first + tl.arange(0, K)
        left, right = tl.load(a + rows[:, None] * k + depth), tl.load(b + columns[:, None] * k + depth)
        total = tl.dot(left, right.T, total)
        tall, wide = tall + tl.sum(left * left, 1), wide + tl.sum(right * right, 1)
    tl.store(y + rows[:, None] * n + columns, tl.exp(-gamma * (tall[:, None] + wide - 2 * total)))


@triton.jit
def block_sparse_linear(x, blocks, starts, sources, y, n, k, M: tl.constexpr, B: tl.constexpr):
    """A product with weights of which only some square blocks are stored."""
    rows, within = tl.program_id(0) * M + tl.arange(0, M)[:, None], tl.arange(0, B)
    total = tl.zeros((M, B), tl.float32)
    for block in range(tl.load(starts + tl.program_id(1)), tl.load(starts + tl.program_id(1) + 1)):
        left = tl.load(x + rows * k + tl.load(sources + block) * B + within)
        total = tl.dot(left, tl.load(blocks + (block * B + within[:, None]) * B + within), total)
    tl.store(y + rows * n + tl.program_id(1) * B + within, total)


@triton.jit
def attend(scores, values, most, total, sums):
    """A step of the online softmax, in base two."""
    newest = tl.maximum(most, tl.max(scores, 1))
    weights, decay = tl.exp2(scores - newest[:, None]), tl.exp2(most - newest)
    return newest, total * decay + tl.sum(weights, 1), tl.dot(weights.to(tl.bfloat16), values, sums * decay[:, None])


@triton.jit
def described_attention(q, k, v, y, length, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr):
    """Causal attention with ALiBi, in which four query heads share their keys and values."""
    head, top = tl.program_id(1), tl.program_id(0) * M
    query, slope = q.load([head * length + top, 0]), tl.exp2(-0.25 * (head + 1))
    most, total, sums = tl.full((M,), -1e30, tl.float32), tl.zeros((M,), tl.float32), tl.zeros((M, D), tl.float32)
    for first in range(0, top + M, N):
        start, gap = head // 4 * length + first, top + tl.arange(0, M)[:, None] - first - tl.arange(0, N)
        scores = tl.where(gap >= 0, tl.dot(query, k.load([start, 0]).T) * 0.1275 - slope * gap, -float("inf"))
        most, total, sums = attend(scores, v.load([start, 0]), most, total, sums)
    y.store([head * length + top, 0], (sums / total[:, None]).to(tl.bfloat16))


@triton.jit
def latent_decode(q, cache, pages, y, log_sums, span, C: tl.constexpr, R: tl.constexpr, N: tl.constexpr):
    """Sixteen heads attend to a split of a paged cache, whose latent vectors are both keys and values."""
    split, latent, rotary = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), tl.arange(0, C), tl.arange(0, R)
    heads = q + (tl.program_id(0) * 16 + tl.arange(0, 16)[:, None]) * (C + R)
    query, turned = tl.load(heads + latent), tl.load(heads + C + rotary)
    most, total, sums = tl.full((16,), -1e30, tl.float32), tl.zeros((16,), tl.float32), tl.zeros((16, C), tl.float32)
    for page in range(span):
        tokens = cache + (tl.load(pages + split * span + page) * N + tl.arange(0, N)[:, None]) * (C + R)
        values = tl.load(tokens + latent)
        scores = tl.dot(turned, tl.load(tokens + C + rotary).T, tl.dot(query, values.T))
        most, total, sums = attend(scores * 0.06, values, most, total, sums)
    rows = split * 16 + tl.arange(0, 16)
    tl.store(y + rows[:, None] * C + latent, sums / total[:, None])
    tl.store(log_sums + rows, most + tl.log2(total))


@triton.jit
def cross_attention(q, k, v, y, tokens, HEADS: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    """An image's pixels attend to a short prompt, which fits in one tile."""
    depth, token = tl.program_id(1) * 64 + tl.arange(0, 64), tl.arange(0, N)
    pixels = (tl.program_id(0) * M + tl.arange(0, M)[:, None]) * HEADS * 64 + depth
    prompt, inside = token[:, None] * HEADS * 64 + depth, token[:, None] < tokens
    scores = tl.dot(tl.load(q + pixels), tl.load(k + prompt, inside, 0).T) * 0.125
    scores = tl.where(token < tokens, scores, -float("inf"))
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    tl.store(y + pixels, tl.dot(weights.to(tl.bfloat16), tl.load(v + prompt, inside, 0)) / tl.sum(weights, 1)[:, None])


@triton.jit
def attention_query_gradient(q, k, v, grad, log_sums, deltas, y, length, M: tl.constexpr, N: tl.constexpr):
    """Attention's gradient for the queries, with the weights computed again."""
    first_row, depth = tl.program_id(1) * length, tl.arange(0, 64)
    rows = first_row + tl.program_id(0) * M + tl.arange(0, M)[:, None]
    query, upstream = tl.load(q + rows * 64 + depth), tl.load(grad + rows * 64 + depth)
    log_sum, delta, total = tl.load(log_sums + rows), tl.load(deltas + rows), tl.zeros((M, 64), tl.float32)
    for first in range(0, length, N):
        i = (first_row + first + tl.arange(0, N)[:, None]) * 64 + depth
        keys = tl.load(k + i)
        weights = tl.exp2(tl.dot(query, keys.T) * 0.1803 - log_sum)
        total = tl.dot((weights * (tl.dot(upstream, tl.load(v + i).T) - delta)).to(tl.bfloat16), keys, total)
    tl.store(y + rows * 64 + depth, total * 0.125)


random = torch.Generator().manual_seed(63)


def reals(count: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return (torch.rand(count, generator=random) * 2 - 1).to(dtype).cuda()


def integers(low: int, high: int, count: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.randint(low, high, (count,), generator=random, dtype=dtype).cuda()


def zeros(count: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.zeros(count, dtype=dtype).cuda()


def described(values: torch.Tensor, rows: int, columns: int, *box: int) -> TensorDescriptor:
    return TensorDescriptor(values, [rows, columns], [columns, 1], list(box))


x, w, v, y = reals(1 << 22), reals(10 << 20), reals(1 << 22), zeros(1 << 23)
singles, single_out, fp8 = (
    reals(1 << 20, torch.float32),
    zeros(1 << 22, torch.float32),
    reals(1 << 23, torch.float8_e4m3fn),
)
split_weight_gradient[(6, 6, 4)](x, w, single_out, 768, 768, 1024, 128, 128, 32, num_stages=4)
operands = described(fp8, 1024, 2048, 128, 128), described(fp8[1 << 21 :], 3072, 2048, 128, 128)
described_fp8_linear[(8, 24)](
    *operands, described(y, 1024, 3072, 128, 128), singles, singles[1024:], 2048, 128, 128, 128
)
operands = described(x, 2048, 768, 128, 64), described(w, 768, 3072, 64, 128), described(y, 2048, 3072, 128, 128)
described_squared_relu[(132,)](*operands, 384, 24, 768, 128, 128, 64, num_warps=8, num_stages=4)
weight_only_linear[(128,)](x, integers(-127, 128, 1 << 24, torch.int8), singles, y, 8, 4096, 4096, 16, 32, 256)
gaussian_gram[(24, 24)](singles, singles[1 << 19 :], single_out, 1536, 128, 0.01, 64, 64, 32)
lengths = torch.randint(4, 13, (33,), generator=random)
sources = torch.cat([torch.randperm(32, generator=random)[:length].sort().values for length in lengths])
starts = lengths.cumsum(0) - lengths
block_sparse_linear[(16, 32)](x, w, starts.int().cuda(), sources.int().cuda(), y, 2048, 2048, 128, 64)
operands = described(x, 12288, 128, 128, 128), described(w, 3072, 128, 64, 128), described(v, 3072, 128, 64, 128)
described_attention[(6, 16)](*operands, described(y, 12288, 128, 128, 128), 768, 128, 64, 128, num_warps=8)
pages = torch.randperm(512, generator=random).int().cuda()
latent_decode[(16, 8)](x, w, pages, single_out, zeros(2048, torch.float32), 4, 512, 64, 32, num_stages=2)
cross_attention[(64, 10)](x, w, v, y, 77, 10, 64, 128)
attention_query_gradient[(4, 48)](x, w, v, w[1 << 22 :], singles, singles[1 << 16 :], y, 512, 128, 32, num_warps=8)
