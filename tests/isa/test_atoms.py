"""Fragments, against CuTe's traits and the registers of an H100."""

import numpy as np
import pytest

import warpsim
from tests import recorded_instructions as recorded
from tests.recorded import cutlass_table
from warpsim.isa.catalogue import FAMILIES, atoms_of

TRAITS = cutlass_table("atoms")["atoms"]
M16N8K16 = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"


@pytest.mark.parametrize("traits", TRAITS, ids=[traits["name"] for traits in TRAITS])
def test_atom_has_cutes_traits(traits):
    atom = warpsim.atom(traits["name"])
    assert list(atom.shape) == traits["shape_mnk"]
    assert atom.lanes.table()[:, 0].tolist() == traits["thr_id"]
    for operand in "ABC":
        if table := traits["isa_tables"].get(operand, traits[operand]):
            assert atom.coordinates(operand.lower()).tolist() == table
    if traits["name"] != "SM61_DP2A":  # CuTe's has neither .lo nor .hi, and a 16-bit B
        assert warpsim.atom(traits["ptx"]) is atom
        assert {x: atom.format(x.lower()).name for x in "ABCD"} == traits["types"]


@pytest.mark.parametrize("instruction", recorded.WITH_REGISTERS)
def test_each_lane_holds_what_the_h100s_did(instruction):
    atom = warpsim.atom(instruction)
    for operand in "abcd":
        matrices, registers = recorded.bits(instruction, operand), recorded.registers(instruction, operand)
        element, where = atom.format(operand), atom.coordinates(operand)
        assert registers.shape[1] == atom.registers(operand)
        shifts = element.bits * np.arange(element.per_register, dtype=registers.dtype)
        slots = ((registers[..., None] >> shifts) & ((1 << element.bits) - 1)).reshape(32, -1)
        held = slots[:, atom.first_slot(operand) :][:, : where.shape[1]]
        for copy, lanes in enumerate(atom.lanes.table().T):
            tile = matrices[copy].T if operand == "b" else matrices[copy]
            np.testing.assert_array_equal(held[lanes], tile[where[..., 0], where[..., 1]])


@pytest.mark.parametrize("op", FAMILIES)
def test_every_atom_is_found_by_its_name_and_owns_each_output_once(op):
    for atom in atoms_of(op):
        assert warpsim.atom(atom.ptx) is atom
    for layout in {atom.d_layout for atom in atoms_of(op)}:
        np.testing.assert_array_equal(np.sort(layout.table(), axis=None), np.arange(layout.cosize))


def test_voltas_wmma_has_the_maps_that_ootomo_and_yokota_found():
    lane, e = np.indices((32, 16))
    atom = warpsim.atom("wmma.mma.sync.aligned.col.col.m16n16k16.f32.f32", gpu="v100")
    rows, columns = 4 * (lane >> 4) + 8 * ((lane >> 2) & 1), 8 * ((lane >> 3) & 1)
    np.testing.assert_array_equal(atom.coordinates("a"), np.stack([e % 4 + rows, lane % 4 + e // 4 * 4], -1))
    np.testing.assert_array_equal(atom.coordinates("b"), np.stack([lane % 4 + 4 * (lane >> 4) + columns, e], -1))
    c = np.stack([(lane & 1) + (e & 2) + rows, (e & 5) + (lane & 2) + columns], -1)
    np.testing.assert_array_equal(atom.coordinates("c"), c[:, :8])


@pytest.mark.parametrize(
    "name", ["mma.m16n8k16.f32.f16.f16.f32", f" {M16N8K16.upper()};", "cute::SM80_16x8x16_F32F16F16F32_TN"]
)
def test_other_spellings(name):
    assert warpsim.atom(name).ptx == M16N8K16


@pytest.mark.parametrize(
    ("name", "cure"),
    [
        ("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16", M16N8K16),
        ("wgmma.mma_async.sync.aligned.m64n40k32.s32.s8.s8", "the nearest is wgmma"),
        ("mma.sp.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", "the nearest is mma.sp.sync.aligned.m16n8k"),
        ("tcgen05.mma", "with its shape and the types"),
        ("", "is not fma, dp4a"),
    ],
)
def test_an_unknown_name_gets_a_cure(name, cure):
    with pytest.raises(warpsim.WarpsimError, match=cure):
        warpsim.atom(name)
