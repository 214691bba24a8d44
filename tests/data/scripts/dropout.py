"""Seeded dropout and Triton's other random numbers, with a table of benchmarks."""

import torch
import triton
import triton.language as tl
from common import normal, report


@triton.jit
def dropout(x, y, n, p, seed, BLOCK: tl.constexpr = 512):
    place = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    kept = tl.where(tl.rand(seed, place) > p, tl.load(x + place, place < n) / (1 - p), 0)
    tl.store(y + place, kept, place < n)


@triton.jit(do_not_specialize=["seed"])
def noise(normals, integers, seed):
    place = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(normals + place, tl.randn(seed, place))
    tl.store(integers + place, tl.randint(seed, place.to(tl.int64) << 30))


def dropped(x, seed):
    y = torch.empty_like(x)
    dropout[(triton.cdiv(x.numel(), 512),)](x, y, x.numel(), 0.25, seed)
    return y


x = normal(5000).cuda()
for seed in 1, 2**40 + 7:
    y = dropped(x, seed)
    report(f"seed {seed}", y, (y != 0) * x / 0.75, 1e-5)
    print("ok, kept", (y != 0).sum().item())
normals, integers = x.new_empty(4096), x.new_empty(4096, dtype=torch.int32)
noise[(16,)](normals, integers, 1)
assert abs(normals.mean()) < 0.1 and abs(normals.std() - 1) < 0.1
report("normals", normals, normals.clamp(-6, 6), 0)
print("ok, integers", integers[:4])


@triton.testing.perf_report(
    triton.testing.Benchmark(["size"], [2**12, 2**16], "who", ["triton", "torch"], ["Triton", "PyTorch"], "", {})
)
def bandwidth(size, who):
    x = torch.rand(size, device="cuda")
    run = (lambda: dropped(x, 3)) if who == "triton" else (lambda: torch.dropout(x, 0.25, True))
    return [8e-6 * size / ms for ms in triton.testing.do_bench(run, quantiles=[0.5, 0.8, 0.2])]


table = bandwidth.run(return_df=True)
assert 0 < table.iloc[0, 1] < table.iloc[1, 1] < 3000, table
assert 0 < triton.testing.do_bench_cudagraph(lambda: dropped(x, 3)) < 0.1
print("ok benchmarks")
