"""Products of several sizes in one launch, through tables of pointers."""

import torch
import triton
import triton.language as tl
from common import normal, report

DEVICE = triton.runtime.driver.active.get_active_torch_device()


@triton.autotune([triton.Config({"T": t, "WORKERS": w}) for t, w in ((32, 2), (64, 16))], key=["groups"])
@triton.jit
def grouped(pointers, sizes, groups, T: tl.constexpr, WORKERS: tl.constexpr, TMA: tl.constexpr):
    turn, before, side = tl.program_id(0), 0, tl.arange(0, T)
    for group in range(groups):
        m, n, k = tl.load(sizes + 3 * group), tl.load(sizes + 3 * group + 1), tl.load(sizes + 3 * group + 2)
        a = tl.load(pointers + 3 * group).to(tl.pointer_type(tl.float16))
        b = tl.load(pointers + 3 * group + 1).to(tl.pointer_type(tl.float16))
        c = tl.load(pointers + 3 * group + 2).to(tl.pointer_type(tl.float16))
        across = tl.cdiv(n, T)
        after = before + tl.cdiv(m, T) * across
        while turn < after:
            top, left, total = (turn - before) // across * T, (turn - before) % across * T, tl.zeros((T, T), tl.float32)
            rows, columns = (top + side)[:, None], (left + side)[None, :]
            if TMA:
                a_tiles = tl.make_tensor_descriptor(a, [m, k], [k, 1], [T, T])
                b_tiles = tl.make_tensor_descriptor(b, [k, n], [n, 1], [T, T])
            for depth in range(0, k, T):
                if TMA:
                    x, y = a_tiles.load([top, depth]), b_tiles.load([depth, left])
                else:
                    x = tl.load(a + rows * k + depth + side[None, :], (rows < m) & (depth + side[None, :] < k), 0.0)
                    y = tl.load(
                        b + (depth + side[:, None]) * n + columns, (columns < n) & (depth + side[:, None] < k), 0.0
                    )
                total = tl.dot(x, y, total)
            tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))
            turn += WORKERS
        before = after


triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.uint8, device=DEVICE))
sizes = [(100, 72, 136), (8, 200, 64), (130, 64, 40)]
for tma in False, True:
    groups = [[normal(*shape, dtype=torch.half).to(DEVICE) for shape in ((m, k), (k, n), (m, n))] for m, n, k in sizes]
    pointers = torch.tensor([[x.data_ptr() for x in group] for group in groups], device=DEVICE)
    table = torch.tensor(sizes, dtype=torch.int32, device=DEVICE)
    grouped[lambda meta: (meta["WORKERS"],)](pointers, table, len(sizes), TMA=tma)
    for number, (a, b, c) in enumerate(groups):
        report(f"group {number}, TMA {tma}", c, a.float() @ b.float(), 2e-2)
