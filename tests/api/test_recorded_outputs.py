"""D, bit for bit, against the GEMMs recorded on an H100."""

import pytest

import warpsim
from tests.recorded import cases, digest, operands

SAMPLE_EVERY = 7  # no multiple of the number of kinds, so that the sample has them all

CASES = [pytest.param(c, id=f"{c['family']}-{c['kind']}-{c['seed']}") for c in cases("outputs")]
SHORT_CASES = [case for case in CASES if "deep" not in case.id]


def simulated_digest(case, values):
    a, b, c = operands(case["scenario"], case["seed"])
    output = warpsim.run(case["scenario"], a, b, c, values=values, timing=None).output
    assert (output.shape, output.dtype) == (c.shape, c.dtype)
    return digest(output)


@pytest.mark.parametrize("values", ["matrix", "lanes"])
@pytest.mark.parametrize("case", SHORT_CASES[::SAMPLE_EVERY])
def test_a_sample_of_the_outputs(case, values):
    assert simulated_digest(case, values) == case["sha256"]


@pytest.mark.slow
@pytest.mark.parametrize("values", ["matrix", "lanes"])
@pytest.mark.parametrize("case", CASES)
def test_every_output(case, values):
    assert simulated_digest(case, values) == case["sha256"]


@pytest.mark.slow
@pytest.mark.parametrize("case", cases("unseen_outputs"), ids=lambda case: f"{case['family']}-{case['seed']}")
def test_outputs_of_unseen_kernels(case):
    assert simulated_digest(case, "matrix") == case["sha256"]
