"""The autotuner, benchmarks and events."""

import logging
import math

import pytest

import warpsim


def tuned(triton, kernels, **options):
    configs = [triton.Config({"BLOCK": block}, num_warps=1) for block in (4096, 128)]
    return triton.autotune(configs, key=["n"], **options)(kernels.increment)


def grid(meta):
    return (4096 // meta["BLOCK"],)


def test_the_autotuner_launches_only_its_pick_and_leaves_no_trace(
    torch, triton, kernels, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("warpsim.progress.QUIET_SECONDS", 0)
    monkeypatch.setattr("warpsim.progress.LOG_EVERY_SECONDS", 0)
    x, tuner = torch.zeros(4096), tuned(triton, kernels, cache_results=True, do_bench=lambda *_, **__: 1 / 0)
    with warpsim.profile(timing=None) as profile, caplog.at_level(logging.INFO, "warpsim"):
        tuner[grid](x, x, 4096)
        assert len(tuner.cache) == 1
    assert (len(profile), x.unique().tolist(), tuner.best_config.kwargs) == (1, [1], {"BLOCK": 128})
    assert (tuner.cache, list(tmp_path.rglob("*.autotune.json"))) == ({}, [])
    assert "Autotuning increment: 50%" in caplog.text


def test_the_autotuner_prunes_calls_hooks_and_picks_again_for_each_gpu(torch, triton, kernels):
    x, blocks = torch.zeros(4096), []
    tuner = tuned(triton, kernels, prune_configs_by={"early_config_prune": lambda configs, *_, **__: configs[:2]})
    tuner.configs.append(triton.Config({"BLOCK": 64}))
    for config in tuner.configs:
        config.pre_hook = lambda args: blocks.append(args["BLOCK"])
    for gpu in "h100", "a100", "h100":
        with warpsim.profile(gpu, timing=None):
            tuner[grid](x, x, 4096)
    assert blocks == [4096, 128, 128] * 2 + [128]


def test_a_fault_while_autotuning_is_recorded(torch, triton, kernels):
    with warpsim.profile(timing=None) as profile, pytest.raises(warpsim.WarpsimError, match="argument source"):
        tuned(triton, kernels)[grid](torch.zeros(16), torch.zeros(4096), 4096)
    assert [fault.partition(":")[0] for fault in profile.faults] == ["increment, while autotuning"]


@pytest.mark.parametrize("name", ["do_bench", "do_bench_cudagraph"])
def test_a_benchmark_is_the_time_of_one_run(torch, triton, kernels, name):
    bench, x = getattr(triton.testing, name), torch.zeros(128)
    with warpsim.profile(timing=None) as profile:
        times = bench(lambda: [kernels.increment[(1,)](x, x, 128) for _ in range(2)], quantiles=[0.5, 0.9])
        assert math.isnan(bench(lambda: x.cuda() + 1))
    assert times == [pytest.approx(1e3 * profile.launches.seconds.sum())] * 2
    assert x.unique().tolist() == [2]
    assert any("NaN" in note for note in profile.notes)


def test_events_read_the_simulated_clock(torch, kernels):
    x = torch.zeros(128)
    with warpsim.profile(timing=None) as profile:
        kernels.increment[(1,)](x, x, 128)
        start, end, later = (torch.cuda.Event(enable_timing=True) for _ in range(3))
        start.record()
        kernels.increment[(1,)](x, x, 128)
        end.record()
        with pytest.raises(ValueError, match="must be recorded"):
            end.elapsed_time(later)
        later.record()
        assert start.elapsed_time(end) == pytest.approx(1e3 * profile[1].seconds)
        assert (profile[0].seconds, end.elapsed_time(later)) == (None, 0)


def test_the_bandwidth_that_triton_works_out_is_the_h100s(triton):
    with warpsim.profile():
        assert triton.testing.get_dram_gbps() == pytest.approx(3352, rel=0.001)
