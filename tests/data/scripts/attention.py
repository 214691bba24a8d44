"""Causal attention in fp16, forward and backward, as an autograd function."""

import torch
import triton
import triton.language as tl
from common import normal, report


@triton.jit
def tile(pointer, first, length, ROWS: tl.constexpr, D: tl.constexpr):
    rows = first + tl.arange(0, ROWS)
    return pointer + (tl.program_id(1) * length + rows[:, None]) * D + tl.arange(0, D)[None, :], rows[:, None] < length


@triton.jit
def load(pointer, first, length, ROWS: tl.constexpr, D: tl.constexpr):
    places, inside = tile(pointer, first, length, ROWS, D)
    return tl.load(places, inside, 0.0)


@triton.jit
def store(pointer, values, first, length, ROWS: tl.constexpr, D: tl.constexpr):
    places, inside = tile(pointer, first, length, ROWS, D)
    tl.store(places, values, inside)


@triton.jit
def scores(q, k, top, left, scale, B: tl.constexpr):
    seen = (top + tl.arange(0, B))[:, None] >= (left + tl.arange(0, B))[None, :]
    return tl.where(seen, tl.dot(q, tl.trans(k)) * (scale * 1.4426950408889634), -float("inf"))


@triton.jit
def forward(Q, K, V, Out, Sums, length, scale, B: tl.constexpr, D: tl.constexpr):
    top = tl.program_id(0) * B
    q = load(Q, top, length, B, D)
    most, total, out = (
        tl.full((B,), -float("inf"), tl.float32),
        tl.zeros((B,), tl.float32),
        tl.zeros((B, D), tl.float32),
    )
    for left in range(0, top + B, B):
        s = scores(q, load(K, left, length, B, D), top, left, scale, B)
        new_most = tl.maximum(most, tl.max(s, 1))
        p, fade = tl.exp2(s - new_most[:, None]), tl.exp2(most - new_most)
        out = tl.dot(p.to(tl.float16), load(V, left, length, B, D), out * fade[:, None])
        most, total = new_most, total * fade + tl.sum(p, 1)
    store(Out, out / total[:, None], top, length, B, D)
    rows = top + tl.arange(0, B)
    tl.store(Sums + tl.program_id(1) * length + rows, most + tl.log2(total), rows < length)


@triton.jit
def slopes(Q, K, V, Out, DOut, Sums, top, left, length, scale, B: tl.constexpr, D: tl.constexpr):
    q, k, dout = load(Q, top, length, B, D), load(K, left, length, B, D), load(DOut, top, length, B, D)
    rows = top + tl.arange(0, B)
    sums = tl.load(Sums + tl.program_id(1) * length + rows, rows < length, float("inf"))
    p = tl.exp2(scores(q, k, top, left, scale, B) - sums[:, None])
    mean = tl.sum(load(Out, top, length, B, D).to(tl.float32) * dout, 1)
    ds = p * (tl.dot(dout, tl.trans(load(V, left, length, B, D))) - mean[:, None]) * scale
    return q, k, dout, p.to(tl.float16), ds.to(tl.float16)


@triton.jit
def backward(Q, K, V, Out, DOut, Sums, DQ, DK, DV, length, scale, B: tl.constexpr, D: tl.constexpr):
    own = tl.program_id(0) * B
    dq, dk, dv = tl.zeros((B, D), tl.float32), tl.zeros((B, D), tl.float32), tl.zeros((B, D), tl.float32)
    for top in range(own, length, B):
        q, _, dout, p, ds = slopes(Q, K, V, Out, DOut, Sums, top, own, length, scale, B, D)
        dv, dk = tl.dot(tl.trans(p), dout, dv), tl.dot(tl.trans(ds), q, dk)
    for left in range(0, own + B, B):
        _, keys, _, _, slope = slopes(Q, K, V, Out, DOut, Sums, own, left, length, scale, B, D)
        dq = tl.dot(slope, keys, dq)
    store(DQ, dq, own, length, B, D)
    store(DK, dk, own, length, B, D)
    store(DV, dv, own, length, B, D)


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(context, q, k, v):
        heads, length, depth = q.shape
        out, sums = torch.empty_like(q), torch.empty(heads, length, device=q.device)
        forward[triton.cdiv(length, 64), heads](q, k, v, out, sums, length, depth**-0.5, 64, depth)
        context.save_for_backward(q, k, v, out, sums)
        return out

    @staticmethod
    def backward(context, dout):
        q, k, v, out, sums = context.saved_tensors
        assert dout.is_cuda and dout.device == q.device
        heads, length, depth = q.shape
        grads = [torch.empty(q.shape, dtype=q.dtype, device="cuda") for _ in range(3)]
        grid = (triton.cdiv(length, 64), heads)
        backward[grid](q, k, v, out, dout.contiguous(), sums, *grads, length, depth**-0.5, 64, depth, num_stages=2)
        return tuple(grads)


inputs = [normal(2, 150, 64, dtype=torch.float16).cuda().requires_grad_() for _ in range(3)]
dout = normal(2, 150, 64, dtype=torch.float16).cuda()
out = Attention.apply(*inputs)
expected = torch.nn.functional.scaled_dot_product_attention(*(x.float() for x in inputs), is_causal=True)
report("out", out, expected, 1e-2)
out.backward(dout)
for name, x, grad in zip("qkv", inputs, torch.autograd.grad(expected, inputs, dout.float()), strict=True):
    report(f"d{name}", x.grad, grad, 2e-2)
