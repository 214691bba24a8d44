"""Policies, iterators and warp-level products against the tables evaluated from CUTLASS's headers."""

import re

import numpy as np
import pytest

import warpsim
from tests.recorded import cutlass_table
from warpsim import GemmShape, Operand
from warpsim.isa.formats import FORMATS
from warpsim.kernels.universal.cores.simt import FragmentIteratorSimt, MmaSimt, SimtPolicy
from warpsim.kernels.universal.cores.volta import MmaVoltaTensorOp
from warpsim.kernels.universal.fragment_iterator import MatrixShape
from warpsim.kernels.universal.warp_mma import WarpMma


def tables(kind):
    cases = cutlass_table(f"{kind}_epilogue")["cases"]
    names = [f"{case['warp_shape']}{case.get('operator_shape', '')}{case['element']}" for case in cases]
    return pytest.mark.parametrize("case", cases, ids=names)


def iterator_of(kind, case):
    return warpsim.fragment_iterator(
        kind, warp=case["warp_shape"], element=case["element"], instruction=case.get("operator_shape")
    )


def assert_same_policy(policy, constants):
    for name, value in constants.items():
        ours = getattr(policy, re.sub(r"(?<=.)(?=[A-Z])", "_", name.removeprefix("k")).lower())
        assert np.array_equal(ours, value), name


def assert_same_maps(iterator, mma, case):
    assert iterator.gather.tolist() == case["gather"]
    assert iterator.output_rows.tolist() == case["output_rows"]
    assert mma.coordinates(Operand.C).tolist() == case["accumulator_coords"]
    for ours, theirs in zip(iterator.staging.tolist(), case["smem_store"], strict=True):
        survivors = [place if place not in ours[slot + 1 :] else None for slot, place in enumerate(ours)]
        assert survivors == theirs


@tables("volta")
def test_voltas(case):
    iterator, element = iterator_of("volta", case), case["element"]
    atom = warpsim.atom(f"mma.m8n8k4.row.col.{element}.f16.f16.{element}")
    assert_same_maps(iterator, MmaVoltaTensorOp(atom, iterator.warp), case)
    assert_same_policy(iterator.policy, case["policy"])
    assert iterator.policy.fragment_elements == case["fragment_elements"]
    assert iterator.policy.accumulator_elements == case["accumulator_elements"]
    assert [0, iterator.padding] == case["smem_padding"]
    assert (iterator.defect is None) == all(case["checks"].values())


@tables("volta")
def test_a_matrix_comes_through_voltas_epilogue_wherever_cutlass_is_right(case):
    policy = warpsim.VoltaTensorOpPolicy(case["warp_shape"], case["element"])
    tile = np.arange(1, policy.warp.mn + 1).reshape(policy.warp[:2])
    accumulators, d = policy.distribute(tile), np.zeros_like(tile)
    assert accumulators.T.tolist() == [[tile[*place] for place in lane] for lane in case["accumulator_coords"]]
    for iteration in policy.fragment_iterator():
        d[iteration.rows] = iteration.store(iteration.load(accumulators))
    assert np.array_equal(d, tile) == all(case["checks"].values())


def test_voltas_two_policies_differ_in_three_constants():
    half, single = (warpsim.VoltaTensorOpPolicy("64x32x4", element).to_dict() for element in (np.float16, "float"))
    assert {name: (half[name], single[name]) for name in half if half[name] != single[name]} == {
        "elements_per_access": (4, 2),
        "accesses_per_interleaved_tile": (4, 8),
        "rows_per_mma_tile": (1, 2),
    }
    assert (half["iterations"], half["accumulator_elements"], half["fragment_elements"]) == (4, 64, 16)


