import numpy as np
import pytest

from tests.recorded import cutlass_table
from warpsim.layout.swizzle import Swizzle, tensor_op_multiplicand, volta_congruous, volta_crosswise

TABLES = cutlass_table("swizzles")
MULTIPLICANDS = [case for case in TABLES["smem_layouts"] if case["layout"].startswith("TensorOp")]


@pytest.mark.parametrize("case", TABLES["cute_swizzles"], ids=lambda case: str(case["bms"]))
def test_a_swizzle_is_cutes(case):
    assert Swizzle(*case["bms"])(np.arange(len(case["offsets"]))).tolist() == case["offsets"]


@pytest.mark.parametrize("case", MULTIPLICANDS, ids="{0[layout]}<{0[element_bits]},{0[crosswise]}>".format)
def test_a_multiplicand_layout_is_cutlasss(case):
    contiguous, strided = case["extent"]
    specialised = case["layout"].endswith("Congruous") and case["element_bits"] == 32  # it permutes 32-byte units
    layout = tensor_op_multiplicand(
        case["element_bits"], case["crosswise"], contiguous, strided, unit_bits=256 if specialised else 128
    )
    assert layout(np.arange(contiguous), np.arange(strided)[:, None]).tolist() == case["offsets"]


@pytest.mark.parametrize(
    "case", [c for c in TABLES["smem_layouts"] if "Volta" in c["layout"]], ids="{0[layout]}".format
)
def test_a_volta_layout_is_cutlasss(case):
    contiguous, strided = case["extent"]
    if case["layout"].endswith("Crosswise"):
        layout = volta_crosswise(contiguous, strided)
    else:
        layout = volta_congruous(contiguous, strided, for_b="BCongruous" in case["layout"])
    assert layout(np.arange(contiguous), np.arange(strided)[:, None]).tolist() == case["offsets"]
