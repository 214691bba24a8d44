"""Matrix products, a convolution and attention, written by hand."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def grouped_order_product(a, b, c, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """Blocks go down eight rows of tiles before they go across."""
    band, within = tl.program_id(0) // (8 * tl.cdiv(n, N)), tl.program_id(0) % (8 * tl.cdiv(n, N))
    height, depth = tl.minimum(tl.cdiv(m, M) - 8 * band, 8), tl.arange(0, K)
    rows, columns = (8 * band + within % height) * M + tl.arange(0, M), within // height * N + tl.arange(0, N)
    left, right = a + (rows % m)[:, None] * k + depth, b + depth[:, None] * n + columns % n
    total = tl.zeros((M, N), tl.float32)
    for remaining in range(k, 0, -K):
        total = tl.dot(tl.load(left, depth < remaining, 0), tl.load(right, depth[:, None] < remaining, 0), total)
        left, right = left + K, right + K * n
    tl.store(c + rows[:, None] * n + columns, total, (rows[:, None] < m) & (columns < n))


@triton.jit
def described_product(a, b, c, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    top, side, total = tl.program_id(0) * M, tl.program_id(1) * N, tl.zeros((M, N), tl.float32)
    for first in range(0, k, K):
        total = tl.dot(a.load([top, first]), b.load([side, first]).T, total)
    c.store([top, side], total.to(tl.bfloat16))


@triton.jit
def shrink_by_adapter(x, adapters, choices, y, width, RANK: tl.constexpr, K: tl.constexpr):
    """Each token has its own low-rank adapter, or none."""
    token, rank = tl.program_id(0), tl.arange(0, RANK)
    adapter = tl.load(choices + token)
    if adapter < 0:
        return
    total = tl.zeros((RANK,), tl.float32)
    for first in range(tl.program_id(1) * K, width, tl.num_programs(1) * K):
        depth = first + tl.arange(0, K)
        weights = tl.load(adapters + (adapter * RANK + rank[:, None]) * width + depth).to(tl.float32)
        total += tl.sum(weights * tl.load(x + token * width + depth), 1)
    tl.atomic_add(y + token * RANK + rank, total)


@triton.jit
def implicit_convolution(x, weights, y, side, IN: tl.constexpr, OUT: tl.constexpr, M: tl.constexpr, K: tl.constexpr):
    """Three by three taps, with channels innermost."""
    pixel, columns = tl.program_id(0) * M + tl.arange(0, M), tl.arange(0, OUT)
    total = tl.zeros((M, OUT), tl.float32)
    for step in range(9 * IN // K):
        tap, depth = step // (IN // K), step % (IN // K) * K + tl.arange(0, K)
        down, across = tap // 3 - 1, tap % 3 - 1
        row, column = pixel // side % side + down, pixel % side + across
        inside = (row >= 0) & (row < side) & (column >= 0) & (column < side)
        left = tl.load(x + (pixel + down * side + across)[:, None] * IN + depth, inside[:, None], 0)
        total = tl.dot(left, tl.load(weights + (columns * 9 + tap) * IN + depth[:, None]), total)
    tl.store(y + pixel[:, None] * OUT + columns, tl.maximum(total, 0))


@triton.jit
def ragged_attention(q, k, v, starts, y, HEADS: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    """An encoder's attention over sequences of different lengths, packed end to end."""
    start = tl.load(starts + tl.program_id(2))
    length = tl.load(starts + tl.program_id(2) + 1) - start
    if tl.program_id(0) * M >= length:
        return
    rows, depth = tl.program_id(0) * M + tl.arange(0, M)[:, None], tl.program_id(1) * 64 + tl.arange(0, 64)
    query = tl.load(q + (start + rows) * HEADS * 64 + depth, rows < length, 0)
    most, total = tl.full((M,), -float("inf"), tl.float32), tl.zeros((M,), tl.float32)
    sums = tl.zeros((M, 64), tl.float32)
    for first in range(0, length, N):
        token = first + tl.arange(0, N)
        index, inside = (start + token[:, None]) * HEADS * 64 + depth, token[:, None] < length
        scores = tl.where(token < length, tl.dot(query, tl.load(k + index, inside, 0).T) * 0.1803, -float("inf"))
        newest = tl.maximum(most, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - newest[:, None]), tl.exp2(most - newest)
        sums = tl.dot(weights.to(tl.bfloat16), tl.load(v + index, inside, 0), sums * decay[:, None])
        most, total = newest, total * decay + tl.sum(weights, 1)
    tl.store(y + (start + rows) * HEADS * 64 + depth, sums / total[:, None], rows < length)


