import numpy as np
import pytest

import warpsim
from tests.gemms import built
from warpsim.analysis.holders import atom_holders
from warpsim.kernels.families import kernel_for
from warpsim.program.instructions import Phase
from warpsim.program.opcodes import Op

STAGED = {
    "mma": ("a100", {"raster": 2}),
    "mma_f16": ("a100", {"types": {"accumulator": "f16"}}),
    "volta": ("v100", {}),
    "wmma": ("a100", {"op": "wmma"}),
    "wmma_on_volta": ("v100", {"op": "wmma"}),
    "simt": ("t4", {"op": "simt", "types": {"a": "f32"}}),
}
OTHERS = {
    "column_major_batch": ("a100", {"layouts": {"c": "col"}, "batch": 3}),
    "split_k": ("a100", {"split_k": 2}),
    "parallel_split_k": ("a100", {"split_k": 2, "split_k_mode": "parallel"}),
    "cooperative": ("h100", {"op": "wgmma", "schedule": "cooperative", "cluster": [2, 1], "batch": 30}),
    "pingpong": ("h100", {"op": "wgmma", "schedule": "pingpong", "batch": 30}),
}


def some_elements(result, count=4):
    problem = result.scenario.problem
    shape = (problem.batch, problem.m, problem.n)[problem.batch == 1 :]
    return [tuple(index) for index in np.random.default_rng(0).integers(shape, size=(count, len(shape))).tolist()]


def test_an_element_of_mma_sync_by_hand():
    """Row 5 of column pair 2 is lane 4 * 5 + 2, in the second m16n8 along the warp's n, after four down its m."""
    result = built("a100", 256, 256, 64, threadblock="128x128x32", warp="64x64x32", types={"c": "f32"})
    path = result.follow(128 + 5, 64 + 8 + 5)
    assert (path.block, path.warp, path.lane, path.accumulator) == ((1, 0, 0), 2, 22, 4 * 4 + 1)
    assert (path.iteration, path.slot) == (0, 3)
    assert (path.shared_address, path.bank) == (4 * (5 * 136 + 77), (5 * 136 + 77) % 32)


def test_an_element_of_wgmma_by_hand():
    """The second consumer's second warp has rows 80 to 95. A piece is 32 columns, so 64 bytes, with that swizzle."""
    result = built("h100", 128, 128, 64, op="wgmma", threadblock="128x128x64", schedule="cooperative")
    path, corner = result.follow(80 + 8 + 3, 32 + 8 + 5), result.follow(0, 32)
    assert (path.warp, path.lane, path.accumulator, path.iteration, path.slot) == (9, 14, 5 * 4 + 3, 1, 7)
    assert path.shared_address - corner.shared_address == 91 * 64 + (26 ^ (16 * (91 // 2 % 4)))
    assert path.storing_lane is None


@pytest.mark.parametrize(("gpu", "keys"), STAGED.values(), ids=STAGED)
def test_the_path_is_the_one_that_the_program_takes(gpu, keys):
    result = built(gpu, 200, 264, 64, **keys)
    kernel = kernel_for(result.scenario)
    program, tile, size = kernel.program, kernel.config.threadblock, kernel.gemm.accumulator.bytes
    stores = [i for i in program.instructions if i.op == Op.STORE and i.phase == Phase.EPILOGUE]
    for row, column in some_elements(result):
        path = result.follow(row, column)
        (store,) = (i for i in stores if i.shared and path.register in i.src)
        start = store.shared.offset + program.patterns[store.shared.pattern].columns[32 * path.warp + path.lane]
        assert path.shared_address == start + 4 * store.src.index(path.register) + path.accumulator * size % 4
        thread, stored = 32 * path.storing_warp + path.storing_lane, set()
        for i in (i for i in stores if i.global_):
            rows, columns = program.patterns[i.global_.pattern]
            first = i.global_.column + columns[thread]
            stored |= {(i.global_.row + rows[thread], first + n) for n in range(i.width // i.global_.unit)}
        assert (row % tile.m, column % tile.n) in stored


@pytest.mark.parametrize(("gpu", "keys"), (STAGED | OTHERS).values(), ids=STAGED | OTHERS)
def test_following_back_from_the_lane_finds_the_element(gpu, keys):
    result = built(gpu, 200, 520, 256, **keys)
    for index in some_elements(result, 2):
        path = result.follow(*index)
        place = {name: getattr(path, name) for name in ("block", "turn", "warp", "lane", "accumulator")}
        assert result.follow(**place).index == index


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ({"warp": 4}, "warp 4 has no part in the tile: choose from 0 to 3"),
        ({"lane": 32}, "lane 32"),
        ({"block": (5, 0)}, "has no tile"),
        ({"warp": 3}, "is padding"),
        ({"block": "x"}, "whole numbers"),
    ],
)
def test_a_place_that_holds_nothing_is_refused(place, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        built("a100", 8, 8, 64, threadblock="64x64x32").follow(**place)


def test_lane_0_of_m8n8k4_holds_rows_0_and_2_of_columns_0_1_4_and_5():
    name = "mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32"
    *_, accumulators = atom_holders(warpsim.atom(name)).values()
    assert np.argwhere(accumulators.lane == 0).tolist() == [[r, c] for r in (0, 2) for c in (0, 1, 4, 5)]
    assert str(warpsim.show(name)).splitlines()[-8].split() == [
        "0",
        "T0",
        "V0-1",
        "T2",
        "V0-1",
        "T0",
        "V4-5",
        "T2",
        "V4-5",
    ]


def test_a_lane_that_holds_one_row_is_said_to():
    """Each lane of a B200's epilogue reads one lane of tensor memory, which is one row of the tile."""
    scenario = {"gpu": "b200", "problem": "128x128x64", "kernel": {"threadblock": "128x128x64"}}
    assert "holds row 44 of columns 0-127" in str(warpsim.run(scenario, values=None, timing=None).follow(44, 70))
