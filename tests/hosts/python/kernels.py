import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy


@triton.jit
def increment(source, target, n, BLOCK: tl.constexpr = 128):
    place = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + place, tl.load(source + place, place < n) + 1, place < n)


@triton.jit
def through_table(table, target):
    source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(target + tl.program_id(0), tl.load(source))


@triton.jit
def first_tile(source, target):
    tl.store(target + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :], source.load([0, 0]))


@triton.jit
def last_wins(target):
    tl.store(target, tl.program_id(0))


@triton.jit(debug=True)
def positive(n):
    tl.device_assert(n > 0, "n must be positive")


@triton.jit
def softmax(x, y, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    place, inside = tl.program_id(0) * columns + column, column < columns
    row = tl.load(x + place, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + place, weights / tl.sum(weights, 0), mask=inside)


async_load = getattr(async_copy, "async_load", None) or async_copy.async_copy_global_to_shared


@gluon.jit
def never_waits(source, target):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    staged = gl.allocate_shared_memory(gl.float32, [128], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    async_load(staged, source + gl.arange(0, 128, layout))
    async_copy.commit_group()
    gl.store(target + gl.arange(0, 128, layout), staged.load(layout))
