import pickle
import shlex

import numba
import numpy as np
import pytest

import warpsim
from tests.gemms import built, timed
from tests.ptx import kernels
from tests.recorded_ptx import launch, small_case
from warpsim.analysis.roofline import roofline
from warpsim.analysis.suggestions import Suggestion
from warpsim.analysis.verdict import main_finding
from warpsim.runtime.replay import Replay
from warpsim.scenario.loading import load_scenario
from warpsim.views.page import Paragraph
from warpsim.views.terminal import as_text

TILE = {"op": "mma", "threadblock": "128x128x32"}


def test_256_tiles_on_108_sms_are_a_partial_wave():
    verdict = timed("a100", 2048, 2048, 2048, **TILE).verdict
    assert verdict.bound == "partial wave"
    assert "256 tiles on 108 SMs are 2.37 for each, so the busiest gets at least 3." in verdict.headline


def test_a_skinny_product_waits_for_memory_although_most_of_its_tile_is_padding():
    verdict = timed("h100", 16, 8192, 4096, op="mma", threadblock="64x64x32").verdict
    assert verdict.headline.startswith(("Bound by DRAM", "Bound by memory latency"))


def test_a_full_pipe_is_good_news():
    verdict = timed("h100", 4096, 4096, 4096, op="wgmma").verdict
    assert verdict.bound == "tensor pipe"
    assert "good news" in verdict.evidence[0]
    assert sum(verdict.phases.values()) == pytest.approx(1)
    assert verdict.phases["main loop"] > 0.8


def test_a_kernel_without_tensor_cores_is_bound_by_its_own_pipe():
    assert timed("v100", 5120, 512, 512, types={"a": "f32"}, threadblock="128x128x8").verdict.bound == "FMA pipe"


def test_bank_conflicts_are_named_with_their_instruction():
    verdict = timed("a100", 13824, 256, 512, **TILE, shared_layout="plain").verdict
    assert verdict.bound == "shared memory"
    assert any("Bank conflicts" in line and "ldmatrix" in line for line in verdict.evidence)


def test_a_tile_that_overhangs_a_busy_pipe_is_padding():
    verdict = timed("a100", 130, 130, 1024, batch=54, **TILE).verdict
    assert verdict.bound == "padding"
    assert "74% of the multiply-adds" in verdict.headline  # 1 - (130 / 256)^2


def test_one_k_tile_is_mostly_epilogue():
    assert timed("a100", 1728, 2048, 32, **TILE).verdict.bound == "epilogue"


def test_too_few_blocks_leave_sms_idle():
    assert "4 tiles cannot fill 108 SMs" in timed("a100", 256, 256, 4096, **TILE).verdict.headline


def pasted(line):
    """The options at the end of a line, as the shell would pass them."""
    words = shlex.split(line[line.index("--set") :])
    assert set(words[::2]) == {"--set"}
    return dict(word.split("=") for word in words[1::2])


@pytest.mark.parametrize(
    ("bound", "gpu", "problem", "kernel"),
    [
        ("tensor pipe", "t4", "1280x1024x512", {"threadblock": "128x256x32"}),
        ("shared memory", "a100", "1536x1152x512", TILE | {"shared_layout": "plain"}),
        ("DRAM", "t4", "16x10240x1024", {"threadblock": "16x128x32", "warp": "16x32x32", "op": "mma"}),
        ("L2", {"base": "a100", "l2": {"gb_per_s": 1000}}, "1536x1152x512", TILE),
        ("latency", {"base": "a100", "l2": {"latency_scale": 4}}, "1536x1152x512", TILE | {"stages": 2}),
    ],
)
def test_what_is_named_gains_what_it_says_in_detailed_timing(bound, gpu, problem, kernel):
    result = warpsim.run({"gpu": gpu, "problem": problem, "kernel": kernel}, values=None)
    verdict = result.verdict
    doubled = warpsim.run(
        load_scenario(result.scenario, pasted(next(line for line in verdict.evidence if "--set" in line))), values=None
    )

    assert verdict.bound == bound
    assert result.seconds / doubled.seconds == pytest.approx(max(verdict.gains.values()), rel=0.1)
    assert result.seconds / doubled.seconds > 1.05


