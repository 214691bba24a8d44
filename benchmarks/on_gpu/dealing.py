"""Records which SM gets each block of a product with a partial last wave, and when.

    python -m benchmarks.on_gpu.dealing OUT.npz

It prints how many blocks the busiest SM took in each repeat, beside an even share. Each array in the file has a row
for each block of each repeat: its SM, and its start and end in nanoseconds.
"""

import itertools
import os
import sys

import numpy as np
import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer, smid

REPEATS = 8
TILES = (128, 128, 32, 4), (128, 64, 64, 4), (64, 64, 64, 4)
"""Rows, columns, depth and stages. Two, two and three such blocks fit on an SM."""


@triton.jit
def product(a, b, c, log, across, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):  # noqa: ANN001, ANN201
    start, block = globaltimer(), tl.program_id(0)
    rows = block // across * M + tl.arange(0, M)[:, None]
    columns = block % across * N + tl.arange(0, N)[None, :]
    total, depth = tl.zeros((M, N), tl.float32), tl.arange(0, K)
    for first in range(0, k, K):
        left = tl.load(a + rows * k + first + depth[None, :])
        total = tl.dot(left, tl.load(b + columns * k + first + depth[:, None]), total)
    tl.store(c + rows * across * N + columns, total)
    tl.store(log + 3 * block, smid())
    tl.store(log + 3 * block + 1, start)
    tl.store(log + 3 * block + 2, globaltimer())


def record(blocks: int, k: int, tile: tuple[int, ...]) -> np.ndarray:
    a, b, c = torch.randn(3, 1 << 24, dtype=torch.float16, device="cuda")
    logs = torch.zeros(REPEATS, blocks, 3, dtype=torch.int64, device="cuda")
    other = torch.ones(1 << 26, device="cuda")
    for log in logs:
        other.sum()  # it leaves nothing else in L2
        product[(blocks,)](a, b, c, log, 16, k, *tile[:3], num_stages=tile[3])
    logs[..., 1:] -= logs[..., 1:2].amin(1, keepdim=True)
    return logs.cpu().numpy().astype(np.int32)


if __name__ == "__main__":
    sms, found = torch.cuda.get_device_properties().multi_processor_count, {}
    for instruction in "wgmma", "mma":
        os.environ["DISABLE_MMA_V3"] = str(int(instruction == "mma"))
        product.device_caches.clear()
        for tile, blocks, k in itertools.product(TILES, (288, 320, 384, 432, 480, 576, 640), (512, 2048)):
            name = f"{instruction} {'x'.join(map(str, tile))} blocks {blocks} k {k}"
            found[name] = logs = record(blocks, k, tile)
            print(f"{name}: {-(-blocks // sms)} if even,", *(np.bincount(log[:, 0]).max() for log in logs))
    np.savez_compressed(sys.argv[1], **found)
