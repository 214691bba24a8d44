"""The microbenchmarks compile. Only a GPU can show more."""

import shutil

import pytest

from warpsim.calibration.suite import CAPABILITIES, SOURCES, build

TURING, HOPPER = 75, 90


def test_every_program_is_in_the_suite():
    assert {path.stem for path in SOURCES.glob("*.cu")} == {"device", *CAPABILITIES}


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc")
@pytest.mark.parametrize("name", CAPABILITIES)
def test_a_program_builds(name, tmp_path):
    assert build(name, tmp_path, TURING if TURING in CAPABILITIES[name] else HOPPER).is_file()
