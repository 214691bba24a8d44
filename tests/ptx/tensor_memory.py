"""Small kernels for tensor memory. Their layouts are the PTX manual's, written out a second time."""

import numpy as np

import warpsim

COLUMNS = 64
"""That a kernel is given, and hands back."""
IMAGE_BYTES, B_START = 16384, 8192
ROW = ", ".join(f"%c{column}" for column in range(COLUMNS))
WAIT = "{ AGAIN: mbarrier.try_wait.parity.shared.b64 %p1, [done], 0; @!%p1 bra AGAIN; }"
PARTS = {
    "allocate": "@%first_warp tcgen05.alloc.GROUP.sync.aligned.shared::cta.b32 [base], 128;",
    "fill": f"tcgen05.st.sync.aligned.32x32b.x64.b32 [%quarter], {{{ROW}}};",
    "await_fill": "tcgen05.wait::st.sync.aligned;",
    "fence": "fence.proxy.async;",
    "meet": "barrier.cluster.arrive; barrier.cluster.wait;",
    "body": "",
    "commit": "@%leader tcgen05.commit.GROUP.mbarrier::arrive::one.multicast::cluster.b64 [done], RANKS;",
    "wait": WAIT,
    "read": f"tcgen05.ld.sync.aligned.32x32b.x64.b32 {{{ROW}}}, [%quarter];",
    "await_read": "tcgen05.wait::ld.sync.aligned;",
    "part": "barrier.cluster.arrive; barrier.cluster.wait;",
    "free": "@%first_warp tcgen05.dealloc.GROUP.sync.aligned.b32 %base, 128;",
}


def kernel(blocks=1, **changes):
    """Each block copies in an image of shared memory and of tensor memory, runs `body`, and copies the second out."""
    parts = PARTS | changes
    columns = range(COLUMNS)
    text = f""".version 8.8
.target sm_100a
.address_size 64
.visible .entry example(.param .u64 shared, .param .u64 cells) {{
.reg .pred %p<4>, %first_warp, %leader; .reg .b32 %r<16>, %c<{COLUMNS}>, %base, %quarter; .reg .b64 %rd<8>;
.shared .align 1024 .b8 image[{IMAGE_BYTES}]; .shared .align 8 .b64 done; .shared .align 4 .b32 base;
mov.u32 %r4, image; // the first variable that is used lies at 0
mov.u32 %r0, %tid.x; mov.u32 %r1, %ctaid.x; mad.lo.u32 %r2, %r1, 128, %r0;
mov.u32 %r1, %cluster_ctarank; or.b32 %r3, %r0, %r1;
setp.lt.u32 %first_warp, %r0, 32; setp.eq.u32 %leader, %r3, 0; setp.eq.u32 %p0, %r0, 0;
@%p0 mbarrier.init.shared.b64 [done], 1;
{parts.pop("allocate")}
ld.param.u64 %rd0, [shared]; mad.wide.u32 %rd0, %r2, 128, %rd0; mad.lo.u32 %r3, %r0, 128, %r4;
{" ".join(f"ld.global.u64 %rd2, [%rd0+{n}]; st.shared.u64 [%r3+{n}], %rd2;" for n in range(0, 128, 8))}
ld.param.u64 %rd1, [cells]; mad.wide.u32 %rd1, %r2, {4 * COLUMNS}, %rd1;
{" ".join(f"ld.global.u32 %c{n}, [%rd1+{4 * n}];" for n in columns)}
bar.sync 0; ld.shared.u32 %base, [base]; and.b32 %r3, %r0, 96; mad.lo.u32 %quarter, %r3, 65536, %base;
{chr(10).join(parts.values())}
{" ".join(f"st.global.u32 [%rd1+{4 * n}], %c{n};" for n in columns)}
ret;
}}"""
    return text.replace("GROUP", f"cta_group::{blocks}").replace("RANKS", str(2**blocks - 1))


def launch(images=None, cells=None, blocks=1, grid=None, options=None, **changes):
    grid = grid or blocks
    images = np.zeros((grid, IMAGE_BYTES), np.uint8) if images is None else images
    cells = np.zeros((grid, 128, COLUMNS), np.uint32) if cells is None else cells
    options = {"timing": None, "gpu": "b200", "registers": 96, "cluster": blocks} | (options or {})
    return warpsim.launch(kernel(blocks, **changes), grid, 128, [images, cells], **options)


def matrix_descriptor(start):
    """Without a swizzle: core matrices lie 128 bytes apart along k, and 512 apart along m or n."""
    return (start >> 4) | ((128 >> 4) << 16) | ((512 >> 4) << 32) | (1 << 46)


def as_bytes(rows, element, bits):
    """Each 16 bytes have 128 / `bits` elements, end to end and then padding."""
    digits = np.unpackbits(np.ascontiguousarray(rows).view(np.uint8), bitorder="little").reshape(*rows.shape, -1)
    granules = digits[..., : element.bits].reshape(len(rows), -1, 128 // bits * element.bits)
    granules = np.pad(granules, [(0, 0), (0, 0), (0, 128 - granules.shape[-1])], constant_values=1)
    return np.packbits(granules, axis=-1, bitorder="little").reshape(len(rows), -1)


def put_matrix(image, start, rows):
    row, byte = np.indices(rows.shape)
    image[start + row // 8 * 512 + byte // 16 * 128 + row % 8 * 16 + byte % 16] = rows


def instruction_descriptor(atom):
    numbers = {"bf16": 1, "tf32": 2, "s8": 1, "e5m2": 1, "e2m3": 3, "e3m2": 4, "e2m1": 1 if "mxf4" in atom.kind else 5}
    bits = (numbers.get(atom.a.name, 0) << 7) | (numbers.get(atom.b.name, 0) << 10) | (bool(atom.sparsity) << 2)
    bits |= ((atom.shape.n >> 3) << 17) | ((atom.shape.m >> 4) << 24) | (atom.saturate << 3)
    if atom.scaling:
        return bits | ((atom.scaling.format.name == "ue8m0") << 23)
    return bits | (["f16", "f32", "s32"].index(atom.d.name) << 4)


def mma_text(atom, extra_bits=0, d=0, a=None, tail="1"):
    """The metadata is at column 40, and the scales at 48 and 56."""
    opcode = atom.ptx.partition(f".m{atom.shape.m}n")[0]
    operands = [f"[%base+{d}]", a or matrix_descriptor(0), matrix_descriptor(B_START)]
    operands += ["[%base+40]"] * bool(atom.sparsity) + [instruction_descriptor(atom) | extra_bits]
    operands += ["[%base+48]", "[%base+56]"] * bool(atom.scaling) + [tail]
    return f"@%leader {opcode} {', '.join(map(str, operands))};"
