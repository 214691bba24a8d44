"""Products of fp8, int8, packed int4, scaled fp4 and float32."""

import torch
import triton
import triton.language as tl
from common import normal, report


@triton.jit
def tile(pointer, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return pointer + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def product(a, b, c, PRECISION: tl.constexpr = None):
    tl.store(tile(c, 64, 32), tl.dot(tl.load(tile(a, 64, 64)), tl.load(tile(b, 32, 64)).T, input_precision=PRECISION))


@triton.jit
def convert(x, y):
    tl.store(tile(y, 64, 64), tl.load(tile(x, 64, 64)).to(y.dtype.element_ty))


@triton.jit
def narrow_weights(a, packed, c):
    pairs = tl.load(tile(packed, 32, 32))
    weights = tl.interleave(pairs & 15, pairs >> 4).to(tl.bfloat16) - 8
    tl.store(tile(c, 64, 32), tl.dot(tl.load(tile(a, 64, 64)), weights.to(tl.bfloat16).T))


@triton.jit
def scaled(a, packed, scales, c):
    x, y = tl.load(tile(a, 64, 64)), tl.load(tile(packed, 32, 32)).T
    tl.store(tile(c, 64, 32), tl.dot_scaled(x, None, "bf16", y, tl.load(tile(scales, 32, 2)), "e2m1"))


a, b, c = normal(64, 64).cuda(), normal(32, 64).cuda(), torch.empty(64, 32, device="cuda")
for precision, tolerance in ("tf32", 5e-2), ("tf32x3", 1e-4), ("ieee", 1e-4):
    product[(1,)](a, b, c, precision)
    report(precision, c, a.double() @ b.double().T, tolerance)
for dtype, same in (torch.float8_e4m3fn, tl.float8e4nv), (torch.float8_e5m2, tl.float8e5):
    bits = torch.empty(64, 64, dtype=torch.int8, device="cuda")
    convert[(1,)](a, triton.reinterpret(bits, same))
    report(f"to {dtype}", bits.view(dtype), a.to(dtype), 0)
    product[(1,)](a.to(dtype), b.to(dtype), c)
    report(str(dtype), c, a.to(dtype).float() @ b.to(dtype).float().T, 2e-2)
x, y, whole = (a * 20).char(), (b * 20).char(), c.int()
product[(1,)](x, y, whole)
report("int8", whole, x.double() @ y.double().T, 0)

packed = (normal(32, 32) * 1000).int().byte().cuda()
nibbles = torch.stack([packed & 15, packed >> 4], -1).view(32, 64)
narrow_weights[(1,)](a.bfloat16(), packed, c)
report("int4", c, a.bfloat16().double() @ (nibbles.double() - 8).T, 1e-3)
scales = (126 + (normal(32, 2) > 0)).byte().cuda()
sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device="cuda")
weights = torch.cat([sizes, -sizes])[nibbles.long()] * 2.0 ** (scales.float() - 127).repeat_interleave(32, 1)
scaled[(1,)](a.bfloat16(), packed, scales, c)
report("fp4", c, a.bfloat16().double() @ weights.double().T, 1e-3)

x, y = normal(256, 512, dtype=torch.half).cuda(), normal(512, 256, dtype=torch.half).cuda()
report("PyTorch's own product", x @ y, x.double() @ y.double(), 1e-3)