def test_a_busy_resource_that_gains_nothing_is_not_named():
    verdict = warpsim.run("h100_f16_4096", values=None, timing="fast").verdict
    assert verdict.busy["L2"] > 0.75
    assert verdict.gains["L2"] < 1.02
    assert verdict.bound != "L2"
    assert {"tensor pipe", "instruction issue", "shared memory", "DRAM", "memory latency"} < set(verdict.gains)


def test_a_ptx_kernel_has_experiments_too_which_start_from_its_arguments():
    case = small_case("sgemm_naive")
    result = launch(case)
    assert result.verdict.gains["memory latency"] > 1.1
    assert result.verdict.gains["DRAM"] < 1.05
    assert pickle.loads(pickle.dumps(result)).verdict == result.verdict


def test_a_sweep_finds_the_bound_that_the_run_has():
    base, layouts = {"gpu": "a100", "problem": "1536x1152x512", "kernel": TILE}, ["plain", "swizzled"]
    rows = warpsim.sweep(base, {"kernel.shared_layout": layouts}, jobs=1)
    runs = [warpsim.run(base | {"kernel.shared_layout": layout}, values=None, timing="fast") for layout in layouts]
    assert list(rows.bound) == [run.verdict.bound for run in runs]
    quick = warpsim.sweep(base, {"kernel.shared_layout": layouts}, bound=False, jobs=1)
    assert (list(quick.seconds), quick.bound.isna().all()) == (list(rows.seconds), True)


def test_a_partial_wave_needs_only_the_memories_ruled_out(monkeypatch):
    result = warpsim.run({"gpu": "a100", "problem": "256x256x2048", "kernel": TILE}, values=None, timing="fast")
    runs, run = [], Replay.shares_of_time
    monkeypatch.setattr(
        Replay, "shares_of_time", lambda replay, variants: runs.extend(variants) or run(replay, variants)
    )
    bound = main_finding(result._experiments).bound
    assert len(runs) <= 1
    assert result.verdict.bound == bound == "partial wave"


def test_a_verdict_is_the_same_on_any_number_of_threads(monkeypatch):
    def verdict(threads):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        return warpsim.run({"gpu": "a100", "problem": "2048x2048x128", "kernel": TILE}, values=None).verdict

    alone = verdict(1)
    assert len(set(alone.gains.values())) > 3
    assert verdict(4) == alone


def test_a_run_without_timing_has_no_verdict():
    result = built("a100", 64, 64, 64)
    assert (result.verdict, result.suggestions) == (None, [])


def test_each_suggestion_gains_what_it_says_and_owns_up_to_changing_the_bits():
    result = timed("a100", 128, 128, 2048, types={"c": "f32"}, **TILE, shared_layout="plain")
    assert 2 <= len(result.suggestions) <= 3
    output = warpsim.run(result.scenario, timing=None).output_sha256
    for suggestion in result.suggestions:
        changed = warpsim.run(load_scenario(result.scenario, suggestion.changes), timing="fast")
        assert result.seconds / changed.seconds == pytest.approx(suggestion.speedup)
        assert suggestion.speedup > 1
        assert (changed.output_sha256 == output) == suggestion.same_bits
    assert {suggestion.same_bits for suggestion in result.suggestions} == {True, False}


@pytest.mark.parametrize(("gpu", "types", "macs_per_sm"), [("a100", {}, 1024), ("a100", {"a": "f64"}, 64)])
def test_the_roofline_has_the_datasheets_peaks(gpu, types, macs_per_sm):
    result = timed(gpu, 200, 200, 200, types=types)
    roof = roofline(result)
    assert roof.peak == pytest.approx(2 * macs_per_sm * 108 * result.trace.clock_mhz * 1e6, rel=0.01)
    assert roof.bandwidths["DRAM"] == pytest.approx(1555e9, rel=0.01)


def test_idle_time_agrees_with_the_count_of_tiles():
    verdict = timed("a100", 64, 64, 512).verdict
    assert "1 tile cannot fill 108 SMs, so the average SM is idle for 99%" in verdict.headline


def test_a_printed_suggestion_names_the_keys_that_must_go():
    changes = {"kernel.warp": None, "kernel.op": "wgmma"}
    assert str(Suggestion(changes, 2.0, True)) == "2.00x as fast with --set kernel.op=wgmma --set kernel.warp=null"


