"""Hands a matrix instruction to mma.sync or wgmma. They are compiled together, since they share their sums."""

import numpy as np

from warpsim.execute.state import Code
from warpsim.execute.tensor.tensor_core import run_mma
from warpsim.execute.units.state import Cluster, evaluate
from warpsim.execute.units.wgmma import run_wgmma
from warpsim.jit import Record, entry
from warpsim.jit.intrinsics import trailing_zeros
from warpsim.program.opcodes import Op


@entry
def run_on_tensor_core(
    i: Record, lanes: int, block: Record, warp: Record, registers: np.ndarray, code: Code, cluster: Cluster
) -> None:
    if i.op == Op.WGMMA:
        given = evaluate(cluster.scalars[warp.pc], warp, registers, trailing_zeros(lanes), block.results)
        run_wgmma(i, code.atoms[i.atom], given, block, warp, registers, code.operands, cluster)
    else:
        run_mma(i, lanes, code.atoms[i.atom], block, warp, registers, code.operands)
