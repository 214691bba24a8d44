"""libdevice, inline assembly, and products that are or aren't fused with their sums."""

import torch
import triton
import triton.language as tl
from common import normal, report
from triton.language.extra import libdevice


@triton.jit
def special(x, y, N: tl.constexpr):
    place = tl.arange(0, N)
    v = tl.load(x + place)
    positive = tl.abs(v) + 0.125
    tl.store(y + place, libdevice.asin(libdevice.tanh(v) * 0.5))
    tl.store(y + N + place, libdevice.erf(v) + libdevice.log1p(positive))
    tl.store(y + 2 * N + place, libdevice.pow(positive, v))
    tl.store(y + 3 * N + place, libdevice.atan2(v, positive) * libdevice.cbrt(v))
    tl.store(y + 4 * N + place, tl.sin(v * 1048576) + tl.cos(v))
    tl.store(y + 5 * N + place, libdevice.lgamma(positive) - libdevice.expm1(v))
    tl.store(y + 6 * N + place, libdevice.fmod(v * 8, 1.5 + 0 * v) + libdevice.rint(v) + tl.floor(v))
    tl.store(y + 7 * N + place, tl.log(positive) / tl.sqrt(positive) + tl.exp(v))


@triton.jit
def polynomial(x, y, N: tl.constexpr):
    v = tl.load(x + tl.arange(0, N))
    bent = tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [v], tl.float32, True, 1)
    tl.store(y + tl.arange(0, N), (v * v + 0.3) * v - bent * 0.7 + libdevice.erf(v))


for dtype in torch.float32, torch.float64:
    v = normal(256, dtype=dtype).cuda()
    positive, y = v.abs() + 0.125, v.new_empty(8, 256)
    special[(1,)](v, y, 256)
    expected = [
        (v.tanh() / 2).asin(),
        v.erf() + positive.log1p(),
        positive**v,
        v.atan2(positive) * v.sign() * v.abs() ** (1 / 3),
        (v * 1048576).sin() + v.cos(),
        positive.lgamma() - v.expm1(),
        (v * 8).fmod(1.5) + v.round() + v.floor(),
        positive.log() / positive.sqrt() + v.exp(),
    ]
    for row, values in enumerate(expected):
        report(f"{dtype} row {row}", y[row], values, 1e-4)
v = normal(512).cuda()
for fuses in True, False:
    y = torch.zeros_like(v)
    polynomial[(1,)](v, y, 512, enable_fp_fusion=fuses)
    report(f"fusion {fuses}", y, (v * v + 0.3) * v - v.tanh() * 0.7 + v.erf(), 1e-3)
