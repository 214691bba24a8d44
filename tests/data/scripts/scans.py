"""Scans, sorts and other work across a row, with a cross-entropy that overwrites its input."""

import torch
import triton
import triton.language as tl
from common import normal, report


@triton.jit
def chain(decay, state, next_decay, next_input):
    return decay * next_decay, state * next_decay + next_input


@triton.jit
def across(x, y, picks, N: tl.constexpr):
    column, row = tl.arange(0, N), tl.program_id(0)
    v, out = tl.load(x + row * N + column), y + row * 5 * N + column
    tl.store(out, tl.cumsum(v, 0))
    tl.store(out + N, tl.sort(v, descending=True))
    tl.store(out + 2 * N, tl.associative_scan((tl.sigmoid(v), v), 0, chain)[1])
    tl.store(out + 3 * N, tl.gather(tl.flip(v, 0), column * 7 % N, 0))
    tl.store(out + 4 * N, tl.histogram(tl.abs(v * 8).to(tl.int32), N))
    tl.store(picks + row, tl.argmax(v, 0))


@triton.jit
def cross_entropy(logits, labels, losses, classes, BLOCK: tl.constexpr):
    logits += tl.program_id(0).to(tl.int64) * classes
    label = tl.load(labels + tl.program_id(0))
    if label < 0:
        return
    chosen, most, total = tl.load(logits + label).to(tl.float32), -float("inf"), 0.0
    for first in range(0, classes, BLOCK):
        column = first + tl.arange(0, BLOCK)
        v = tl.load(logits + column, column < classes, -float("inf")).to(tl.float32)
        new_most = tl.maximum(most, tl.max(v))
        most, total = new_most, total * tl.exp(most - new_most) + tl.sum(tl.exp(v - new_most))
    tl.store(losses + tl.program_id(0), most + tl.log(total) - chosen)
    for first in range(0, classes, BLOCK):
        column = first + tl.arange(0, BLOCK)
        v = tl.load(logits + column, column < classes).to(tl.float32)
        tl.store(logits + column, tl.exp(v - most) / total - (column == label), column < classes)


x = normal(6, 256).cuda()
y, picks = x.new_empty(6, 5, 256), x.new_empty(6, dtype=torch.int64)
across[(6,)](x, y, picks, 256)
states = [x[:, 0]]
for v in x.T[1:]:
    states.append(states[-1] * v.sigmoid() + v)
report("cumsum", y[:, 0], x.cumsum(1), 1e-4)
report("sort", y[:, 1], x.sort(descending=True).values, 0)
report("recurrence", y[:, 2], torch.stack(states, 1), 1e-4)
report("gather", y[:, 3], x.flip(1)[:, torch.arange(256, device="cuda") * 7 % 256], 0)
report("histogram", y[:, 4], torch.stack([(row * 8).abs().long().bincount(minlength=256) for row in x]), 0)
report("argmax", picks, x.argmax(1), 0)

logits, labels = normal(4, 1001, dtype=torch.bfloat16).cuda(), torch.tensor([5, -100, 1000, 333], device="cuda")
reference, losses = logits.float().requires_grad_(), torch.zeros(4, device="cuda")
expected = torch.nn.functional.cross_entropy(reference, labels, reduction="none")
expected.sum().backward()
cross_entropy[(4,)](logits, labels, losses, 1001, 512, num_warps=8)
report("losses", losses, expected, 1e-4)
report("slopes", logits[labels >= 0], reference.grad[labels >= 0], 1e-2)