def test_no_suggestion_gives_up_promotion():
    result = timed("h100", 80, 144, 2048, types={"a": "e4m3"}, threadblock="128x128x128", stages=2, promote_every=4)
    assert result.suggestions
    assert not any("kernel.promote_every" in suggestion.changes for suggestion in result.suggestions)


def test_a_narrow_terminal_keeps_a_suggestions_options_on_one_line():
    changes = {"kernel.split_k_mode": "stream_k", "kernel.threadblock": "128x128x32", "kernel.raster": None}
    lines = as_text([Paragraph(str(Suggestion(changes, 2.0, True)))], width=30).plain.splitlines()
    assert pasted(lines[-1]) == (changes | {"kernel.raster": "null"})


def test_a_pasted_suggestion_gains_what_it_says_though_it_would_move_the_default_tile():
    scenario = {"gpu": "t4", "problem": "512x512x2048", "kernel": {"split_k": 8}}
    result = warpsim.run(scenario, values=None, timing="fast")
    assert result.suggestions
    for suggestion in result.suggestions:
        changed = warpsim.run(load_scenario(scenario, suggestion.changes), values=None, timing="fast")
        assert result.seconds / changed.seconds == pytest.approx(suggestion.speedup)


def test_a_lower_clock_is_not_taken_for_a_partial_wave():
    scenario = {"gpu": "a100", "problem": "256x256x1024"}
    text = str(warpsim.compare(*(warpsim.run(scenario | {"clock_mhz": mhz}, values=None) for mhz in (1400, 1000))))
    assert "Its clock is 1000 MHz against 1400" in text
    assert "It has a partial wave" not in text


def test_a_kernel_without_shared_memory_is_bound_by_the_load_store_unit():
    """Each lane reads a line of its own, again and again from L1."""
    loads = "".join(f"ld.global.u32 %r8, [%rd2+{4 * n}]; add.u32 %r9, %r9, %r8;" for n in range(32))
    body = f"""mad.wide.u32 %rd2, %r0, 128, %rd0; mov.u32 %r9, 0; {loads}
        mov.u32 %r2, %ctaid.x; mad.lo.u32 %r2, %r2, 256, %r0; mad.wide.u32 %rd3, %r2, 4, %rd1;
        st.global.u32 [%rd3], %r9;"""
    x, y = np.zeros(256 * 32, np.uint32), np.zeros(256 * 32, np.uint32)
    result = kernels.launch(body, x, y, 256, 32, timing="detailed", gpu={"base": "h100", "sm": {"count": 8}})
    assert result.verdict.headline.startswith("Bound by the load/store unit: ")
    assert "load/store unit" in str(result).partition("Busy")[2].splitlines()[0]
    assert result.verdict.bound == max(result.verdict.busy, key=result.verdict.busy.get) == "shared memory"


def test_l2_that_moves_few_bytes_is_bound_by_its_requests():
    """A lane takes one sector of a line, and the lookup takes as long as 128 bytes do."""
    loads = "".join(f"ld.global.cg.u32 %r8, [%rd2+{128 * 256 * n}]; add.u32 %r9, %r9, %r8;" for n in range(16))
    body = f"""mad.wide.u32 %rd2, %r0, 128, %rd0; mov.u32 %r9, 0; {loads}
        setp.eq.u32 %p0, %r9, 1; @%p0 st.global.u32 [%rd1], %r9;"""
    gpu, x = {"base": "h100", "l2": {"request_bytes": 128}}, np.zeros(16 * 256 * 32, np.uint32)
    verdict = kernels.launch(body, x, threads=256, blocks=264, timing="detailed", gpu=gpu).verdict
    assert verdict.busy["L2"] < 0.25
    assert (verdict.bound, verdict.headline.partition(":")[0]) == ("L2", "Bound by L2's rate of requests")


def test_a_resource_that_is_seldom_busy_binds_only_part_of_the_run():
    verdict = timed("b200", 2048, 2048, 1024).verdict
    assert verdict.busy[verdict.bound] < 0.5
    assert "for only part of the run" in verdict.headline
    assert "The rest goes on the launch" in verdict.headline
