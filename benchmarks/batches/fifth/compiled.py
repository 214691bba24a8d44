"""Pointwise kernels, reductions, a scan and a product in the shapes that torch.compile gives them."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def upsample_and_add(coarse, fine, bias, XBLOCK: tl.constexpr):
    """A feature pyramid's step, from 40 x 40 to 80 x 80 in 256 channels, in place."""
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    column, row, plane = index % 80, index // 80 % 80, index // 6400
    across, down = (column.to(tl.float32) * 0.5).to(tl.int32), (row.to(tl.float32) * 0.5).to(tl.int32)
    above = tl.load(coarse + across + 40 * down + 1600 * plane, eviction_policy="evict_last")
    shift = tl.load(bias + plane % 256, eviction_policy="evict_last")
    tl.store(fine + index, tl.load(fine + index) + shift + above)


@triton.jit
def reflection_pad(x, y, xnumel, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside, column, row, plane = index < xnumel, index % 130, index // 130 % 130, index // 16900
    source = 16383 - tl.abs(tl.abs(column - 1) - 127) - 128 * tl.abs(tl.abs(row - 1) - 127) + 16384 * plane
    tl.store(y + index, tl.load(x + source, inside, eviction_policy="evict_last"), inside)


@triton.jit
def modulate_and_gate(x, skip, modulation, y, XBLOCK: tl.constexpr):
    """A diffusion transformer's residual: each image of 256 tokens has its own shift, scale and gate."""
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    own = modulation + index % 1152 + 6912 * (index // 294912)
    shift = tl.load(own, eviction_policy="evict_last").to(tl.float32)
    scale = tl.load(own + 1152, eviction_policy="evict_last").to(tl.float32)
    gate = tl.load(own + 2304, eviction_policy="evict_last").to(tl.float32)
    value = tl.load(x + index).to(tl.float32) * (1 + scale) + shift
    tl.store(y + index, tl.load(skip + index).to(tl.float32) + gate * value)


@triton.jit
def gelu_backward(grad, x, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    value = tl.load(x + index).to(tl.float32)
    slope = 0.5 * (1 + libdevice.erf(value * 0.70710678)) + value * 0.39894228 * libdevice.exp(-0.5 * value * value)
    tl.store(grad + index, tl.load(grad + index).to(tl.float32) * slope)


@triton.jit
def patches_to_tokens(x, positions, y, ynumel, xnumel, YBLOCK: tl.constexpr, XBLOCK: tl.constexpr):
    """From (batch, 384 channels, 196 patches) to (batch, 196, 384), with each position's embedding."""
    token = tl.program_id(1) * YBLOCK + tl.arange(0, YBLOCK)[:, None]
    channel = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[None, :]
    inside, patch, image = (token < ynumel) & (channel < xnumel), token % 196, token // 196
    value = tl.load(x + patch + 196 * channel + 75264 * image, inside, eviction_policy="evict_last")
    position = tl.load(positions + channel + 384 * patch, inside, eviction_policy="evict_last")
    tl.store(y + channel + 384 * token, value + position, inside)


@triton.jit
def hardswish_and_pool(x, y, xnumel, XBLOCK: tl.constexpr):
    plane, pixel = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:, None], tl.arange(0, 64)[None, :]
    inside = (plane < xnumel) & (pixel < 49)
    value = tl.load(x + pixel + 49 * plane, inside, 0)
    value = value * tl.minimum(tl.maximum(value + 3, 0), 6) * (1 / 6)
    tl.store(y + plane, tl.sum(tl.where(inside, value, 0), 1)[:, None] / 49, plane < xnumel)


@triton.jit
def layer_norm_backward(grad, gain, normed, inverses, skip_grad, WIDTH: tl.constexpr, RBLOCK: tl.constexpr):
    column = tl.arange(0, RBLOCK)
    inside, index = column < WIDTH, tl.program_id(0) * WIDTH + column
    scale = tl.load(gain + column, inside, 0, eviction_policy="evict_last")
    upstream, value = tl.load(grad + index, inside, 0).to(tl.float32) * scale, tl.load(normed + index, inside, 0)
    inverse = tl.load(inverses + tl.program_id(0), eviction_policy="evict_last")
    slope = inverse / WIDTH * (upstream * WIDTH - tl.sum(upstream) - value * tl.sum(upstream * value))
    tl.store(skip_grad + index, tl.load(skip_grad + index, inside, 0) + slope, inside)


@triton.jit
def focal_loss(logits, labels, partial, rnumel, RBLOCK: tl.constexpr):
    """The first stage of a sum over anchors of 80 classes."""
    total = tl.zeros((RBLOCK,), tl.float32)
    for first in range(0, rnumel, RBLOCK):
        step = first + tl.arange(0, RBLOCK)
        inside, index = step < rnumel, tl.program_id(0) * rnumel + step
        logit = tl.load(logits + index, inside, 0, eviction_policy="evict_first")
        positive = tl.load(labels + index // 80, inside, 0, eviction_policy="evict_last") == index % 80
        signed = tl.where(positive, logit, -logit)
        entropy = libdevice.log1p(libdevice.exp(-tl.abs(signed))) - tl.minimum(signed, 0)
        miss = 1 - tl.sigmoid(signed)
        total += tl.where(inside, tl.where(positive, 0.25, 0.75) * miss * miss * entropy, 0)
    tl.store(partial + tl.program_id(0), tl.sum(total))


@triton.jit
def score_pairs(users, items, user_table, item_table, y, xnumel, XBLOCK: tl.constexpr):
    """The cosine between two embeddings of 128 values."""
    pair, column = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:, None], tl.arange(0, 128)[None, :]
    inside = pair < xnumel
    user = tl.load(users + pair, inside, eviction_policy="evict_last")
    item = tl.load(items + pair, inside, eviction_policy="evict_last")
    a = tl.load(user_table + column + 128 * tl.where(user < 0, user + 60000, user), inside, 0)
    b = tl.load(item_table + column + 128 * tl.where(item < 0, item + 8000, item), inside, 0)
    lengths = tl.maximum(libdevice.sqrt(tl.sum(a * a, 1)) * libdevice.sqrt(tl.sum(b * b, 1)), 1e-8)
    tl.store(y + pair, (tl.sum(a * b, 1) / lengths)[:, None], inside)


@triton.jit
def token_positions(tokens, y, rnumel, RBLOCK: tl.constexpr):
    """A running count of the tokens that are not padding."""
    before = tl.zeros((), tl.int64)
    for first in range(0, rnumel, RBLOCK):
        column = first + tl.arange(0, RBLOCK)
        inside, index = column < rnumel, tl.program_id(0) * rnumel + column
        real = (tl.load(tokens + index, inside, 1, eviction_policy="evict_first") != 1).to(tl.int64)
        tl.store(y + index, (before + tl.cumsum(real, 0)) * real + 1, inside)
        before += tl.sum(real)


@triton.jit
def addmm_tanh(a, b, bias, c, m, N: tl.constexpr, K: tl.constexpr, BLOCK: tl.constexpr, STEP: tl.constexpr):
    across = tl.cdiv(N, BLOCK)
    rows = tl.program_id(0) // across * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(0) % across * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for first in range(0, K, STEP):
        depth = first + tl.arange(0, STEP)
        left = tl.load(a + rows % m * K + depth[None, :], depth[None, :] < K, 0)
        right = tl.load(b + columns % N * K + depth[:, None], depth[:, None] < K, 0)
        total = tl.dot(left, right, total, input_precision="ieee")
    result = libdevice.tanh(total + tl.load(bias + columns, columns < N, eviction_policy="evict_last"))
    tl.store(c + rows * N + columns, result, (rows < m) & (columns < N))


random = torch.Generator().manual_seed(5)


def normal(count: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(count, generator=random).to(dtype).cuda()


def integers(below: int, count: int) -> torch.Tensor:
    return torch.randint(below, (count,), generator=random).cuda()


a, b, out = normal(1 << 23), normal(1 << 21), torch.zeros(1 << 23).cuda()
p, q = normal(1 << 23, torch.bfloat16), normal(1 << 23, torch.bfloat16)
narrow = torch.zeros(1 << 23, dtype=torch.bfloat16).cuda()
upsample_and_add[(3200,)](a, out, b, 1024)
reflection_pad[(4225,)](a, out, 128 * 16900, 512, num_warps=8)
modulate_and_gate[(6912,)](p, q, q[24 * 294912 :], narrow, 1024)
gelu_backward[(3072,)](p, q, 1024)
patches_to_tokens[(12, 196)](a, b, out, 32 * 196, 384, 32, 32)
hardswish_and_pool[(1920,)](a, out, 64 * 960, 32, num_warps=8)
layer_norm_backward[(6304,)](q, b, a, b, out, 768, 1024)
focal_loss[(192,)](a, integers(400, 19200), out, 8000, 2048, num_warps=16, num_stages=1)
score_pairs[(2048,)](integers(60000, 16384), integers(8000, 16384), a, b, out, 16384, 8)
token_positions[(32,)](integers(12, 32 * 8192), integers(1, 32 * 8192), 8192, 2048, num_warps=16, num_stages=1)
addmm_tanh[(64,)](a, b, b, out, 1024, 256, 376, 64, 16, num_stages=3)
