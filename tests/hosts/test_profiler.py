"""What a profiler runs, times, lists and keeps."""

import gc
import tracemalloc

import numpy as np
import pytest

import warpsim
from tests.hosts.gather import FAR, NEAR, gather, profiler_with
from warpsim.hosts import shelf
from warpsim.runtime import timer


@pytest.fixture
def timings(monkeypatch):
    made, timing = [], timer.Timing
    monkeypatch.setattr(timer, "Timing", lambda *args: made.append(1) or timing(*args))
    return made


def test_a_kernel_follows_the_hosts_own_pointers_and_writes_in_place():
    profiler = profiler_with()
    assert gather(profiler, FAR, step=5).tolist() == (FAR + 5).tolist()
    assert profiler.profile[0].metrics["l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"] == 4 + 16 + 128


def test_cycles_do_not_depend_on_where_the_host_put_the_arrays_or_on_its_other_ones():
    first, second = profiler_with(), profiler_with()
    second.memory.attach("other", 1 << 40, np.zeros(12345, np.uint8))
    gather(first, FAR)
    gather(second, FAR, past_a_page=4080)
    assert first.profile[0].metrics == second.profile[0].metrics


def test_a_launch_is_timed_again_only_if_its_addresses_differ(timings):
    profiler = profiler_with()
    outputs = [gather(profiler, index, step, past_a_page=64 * step) for step in range(3) for index in (NEAR, FAR)]
    cycles = profiler.profile.launches["cycles"].tolist()

    assert len(timings) == 2
    assert cycles == cycles[:2] * 3
    assert cycles[0] < cycles[1]
    assert outputs[-1].tolist() == (FAR + 2).tolist()
    assert profiler.read_clock() == pytest.approx(profiler.profile.seconds)


def test_other_data_that_leads_to_the_same_addresses_is_soon_not_timed_either(timings):
    profiler = profiler_with()
    for unused in range(6):
        gather(profiler, FAR + (unused << 16))
    gather(profiler, np.append(FAR[:-1], FAR[-2]))
    sectors = [result.metrics["l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"] for result in profiler.profile]
    assert (len(timings), sectors) == (3, [148] * 6 + [147])


def test_a_warm_l2_carries_over_so_each_launch_is_timed(timings):
    profiler = profiler_with(l2="warm")
    for _ in range(2):
        gather(profiler, FAR)
    first, second = (result.metrics["dram__bytes_read.sum"] for result in profiler.profile)
    assert (len(timings), second) == (2, 0)
    assert first >= 128 * 32


@pytest.mark.parametrize(
    ("options", "listed"),
    [
        ({"kernel": "b"}, ["b1", "b3", "b4"]),
        ({"kernel": "regex:^[ac]"}, ["a0", "c2"]),
        ({"launch_skip": 3}, ["b3", "b4"]),
        ({"kernel": "b", "launch_skip": 1, "launch_count": 1}, ["b3"]),
    ],
)
def test_launches_that_are_not_selected_still_run(options, listed, timings):
    profiler = profiler_with(**options)
    for name in "a0", "b1", "c2", "b3", "b4":
        assert gather(profiler, NEAR, 1, name).tolist() == (NEAR + 1).tolist()
    assert profiler.profile.launches["kernel"].tolist() == listed
    assert len(timings) == len(listed)


def test_where_nothing_is_selected_a_note_names_the_kernels():
    profiler = profiler_with(kernel="typo")
    for name in "aba":
        gather(profiler, NEAR, name=name)
    profiler.close()
    assert profiler.profile.notes[-1] == "Not selected: 2 launches of a; 1 launch of b."


def test_without_timing_launches_are_listed_and_a_benchmark_is_still_timed():
    timed, profiler = profiler_with(timing="fast"), profiler_with(timing=None)
    gather(timed, FAR)
    gather(profiler, FAR)
    start = profiler.read_clock()
    with profiler.timing_all():
        gather(profiler, FAR)

    assert profiler.profile[0].cycles is None
    assert profiler.read_clock() - start == pytest.approx(timed.profile.seconds)
    assert "not timed" in profiler.profile.notes[0]


def test_a_fault_is_recorded_with_its_launch_and_raised():
    profiler = profiler_with()
    gather(profiler, NEAR)
    with pytest.raises(warpsim.WarpsimError, match="byte 16384 of x"):
        gather(profiler, np.append(NEAR[:-1], 4096), name="too_far")
    assert profiler.profile.faults[0].startswith("too_far, launch 1 of the program: out-of-range access")
    assert len(profiler.profile) == 1


def test_only_the_slowest_and_the_latest_results_are_kept(monkeypatch, timings):
    monkeypatch.setattr(shelf, "RECENT_RESULTS", 2)
    profiler = profiler_with()
    for index in NEAR, FAR, NEAR + 32, NEAR + 64, NEAR + 96:
        gather(profiler, index)
    profile = profiler.profile
    with pytest.raises(warpsim.WarpsimError, match="kept only the figures"):
        profile[0]
    assert profile["gather"] is profile[1]

    gather(profiler, NEAR)
    assert len(timings) == 5
    assert profile[-1].cycles == profile.launches["cycles"][0]


def test_memory_stays_flat(monkeypatch):
    monkeypatch.setattr(shelf, "RECENT_RESULTS", 2)
    profiler, sizes = profiler_with(), []
    tracemalloc.start()
    try:
        for launches in 4, 20:
            for _ in range(launches):
                gather(profiler, NEAR + len(profiler.profile) % 12, size=1 << 16)
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 1 << 18  # less than one launch's x


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "("}, "not a regular expression"),
        ({"launch_skip": -1}, "a number of launches"),
        ({"timing": "quick"}, "timing is"),
        ({"l2": "hot"}, "l2"),
        ({"gpu": "h1000"}, "h100"),
        ({"changes": {"grid": 4}}, "chooses its own grid"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        profiler_with(**options)


def test_a_fault_reads_the_same_wherever_the_host_has_the_arrays():
    profiler = profiler_with(timing=None)
    for past_a_page in (0, 256):
        with pytest.raises(warpsim.WarpsimError) as fault:
            gather(profiler, np.append(NEAR[:-1], 4096), past_a_page=past_a_page)
        assert str(fault.value).splitlines()[0] == (
            "out-of-range access: the address is outside its buffer: it is byte 16384 of x, which has 16384"
        )
