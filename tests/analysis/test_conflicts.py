import pytest

import warpsim
from tests.gemms import built, timed
from warpsim.scenario.loading import load_scenario

KERNEL = {"threadblock": "128x128x32", "types": {"c": "f32"}}


def test_unpadded_rows_of_128_floats_take_8_wavefronts_a_store_and_a_padding_of_8_cures_it():
    found = built("a100", 128, 128, 32, **KERNEL, epilogue_padding=0).bank_conflicts()
    (conflict,) = found.conflicts
    assert conflict.instruction.startswith("st.shared.b64")
    assert (conflict.wavefronts, conflict.ideal_wavefronts, conflict.bank, conflict.lanes) == (8, 2, 0, [0, 4, 8, 12])
    assert [cure.changes for cure in found.cures] == [{"kernel.epilogue_padding": 8}]


@pytest.mark.parametrize(("padding", "wavefronts"), [(0, 8), (8, 2)])
def test_the_listing_counts_the_same_wavefronts(padding, wavefronts):
    result = timed("a100", 128, 128, 32, **KERNEL, epilogue_padding=padding)
    stores = [line for line in result.listing.splitlines() if "st.shared.b64" in line]
    assert len(stores) == 64
    assert all(line.split()[1] == "4" and f" {wavefronts}/2 " in line for line in stores)


@pytest.mark.parametrize(("gpu", "keys"), [("a100", {}), ("t4", {"epilogue_padding": 0}), ("v100", {})])
def test_the_cures_leave_the_engine_no_conflict_in_the_operands(gpu, keys):
    result = built(gpu, 128, 128, 64, **KERNEL, shared_layout="plain", **keys)
    changes = {key: value for cure in result.bank_conflicts().cures for key, value in cure.changes.items()}
    listing = warpsim.run(load_scenario(result.scenario, changes), values=None).trace.listing
    operands = listing[listing["phase"] != "epilogue"]
    assert changes["kernel.shared_layout"] == "swizzled"
    assert operands["wavefronts"].sum() == operands["ideal_wavefronts"].sum() > 0


def test_a_kernel_without_conflicts_says_so():
    found = built("a100", 128, 128, 32, **KERNEL).bank_conflicts()
    assert not found
    assert str(found) == "No access to shared memory has a bank conflict."
