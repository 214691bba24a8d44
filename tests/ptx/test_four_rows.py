"""TMA's gather4 and scatter4."""

import numpy as np
import pytest

import warpsim

ROWS = """.version 8.8
.target sm_100a
.address_size 64
.visible .entry rows(.param .align 64 .b8 from[128], .param .align 64 .b8 to[128]) {
.reg .pred p; .reg .b64 map;
.shared .align 1024 .b8 box[512]; .shared .align 8 .b64 full;
mbarrier.init.shared.b64 [full], 1; mbarrier.arrive.expect_tx.shared.b64 _, [full], 512;
mov.u64 map, from; cvta.param.u64 map, map;
cp.async.bulk.tensor.2d.shared::cta.global.tile::gather4.mbarrier::complete_tx::bytes
    [box], [map, {8, 6, 1, 99, 6}], [full];
WAIT: mbarrier.try_wait.parity.shared.b64 p, [full], 0; @!p bra WAIT;
mov.u64 map, to; cvta.param.u64 map, map;
cp.async.bulk.tensor.2d.global.shared::cta.tile::scatter4.bulk_group [map, {0, 3, 0, 2, 99}], [box];
cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
ret;
}"""
SOURCE = np.arange(8 * 48, dtype=np.float32).reshape(8, 48)


def moved(ptx=ROWS, rows=1):
    target = np.full((4, 32), -1, np.float32)
    maps = [warpsim.TensorMap(array, (rows, 32), swizzle=128) for array in (SOURCE.copy(), target)]
    assert warpsim.launch(ptx, 1, 1, maps, gpu="b200", registers=32).cycles
    return target


def test_rows_outside_the_tensor_are_gathered_as_zeros_and_not_scattered():
    np.testing.assert_array_equal(moved(), [SOURCE[1, 8:40], [-1] * 32, [0] * 32, SOURCE[6, 8:40]])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"rows": 4}, "box has one row, not 4"), ({"ptx": ROWS.replace("2, 99}", "2, -1}")}, "negative coordinate")],
)
def test_faults(options, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        moved(**options)
