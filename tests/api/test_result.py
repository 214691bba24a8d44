import pickle

import warpsim


def test_a_result_can_be_sent_to_another_process():
    result = warpsim.run("toy_one_sm", timing=None)
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.to_dict(), copy.listing) == (result.to_dict(), result.listing)
