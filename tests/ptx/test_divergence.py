"""Lanes of one warp that wait for one another from different places, as the PTX manual has it from sm_70 on."""

import numpy as np
import pytest

import warpsim
from tests.ptx.kernels import each_thread, launch

LANES = np.arange(32)
LOW = LANES < 16
STORE = "st.shared.u32 [%r1], %r0;"
timings = pytest.mark.parametrize("timing", [None, "detailed"])


def in_halves(low, high):
    return f"and.b32 %r7, %r0, 16; setp.ne.u32 %p7, %r7, 0; @%p7 bra HIGH; {low} bra END; HIGH: {high} END:"


def executions(result, text):
    listing = result.trace.listing
    return listing[listing["instruction"].str.contains(text)]["executions"].tolist()


@timings
@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (
            "add.u32 %r2, %r0, 100; shfl.sync.bfly.b32 %r9, %r2, 16, 31, -1;",
            "mul.lo.u32 %r3, %r0, %r0; shfl.sync.bfly.b32 %r9, %r3, 16, 31, -1;",
            np.where(LOW, (LANES + 16) ** 2, LANES + 84),
        ),
        (
            "shfl.sync.idx.b32 %r9, %r0, 20, 31, -1;",
            "shfl.sync.idx.b32 %r4, 77, 0, 31, -1; mov.u32 %r9, 1;",
            np.where(LOW, 77, 1),
        ),
        (
            "setp.lt.u32 %p0, %r0, 4; vote.sync.ballot.b32 %r9, %p0, -1;",
            "setp.gt.u32 %p1, %r0, 27; vote.sync.ballot.b32 %r9, %p1, -1;",
            0xF000000F,
        ),
        ("redux.sync.add.u32 %r9, 1, -1;", "redux.sync.add.u32 %r9, 10, -1;", 176),
        ("and.b32 %r2, %r0, 1; match.any.sync.b32 %r9, %r2, -1;", "match.any.sync.b32 %r9, 2, -1;",
         np.where(LOW, 0x5555 << (LANES % 2), 0xFFFF0000)),
        ("elect.sync %r9|%p0, -1;", "elect.sync %r2|%p1, -1; selp.u32 %r9, 5, 6, %p1;", np.where(LOW, 0, 6)),
        ("redux.sync.add.u32 %r9, 1, 0xffff;", "redux.sync.add.u32 %r9, 10, 0xffff0000;", np.where(LOW, 16, 160)),
        ("activemask.b32 %r9;", "activemask.b32 %r9;", np.where(LOW, 0xFFFF, 0xFFFF0000)),
        ("redux.sync.add.u32 %r9, 1, -1;", "mov.u32 %r9, 3;", np.where(LOW, 16, 3)),
    ],
)  # fmt: skip
def test_a_collective_waits_for_its_mask(low, high, expected, timing):
    assert (each_thread(in_halves(low, high), timing=timing) == expected).all()


@timings
@pytest.mark.parametrize("meeting", ["bar.warp.sync -1;", "barrier.sync 0;"])
def test_halves_exchange_through_shared_memory(meeting, timing):
    side = "add.u32 %r2, %r0, {}; st.shared.u32 [%r1], %r2; {} ld.shared.u32 %r9, [%r1+{}];"
    body = in_halves(side.format(100, meeting, 64), side.format(200, meeting, -64))
    expected = [(t ^ 16) + (100 if t & 16 else 200) for t in range(64)]
    assert each_thread(body, threads=64, timing=timing).tolist() == expected


def test_a_warp_arrives_once_though_its_lanes_use_two_barriers():
    body = f"setp.ge.u32 %p0, %r0, 32; @%p0 bra WHOLE; {in_halves('barrier.sync 0;', 'barrier.sync 0;')} ret;"
    result = launch(body + "WHOLE: barrier.sync 0;", threads=64, timing="detailed")
    assert sum(executions(result, "barrier")) == 2


def test_both_sides_of_an_exchange_are_timed_and_what_follows_only_once():
    low = "shfl.sync.bfly.b32 %r2, %r0, 16, 31, -1; mad.wide.u32 %rd2, %r2, 4, %rd0; ld.global.u32 %r9, [%rd2];"
    high = "sub.u32 %r3, %r0, 16; shfl.sync.bfly.b32 %r9, %r3, 16, 31, -1;"
    result = launch(in_halves(low, high) + "st.shared.u32 [%r1], %r9;", timing="detailed")
    assert (executions(result, "shuffle"), executions(result, "st.shared")) == ([1, 1], [1])
    assert result.trace.listing["sectors"].sum() == 2


@timings
def test_lanes_meet_in_different_trips_of_a_loop(timing):
    body = """mov.u32 %r2, 0; and.b32 %r3, %r0, 3;
        TOP: setp.ne.u32 %p0, %r2, %r3; @%p0 bra NEXT; redux.sync.add.u32 %r9, %r2, -1;
        NEXT: add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, 4; @%p1 bra TOP;"""
    assert (each_thread(body, timing=timing) == 8 * (0 + 1 + 2 + 3)).all()


