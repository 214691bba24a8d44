"""tcgen05.fence, in the PTX manual's patterns of synchronisation."""

import pytest

import warpsim
from tests.ptx.tensor_memory import PARTS, WAIT, launch, matrix_descriptor, mma_text

BEFORE, AFTER = "tcgen05.fence::before_thread_sync;", "tcgen05.fence::after_thread_sync;"
MEET = PARTS["meet"]
MMA = mma_text(warpsim.atom("tcgen05.mma.m128n32k16.f32.f16.f16"))
PAIRED_MMA = mma_text(warpsim.atom("tcgen05.mma.m256n32k16.f32.f16.f16"))
FENCED = {"meet": BEFORE + MEET + AFTER, "wait": WAIT + AFTER, "part": BEFORE + MEET + AFTER}
IN_WARP_1 = "setp.eq.u32 %p2, %r0, 32; @%p2 "
COPY = f"{IN_WARP_1} tcgen05.cp.cta_group::1.128x256b [%base], {matrix_descriptor(0)};"
OTHER_MMA = MMA.replace("@%leader", IN_WARP_1)


@pytest.mark.parametrize(("blocks", "body"), [(1, MMA), (2, PAIRED_MMA)])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"await_fill": BEFORE + PARTS["await_fill"], "meet": MEET + AFTER},
        {"part": MEET},
        {"meet": MEET + AFTER, "part": MEET},
        {"meet": MEET, "wait": WAIT, "part": MEET},
        {"meet": BEFORE + MEET + 20 * BEFORE + AFTER},
    ],
    ids=["the manual's", "before the wait", "freed unfenced", "only after", "none, as in CUTLASS", "many"],
)
def test_awaited_accesses_pass(blocks, body, changes):
    assert launch(blocks=blocks, body=body, options={"timing": "detailed"}, **FENCED | changes).cycles


@pytest.mark.parametrize(("blocks", "body"), [(1, MMA), (2, PAIRED_MMA)])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"wait": WAIT}, "(?s)after_thread_sync: warp 0's tcgen05.mma .*tcgen05.ld"),
        ({"wait": AFTER + WAIT}, "after_thread_sync: warp 0's tcgen05.mma"),
        ({"meet": BEFORE + MEET}, "(?s)after_thread_sync: warp 1 used lane 32.*tcgen05.mma"),
        ({"meet": MEET + AFTER}, "before_thread_sync: warp 1 used lane 32"),
        ({"meet": MEET + BEFORE + AFTER}, "before_thread_sync"),
        ({"fill": BEFORE + PARTS["fill"], "meet": MEET + AFTER}, "before_thread_sync"),
    ],
)
def test_a_kernel_that_fences_needs_every_fence(blocks, body, changes, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        launch(blocks=blocks, body=body, **FENCED | changes)


def test_a_pairs_mma_needs_the_other_blocks_fence():
    meet = f"setp.eq.u32 %p2, %r1, 0; @%p2 {BEFORE} {MEET} {AFTER}"
    with pytest.raises(warpsim.WarpsimError, match="before_thread_sync: warp 0 used lane 0"):
        launch(blocks=2, body=PAIRED_MMA, **FENCED | {"meet": meet})


@pytest.mark.parametrize("first", [COPY, OTHER_MMA])
def test_fences_hand_a_running_instruction_over_to_another_warp(first):
    assert launch(body=f"{first} {BEFORE} bar.sync 0; {AFTER} {MMA}", **FENCED)


@pytest.mark.parametrize("first", [COPY, OTHER_MMA])
@pytest.mark.parametrize(
    ("between", "others", "message"),
    [
        ("", {}, "tensor-memory race"),
        ("bar.sync 0;", {}, "after_thread_sync: warp 1's"),
        (f"{BEFORE} bar.sync 0;", FENCED, "after_thread_sync: warp 1's"),
        (f"bar.sync 0; {AFTER}", FENCED, "before_thread_sync: warp 1's"),
    ],
)
def test_any_kernel_needs_both_fences_for_that(first, between, others, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        launch(body=first + between + MMA, **others)


def test_a_missing_fence_can_be_accepted():
    assert launch(body=MMA, options={"accept_races": True}, **FENCED | {"wait": WAIT})
