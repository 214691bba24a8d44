"""Small kernels, written around a few lines of PTX."""

import numpy as np

import warpsim

FIRST_LINE = 13
"""Of the body. %rd0 and %rd1 point at the two arrays, %r0 is the thread, and %r1 its word of `tile`."""


def kernel(body, before=""):
    return f""".version 8.7
.target sm_90a
.address_size 64 {before}
.visible .entry example(.param .u64 x, .param .u64 y) {{
.reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<32>; .reg .b64 %rd<16>;
.shared .align 1024 .b8 tile[4096];
.loc 1 7 1
ld.param.u64 %rd0, [x];
ld.param.u64 %rd1, [y];
mov.u32 %r0, %tid.x;
mov.u32 %r1, tile;
mad.lo.u32 %r1, %r0, 4, %r1;
{body}
ret;
}}
.file 1 "/somewhere/example.cu"
"""


def launch(body, x=None, y=None, threads=32, blocks=1, before="", **options):
    arrays = [np.zeros(1024, np.uint32) if array is None else array for array in (x, y)]
    return warpsim.launch(kernel(body, before), blocks, threads, arrays, **{"timing": None, "registers": 32} | options)


def each_thread(body, x=None, threads=32, **options):
    """What `body` leaves in %r9. Each thread starts with its element of `x` in %r8."""
    y = np.zeros(threads, np.uint32)
    start = "mad.wide.u32 %rd2, %r0, 4, %rd0; ld.global.u32 %r8, [%rd2];"
    launch(f"{start} {body} mad.wide.u32 %rd2, %r0, 4, %rd1; st.global.u32 [%rd2], %r9;", x, y, threads, **options)
    return y


def evaluate(instruction, *sources):
    """The bits of d, for each row of the sources' bits. Operands are d, a, b and c, and p is c as a predicate."""
    rows = np.zeros((max(map(np.size, sources)), 3), np.uint64)
    for column, source in enumerate(sources):
        rows[:, column] = source
    results = np.zeros(len(rows), np.uint64)
    body = f""".reg .b64 a, b, c, d; .reg .pred p;
        mov.u32 %r2, %ctaid.x; mov.u32 %r3, %ntid.x; mad.lo.u32 %r0, %r2, %r3, %r0;
        mad.wide.u32 %rd2, %r0, 24, %rd0; mad.wide.u32 %rd3, %r0, 8, %rd1;
        ld.global.u64 a, [%rd2]; ld.global.u64 b, [%rd2+8]; ld.global.u64 c, [%rd2+16]; setp.ne.u64 p, c, 0;
        {instruction}; st.global.u64 [%rd3], d;"""
    threads = np.gcd(len(rows), 32)
    launch(body, rows, results, threads, len(rows) // threads)
    return results
