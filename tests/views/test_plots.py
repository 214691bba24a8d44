import subprocess
import sys

import numpy as np
import pytest

import warpsim
from tests.gemms import built, computed, gemm, timed
from warpsim.analysis.spans import SmEvents
from warpsim.engine.trace import STALL_NAMES
from warpsim.views.plots.style import stall_colours

KINDS = ["timeline", "blocks", "occupancy", "stalls", "roofline", "warps", "instructions", "pipes"]


@pytest.fixture(scope="module")
def one_block():
    return warpsim.run(gemm("a100", 64, 64, 256, threadblock="64x64x32"), values=None)


def stays_inside(figure):
    """Whether every label and legend fits the picture."""
    figure.draw_without_rendering()
    content, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    return content.x0 >= -0.01 and content.y0 >= -0.01 and content.x1 <= width + 0.01 and content.y1 <= height + 0.01


def test_a_report_loads_no_plotting_library():
    code = f"import sys, warpsim; str(warpsim.run({gemm('a100', 8, 8, 8)}, values=None, timing=None))"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'matplotlib' not in sys.modules"], check=True)


def test_the_spans_add_up_to_the_engines_own_counts(one_block):
    trace, events = one_block.trace, SmEvents.of(one_block.trace)
    start, end, kind = (np.concatenate(part) for part in zip(*map(events.states, events.slots), strict=True))
    assert np.bincount(kind, end - start, len(STALL_NAMES)) == pytest.approx(list(trace.stalls.values()), abs=4)
    tensor = [spans.end - spans.start for spans in events.pipe("tensor").values()]
    assert np.sum(tensor) == 64 * 64 * 256 / 256  # a scheduler's tensor core does 256 multiply-adds a cycle


def test_the_picture_of_the_blocks_shows_the_tail():
    """220 tiles: after one whole wave, four blocks are left."""
    (image,) = timed("a100", 55 * 128, 512, 1024, threadblock="128x128x32").plot("blocks").axes[0].images
    rows = image.get_array()
    assert (rows[:, len(rows[0]) // 4] == 1).sum() == 216
    assert (rows == 2).any(axis=1).sum() == 4


def test_a_close_up_shows_the_window_asked_for(one_block):
    assert one_block.plot("warps", sm=0, window=(2000, 2500)).axes[1].get_xlim() == (2000, 2500)


def test_a_stall_reason_from_a_later_release_gets_a_colour_of_its_own():
    assert len(set(stall_colours(["barrier", "one_more", "another"]).values())) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "warp"}, "did you mean warps"),
        ({"kind": "warps", "sm": 3}, "trace.sms set to 3"),
        ({"kind": "warps", "window": (10**9, 10**10)}, "none of the traced cycles"),
        ({"kind": "warps", "window": (5,)}, "first cycle and its last"),
        ({"kind": "roofline", "sm": 0}, "shows the whole run"),
    ],
)
def test_a_plot_that_cannot_be_drawn_is_refused(one_block, arguments, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        one_block.plot(**arguments)


def test_a_run_without_timing_has_nothing_to_plot():
    with pytest.raises(warpsim.WarpsimError, match="not timed"):
        built("a100", 64, 64, 64).plot()


@pytest.mark.slow
@pytest.mark.parametrize("op", ["mma", "wgmma"])
def test_every_plot_of_8192_cubed_fits_and_stays_small(op):
    result = timed("h100", 8192, 8192, 8192, op=op)
    for kind in KINDS:
        figure = result.plot(kind)
        assert stays_inside(figure), kind
        assert len(figure.findobj()) < 2000, kind


@pytest.mark.slow
def test_every_other_picture_fits(one_block):
    result = computed("v100", 200, 200, 64, shared_layout="plain")
    atoms = ["fma.rn.f32", "SM70_8x8x4_F32F16F16F32_TN", "mma.m16n8k256.s32.b1.b1.s32.and.popc"]
    atoms += ["wmma.mma.row.col.m32n8k16.f32.f32", "wgmma.mma_async.m64n256k16.f32.f16.f16"]
    answers = [result.follow(199, 0), result.bank_conflicts(), result.numerics(), result.sum_steps(0, 0)]
    answers += [*map(warpsim.show, [*atoms, result, built("h100", 64, 64, 64, op="wgmma")])]
    for answer in [*answers, warpsim.compare(one_block, one_block)]:
        assert stays_inside(answer.plot()), str(answer)
