"""Pieces of training and serving, in Triton."""

import torch
import triton
import triton.language as tl


@triton.jit
def geglu(x, y, half, BLOCK: tl.constexpr):
    across = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    row = x + tl.program_id(0) * 2 * half + across
    gate = tl.load(row).to(tl.float32)
    tl.store(y + tl.program_id(0) * half + across, 0.5 * gate * (1 + tl.erf(gate * 0.7071)) * tl.load(row + half))


@triton.jit
def average_weights(average, weights, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < count
    tl.store(
        average + places, 0.99 * tl.load(average + places, inside) + 0.01 * tl.load(weights + places, inside), inside
    )


@triton.jit
def log_sum_exp(x, y, width, BLOCK: tl.constexpr):
    most, total = tl.full((BLOCK,), -1e30, tl.float32), tl.zeros((BLOCK,), tl.float32)
    for first in range(0, width, BLOCK):
        across = first + tl.arange(0, BLOCK)
        part = tl.load(x + tl.program_id(0) * width + across, across < width, -1e30).to(tl.float32)
        newest = tl.maximum(most, part)
        most, total = newest, total * tl.exp(most - newest) + tl.exp(part - newest)
    top = tl.max(most)
    tl.store(y + tl.program_id(0), top + tl.log(tl.sum(total * tl.exp(most - top))))


@triton.jit
def squared_norm(x, total, BLOCK: tl.constexpr):
    part = tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)).to(tl.float32)
    tl.atomic_add(total, tl.sum(part * part), sem="relaxed")


@triton.jit
def group_norm(x, y, SIZE: tl.constexpr):
    places = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    group = tl.load(x + places).to(tl.float32)
    group -= tl.sum(group) / SIZE
    tl.store(y + places, group * tl.rsqrt(tl.sum(group * group) / SIZE + 1e-5))


@triton.jit
def quantise_tiles(x, y, scales, width):
    places = (tl.program_id(0) * 32 + tl.arange(0, 32))[:, None] * width + tl.program_id(1) * 128 + tl.arange(0, 128)
    tile = tl.load(x + places).to(tl.float32)
    scale = tl.max(tl.abs(tile), 1) / 448
    tl.store(y + places, (tile / scale[:, None]).to(tl.float8e4nv))
    tl.store(scales + (tl.program_id(0) * 32 + tl.arange(0, 32)) * (width // 128) + tl.program_id(1), scale)


@triton.jit
def append_to_cache(keys, slots, cache):
    across = tl.arange(0, 1024)
    tl.store(
        cache + tl.load(slots + tl.program_id(0)) * 1024 + across, tl.load(keys + tl.program_id(0) * 1024 + across)
    )


@triton.jit
def causal_filter(x, taps, y, channels):
    time, across = (
        tl.program_id(0) * 16 + tl.arange(0, 16)[:, None],
        tl.program_id(1) * 128 + tl.arange(0, 128)[None, :],
    )
    total = tl.zeros((16, 128), tl.float32)
    for lag in tl.static_range(4):
        total += tl.load(x + (time - lag) * channels + across, time >= lag, 0) * tl.load(taps + lag * channels + across)
    tl.store(y + time * channels + across, total * tl.sigmoid(total))


@triton.jit
def route(logits, weights, experts):
    token, expert = tl.program_id(0) * 16 + tl.arange(0, 16), tl.arange(0, 64)[None, :]
    scores = tl.load(logits + token[:, None] * 64 + expert).to(tl.float32)
    for pick in tl.static_range(4):
        best, which = tl.max(scores, 1, return_indices=True)
        tl.store(weights + token * 4 + pick, best)
        tl.store(experts + token * 4 + pick, which)
        scores = tl.where(expert == which[:, None], -1e30, scores)


@triton.jit
def batched_product(a, b, c, size, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    down = tl.program_id(2) * size + tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    across, depth = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :], tl.arange(0, DEPTH)
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, k, DEPTH):
        right = tl.load(b + (tl.program_id(2) * k + first + depth[:, None]) * size + across)
        total = tl.dot(tl.load(a + down * k + first + depth[None, :]), right, total)
    tl.store(c + down * size + across, total)


@triton.jit
def window_attention(q, k, v, out, WINDOW: tl.constexpr, ROWS: tl.constexpr):
    rows, depth = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, 64)
    query, start = tl.load(q + rows[:, None] * 64 + depth), tl.program_id(0) * ROWS // WINDOW * WINDOW
    most, total, sums = (
        tl.full((ROWS,), -1e30, tl.float32),
        tl.zeros((ROWS,), tl.float32),
        tl.zeros((ROWS, 64), tl.float32),
    )
    for first in range(start, start + WINDOW, 64):
        places = (first + tl.arange(0, 64))[:, None] * 64 + depth
        scores = tl.dot(query, tl.load(k + places).T) * 0.18
        newest = tl.maximum(most, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - newest[:, None]), tl.exp2(most - newest)
        sums = tl.dot(weights.to(tl.bfloat16), tl.load(v + places), sums * decay[:, None])
        most, total = newest, total * decay + tl.sum(weights, 1)
    tl.store(out + rows[:, None] * 64 + depth, sums / total[:, None])


@triton.jit
def running_total(x, y, WIDTH: tl.constexpr):
    places = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.store(y + places, tl.cumsum(tl.load(x + places)))


def normal(count: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(count, generator=torch.Generator().manual_seed(count)).to(dtype).cuda()


x, y, wide, other = normal(1 << 23), normal(1 << 23), normal(1 << 21, torch.float32), normal(1 << 21, torch.float32)
geglu[(1024, 3)](x, y, 3072, 1024)
average_weights[(1954,)](other, wide, 2_000_000, 1024)
average_weights[(5,)](other, wide, 5000, 1024)
log_sum_exp[(192,)](x, other, 32000, 2048, num_warps=8)
squared_norm[(1800,)](x, other, 4096)
group_norm[(640,)](x, y, 8192, num_warps=8)
group_norm[(32,)](x, y, 512)
quantise_tiles[(48, 24)](x, torch.zeros(1 << 23).to(torch.float8_e4m3fn).cuda(), other, 3072)
append_to_cache[(600,)](x, (torch.arange(600) * 2741 % 8192).cuda(), y)
causal_filter[(96, 12)](x, x, y, 1536)
route[(512,)](x, other, torch.zeros(1 << 15, dtype=torch.int32).cuda())
batched_product[(4, 4, 16)](x, x, y, 512, 512, 128, 64, num_warps=8)
batched_product[(4, 4, 48)](x, x, y, 256, 128, 64, 32)
batched_product[(8, 8, 4)](wide, wide, other, 512, 256, 64, 32)
window_attention[(256,)](x, x, x, y, 512, 128, num_warps=8)
window_attention[(600,)](x, x, x, y, 256, 64)
running_total[(900,)](wide, other, 2048)
