"""A program in miniature, which launches one kernel through a profiler as the hosts do."""

import numpy as np

from warpsim.hosts.options import Options
from warpsim.hosts.profiler import Profiler
from warpsim.ptx.lowering.emitter import Geometry
from warpsim.runtime.module import load_module

PTX = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry gather(.param .u64 table, .param .u64 index, .param .u64 y, .param .u32 step) {
    .reg .b32 %t, %b, %v, %sum, %step;  .reg .b64 %table, %x, %y, %at;
    mov.u32 %t, %tid.x;
    mov.u32 %b, %ctaid.x;
    mad.lo.u32 %t, %b, 64, %t;
    ld.param.u64 %table, [table];
    ld.global.u64 %x, [%table];
    ld.param.u64 %at, [index];
    mad.wide.u32 %at, %t, 4, %at;
    ld.global.u32 %v, [%at];
    and.b32 %v, %v, 0xFFFF;
    mad.wide.u32 %x, %v, 4, %x;
    ld.global.u32 %sum, [%x];
    ld.param.u32 %step, [step];
    add.u32 %sum, %sum, %step;
    ld.param.u64 %y, [y];
    mad.wide.u32 %y, %t, 4, %y;
    st.global.u32 [%y], %sum;
    ret;
}
"""


def placed(values, past_a_page=0):
    """A copy that starts so many bytes past a page of the host's."""
    room = np.zeros(values.nbytes + 8192, np.uint8)
    copy = room[-room.ctypes.data % 4096 + past_a_page :][: values.nbytes].view(values.dtype)
    copy[:] = values
    return copy


def gather(profiler, index, step=0, name="gather", past_a_page=0, size=4096):
    """x[index % 65536] + step, where x counts up and is reached through a table of the host's own pointers."""
    x = placed(np.arange(size, dtype=np.uint32), past_a_page)
    table, index = np.array([x.ctypes.data], np.uint64), np.asarray(index, np.uint32)
    table, index, y = (placed(array, past_a_page) for array in (table, index, np.zeros_like(index)))
    arrays, grid = {"x": x, "table": table, "index": index, "y": y}, (len(index) // 64, 1, 1)
    buffers = [profiler.memory.attach(key, array.ctypes.data, array.view(np.uint8)) for key, array in arrays.items()]
    kernel = load_module(PTX, profiler.gpu).kernel(None, Geometry((64, 1, 1)), grid, 16)
    parameters = np.array([table.ctypes.data, index.ctypes.data, y.ctypes.data], np.uint64).tobytes()
    try:
        profiler.launch(kernel, kernel.fit(grid), parameters + step.to_bytes(4, "little"), name)
    finally:
        for buffer in buffers:
            profiler.memory.free(buffer)
    return y


def profiler_with(**options):
    return Profiler(Options(**options))


NEAR, FAR = np.arange(128), np.arange(128) * 32