@timings
@pytest.mark.parametrize(("space", "place"), [("shared", "tile"), ("global", "%rd0")])
def test_the_lanes_of_a_warp_take_turns_at_a_lock(space, place, timing):
    body = f"""st.shared.u32 [%r1], 0; bar.sync 0;
        LOCK: atom.{space}.cas.b32 %r2, [{place}], 0, 1; setp.ne.u32 %p0, %r2, 0; @%p0 bra LOCK;
        membar.cta; ld.{space}.u32 %r9, [{place}+4]; add.u32 %r3, %r9, 1; st.{space}.u32 [{place}+4], %r3;
        membar.cta; atom.{space}.exch.b32 %r2, [{place}], 0; bar.sync 0;"""
    assert sorted(each_thread(body, threads=96, timing=timing)) == list(range(96))


@timings
def test_a_lane_waits_for_a_flag_from_another_of_its_warp(timing):
    low = "POLL: ld.volatile.shared.u32 %r9, [tile]; setp.eq.u32 %p0, %r9, 0; @%p0 bra POLL;"
    body = "st.shared.u32 [%r1], 0; bar.sync 0;" + in_halves(low, "st.volatile.shared.u32 [tile], 7; mov.u32 %r9, 1;")
    assert (each_thread(body, timing=timing) == np.where(LOW, 7, 1)).all()


@timings
def test_a_lane_waits_at_an_mbarrier_for_others_of_its_warp(timing):
    low = "WAIT: mbarrier.try_wait.parity.shared.b64 %p0, [tile], 0; @!%p0 bra WAIT; mov.u32 %r9, 7;"
    high = "mbarrier.arrive.shared.b64 _, [tile]; mov.u32 %r9, 1;"
    start = "setp.eq.u32 %p1, %r0, 0; @%p1 mbarrier.init.shared.b64 [tile], 16; bar.sync 0;"
    assert (each_thread(start + in_halves(low, high), timing=timing) == np.where(LOW, 7, 1)).all()


@timings
def test_halves_arrive_at_an_mbarrier_and_wait_in_different_branches(timing):
    side = """{{ mbarrier.arrive.shared.b64 %rd5, [tile];
        WAIT: mbarrier.try_wait.shared.b64 %p0, [tile], %rd5; @!%p0 bra WAIT; mov.u32 %r9, {}; }}"""
    start = "setp.eq.u32 %p1, %r0, 0; @%p1 mbarrier.init.shared.b64 [tile], 64; bar.sync 0;"
    found = each_thread(start + in_halves(side.format(7), side.format(1)), threads=64, timing=timing)
    assert found.tolist() == ([7] * 16 + [1] * 16) * 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("shfl.sync.down.b32 %r9, %r0, 4, 31, 0xff;", r"(?s)wrong mask.*0x000000ff.*thread 8 "),
        ("bar.warp.sync 0xffff;", "wrong mask.*own lane"),
        ("setp.lt.u32 %p0, %r0, 8; selp.b32 %r2, -1, -256, %p0; vote.sync.any.pred %p1, %p0, %r2;", "names lane 8"),
        (in_halves("shfl.sync.bfly.b32 %r9, %r0, 16, 31, 0xffff;", "") + STORE, "wrong mask.*from lane 16"),
        (in_halves("shfl.sync.idx.b32 %r9, %r0, 0, 31, -1;", "") + "bar.sync 0;", "deadlock.*wrong mask"),
        (in_halves("bar.warp.sync -1;", "redux.sync.add.u32 %r9, 1, -1;"), "deadlock.*wrong mask"),
        (in_halves("bar.sync 0;", "bar.sync 0; " + STORE), "divergent barrier"),
        (STORE + "xor.b32 %r1, %r1, 64;" + in_halves("bar.warp.sync 0xffff;", "bar.warp.sync 0xffff0000;")
         + "ld.shared.u32 %r9, [%r1];", "no __syncwarp"),
    ],
)  # fmt: skip
def test_a_wrong_mask_is_a_fault(body, cause):
    with pytest.raises(warpsim.WarpsimError, match=cause):
        launch(body)


@timings
@pytest.mark.parametrize("returning", [40, 32])
def test_an_early_return_may_share_its_store_with_the_code_after_a_barrier(returning, timing):
    """nvcc compiles `if (t >= n) { y[t] = 7; return; } __syncthreads(); y[t] = 1;` to one store."""
    body = f"mov.u32 %r9, 7; setp.ge.u32 %p0, %r0, {returning}; @%p0 bra PAST; bar.sync 0; mov.u32 %r9, 1; PAST:"
    assert each_thread(body, threads=64, timing=timing).tolist() == [1] * returning + [7] * (64 - returning)


def test_a_meeting_of_some_lanes_orders_those():
    meeting = in_halves("bar.warp.sync 0xffff;", "bar.warp.sync 0xffff0000;")
    assert (each_thread(f"{STORE} xor.b32 %r1, %r1, 4; {meeting} ld.shared.u32 %r9, [%r1];") == (LANES ^ 1)).all()
