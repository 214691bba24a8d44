import numpy as np
import pytest

from tests.recorded import cutlass_table
from warpsim.layout.swizzle import Swizzle, tensor_op_multiplicand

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
