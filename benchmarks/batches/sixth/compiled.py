"""Pointwise kernels and reductions, in the style that torch.compile emits."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def shuffle_pixels(x, bias, y, count, X: tl.constexpr):
    """A bias, a leaky ReLU, and a pixel shuffle from 96 x 96 to 192 x 192."""
    i = tl.program_id(0) * X + tl.arange(0, X)
    column, row = i % 192, i // 192 % 192
    channel = i // 36864 * 4 + row % 2 * 2 + column % 2
    value = tl.load(x + channel * 9216 + row // 2 * 96 + column // 2, i < count, eviction_policy="evict_last")
    value = value.to(tl.float32) + tl.load(bias + channel, i < count, eviction_policy="evict_last")
    tl.store(y + i, tl.where(value > 0, value, value * 0.2), i < count)


@triton.jit
def guided_denoising_step(noise, latents, y, guidance, signal, next_signal, count, X: tl.constexpr):
    """Classifier-free guidance and a DDIM step."""
    i = tl.program_id(0) * X + tl.arange(0, X)
    plain, prompted = tl.load(noise + i, i < count).to(tl.float32), tl.load(noise + count + i, i < count).to(tl.float32)
    guided = plain + guidance * (prompted - plain)
    clean = (tl.load(latents + i, i < count) - libdevice.sqrt(1 - signal) * guided) / libdevice.sqrt(signal)
    clean = tl.minimum(tl.maximum(clean, -1.0), 1.0)
    tl.store(y + i, libdevice.sqrt(next_signal) * clean + libdevice.sqrt(1 - next_signal) * guided, i < count)


@triton.jit
def average_pool_backward(grad, saved, y, count, X: tl.constexpr):
    """The gradient of a 2 x 2 mean over 56 x 56 planes, and of the Mish before it."""
    i = tl.program_id(0) * X + tl.arange(0, X)
    pooled = tl.load(grad + i // 3136 * 784 + i // 56 % 56 // 2 * 28 + i % 56 // 2, i < count).to(tl.float32)
    value = tl.load(saved + i, i < count).to(tl.float32)
    bent = libdevice.tanh(libdevice.log1p(libdevice.exp(value)))
    tl.store(y + i, pooled / 4 * (bent + value * tl.sigmoid(value) * (1 - bent * bent)), i < count)


@triton.jit
def normalise_images(pixels, mean, deviation, y, planes, area, Y: tl.constexpr, X: tl.constexpr):
    """Interleaved bytes become normalised planes."""
    plane, i = tl.program_id(1) * Y + tl.arange(0, Y)[:, None], tl.program_id(0) * X + tl.arange(0, X)[None, :]
    inside, colour = (plane < planes) & (i < area), plane % 3
    value = tl.load(pixels + plane // 3 * 3 * area + 3 * i + colour, inside, eviction_policy="evict_last")
    value = (value.to(tl.float32) * (1 / 255) - tl.load(mean + colour)) / tl.load(deviation + colour)
    tl.store(y + plane * area + i, value, inside)


@triton.jit
def merge_windows(windows, residual, scale, y, X: tl.constexpr):
    """Shifted 7 x 7 windows of 192 channels go back to 28 x 28 images, and join the residual."""
    i = tl.program_id(0) * X + tl.arange(0, X)
    channel, column, row = i % 192, (i // 192 + 25) % 28, (i // 5376 + 25) % 28
    window = i // 150528 * 16 + row // 7 * 4 + column // 7
    value = tl.load(windows + (window * 49 + row % 7 * 7 + column % 7) * 192 + channel).to(tl.float32)
    tl.store(y + i, tl.load(residual + i) + value * tl.load(scale + channel, eviction_policy="evict_last"))


@triton.jit
def biased_softmax(scores, buckets, table, y, rows, X: tl.constexpr, R: tl.constexpr):
    """A persistent softmax over 197 scores, with a gathered relative-position bias for each of 12 heads."""
    row, r = tl.program_id(0) * X + tl.arange(0, X)[:, None], tl.arange(0, R)[None, :]
    inside = (row < rows) & (r < 197)
    bucket = tl.load(buckets + row % 197 * 197 + r, inside, 0, eviction_policy="evict_last")
    value = tl.load(scores + row * 197 + r, inside, 0).to(tl.float32) * 0.125
    value = tl.where(r < 197, value + tl.load(table + bucket * 12 + row // 197 % 12, inside, 0), -float("inf"))
    value = libdevice.exp(value - tl.max(value, 1)[:, None])
    tl.store(y + row * 197 + r, value / tl.sum(value, 1)[:, None], inside)


@triton.jit
def masked_mean_pool(states, mask, y, tokens, X: tl.constexpr, R: tl.constexpr):
    """A sentence's embedding is the mean of its unmasked tokens, of 768 values each."""
    i = tl.program_id(0) * X + tl.arange(0, X)[:, None]
    sums, counts = tl.zeros((X, R), tl.float32), tl.zeros((X, R), tl.float32)
    for first in range(0, tokens, R):
        r = first + tl.arange(0, R)[None, :]
        token = i // 768 * tokens + r
        kept = tl.load(mask + token, r < tokens, 0, eviction_policy="evict_last").to(tl.float32)
        sums += kept * tl.load(states + token * 768 + i % 768, r < tokens, 0, eviction_policy="evict_first")
        counts += kept
    tl.store(y + i, (tl.sum(sums, 1) / tl.maximum(tl.sum(counts, 1), 1e-9))[:, None])


