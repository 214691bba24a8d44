"""Blocks that fit on the GPU together may wait for one another."""

import numpy as np
import pytest

import warpsim
from tests.ptx.kernels import launch

RESIDENT = 132 * 2
"""An H100's blocks of 1024 threads."""
BLOCK = "mov.u32 %r10, %ctaid.x; mov.u32 %r11, %nctaid.x; mad.wide.u32 %rd3, %r10, 4, %rd1; setp.eq.u32 %p7, %r0, 0;"
timings = pytest.mark.parametrize("timing", [None, "detailed", "fast"])


def grid_barrier(arrivals, poll="ld.acquire.gpu.u32 %r2, [%rd0];"):
    return f"""{{ bar.sync 0; @!%p7 bra PAST; membar.gl; red.global.add.u32 [%rd0], 1;
        POLL: {poll} setp.lt.u32 %p0, %r2, {arrivals}; @%p0 bra POLL; PAST: bar.sync 0; }}"""


def neighbour(to):
    return f"add.u32 %r3, %r10, 1; rem.u32 %r3, %r3, %r11; mad.wide.u32 %rd4, %r3, 4, %rd1; ld.global.u32 {to}, [%rd4];"


@timings
@pytest.mark.parametrize(
    "poll",
    [
        "ld.acquire.gpu.u32 %r2, [%rd0];",
        "atom.global.add.u32 %r2, [%rd0], 0;",
        "nanosleep.u32 20; add.u32 %r20, %r20, 1; ld.volatile.global.u32 %r2, [%rd0]; membar.gl;",
    ],
)
def test_a_grid_passes_values_round_through_barriers(poll, timing):
    y = np.arange(7, dtype=np.uint32)
    body = f"""{BLOCK} mov.u32 %r12, 0; mov.u32 %r13, 0;
        ROUND: {neighbour("%r9")} add.u32 %r13, %r13, %r11; {grid_barrier("%r13", poll)}
        @%p7 st.global.u32 [%rd3], %r9; add.u32 %r13, %r13, %r11; {grid_barrier("%r13", poll)}
        add.u32 %r12, %r12, 1; setp.lt.u32 %p1, %r12, 3; @%p1 bra ROUND;"""
    launch(body, y=y, threads=64, blocks=7, timing=timing)
    assert y.tolist() == [3, 4, 5, 6, 0, 1, 2]


def test_each_waiting_block_keeps_its_shared_and_local_memory():
    y = np.zeros(5, np.uint32)
    body = f""".local .align 4 .b8 frame[4]; {BLOCK} st.local.u32 [frame], %r10; st.shared.u32 [%r1], %r10;
        {grid_barrier("%r11")} ld.local.u32 %r4, [frame]; ld.shared.u32 %r5, [tile]; mad.lo.u32 %r4, %r4, 10, %r5;
        @%p7 st.global.u32 [%rd3], %r4;"""
    launch(body, y=y, blocks=5)
    assert y.tolist() == [0, 11, 22, 33, 44]


@timings
def test_each_block_waits_for_the_next(timing):
    y = np.zeros(21, np.uint32)
    y[20] = 1
    body = f"""{BLOCK} @!%p7 ret; POLL: ld.acquire.gpu.u32 %r2, [%rd3+4]; setp.eq.u32 %p0, %r2, 0; @%p0 bra POLL;
        add.u32 %r2, %r2, 1; st.release.gpu.u32 [%rd3], %r2;"""
    launch(body, y=y, blocks=20, timing=timing)
    assert y.tolist() == list(range(21, 0, -1))


@timings
def test_one_block_waits_for_more_than_fit_at_once(timing):
    y = np.zeros(1, np.uint32)
    body = f"""{BLOCK} @!%p7 ret; red.global.add.u32 [%rd0], 1; setp.ne.u32 %p0, %r10, 0; @%p0 ret;
        POLL: ld.volatile.global.u32 %r2, [%rd0]; setp.lt.u32 %p0, %r2, %r11; @%p0 bra POLL;
        st.global.u32 [%rd1], %r2;"""
    launch(body, y=y, threads=1024, blocks=RESIDENT + 10, timing=timing)
    assert y[0] == RESIDENT + 10


