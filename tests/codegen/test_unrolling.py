"""Loops are written out as ptxas 12.8 writes them out, and still make the trips that the PTX asks for."""

import numpy as np
import pytest

from tests.codegen.test_passes import OWN_WORD, count
from tests.ptx.kernels import launch

LOAD = "ld.global.u32 %r3, [%rd2]; mad.lo.u32 %r9, %r9, %r9, %r3; add.u64 %rd2, %rd2, 4;"


def loop(bound, step=1, start=0, test="lt", products=0, pragma=""):
    """%r4 is the first word of x, which ptxas can't know."""
    return f"""ld.global.u32 %r4, [%rd0]; mov.u32 %r2, {start}; mov.u32 %r9, 0;
        again:
        {pragma}
        {LOAD} {"mad.lo.u32 %r9, %r9, %r9, %r3;" * products}
        add.u32 %r2, %r2, {step}; setp.{test}.u32 %p0, %r2, {bound}; @%p0 bra again;"""


@pytest.mark.parametrize(
    ("body", "copies"),
    [
        (loop(4), 4),
        (loop(4, pragma='.pragma "nounroll";'), 1),
        (loop(4, products=110), 1),
        (loop(64, products=60), 4 + 5),
        (loop(64, products=80), 1),
        (loop("%r4"), 4 + 2 + 1),
        (loop("%r4", products=40), 4 + 2 + 1),
        (loop("%r4", products=50), 1),
        (loop(64, step="%r5").replace("again:", "add.u32 %r5, %r4, 1; again:"), 1),
    ],
    ids=["short", "pragma", "too long", "in parts", "too long for parts", "unknown", "longest", "longer", "stride"],
)
def test_the_copies_of_a_loops_load(body, copies):
    assert count(body, "ld.global") - body.count("%r4") // 2 == copies


def loads(body, first_word):
    """Those that are executed, beside the one of %r4."""
    x = np.full(2048, first_word, np.uint32)
    steps = launch(f"{OWN_WORD} {body} st.global.u32 [%rd3], %r9;", x, timing="detailed").trace.listing
    return steps[steps["instruction"].str.contains("ld.global")]["executions"].sum() - 1


@pytest.mark.parametrize("trips", range(1, 10))
def test_an_unknown_count_makes_all_its_trips_and_no_more(trips):
    assert loads(loop("%r4"), trips) == trips
    assert loads(loop("%r4", step=3, test="ne"), 3 * trips) == trips
    assert loads(loop(0, step=-1, start="%r4", test="gt"), trips) == trips


@pytest.mark.parametrize("trips", [61, 64, 1030])
def test_a_long_count_makes_all_its_trips(trips):
    body = loop(trips, products=20) + "add.u32 %r9, %r9, %r4;"
    assert loads(body, 0) == trips


def test_lanes_with_different_counts_take_each_part_in_turn():
    """Of 32 down to 1 trips, the longest has 8 of four. Some lanes then have two more, and some one."""
    assert loads(loop("%r4", start="%r0"), 32) == 8 * 4 + 2 + 1