@triton.jit
def weight_norm(direction, gain, norms, y, width, R: tl.constexpr):
    """One loop finds a row's norm, and a second scales the row."""
    row, squares = tl.program_id(0), tl.zeros((R,), tl.float32)
    for first in range(0, width, R):
        r = first + tl.arange(0, R)
        value = tl.load(direction + row * width + r, r < width, 0, eviction_policy="evict_last")
        squares += value * value
    norm = libdevice.sqrt(tl.sum(squares))
    tl.store(norms + row, norm)
    for first in range(0, width, R):
        r = first + tl.arange(0, R)
        value = tl.load(direction + row * width + r, r < width, 0, eviction_policy="evict_first")
        tl.store(y + row * width + r, value * (tl.load(gain + row) / norm), r < width)


@triton.jit
def dice_sums(logits, labels, overlaps, totals, span, R: tl.constexpr):
    """The first stage of a split reduction, for a segmentation's Dice loss."""
    overlap, total = tl.zeros((R,), tl.float32), tl.zeros((R,), tl.float32)
    for first in range(0, span, R):
        r = first + tl.arange(0, R)
        i = tl.program_id(0) * span + r
        chance = tl.sigmoid(tl.load(logits + i, r < span, 0, eviction_policy="evict_first"))
        truth = (tl.load(labels + i, r < span, 0, eviction_policy="evict_first") == 1).to(tl.float32)
        overlap = tl.where(r < span, overlap + chance * truth, overlap)
        total = tl.where(r < span, total + chance + truth, total)
    tl.store(overlaps + tl.program_id(0), tl.sum(overlap))
    tl.store(totals + tl.program_id(0), tl.sum(total))


@triton.jit
def clipped_policy_loss(new, old, advantage, mask, loss, count, R: tl.constexpr):
    """PPO's loss for a batch, which a single block reduces to a scalar."""
    sums, counts = tl.zeros((R,), tl.float32), tl.zeros((R,), tl.float32)
    for first in range(0, count, R):
        r = first + tl.arange(0, R)
        ratio = libdevice.exp(tl.load(new + r, r < count, 0) - tl.load(old + r, r < count, 0))
        gain, kept = tl.load(advantage + r, r < count, 0), tl.load(mask + r, r < count, 0).to(tl.float32)
        sums -= kept * tl.minimum(ratio * gain, tl.minimum(tl.maximum(ratio, 0.8), 1.2) * gain)
        counts += kept
    tl.store(loss, tl.sum(sums) / tl.sum(counts))


random = torch.Generator().manual_seed(61)


def reals(count: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return (torch.rand(count, generator=random) * 2 - 1).to(dtype).cuda()


def integers(low: int, high: int, count: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.randint(low, high, (count,), generator=random, dtype=dtype).cuda()


def zeros(count: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.zeros(count, dtype=dtype).cuda()


x, w, y = reals(1 << 23), reals(1 << 23), zeros(1 << 23)
singles, single_out = reals(1 << 23, torch.float32), zeros(1 << 23, torch.float32)
mask = integers(0, 2, 1 << 21, torch.int64)
shuffle_pixels[(2304,)](x, w, y, 64 * 36864, 1024)
guided_denoising_step[(1024,)](x, singles, single_out, 7.5, 0.6, 0.7, 1 << 20, 1024)
average_pool_backward[(3136,)](x, w, y, 512 * 3136, 512, num_warps=8)
pixels, moments = integers(0, 256, 48 * 50176, torch.uint8), torch.tensor([0.49, 0.46, 0.41, 0.23, 0.22, 0.23]).cuda()
normalise_images[(196, 12)](pixels, moments, moments[3:], single_out, 48, 50176, 4, 256)
merge_windows[(4704,)](x, w, singles, y, 1024)
biased_softmax[(1182,)](x, integers(0, 732, 197 * 197, torch.int64), singles, y, 4 * 12 * 197, 8, 256)
masked_mean_pool[(384,)](x, mask, single_out, 256, 64, 8)
weight_norm[(1024,)](
    singles, reals(1024, torch.float32), zeros(1024, torch.float32), single_out, 5376, 2048, num_warps=16
)
dice_sums[(256,)](singles, mask, single_out, single_out[256:], 8192, 2048, num_warps=16)
clipped_policy_loss[(1,)](singles, singles[1 << 16 :], singles[1 << 17 :], mask, single_out, 16384, 2048, num_warps=16)
