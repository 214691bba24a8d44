"""From measurements to a model's numbers."""

import functools

import pytest

from warpsim import WarpsimError
from warpsim.calibration.derivation import SOURCE, derive
from warpsim.calibration.measurements import read_measurements
from warpsim.calibration.model_file import choose_base
from warpsim.files import bundled
from warpsim.hardware.catalogue import load_gpu

CLOCK = {"latency.clock.mhz": 2000}


def measured(name):
    return read_measurements(bundled("models") / "measurements" / f"{name}.json")


def values(measurements, base="h100"):
    return {key: derived.value for key, derived in derive(measurements, load_gpu(base)).items()}


@pytest.mark.parametrize("name", ["h100", "h200"])
def test_a_number_that_cites_a_microbenchmark_is_the_derived_one(name):
    gpu = load_gpu(name)
    cited = [key for key, source in gpu.sources.items() if source.removeprefix("as h100: ").startswith(SOURCE)]
    derived = values(measured(name))
    assert len(cited) > 40
    assert {key: functools.reduce(getattr, key.split("."), gpu) for key in cited} == {k: derived.get(k) for k in cited}


@pytest.mark.parametrize(("name", "datasheet_gb_per_s"), [("h100", 3350), ("h200", 4800)])
def test_measured_peaks_are_the_datasheets(name, datasheet_gb_per_s):
    derived = values(measured(name))
    assert derived["dram.peak_gb_per_s"] == pytest.approx(datasheet_gb_per_s, rel=0.005)
    tera_flops = 2 * derived["tensor.wgmma.f16.macs_per_cycle"] * derived["sm.count"] * 1830 / 1e6
    assert tera_flops == pytest.approx(989, rel=0.005)


@pytest.mark.parametrize(
    ("measurements", "expected"),
    [
        ({}, {}),
        ({"latency.l2.deciles.cycles": [300] * 10}, {}),
        (
            CLOCK | {"latency.l2.deciles.cycles": [*range(200, 300, 10)]}
            | {"latency.sampled_l1.cycles": 35, "latency.l1.cycles": 30},
            {"l2.latency_ns": 120, "l2.latency_spread_ns": 45, "lsu.l1_latency_cycles": 30},
        ),
        (CLOCK | {"latency.l2_across.deciles.cycles": [200] * 5 + [380] * 5}, {"l2.far_latency_ns": 90}),
        (
            CLOCK | {"merging.lag.cycles": [0, 50, 100, 200], "merging.tpc.l2.cycles": [305, 250, 299, 300]},
            {"l2.merge_window_ns": 50},
        ),
        (
            CLOCK | {"merging.lag.cycles": [0, 50, 100, 200], "merging.tpc.l2.cycles": [305, 300, 299, 300]},
            {"l2.merge_window_ns": 0},
        ),
        ({"link.read.bytes": [4e6, 12e6], "link.first_read.ns": [1500, 3500]}, {"l2.link_gb_per_s": 1000}),
        (
            {"capacity.sixteenths": [8, 12, 16, 32], "capacity.own.gb_per_s": [5000, 4000, 2000, 1000]},
            {"l2.usable_share": 14 / 16},
        ),
        (
            {"branch.loop_of_32.cycles": 80, "pipe.fma.interval_cycles": 2.01},
            {"sm.branch_cycles": 14, "pipes.fma.interval_cycles": 2},
        ),
    ],
)  # fmt: skip
def test_formulas_by_hand(measurements, expected):
    assert values(measurements) == expected


@pytest.mark.parametrize(("partitions", "ns"), [([66, 66], 100), ([82], 150)])
def test_a_miss_leaves_out_the_far_partition_and_refresh(partitions, ns):
    dram = [500] * 5 + [700] * 4 + [1000]
    measurements = {"latency.dram.deciles.cycles": dram, "latency.l2.deciles.cycles": [300] * 10}
    assert values(CLOCK | measurements | {"topology.partitions.sms": partitions})["dram.latency_ns"] == ns


@pytest.mark.parametrize("gap", [4000, 8000])
def test_refresh_comes_as_often_as_the_mean_latency_shows(gap):
    """A stop of 400 cycles in every 4000 adds 400 / 2 to a tenth of the reads."""
    refresh = {"refresh.period.cycles": gap, "refresh.length.cycles": 400, "latency.dram.mean.cycles": 620}
    deciles = {"latency.dram.deciles.cycles": [500] * 5 + [700] * 4 + [1000]}
    assert values(CLOCK | refresh | deciles)["dram.refresh_period_ns"] == 2000


def test_a_geforce_sums_in_f32_at_half_the_rate():
    intervals = {"f16_f16.m16n8k16": 16, "f16.m16n8k16": 32.1, "bf16.m16n8k16": 32, "tf32.m16n8k8": 32}
    measurements = {f"mma.{shape}.warps_2.cycles": cycles for shape, cycles in intervals.items()}
    assert values(measurements | {"mma.f16_f16.m16n8k16.latency_cycles": 24}, "rtx3090") == {
        "tensor.depth_cycles": 8,
        "tensor.f32_slowdown": 2,
        "tensor.mma.f16.macs_per_cycle": 512,
        "tensor.mma.bf16.macs_per_cycle": 512,
        "tensor.mma.tf32.macs_per_cycle": 256,
    }


def test_units_that_the_base_lacks_get_no_numbers():
    derived = values(measured("h100"), "v100")
    assert [key for key in derived if "macs" in key or "hopper" in key] == ["tensor.mma.f16.macs_per_cycle"]


@pytest.mark.parametrize("times", [[2000, 2000], [2000], 2000, "fast"])
def test_measurements_that_make_no_sense_are_named(times):
    with pytest.raises(WarpsimError, match=r"l2.link_gb_per_s from link.first_read.ns"):
        values({"link.read.bytes": [1, 2], "link.first_read.ns": times})


@pytest.mark.parametrize(
    ("name", "capability", "sms", "base"),
    [
        ("NVIDIA H200", 90, 132, "h200"),
        ("NVIDIA H100 PCIe", 90, 114, "h100"),
        ("NVIDIA A30", 80, 56, "a100"),
        ("NVIDIA GeForce RTX 4080", 89, 76, "l4"),
        ("NVIDIA L40S", 89, 142, "rtx4090"),
    ],
)
def test_the_base_is_the_closest_model_of_the_generation(name, capability, sms, base):
    device = {"device.name": name, "device.compute_capability": capability, "device.sms": sms}
    assert choose_base(device).name == base