def test_a_policy_and_an_iterator_say_what_they_are():
    policy = warpsim.VoltaTensorOpPolicy((64, 32, 4), "half")
    assert eval(repr(policy), {"VoltaTensorOpPolicy": warpsim.VoltaTensorOpPolicy}) == policy
    assert "A 64 x 32 tile of f16 leaves in 4 iterations" in str(warpsim.show(policy))
    iterator = warpsim.FragmentIteratorWmmaTensorOp("48x32x16") + 1
    assert repr(iterator) == "<FragmentIteratorWmmaTensorOp of a 48 x 32 tile of f32, at iteration 1 of 3>"


def test_arrays_of_the_wrong_shape_are_refused():
    policy = warpsim.VoltaTensorOpPolicy("32x64x4")
    iterator = policy.fragment_iterator()
    with pytest.raises(warpsim.WarpsimError, match=r"shape, \(32, 64\), not \(64, 32\)"):
        policy.distribute(np.zeros((64, 32)))
    with pytest.raises(warpsim.WarpsimError, match="32 values in each of 32 lanes"):
        iterator.store(iterator.load(range(64)))
    with pytest.raises(warpsim.WarpsimError, match="64 accumulators, not 1"):
        iterator.load(5)


@tables("tensor_op")
def test_mma_syncs(case):
    iterator, (m, n, _) = iterator_of("tensor_op", case), case["operator_shape"]
    atom = warpsim.atom(f"mma.m{m}n{n}k16.s32.s8.s8.s32")  # all accumulators of one shape lie alike
    assert_same_maps(iterator, WarpMma(atom, iterator.warp), case)
    names = "OperatorCount", "kElementsPerAccess", "kRowsPerIteration", "kIterations"
    assert_same_policy(iterator.policy, {name: case["policy"][name] for name in names})


@tables("wmma")
def test_wmmas(case):
    iterator = iterator_of("wmma", case)
    assert iterator.gather.tolist() == case["gather"]
    assert_same_policy(iterator.policy, case["policy"])
    assert iterator.values_per_slot == case["elements_per_wmma_fragment"]
    assert (iterator.staging.max(axis=(0, 1)) + 1).tolist() == case["smem_shape"]
    assert [0, iterator.padding] == case["smem_padding"]


@tables("simt")
def test_simts(case):
    warp, grid, block = GemmShape(*case["warp_shape"]), case["lane_grid"], case["lane_mma_shape"][:2]
    policy = SimtPolicy(warp, MatrixShape(*grid), MatrixShape(*block), case["lane_interleave"])
    iterator = FragmentIteratorSimt(warp, FORMATS[case["element"]], policy)
    assert policy.lane_coords.tolist() == case["lane_coords"]
    assert_same_maps(iterator, MmaSimt(warpsim.atom("fma.rn.f32"), warp, policy, swapped=False), case)
    assert [0, iterator.padding] == case["smem_padding"]


def test_an_iterator_goes_forwards_and_backwards():
    iterator = warpsim.fragment_iterator("wmma", warp="48x32x16", element="float")
    fragments = list("abcdef")
    iterator += 2
    assert iterator.load(fragments).tolist() == ["e", "f"]
    iterator -= 1
    assert iterator.load(fragments).tolist() == ["c", "d"]
    assert ["".join(at.load(fragments)) for at in reversed(iterator)] == ["ef", "cd", "ab"]
    with pytest.raises(warpsim.WarpsimError, match="iterations are 0 to 2"):
        (iterator + 2).load(fragments)
    with pytest.raises(warpsim.WarpsimError, match="6 accumulators, not 5"):
        iterator.load(fragments[1:])


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("ampere", {}, "kind.*tensor_op"),
        ("volta", {"warp": (48, 32, 4)}, "multiples of 32 and 32"),
        ("volta", {"element": "s32"}, "f16 or f32"),
        ("volta", {"warp": (32, 32)}, "warp.*3 sizes"),
        ("wmma", {"instruction": (16, 8, 16)}, "16x16, 32x8, 8x32"),
        ("tensor_op", {"warp": (10**9, 8, 8)}, "1024"),
    ],
)
def test_a_bad_argument_is_named(kind, arguments, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.fragment_iterator(kind, **{"warp": (32, 32, 16), "element": "f32"} | arguments)
