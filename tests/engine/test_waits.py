"""A traced block's time at a lock or a grid barrier. A trip to an H100's L2 takes 283 cycles."""

import numpy as np
import pytest

from tests.ptx.kernels import launch
from tests.ptx.test_waiting_blocks import BLOCK, grid_barrier

TRIP = 283
LOCKED = """{BLOCK} @!%p7 ret; rem.u32 %r4, %r10, {locks}; add.u32 %r5, %r10, 1;
    mad.wide.u32 %rd4, %r4, 4, %rd0; mad.wide.u32 %rd5, %r4, 4, %rd1;
    TRY: atom.acquire.gpu.cas.b32 %r2, [%rd4], 0, {owner}; setp.ne.u32 %p0, %r2, 0; @%p0 bra TRY;
    ld.global.cg.u32 %r3, [%rd5]; add.u32 %r3, %r3, 1; st.global.u32 [%rd5], %r3;
    atom.release.gpu.exch.b32 %r2, [%rd4], 0;"""


def cycles_with(locks, blocks, owner="1"):
    y = np.zeros(64, np.uint32)
    result = launch(LOCKED.format(BLOCK=BLOCK, locks=locks, owner=owner), y=y, blocks=blocks, timing="detailed")
    assert y.sum() == blocks
    return result.cycles


def test_blocks_that_share_a_lock_take_turns():
    """Each turn is at least a load, a fence and a poll."""
    alone, shared = cycles_with(32, 32), cycles_with(1, 32)
    assert shared > 32 * 3 * TRIP > 5 * alone
    assert cycles_with(2, 32) == pytest.approx(shared / 2, rel=0.15)


def test_a_lock_may_hold_its_owners_number():
    assert cycles_with(1, 32, owner="%r5") == pytest.approx(cycles_with(1, 32), rel=0.01)


def test_a_hash_tables_slot_is_no_lock():
    """All blocks try slot 0 for the same key, which one of them then has put there."""
    body = f"""{BLOCK} @!%p7 ret; mov.u64 %rd4, %rd0;
        PROBE: atom.cas.b32 %r2, [%rd4], 0, %r11; add.u64 %rd4, %rd4, 4;
        setp.ne.u32 %p0, %r2, 0; setp.ne.and.u32 %p0, %r2, %r11, %p0; @%p0 bra PROBE;"""
    assert launch(body, blocks=32, timing="detailed").cycles < 8 * TRIP


def test_blocks_search_for_a_free_slot_together():
    """The last of them tries all 32. If the first slot were a lock, the tries of all blocks would add up."""
    body = f"""{BLOCK} @!%p7 ret; mov.u32 %r4, 0;
        NEXT: mad.wide.u32 %rd4, %r4, 4, %rd0; atom.cas.b32 %r2, [%rd4], 0, 1; add.u32 %r4, %r4, 1;
        setp.ne.u32 %p0, %r2, 0; @%p0 bra NEXT;"""
    assert 32 * TRIP < launch(body, blocks=32, timing="detailed").cycles < 4 * 32 * TRIP


@pytest.mark.parametrize("value", [0, 1])
def test_a_compare_and_swap_that_changes_nothing_is_no_lock(value):
    """It is a common way to read a flag, and the blocks that have read it go on together."""

    def cycles(read):
        body = f"""{BLOCK} @!%p7 ret; POLL: {read}; setp.ne.u32 %p0, %r2, 1; @%p0 bra POLL;
            mad.wide.u32 %rd4, %r10, 4, %rd1; st.global.u32 [%rd4], %r2;"""
        return launch(body, np.ones(1, np.uint32), blocks=32, timing="detailed").cycles

    assert cycles(f"atom.cas.b32 %r2, [%rd0], {value}, {value}") < cycles("ld.volatile.u32 %r2, [%rd0]") + 2 * TRIP


@pytest.mark.parametrize("poll", ["ld.acquire.gpu.u32 %r2, [%rd0];", "atom.global.add.u32 %r2, [%rd0], 0;"])
def test_a_grid_barrier_holds_every_block_until_the_slowest(poll):
    """Each block in turn is the slow one, so their delays add up."""
    body = f"""{BLOCK} mov.u32 %r12, 0; mov.u32 %r13, 0;
        ROUND: setp.ne.u32 %p2, %r12, %r10; @%p2 bra DONE; mov.u32 %r14, 0;
        SLOW: add.u32 %r14, %r14, 1; setp.lt.u32 %p3, %r14, {{trips}}; @%p3 bra SLOW;
        DONE: add.u32 %r13, %r13, %r11; BARRIER add.u32 %r12, %r12, 1; setp.lt.u32 %p1, %r12, 4; @%p1 bra ROUND;"""

    def cycles(trips, barrier):
        return launch(body.format(trips=trips).replace("BARRIER", barrier), blocks=4, timing="detailed").cycles

    one_delay = cycles(2000, "") - cycles(1000, "")
    barrier = grid_barrier("%r13", poll)
    assert cycles(2000, barrier) - cycles(1000, barrier) == pytest.approx(4 * one_delay, rel=0.05)


def test_a_fence_behind_atomics_that_are_answered_late():
    """The link between L2's partitions holds their answers back for several quanta."""
    adds = "".join(f"atom.acq_rel.gpu.global.add.f32 %r{2 + i}, [%rd2+{512 * i}], 1.0;" for i in range(6))
    sums = np.zeros(768, np.float32)
    result = launch(f"mad.wide.u32 %rd2, %r0, 4, %rd0; {adds}", sums, threads=128, blocks=1024, timing="detailed")

    assert (sums == 1024).all()
    assert result.cycles > 6 * result.gpu.l2.latency_ns  # each fence is a round trip, at over 1 GHz
