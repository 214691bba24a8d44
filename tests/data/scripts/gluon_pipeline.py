"""A product in Gluon: one warp brings tiles by TMA, and a warpgroup multiplies them by wgmma."""

import torch
import triton
from common import normal, report
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

T, STAGES = gl.constexpr(64), gl.constexpr(2)
load_tile = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared
store_tile = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global


@gluon.jit
def produce(a, b, a_tiles, b_tiles, full, empty):
    for step in range(gl.cdiv(a.shape[1], T)):
        stage = step % STAGES
        mbarrier.wait(empty.index(stage), ((step // STAGES) & 1) ^ 1)
        mbarrier.expect(full.index(stage), a.block_type.nbytes + b.block_type.nbytes)
        load_tile(a, [gl.program_id(0) * T, step * T], full.index(stage), a_tiles.index(stage))
        load_tile(b, [step * T, gl.program_id(1) * T], full.index(stage), b_tiles.index(stage))


@gluon.jit
def consume(a, c, a_tiles, b_tiles, full, empty):
    total = gl.zeros((T, T), gl.float32, gl.NVMMADistributedLayout([3, 0], [4, 1], [16, T, 16]))
    for step in range(gl.cdiv(a.shape[1], T)):
        stage = step % STAGES
        mbarrier.wait(full.index(stage), (step // STAGES) & 1)
        pending = hopper.warpgroup_mma(a_tiles.index(stage), b_tiles.index(stage), total, is_async=True)
        total = hopper.warpgroup_mma_wait(0, deps=(pending,))
        mbarrier.arrive(empty.index(stage), count=1)
    staged = gl.allocate_shared_memory(c.dtype, [T, T], c.layout)
    staged.store(total.to(c.dtype))
    hopper.fence_async_shared()
    store_tile(c, [gl.program_id(0) * T, gl.program_id(1) * T], staged)
    tma.store_wait(0)


@gluon.jit
def product(a, b, c):
    a_tiles = gl.allocate_shared_memory(a.dtype, [STAGES, T, T], a.layout)
    b_tiles = gl.allocate_shared_memory(b.dtype, [STAGES, T, T], b.layout)
    full = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(STAGES):
        mbarrier.init(full.index(stage), count=1)
        mbarrier.init(empty.index(stage), count=1)
    gl.warp_specialize(
        [(consume, (a, c, a_tiles, b_tiles, full, empty)), (produce, (a, b, a_tiles, b_tiles, full, empty))], [1], [24]
    )


assert triton.runtime.driver.active.get_current_target().arch == 90
a, b = normal(200, 328, dtype=torch.half).cuda(), normal(328, 136, dtype=torch.half).cuda()
c = torch.empty(200, 136, dtype=torch.half, device="cuda")
layout = gl.NVMMASharedLayout.get_default_for([64, 64], gl.float16)
product[4, 3](*(TensorDescriptor.from_tensor(x, [64, 64], layout) for x in (a, b, c)), num_warps=4, maxnreg=128)
report("product", c, a.float() @ b.float(), 3e-2)
