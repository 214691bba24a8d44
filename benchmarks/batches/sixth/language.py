"""Kernels that train and serve language models."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def merge_attention_states(parts, log_sums, y, splits, D: tl.constexpr):
    """It joins the partial results of attention that was split along the keys."""
    row, depth = tl.program_id(0), tl.arange(0, D)
    most, total, sums = -float("inf"), 0.0, tl.zeros((D,), tl.float32)
    for split in range(splits):
        log_sum = tl.load(log_sums + row * splits + split)
        newest = tl.maximum(most, log_sum)
        decay, weight = tl.exp(most - newest), tl.exp(log_sum - newest)
        sums = sums * decay + weight * tl.load(parts + (row * splits + split) * D + depth)
        most, total = newest, total * decay + weight
    tl.store(y + row * D + depth, sums / total)


@triton.jit
def penalise_logits(logits, counts, grammar, penalties, vocabulary, BLOCK: tl.constexpr):
    """Repetition and frequency penalties, and a grammar's bitmask, applied in place."""
    request, token = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    i, inside = request * vocabulary + token, token < vocabulary
    logit, count = tl.load(logits + i, inside), tl.load(counts + i, inside)
    repetition = 1.2 + 0.1 * tl.load(penalties + 2 * request)
    logit = tl.where(count > 0, tl.where(logit > 0, logit / repetition, logit * repetition), logit)
    logit -= count * tl.load(penalties + 2 * request + 1)
    allowed = tl.load(grammar + request * tl.cdiv(vocabulary, 32) + token // 32, inside) >> token % 32 & 1
    tl.store(logits + i, tl.where(allowed != 0, logit, -float("inf")), inside)


@triton.jit
def verify_drafts(drafts, draft_chances, target_chances, noise, accepted, vocabulary, length):
    """Speculative decoding: it counts a request's draft tokens up to the first that is rejected."""
    first, count, going = tl.program_id(0) * length, 0, True
    while going & (count < length):
        i = (first + count) * vocabulary + tl.load(drafts + first + count)
        ratio = tl.load(target_chances + i) / tl.load(draft_chances + i)
        going = tl.abs(ratio) >= tl.abs(tl.load(noise + first + count))
        count += going.to(tl.int32)
    tl.store(accepted + tl.program_id(0), count)


@triton.jit
def dispatch_tokens(x, places, y, WIDTH: tl.constexpr, PICKS: tl.constexpr, BLOCK: tl.constexpr):
    """A token's row is copied to its place in the input of each of its experts."""
    token = tl.program_id(0)
    for first in range(0, WIDTH, BLOCK):
        column = first + tl.arange(0, BLOCK)
        row = tl.load(x + token * WIDTH + column)
        for pick in tl.static_range(PICKS):
            tl.store(y + tl.load(places + token * PICKS + pick) * WIDTH + column, row)


@triton.jit
def quantise_microscaled(x, codes, exponents, GROUPS: tl.constexpr):
    """MXFP8: each 32 values share a power of two."""
    group = tl.program_id(0) * GROUPS + tl.arange(0, GROUPS)
    i = group[:, None] * 32 + tl.arange(0, 32)
    value = tl.load(x + i).to(tl.float32)
    exponent = tl.maximum((tl.max(tl.abs(value), 1).to(tl.int32, bitcast=True) >> 23) - 8, 1)
    inverse = ((254 - exponent) << 23).to(tl.float32, bitcast=True)
    tl.store(codes + i, tl.clamp(value * inverse[:, None], -448.0, 448.0).to(tl.float8e4nv))
    tl.store(exponents + group, exponent.to(tl.uint8))


@triton.jit
def gated_delta_step(q, k, v, gates, states, y, D: tl.constexpr, V: tl.constexpr):
    """A decoding step of the gated delta rule, which updates a head's state in place."""
    head, depth, column = tl.program_id(1), tl.arange(0, D), tl.program_id(0) * V + tl.arange(0, V)
    query, key = tl.load(q + head * D + depth).to(tl.float32), tl.load(k + head * D + depth).to(tl.float32)
    query, key = query * tl.rsqrt(tl.sum(query * query) + 1e-6), key * tl.rsqrt(tl.sum(key * key) + 1e-6)
    place = states + (head * D + depth[:, None]) * D + column
    state = tl.load(place) * tl.exp(-tl.log(1 + tl.exp(tl.load(gates + 2 * head))))
    error = tl.load(v + head * D + column) - tl.sum(state * key[:, None], 0)
    state += key[:, None] * (error * tl.sigmoid(tl.load(gates + 2 * head + 1)))
    tl.store(place, state)
    tl.store(y + head * D + column, tl.sum(state * query[:, None], 0))


@triton.jit
def dynamic_tanh_backward(grad, x, gain, grad_x, grad_gain, grad_alpha, alpha, rows, WIDTH: tl.constexpr):
    """The gradients of gain * tanh(alpha * x), with a block's partial sums for the parameters."""
    block, column = tl.program_id(0), tl.arange(0, WIDTH)
    gains = tl.load(gain + column).to(tl.float32)
    for_gain, for_alpha = tl.zeros((WIDTH,), tl.float32), tl.zeros((WIDTH,), tl.float32)
    for row in range(block, rows, tl.num_programs(0)):
        i = row * WIDTH + column
        value, upstream = tl.load(x + i).to(tl.float32), tl.load(grad + i).to(tl.float32)
        bent = libdevice.tanh(alpha * value)
        inner = upstream * gains * (1 - bent * bent)
        tl.store(grad_x + i, inner * alpha)
        for_gain += upstream * bent
        for_alpha += inner * value
    tl.store(grad_gain + block * WIDTH + column, for_gain)
    tl.store(grad_alpha + block, tl.sum(for_alpha))


@triton.jit
def stochastic_momentum(weights, momentum, grads, rate, seed, count, BLOCK: tl.constexpr):
    """A step with momentum, rounded stochastically into bfloat16 weights."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    velocity = 0.9 * tl.load(momentum + i, i < count) + tl.load(grads + i, i < count)
    tl.store(momentum + i, velocity, i < count)
    bits = (tl.load(weights + i, i < count) - rate * velocity).to(tl.uint32, bitcast=True)
    bits += tl.randint(seed, i).to(tl.uint32) & 0xFFFF
    tl.store(weights + i, (bits >> 16).to(tl.uint16).to(tl.bfloat16, bitcast=True), i < count)


@triton.jit
def token_entropy(logits, entropies, vocabulary, cap, BLOCK: tl.constexpr):
    """The entropy of a row of soft-capped logits, in one pass."""
    most, total, moment = -float("inf"), 0.0, 0.0
    for first in range(0, vocabulary, BLOCK):
        token = first + tl.arange(0, BLOCK)
        logit = tl.load(logits + tl.program_id(0) * vocabulary + token, token < vocabulary, 0).to(tl.float32)
        logit = cap * (2 * tl.sigmoid(2 * logit / cap) - 1)
        newest = tl.maximum(most, tl.max(logit))
        weight, decay = tl.where(token < vocabulary, tl.exp(logit - newest), 0), tl.exp(most - newest)
        most, total, moment = newest, total * decay + tl.sum(weight), moment * decay + tl.sum(weight * logit)
    tl.store(entropies + tl.program_id(0), most + tl.log(total) - moment / total)


@triton.jit
def select_pages(q, lows, highs, chosen, PAGES: tl.constexpr, KEPT: tl.constexpr, D: tl.constexpr):
    """Sparse attention: it sorts a head's pages by a bound on their scores, and keeps the best."""
    head, page, depth = tl.program_id(0), tl.arange(0, PAGES), tl.arange(0, D)
    query, i = tl.load(q + head * D + depth).to(tl.float32), (head * PAGES + page[:, None]) * D + depth
    bound = tl.sum(tl.maximum(query * tl.load(lows + i), query * tl.load(highs + i)), 1)
    ranked = tl.sort(tl.maximum(bound, 0.0).to(tl.int32, bitcast=True) & -PAGES | page, descending=True)
    tl.store(chosen + head * KEPT + page, ranked & (PAGES - 1), page < KEPT)


random = torch.Generator().manual_seed(62)


def reals(count: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return (torch.rand(count, generator=random) * 2 - 1).to(dtype).cuda()


def integers(low: int, high: int, count: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.randint(low, high, (count,), generator=random, dtype=dtype).cuda()


def zeros(count: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.zeros(count, dtype=dtype).cuda()


x, w, y = reals(1 << 23), reals(1 << 22), zeros(1 << 24)
singles, single_out, chosen = reals(1 << 23, torch.float32), zeros(1 << 20, torch.float32), zeros(1 << 13, torch.int32)
merge_attention_states[(64 * 32,)](singles, singles[1 << 22 :], y, 8, 128)
counts, grammar = integers(0, 2, 16 * 128256), integers(-(1 << 31), 1 << 31, 16 * 4008)
penalise_logits[(63, 16)](reals(16 * 128256, torch.float32), counts, grammar, singles, 128256, 2048, num_warps=8)
chances = singles, singles[1 << 22 :], reals(120, torch.float32)
verify_drafts[(24,)](integers(0, 32000, 120), *chances, chosen, 32000, 5, num_warps=1)
dispatch_tokens[(1024,)](x, torch.randperm(4096, generator=random).cuda(), y, 3072, 4, 512)
quantise_microscaled[(2048,)](x, zeros(1 << 23, torch.float8_e4m3fn), zeros(1 << 18, torch.uint8), 128)
gated_delta_step[(4, 256)](x, w, x[1 << 20 :], singles, reals(1 << 22, torch.float32), y, 128, 32)
dynamic_tanh_backward[(264,)](x, w, reals(2048), y, single_out, zeros(264, torch.float32), 0.5, 2048, 2048, num_warps=8)
stochastic_momentum[(2304,)](reals(2304 * 1024), reals(2304 * 1024, torch.float32), x, 1e-3, 7, 2304 * 1024, 1024)
token_entropy[(128,)](x, single_out, 32000, 30.0, 4096, num_warps=8)
select_pages[(256,)](reals(256 * 128), x, w, chosen, 128, 16, 128, num_warps=8)