@triton.jit
def chunked_retention(q, k, v, y, length, CHUNK: tl.constexpr, VALUES: tl.constexpr):
    """Linear attention with decay: exact within a chunk, and through a state from one to the next."""
    head, step, depth = tl.program_id(0), tl.arange(0, CHUNK), tl.arange(0, 64)
    rate, columns = tl.log2(1 - tl.exp2(-5.0 - head % 8)), tl.program_id(1) * VALUES + tl.arange(0, VALUES)
    within = tl.where(step[:, None] >= step, tl.exp2((step[:, None] - step) * rate), 0)
    state = tl.zeros((64, VALUES), tl.float32)
    for first in range(0, length, CHUNK):
        rows = (head * length + first + step)[:, None]
        query, keys = tl.load(q + rows * 64 + depth), tl.load(k + rows * 64 + depth)
        values = tl.load(v + rows * 128 + columns)
        earlier = tl.dot(query, state.to(tl.bfloat16)) * tl.exp2((step + 1) * rate)[:, None]
        tl.store(y + rows * 128 + columns, tl.dot((tl.dot(query, keys.T) * within).to(tl.bfloat16), values, earlier))
        faded = (values * tl.exp2((CHUNK - 1 - step) * rate)[:, None]).to(tl.bfloat16)
        state = tl.dot(keys.T, faded, state * tl.exp2(CHUNK * rate))


@triton.jit
def late_interaction(query, documents, lengths, scores, TOKENS: tl.constexpr):
    """A document's score is the sum of each query token's best match in it."""
    document, depth = tl.program_id(0), tl.arange(0, 128)
    asked, length = tl.load(query + tl.arange(0, 32)[:, None] * 128 + depth), tl.load(lengths + document)
    best = tl.full((32,), -float("inf"), tl.float32)
    for first in range(0, length, 64):
        token = first + tl.arange(0, 64)
        stored = tl.load(documents + (document * TOKENS + token) * 128 + depth[:, None], token < length, 0)
        best = tl.maximum(best, tl.max(tl.where(token < length, tl.dot(asked, stored), -float("inf")), 1))
    tl.store(scores + document, tl.sum(best))


random = torch.Generator().manual_seed(5)


def normal(count: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(count, generator=random).to(dtype).cuda()


def integers(low: int, high: int, count: int) -> torch.Tensor:
    return torch.randint(low, high, (count,), generator=random, dtype=torch.int32).cuda()


def described(values: torch.Tensor, rows: int, columns: int, box: list[int]) -> TensorDescriptor:
    return TensorDescriptor(values, [rows, columns], [columns, 1], box)


x, w, v, y = normal(1 << 22), normal(12 << 20), normal(1 << 22), torch.zeros(1 << 22, dtype=torch.bfloat16).cuda()
halves, sums = normal(1 << 22, torch.float16), torch.zeros(1 << 20).cuda()
half_out = torch.zeros(1 << 22, dtype=torch.float16).cuda()
grouped_order_product[(128,)](halves, halves[1 << 21 :], half_out, 2000, 2048, 1024, 128, 256, 64, num_warps=8)
grouped_order_product[(48,)](halves, halves[1 << 20 :], half_out, 200, 768, 3072, 64, 64, 32, num_stages=5)
operands = described(x, 1536, 1024, [128, 64]), described(w, 2560, 1024, [128, 64]), described(y, 1536, 2560, [128] * 2)
described_product[(12, 20)](*operands, 1024, 128, 128, 64)
shrink_by_adapter[(96, 4)](x, w, integers(-4, 24, 96), sums, 4096, 16, 256)
implicit_convolution[(98,)](x, w, y, 28, 128, 128, 128, 64, num_warps=8)
starts = torch.tensor([0, 87, 412, 230, 512, 45, 301, 156, 378]).cumsum(0).int().cuda()
ragged_attention[(4, 12, 8)](x, w, v, starts, y, 12, 128, 64)
chunked_retention[(32, 2)](x, v, w, y, 1024, 64, 64, num_stages=2)
late_interaction[(500,)](x, w, integers(40, 181, 500), sums, 180)
