"""Every model against NVIDIA's documents, by compute capability."""

import numpy as np
import pytest

import warpsim
from tests.marks import quick_then_slow
from warpsim.hardware.catalogue import gpu_names, load_gpu
from warpsim.hardware.occupancy import fit, l1_bytes

CAPABILITIES = (61, 70, 75, 80, 86, 89, 90, 100, 120)
ONE_BLOCK = (1, 1, 1)

# The programming guide's technical specifications, and cuda_occupancy.h.
LIMITS = {
    "max_warps": (64, 64, 32, 64, 48, 48, 64, 64, 48),
    "max_blocks": (32, 32, 16, 32, 16, 24, 32, 32, 24),
    "registers": (65536,) * 9,
    "shared_bytes": tuple(kb << 10 for kb in (96, 96, 64, 164, 100, 100, 228, 228, 100)),
    "shared_bytes_per_block": tuple(kb << 10 for kb in (48, 96, 64, 163, 99, 99, 227, 227, 99)),
    "shared_bytes_reserved": (0, 0, 0, *[1024] * 6),
    "shared_bytes_unit": (256, 256, 256, *[128] * 6),
}
L1_KB = {  # beside each carve-out. Pascal's L1 is apart from its shared memory
    61: {48},
    70: {128 - kb for kb in (0, 8, 16, 32, 64, 96)},
    75: {96 - kb for kb in (32, 64)},
    80: {192 - kb for kb in (8, 16, 32, 64, 100, 132, 164)},
    86: {128 - kb for kb in (8, 16, 32, 64, 100)},
    89: {128 - kb for kb in (8, 16, 32, 64, 100)},
    90: {256 - kb for kb in (8, 16, 32, 64, 100, 132, 164, 196, 228)},
}
L1_KB |= {100: L1_KB[90], 120: L1_KB[89]}

# Threads that an SM serves in a cycle: the guide's table of throughputs up to sm_90, and for bf16 the whitepapers.
# None stands for an instruction that the GPU lacks or that takes several. % is the number of a chain.
RATES = {
    "fma.rn.f32 r%, r%, r%, r%;": (128, 64, 64, 64, 128, 128, 128),
    "fma.rn.f64 d%, d%, d%, d%;": (4, 32, 2, 32, 2, 2, 64),
    "fma.rn.f16x2 r%, r%, r%, r%;": (1, 64, 64, 128, 64, 64, 128),
    "fma.rn.bf16x2 r%, r%, r%, r%;": (None, None, None, 64, 64, 64, 128),
    "mad.lo.s32 r%, r%, r%, r%;": (None, 64, 64, 64, 64, 64, 64),
    "shr.u32 r%, r%, t;": (64, 64, 64, 64, 64, 64, 64),
    "max.f32 r%, r%, t;": (64, 64, 64, 64, 64, 64, 64),
    "ex2.approx.ftz.f32 r%, r%;": (32, 16, 16, 16, 16, 16, 16),
    "popc.b32 r%, r%;": (32, 16, 16, 16, 16, 16, 16),
    "cvt.rzi.s32.f32 r%, r%;": (32, 16, 16, 16, 16, 16, 16),
    "cvt.rn.f32.s32 r%, r%;": (32, 16, 16, 16, 64, 64, 64),
    "cvt.f64.f32 d%, r%; cvt.rn.f32.f64 r%, d%;": (4, 16, 2, 16, 2, 2, 16),
}
CHAINS, ROUNDS, THREADS, TRIPS = 8, 16, 512, (4, 12)
LOOP = """
.version 8.0
.target sm_CAPABILITY
.address_size 64
.visible .entry chains(.param .u64 x, .param .u32 trips) {
    .reg .b32 t, left, r<8>;  .reg .b64 at, d<8>;  .reg .pred more;
    ld.param.u64 at, [x];
    ld.param.u32 left, [trips];
    mov.u32 t, %tid.x;
    mad.wide.u32 at, t, 8, at;
    LOADS
AGAIN:
    BODY
    sub.u32 left, left, 1;
    setp.ne.u32 more, left, 0;
    @more bra AGAIN;
    STORES
    ret;
}
"""


def documented(row, gpu):
    return row[CAPABILITIES.index(gpu.compute_capability)]


def threads_per_cycle(gpu, statements):
    """From two lengths of a loop, so that the kernel's start plays no part."""
    chains = range(CHAINS)
    words = [(f"b{bits}", f"{name}{i}") for name, bits in (("r", 32), ("d", 64)) for i in chains]
    places = [(kind, register, f"[at + {8 * THREADS * n}]") for n, (kind, register) in enumerate(words)]
    parts = {
        "CAPABILITY": [str(gpu.compute_capability)],
        "LOADS": [f"ld.global.{kind} {register}, {place};" for kind, register, place in places],
        "BODY": [statements.replace("%", str(i)) for i in chains] * ROUNDS,
        "STORES": [f"st.global.{kind} {place}, {register};" for kind, register, place in places],
    }
    ptx, x = LOOP, np.zeros(32 * THREADS, np.uint32)
    for name, lines in parts.items():
        ptx = ptx.replace(name, "\n".join(lines))
    short, long = (
        warpsim.launch(ptx, grid=1, block=THREADS, args=[x, trips], gpu=gpu, registers=64, values=None).cycles
        for trips in TRIPS
    )
    return THREADS * CHAINS * ROUNDS * statements.count(";") * (TRIPS[1] - TRIPS[0]) / (long - short)


@pytest.mark.parametrize("name", gpu_names())
def test_limits_of_an_sm(name):
    gpu = load_gpu(name)
    assert {key: getattr(gpu.sm, key) for key in LIMITS} == {key: documented(LIMITS[key], gpu) for key in LIMITS}


@pytest.mark.parametrize("name", gpu_names())
def test_l1_has_only_the_sizes_that_carve_outs_leave(name):
    gpu = load_gpu(name)
    launches = (fit(gpu, 1024, 64, size, ONE_BLOCK) for size in range(0, gpu.sm.shared_bytes_per_block + 1, 1024))
    assert {l1_bytes(gpu, launch) >> 10 for launch in launches} == L1_KB[gpu.compute_capability]


def one_of_each_capability():
    """Those are in the quick suite, and the other GPUs up to sm_90 in the slow one."""
    names = [name for name in gpu_names() if load_gpu(name).compute_capability <= 90]
    chosen = list({load_gpu(name).compute_capability: name for name in reversed(names)}.values())
    return quick_then_slow([*chosen, *(name for name in names if name not in chosen)], len(chosen))


@pytest.mark.parametrize("name", one_of_each_capability())
def test_each_pipe_runs_at_its_documented_rate(name):
    gpu = load_gpu(name)
    expected = {statements: rate for statements, row in RATES.items() if (rate := documented(row, gpu))}
    measured = {statements: threads_per_cycle(gpu, statements) for statements in expected}
    assert measured == pytest.approx(expected, rel=0.08)
