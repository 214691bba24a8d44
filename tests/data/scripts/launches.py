"""The ways in which a kernel can be given arguments, and be launched."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from common import normal, report
from triton.tools.tensor_descriptor import TensorDescriptor


class Term(NamedTuple):
    source: torch.Tensor
    weight: float


@triton.jit
def mix(terms, bias, y, step, N: tl.constexpr):
    place, total = tl.program_id(0) * N + tl.arange(0, N), tl.zeros((N,), tl.float32)
    for number in tl.static_range(len(terms)):
        total += tl.load(terms[number].source + place * step) * terms[number].weight
    if bias is not None:
        total += tl.load(bias)
    tl.store(y + place, total)


@triton.jit
def scalars(y, flag, small: tl.int16, large, huge, half: tl.float16, brain: tl.bfloat16, double: tl.float64):
    values = (flag, small, large, huge, half, brain, double)
    for number in tl.static_range(7):
        tl.store(y + number, values[number].to(tl.float64))


@triton.jit
def dependent(x, y):
    place = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.extra.cuda.gdc_wait()
    v = tl.load(x + place)
    tl.extra.cuda.gdc_launch_dependents()
    tl.store(y + place, v + 1)


@triton.jit
def square(a, b, c, N: tl.constexpr):
    places = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :] + tl.program_id(0) * N * N
    tl.store(c + places, tl.dot(tl.load(a + places), tl.load(b + places)))


@triton.jit
def too_deep(x, rows):
    total = tl.zeros((4096,), tl.float32)
    for row in tl.range(rows, num_stages=16):
        total += tl.load(x + row * 4096 + tl.arange(0, 4096))
    tl.store(x, tl.sum(total))


@triton.jit
def gather_edges(source, total):
    total.atomic_add([0, 0], source.load([tl.program_id(0), 8, 16]).reshape(16, 32))


x, y = normal(2, 512).cuda(), torch.zeros(256, device="cuda")
terms = (Term(x[0], 0.5), Term(x[1, 1:], -3.0))
for bias, step in (None, 1), (x[1, 7], 2):
    mix[(2,)](terms, bias, y, step, 128)
    expected = 0.5 * x[0, ::step][:256] - 3 * x[1, 1::step][:256]
    report(f"step {step}", y, expected if bias is None else expected + bias, 1e-5)

names = []
triton.knobs.runtime.launch_enter_hook.add(lambda metadata: names.append(metadata.get()["name"]))
mix[(0,)](terms, None, torch.empty(0, device="cuda"), 1, 128)
doubles = torch.zeros(7, dtype=torch.float64, device="cuda")
scalars[(1,)](doubles, True, -5, -(2**40), 2**63 + 2048, 0.1, 0.1, 0.1)
print("ok", doubles.tolist(), names)

with torch.cuda.stream(side := torch.cuda.Stream()):
    side.wait_stream(torch.cuda.default_stream())
    dependent[(2,)](x, y, launch_pdl=True)
    dependent[(2,)](y, y, launch_pdl=True)
torch.cuda.current_stream().wait_stream(side)
report("dependent", y, x[0, :256] + 2, 1e-6)

count, graph = torch.zeros(256, device="cuda"), torch.cuda.CUDAGraph()
dependent[(2,)](count, y)
with torch.cuda.graph(graph):
    dependent[(2,)](count, y)
    count += y
    doubled = 2 * count
for _ in range(3):
    graph.replay()
print("ok graph", count[:2], doubled[:2])

a, b = (normal(2, 128, 128, dtype=torch.half).cuda() for _ in range(2))
c = torch.empty(2, 128, 128, device="cuda")
square[(2,)](a, b, c, 128, num_ctas=2)
report("clusters", c, a.float() @ b.float(), 1e-3)
compiled = square.warmup(a, b, c, 128, grid=(2,), num_warps=4, maxnreg=96)
compiled._init_handles()
print("registers", compiled.n_regs, compiled.n_spills, compiled.metadata.shared)
loose = square.warmup(a, b, c, 128, grid=(2,), num_warps=2)
loose[2, 1, 1](a, b, c.zero_(), 128)
print("registers", loose.n_regs, loose.n_spills, loose.n_max_threads)
report("spilled", c, a.float() @ b.float(), 1e-3)
try:
    too_deep[(1,)](c, 4)
except triton.runtime.errors.OutOfResources as error:
    print("ok", error.name, error.limit)

source, total = (normal(3, 20, 40) * 8).round().cuda(), torch.zeros(16, 32, device="cuda")
gather_edges[(3,)](TensorDescriptor.from_tensor(source, [1, 16, 32]), TensorDescriptor.from_tensor(total, [16, 32]))
report("edges", total, torch.nn.functional.pad(source[:, 8:, 16:].sum(0), (0, 8, 0, 4)), 0)
