"""Quantisation, sampling, recurrences, rendering and updates, written by hand."""

import torch
import triton
import triton.language as tl


@triton.jit
def expand_four_bits(packed, levels, scales, y, BLOCK: tl.constexpr):
    """A code names one of sixteen levels, and 64 weights share a scale."""
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    codes, scale = tl.load(packed + index), tl.load(scales + index // 32)
    high, low = tl.load(levels + (codes >> 4)) * scale, tl.load(levels + (codes & 15)) * scale
    tl.store(y + tl.program_id(0) * 2 * BLOCK + tl.arange(0, 2 * BLOCK), tl.interleave(high, low))


@triton.jit
def swiglu_to_fp8(x, codes, scales, width, GROUPS: tl.constexpr):
    token, group = tl.program_id(0), tl.program_id(1) * GROUPS + tl.arange(0, GROUPS)
    column = group[:, None] * 128 + tl.arange(0, 128)
    gate = tl.load(x + 2 * token * width + column).to(tl.float32)
    value = gate * tl.sigmoid(gate) * tl.load(x + (2 * token + 1) * width + column)
    scale = tl.maximum(tl.max(tl.abs(value), 1), 1e-10) / 448
    tl.store(codes + token * width + column, tl.clamp(value / scale[:, None], -448, 448).to(tl.float8e4nv))
    tl.store(scales + token * (width // 128) + group, scale)


@triton.jit
def gumbel_candidates(logits, temperatures, best, chosen, seed, vocabulary, BLOCK: tl.constexpr):
    request, token = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    logit = tl.load(logits + request * vocabulary + token, token < vocabulary, -float("inf")).to(tl.float32)
    noise = -tl.log(-tl.log(tl.rand(seed + request, token) + 1e-20) + 1e-20)
    value, place = tl.max(logit / tl.load(temperatures + request) + noise, 0, return_indices=True)
    tl.store(best + request * tl.num_programs(1) + tl.program_id(1), value)
    tl.store(chosen + request * tl.num_programs(1) + tl.program_id(1), tl.program_id(1) * BLOCK + place)


@triton.jit
def trimmed_mean(x, y, ROWS: tl.constexpr, WIDTH: tl.constexpr, TRIM: tl.constexpr):
    row, column = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, WIDTH)
    ordered = tl.sort(tl.load(x + row[:, None] * WIDTH + column), 1)
    kept = tl.where((column >= TRIM) & (column < WIDTH - TRIM), ordered, 0)
    tl.store(y + row, tl.sum(kept, 1) / (WIDTH - 2 * TRIM))


@triton.jit
def update_state_space(states, x, steps, rates, b, c, y, HEADS: tl.constexpr, ROWS: tl.constexpr):
    """One token's step of a selective state-space layer, with 64 x 128 values of state for each head."""
    head, batch, depth = tl.program_id(1), tl.program_id(2), tl.arange(0, 128)
    row = (batch * HEADS + head) * 64 + tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    step = tl.log(1 + tl.exp(tl.load(steps + batch * HEADS + head)))
    value, place = tl.load(x + row).to(tl.float32), states + row[:, None] * 128 + depth
    decay = tl.exp(-tl.exp(tl.load(rates + head)) * step)
    state = tl.load(place) * decay + step * value[:, None] * tl.load(b + batch * 128 + depth)
    tl.store(place, state)
    tl.store(y + row, tl.sum(state * tl.load(c + batch * 128 + depth), 1) + value)


@triton.jit
def lstm_cell(gates, bias, cells, hidden, width, BLOCK: tl.constexpr):
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside, index = column < width, tl.program_id(0) * width + column
    gates, bias = gates + tl.program_id(0) * 4 * width + column, bias + column
    admit = tl.sigmoid(tl.load(gates, inside) + tl.load(bias, inside))
    forget = tl.sigmoid(tl.load(gates + width, inside) + tl.load(bias + width, inside))
    fresh = 2 * tl.sigmoid(2 * (tl.load(gates + 2 * width, inside) + tl.load(bias + 2 * width, inside))) - 1
    show = tl.sigmoid(tl.load(gates + 3 * width, inside) + tl.load(bias + 3 * width, inside))
    cell = forget * tl.load(cells + index, inside) + admit * fresh
    tl.store(cells + index, cell, inside)
    tl.store(hidden + index, show * (2 * tl.sigmoid(2 * cell) - 1), inside)


@triton.jit
def composite_rays(densities, colours, pixels, RAYS: tl.constexpr, SAMPLES: tl.constexpr):
    ray = tl.program_id(0) * RAYS + tl.arange(0, RAYS)
    index = ray[:, None] * SAMPLES + tl.arange(0, SAMPLES)
    thickness = tl.maximum(tl.load(densities + index), 0) * 0.03
    weight = tl.exp(thickness - tl.cumsum(thickness, 1)) * (1 - tl.exp(-thickness))
    for channel in tl.static_range(3):
        tl.store(pixels + ray * 3 + channel, tl.sum(weight * tl.load(colours + index * 3 + channel), 1))


@triton.jit
def rowwise_adagrad(table, moments, rows, grads, rate, WIDTH: tl.constexpr):
    row, column = tl.load(rows + tl.program_id(0)), tl.arange(0, WIDTH)
    grad = tl.load(grads + tl.program_id(0) * WIDTH + column)
    moment = tl.load(moments + row) + tl.sum(grad * grad) / WIDTH
    tl.store(moments + row, moment)
    place = table + row * WIDTH + column
    tl.store(place, tl.load(place) - rate * grad / (tl.sqrt(moment) + 1e-8))


@triton.jit
def chosen_log_probability(logits, chosen, y, vocabulary, BLOCK: tl.constexpr):
    logits += tl.program_id(0).to(tl.int64) * vocabulary
    most, total = -float("inf"), 0.0
    for first in range(0, vocabulary, BLOCK):
        token = first + tl.arange(0, BLOCK)
        logit = tl.load(logits + token, token < vocabulary, -float("inf")).to(tl.float32)
        newest = tl.maximum(most, tl.max(logit))
        most, total = newest, total * tl.exp(most - newest) + tl.sum(tl.exp(logit - newest))
    tl.store(y + tl.program_id(0), tl.load(logits + tl.load(chosen + tl.program_id(0))) - most - tl.log(total))


@triton.jit
def copy_pages(keys, values, pairs, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    source, target = tl.load(pairs + 2 * tl.program_id(0)), tl.load(pairs + 2 * tl.program_id(0) + 1)
    for first in range(0, SIZE, BLOCK):
        index = first + tl.arange(0, BLOCK)
        tl.store(keys + target * SIZE + index, tl.load(keys + source * SIZE + index))
        tl.store(values + target * SIZE + index, tl.load(values + source * SIZE + index))


@triton.jit
def nearest_point(points, others, distances, count, M: tl.constexpr, N: tl.constexpr):
    """One direction of the chamfer distance between each pair of clouds."""
    cloud, point = tl.program_id(1) * count, tl.program_id(0) * M + tl.arange(0, M)
    best = tl.full((M,), float("inf"), tl.float32)
    own = points + (cloud + point)[:, None] * 3
    x, y, z = tl.load(own), tl.load(own + 1), tl.load(own + 2)
    for first in range(0, count, N):
        other = others + (cloud + first + tl.arange(0, N)) * 3
        dx, dy, dz = x - tl.load(other), y - tl.load(other + 1), z - tl.load(other + 2)
        best = tl.minimum(best, tl.min(dx * dx + dy * dy + dz * dz, 1))
    tl.store(distances + cloud + point, best)


random = torch.Generator().manual_seed(5)


def normal(count: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(count, generator=random).to(dtype).cuda()


def integers(below: int, count: int, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    return torch.randint(below, (count,), generator=random).to(dtype).cuda()


def distinct(below: int, count: int) -> torch.Tensor:
    return torch.randperm(below, generator=random)[:count].cuda()


a, b, out = normal(1 << 23), normal(1 << 21), torch.zeros(1 << 21).cuda()
p, narrow = normal(1 << 24, torch.bfloat16), torch.zeros(1 << 24, dtype=torch.bfloat16).cuda()
codes = torch.zeros(1 << 22).to(torch.float8_e4m3fn).cuda()
expand_four_bits[(8192,)](integers(256, 1 << 22, torch.uint8), b, a, narrow, 512)
swiglu_to_fp8[(512, 7)](p, codes, out, 7168, 8)
gumbel_candidates[(8, 50)](p, torch.full((8,), 0.8).cuda(), out, integers(1, 400), 1234, 50257, 1024)
trimmed_mean[(1024,)](a, out, 8, 64, 6)
update_state_space[(8, 48, 16)](a, p, b, b[1024:], p[1 << 20 :], p[1 << 21 :], narrow, 48, 8)
lstm_cell[(256, 3)](a, b, out, out[1 << 20 :], 650, 256)
composite_rays[(2048,)](b, a, out, 4, 128)
rowwise_adagrad[(12000,)](a, torch.zeros(65536).cuda(), distinct(65536, 12000), b, 0.01, 128, num_warps=1)
chosen_log_probability[(384,)](p, integers(32000, 384), out, 32000, 4096, num_warps=8)
copy_pages[(160,)](p, narrow, distinct(1024, 320), 16384, 1024)
nearest_point[(32, 8)](a, b, out, 1024, 32, 64)
