"""Whole programs print what they printed on an H100."""

import pytest

from tests.hosts.cuda.running import PROGRAMS, built, needs_nvcc, profiled, recorded

pytestmark = needs_nvcc
FLAGS = {"linked": ["-rdc=true", PROGRAMS / "linked_part.cu"]}
COSTLY = ("attributes", "linked", "training", "groups", "algorithms")


@pytest.mark.parametrize(
    "name", ["errors", "graphs", "streams", "driver", *(pytest.param(name, marks=pytest.mark.slow) for name in COSTLY)]
)
def test_the_output_is_the_gpus(name, capfd):
    profile, status = profiled(PROGRAMS / f"{name}.cu", flags=FLAGS.get(name, []))

    assert (status, profile.faults) == (0, [])
    assert capfd.readouterr().out == recorded(name)


@pytest.fixture(scope="module")
def sticky(tmp_path_factory):
    return built(PROGRAMS / "sticky.cu", tmp_path_factory.mktemp("sticky"), "-cudart", "shared")


def test_a_kernels_printf_appears_when_the_host_waits(sticky, capfd):
    profile, status = profiled(sticky)

    assert (status, capfd.readouterr().out) == (0, recorded("sticky"))
    assert any("printf was lost" in note for note in profile.notes)


@pytest.mark.parametrize(("kind", "line"), [("w", 8), ("m", 9), ("t", 10), ("a", 11)])
def test_a_fault_names_its_line_and_its_error_sticks(sticky, kind, line, capfd):
    profile, status = profiled(sticky, kind)

    assert (status, capfd.readouterr().out) == (2, recorded(f"sticky_{kind}"))
    (fault,) = profile.faults
    assert f"sticky.cu:{line}" in fault


@pytest.mark.slow
def test_managed_variables_are_shared_and_a_reset_restores_them(capfd):
    total = 5 + (0 + 4) * 1 + (1 + 5) * 2 + (2 + 6) * 3 + (3 + 7) * 10
    profile, _ = profiled(PROGRAMS / "managed.cu", timing="detailed")

    assert capfd.readouterr().out == f"{total} {total} 70\n5 5\n"
    assert list(profile.launches["kernel"]) == ["weigh"]
    assert profile.launches["cycles"].iloc[0] > 0
