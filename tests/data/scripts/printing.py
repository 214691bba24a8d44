"""A kernel that prints, and whose assertion holds."""

import torch
import triton
import triton.language as tl


@triton.jit(debug=True)
def show(x, n):
    tl.device_assert(n > 2, "too few")
    tl.device_print("value", tl.load(x + tl.arange(0, 32)))
    tl.device_print("n", n + tl.arange(0, 32), hex=True)


show[(1,)](torch.arange(32, device="cuda") / 8 - 1, 250, num_warps=1)
torch.cuda.synchronize()
