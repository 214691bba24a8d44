import pickle

import numpy as np
import pytest

import warpsim


def test_a_result_can_be_sent_to_another_process():
    result = warpsim.run("toy_one_sm", timing=None)
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.to_dict(), copy.listing) == (result.to_dict(), result.listing)


@pytest.mark.parametrize(("operands", "output", "large"), [("s8", "s8", 100), ("f16", "f16", 30_000)])
def test_an_output_that_overflows_says_so(operands, output, large):
    a = np.ones((16, 16))
    a[:3] = large
    scenario = {"gpu": "a100", "types": {"a": operands, "c": output}}
    result = warpsim.run(scenario, a, np.ones((16, 16)), timing=None)
    assert result.output_error.out_of_range == 3 * 16
    assert f"48 elements of D cannot fit in {output}" in str(result)
    assert "Overflow" not in str(warpsim.run(scenario, a[3:], np.ones((16, 16)), timing=None))