@timings
def test_a_whole_block_waits_on_what_one_thread_polls(timing):
    """As CUTLASS's semaphore does. The blocks go from the last to the first."""
    y = np.zeros(1, np.uint32)
    body = f"""{BLOCK} sub.u32 %r3, %r11, %r10; sub.u32 %r3, %r3, 1; mov.u32 %r2, -1;
        POLL: @%p7 ld.acquire.gpu.u32 %r2, [%rd0]; setp.ne.u32 %p0, %r2, %r3; bar.red.and.pred %p1, 0, %p0;
        @%p1 bra POLL; setp.eq.u32 %p2, %r0, 40; @%p2 ld.global.u32 %r4, [%rd1]; mad.lo.u32 %r4, %r4, 10, %r10;
        @%p2 st.global.u32 [%rd1], %r4; bar.sync 0; add.u32 %r3, %r3, 1; @%p7 st.release.gpu.u32 [%rd0], %r3;"""
    launch(body, y=y, threads=64, blocks=4, timing=timing)
    assert y[0] == 3210


def test_blocks_share_the_work_of_a_queue():
    y = np.zeros(4, np.uint32)
    body = f"""{BLOCK} @!%p7 ret; TAKE: atom.global.add.u32 %r2, [%rd0], 1; setp.ge.u32 %p0, %r2, 40; @%p0 ret;
        red.global.add.u32 [%rd3], 1; bra TAKE;"""
    launch(body, y=y, blocks=4)
    assert y.tolist() == [10] * 4


@pytest.mark.parametrize("mode", [{}, {"values": None, "timing": "detailed"}])
def test_a_barrier_for_more_blocks_than_fit_would_hang(mode):
    cause = f"deadlock.*all {RESIDENT} blocks that fit.*the other 3 can't start"
    with pytest.raises(warpsim.WarpsimError, match=cause):
        launch(BLOCK + grid_barrier("%r11"), threads=1024, blocks=RESIDENT + 3, **mode)


@pytest.mark.parametrize("poll", ["ld.volatile.global.u32 %r2, [%rd0];", "ld.volatile.shared.u32 %r2, [%r1];"])
def test_a_flag_that_nobody_sets_would_hang(poll):
    body = f"""st.shared.u32 [%r1], 0; POLL: {poll} add.u32 %r9, %r9, 1; setp.eq.u32 %p0, %r2, 0; @%p0 bra POLL;
        st.global.u32 [%rd1], %r9;"""
    with pytest.raises(warpsim.WarpsimError, match=r"(?s)deadlock: the kernel would hang.*warp 1 waits"):
        launch(body, threads=64, blocks=3)


def test_a_wait_that_gives_up_is_no_hang():
    y = np.zeros(3, np.uint32)
    body = f"""{BLOCK} mov.u32 %r9, 0; POLL: ld.volatile.global.u32 %r2, [%rd0]; add.u32 %r9, %r9, 1;
        setp.eq.u32 %p0, %r2, 0; setp.lt.and.u32 %p0, %r9, 20000, %p0; @%p0 bra POLL; st.global.u32 [%rd3], %r9;"""
    launch(body, y=y, blocks=3)
    assert y.tolist() == [20000] * 3


def test_a_polled_value_may_return_through_a_pointer_to_the_stack():
    """As from cuda::atomic in a -G build. Block 0 waits for block 1."""
    body = """.local .align 8 .b8 frame[16]; mov.u64 %rd2, frame; cvta.local.u64 %rd2, %rd2; st.u64 [%rd2+8], %rd2;
        mov.u32 %r2, %ctaid.x; setp.eq.u32 %p0, %r2, 0; @%p0 bra POLL; st.relaxed.gpu.u32 [%rd0], 7; ret;
        POLL: ld.relaxed.gpu.u32 %r3, [%rd0]; ld.u64 %rd3, [%rd2+8]; st.u32 [%rd3], %r3;
        ld.u32 %r4, [%rd2]; setp.eq.u32 %p1, %r4, 0; @%p1 bra POLL; st.u32 [%rd1], %r4;"""
    y = np.zeros(1, np.uint32)
    launch(body, None, y, threads=1, blocks=2, max_instructions=100_000, timing="detailed")
    assert y[0] == 7
