"""What each format version stored opens whole, and what a later one will store is refused."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import warpsim
from tests.recorded import DATA
from warpsim.api import storage
from warpsim.api.trace_file import CODED, as_arrays
from warpsim.api.versions import RESULT_VERSION, SWEEP_VERSION
from warpsim.documents import flattened

GEMMS = {1: ["dp2a"], 2: ["nvfp4", "groups", "sparse", "weights"]}
"""Those of each version, beside the ones that every version has."""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    root = tmp_path_factory.mktemp("stored")
    for version in GEMMS:
        shutil.unpack_archive(DATA / "stored" / f"all_v{version}.zip", root / f"{version}")
    return root


@pytest.fixture(params=GEMMS)
def samples(unpacked, request):
    return unpacked / f"{request.param}"


def each_gemm(*more):
    names = ["fused", "split_k", "fp8", "tuned", *more]
    return pytest.mark.parametrize("name", [f"{v}/{name}" for v, own in GEMMS.items() for name in names + own])


def summary_in(folder):
    return json.loads((folder / "result.json").read_text())


def rows_in(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_todays_versions_have_samples(unpacked):
    latest = unpacked / f"{max(GEMMS)}"
    assert {summary_in(latest / name)["format_version"] for name in ("ptx", "profile")} == {RESULT_VERSION}
    assert rows_in(latest / "sweep.csv")[0]["format_version"] == f"{SWEEP_VERSION}"


@each_gemm("ptx")
def test_a_result_has_its_figures_and_bits_and_saves_them_again(unpacked, tmp_path, name):
    stored, loaded = summary_in(unpacked / name), warpsim.load(unpacked / name)
    storage.save(loaded, tmp_path)
    again = summary_in(tmp_path)
    for key in "format_version", "files", "sha256", "gpu":
        stored.pop(key, None)
    assert flattened(stored).items() <= flattened(again).items()
    assert str(warpsim.load(tmp_path)) == str(loaded)
    assert type(loaded).output_sha256.func(loaded) == stored["output_sha256"]


@each_gemm()
def test_a_gemms_operands_and_scenario_lead_to_its_bits(unpacked, name):
    loaded = warpsim.load(unpacked / name)
    assert loaded.sum_steps(1, 2).value == loaded.output[1, 2]
    assert loaded.numerics().relative == pytest.approx(loaded.output_error.relative)


@pytest.mark.parametrize("name", ["fused/trace.npz", "split_k/trace.npz", "ptx/trace.npz", "fast.npz"])
def test_a_trace_has_every_column_that_was_stored(samples, name):
    def by_name(arrays, key):
        if (names := arrays.get(f"{key}.names")) is None:
            return arrays[key].tolist()
        if key in CODED:
            return names[arrays[key]].tolist()
        return {name: column.tolist() for name, column in zip(names, arrays[key].T, strict=True) if column.any()}

    stored, loaded = dict(np.load(samples / name)), warpsim.load(samples / name)
    again = as_arrays(loaded.trace)
    for key in (key for key in stored if key != "summary" and not key.endswith(".names")):
        assert by_name(again, key) == by_name(stored, key), key
    assert loaded.verdict.headline[:30] in str(loaded)


def test_every_name_that_a_trace_may_have_is_still_known(samples):
    names = [line.split() for line in (samples / "names.txt").read_text().splitlines()]
    assert [name for key, name in names if name not in CODED[key].__members__] == []


def test_a_launch_knows_its_static_shared_memory_and_its_conflicts(samples):
    loaded = warpsim.load(samples / "ptx")
    assert (loaded.launch.shared_bytes, loaded.launch.static_shared_bytes) == (4096 + 256, 4096)
    assert loaded.outputs["0"].tolist() == list(range(32))
    assert [conflict.wavefronts for conflict in loaded.bank_conflicts().conflicts] == [32, 32]


def test_a_results_gpu_has_todays_sections(samples):
    hopper, ampere = (warpsim.load(samples / name).gpu for name in ("fused", "split_k"))
    assert (hopper.mbarrier.wake_cycles, hasattr(hopper, "hopper")) == (62, False)
    assert (ampere.cluster, ampere.tma, ampere.wgmma) == (None, None, None)


def test_a_tuned_scenario_runs_on_an_edited_model(samples):
    tuned = warpsim.run(samples / "tuned.yaml", timing=None)
    edited = warpsim.run(tuned.scenario.to_dict() | {"gpu": str(samples / "model.yaml")})
    assert tuned.output_sha256 == edited.output_sha256 == summary_in(samples / "tuned")["output_sha256"]
    assert edited.gpu.mbarrier.wake_cycles == 70


def test_a_sweep_has_every_cell(samples):
    (ran, refused), frame = rows_in(samples / "sweep.csv"), warpsim.load(samples / "sweep.csv")
    assert list(frame.columns) == list(ran)[:-2]
    for column in "cycles", "seconds", "tflops", "occupancy":
        assert frame[column][0] == float(ran[column])
    for column in "trace.sms", "bound", "output_sha256":
        assert frame[column][0] == ran[column]
    assert frame["error"][1] == refused["error"]


@pytest.mark.parametrize(("version", "cell", "warns"), [(1, "", True), (1, "4", False), (2, "", False)])
def test_a_sweep_says_that_a_default_has_changed_since(tmp_path, caplog, version, cell, warns):
    (tmp_path / "s.csv").write_text(f"kernel.promote_every,cycles,fingerprint,format_version\n{cell},2,ab,{version}\n")
    warpsim.load(tmp_path / "s.csv")
    assert ("the default of kernel.promote_every was 0" in caplog.text) == warns


def test_a_profile_has_every_launch(unpacked):
    stored, loaded = summary_in(unpacked / "2/profile"), warpsim.load(unpacked / "2/profile")
    again = json.loads(json.dumps(loaded.to_dict()))
    assert all(again[key] == stored[key] for key in stored.keys() - {"format_version", "results", "files", "sha256"})
    assert [result.cycles for result in loaded] == [launch["cycles"] for launch in stored["launches"]]
    assert loaded["gather"].verdict.bound == stored["kernels"][0]["bound"]


@pytest.mark.slow
def test_a_launch_is_drawn_and_compared_with_one_of_the_first_release(samples, unpacked, tmp_path):
    loaded = warpsim.load(samples / "ptx")
    assert {"report.html", "perfetto.json.gz", "pipes.png"} <= {path.name for path in loaded.save(tmp_path)}
    assert warpsim.compare(loaded, unpacked / "1/ptx").outputs.differing == 0


@pytest.mark.parametrize("name", ["ptx", "profile", "fast.npz"])
def test_a_later_version_is_refused_whatever_else_it_holds(unpacked, tmp_path, name):
    later, path = {"format_version": RESULT_VERSION + 1}, tmp_path / name
    if path.suffix:
        np.savez(path, summary=np.frombuffer(json.dumps(later).encode(), np.uint8))
    else:
        shutil.copytree(unpacked / "2" / name, path)
        Path(path, "result.json").write_text(json.dumps(summary_in(path) | later))
    with pytest.raises(warpsim.WarpsimError, match=f"has format version {RESULT_VERSION + 1}.*upgrade warpsim"):
        warpsim.load(path)
