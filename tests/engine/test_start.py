"""Kernels that are little more than their start and end, against the H100. See data/README.md."""

import json
import zipfile

import numpy as np
import pytest

import warpsim
from tests.recorded import DATA

with zipfile.ZipFile(DATA / "ptx" / "short_h100.zip") as archive:
    PTX, CASES = archive.read("kernels.ptx"), json.loads(archive.read("cases.json"))


def cycles(entry, blocks):
    data = np.zeros(1 << 24, np.uint8)
    return warpsim.launch(PTX, blocks, 128, [data], entry=entry, gpu="h100", values=None).cycles


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['entry']}-{case['blocks']}")
def test_a_short_kernel_takes_as_long_as_on_the_h100(case):
    assert cycles(case["entry"], case["blocks"]) == pytest.approx(case["cycles"], rel=0.15, abs=400)
