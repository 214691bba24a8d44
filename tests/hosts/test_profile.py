"""A profile's tables and pages, on disk and beside another."""

import gzip
import json

import pytest

import warpsim
from tests.hosts.gather import FAR, NEAR, gather, profiler_with

ODD = "<b>$x$</b>"


@pytest.fixture(scope="module")
def profile():
    profiler = profiler_with()
    for index, name in (NEAR, ODD), (NEAR, "gather"), (FAR, "gather"), (NEAR, "gather"):
        gather(profiler, index, name=name)
    return profiler.profile


@pytest.fixture(scope="module")
def folder(profile, tmp_path_factory):
    return profile.save(tmp_path_factory.mktemp("profile"))[0].parent


def test_the_table_sums_each_kernels_launches(profile):
    kernels, seconds = profile.kernels, profile.launches["seconds"]
    assert kernels.index.tolist() == ["gather", ODD]
    assert kernels["calls"].tolist() == [3, 1]
    assert kernels["share"].tolist() == pytest.approx([seconds[1:].sum() / seconds.sum(), seconds[0] / seconds.sum()])
    assert kernels["bound"]["gather"] == profile[2].verdict.bound
    assert profile["gath"] is profile[2]
    assert "4 launches of 2 kernels" in str(profile)
    with pytest.raises(warpsim.WarpsimError, match="did you mean gather"):
        profile["gatter"]


def test_a_saved_profile_opens_whole(profile, folder):
    loaded = warpsim.load(folder)
    assert loaded.to_dict() == profile.to_dict()
    assert str(loaded) == str(profile)
    assert [str(result) for result in loaded] == [str(result) for result in profile]
    assert loaded[2].source_lines.equals(profile[2].source_lines)
    assert warpsim.load(folder / "002-gather.npz").cycles == profile[2].cycles


def test_the_page_has_every_kernel_and_names_stay_text(profile, folder):
    page = (folder / "report.html").read_text()
    assert "gather: the slowest of 3 launches" in page
    assert "&lt;b&gt;$x$" in page
    assert ODD not in page + profile._repr_html_()


def test_the_timeline_has_the_launches_end_to_end(profile, folder):
    events = json.loads(gzip.decompress((folder / "perfetto.json.gz").read_bytes()))["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert [span["name"] for span in spans] == profile.launches["kernel"].tolist()
    assert [span["ts"] for span in spans[1:]] == pytest.approx([span["ts"] + span["dur"] for span in spans[:-1]])
    assert spans[-1]["ts"] + spans[-1]["dur"] == pytest.approx(1e6 * profile.seconds, abs=1e-3)


def test_an_untimed_profile_takes_the_place_of_an_earlier_one_and_a_changed_file_is_refused(tmp_path):
    for name in "first", "second":
        gather(profiler := profiler_with(timing=None), NEAR, name=name)
        profiler.profile.save(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["000-second.json", "report.html", "result.json"]
    assert warpsim.load(tmp_path)[0].launch.grid == (2, 1, 1)

    (tmp_path / "000-second.json").write_text("{}")
    with pytest.raises(warpsim.WarpsimError, match="is not the file that was saved"):
        warpsim.load(tmp_path)


def test_two_profiles_compare_kernel_by_kernel(profile, folder):
    gather(profiler := profiler_with(), NEAR)
    found = warpsim.compare(folder, profiler.profile)

    assert found.speedup == pytest.approx(profile.seconds / profiler.profile.seconds)
    assert found.kernels[["first_calls", "second_calls"]].to_dict("split")["data"] == [[3, 1], [1, 0]]
    assert str(found).startswith(f"The first takes {found.speedup:.2f}x as long as the second.")
    with pytest.raises(warpsim.WarpsimError, match="compares only with another"):
        warpsim.compare(profile, profile[0])


def test_a_comparison_names_the_kernel_that_moved_once_and_only_if_one_did(profile):
    gather(profiler := profiler_with(), NEAR)
    first, *reasons = warpsim.compare(profile, profiler.profile).causes
    assert first == "The slowest launch of gather takes longer in the first."
    assert "gather" not in "".join(reasons)
    assert warpsim.compare(profile, profile).causes == []


def test_a_very_long_name_is_cut_once():
    gather(profiler := profiler_with(timing=None), NEAR, name=f"cub::reduce<{'x' * 200}>")
    text = str(warpsim.compare(profiler.profile, profiler.profile))
    assert f"cub::reduce<{'x' * 41}...  " in text
    assert "1 launch of 1 kernel, not timed" in text


def test_what_holds_for_all_kernels_is_said_once(profile, folder):
    page = (folder / "report.html").read_text()
    assert [page.count(f"<dt>{label}</dt>") for label in ("Basis", "Accuracy", "Kernel")] == [1, 1, 2]
    assert "<dt>Kernel</dt><dd>gather</dd>" in page


def test_a_stored_fault_still_names_its_thread_and_line(tmp_path):
    with pytest.raises(warpsim.WarpsimError) as caught:
        gather(profiler := profiler_with(), FAR + 32)
    profiler.profile.save(tmp_path)
    place = str(caught.value).splitlines()[1].strip().partition(":")[0]
    assert "PTX line" in place
    assert place in (tmp_path / "report.html").read_text()
    assert place in str(warpsim.load(tmp_path))
